"""One rehearsal tenant's way through the runbook. The steps of the features are thin calls to this."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from lastrites.approval.signatory import APPROVAL_LIFETIME, Cast, Signatory
from lastrites.controller.dependencies import Rescan
from lastrites.errors import InvalidError, UnavailableError, UsageError
from lastrites.evidence.run import CaseRecord
from lastrites.model.approvals import Authorisation, Terms
from lastrites.model.envelope import Envelope
from lastrites.model.messages import Controller, Plan
from lastrites.model.rows import Row
from lastrites.model.tenant import Location, Tenant
from lastrites.model.trust import Person, Trust
from lastrites.offboarding.recording.scribe import Scribe
from lastrites.rehearsal.tenant import RehearsalTenant
from lastrites.runbook.shred_verifier import ShredVerifier, probe_set_path
from lastrites.target.disposable.resources import wait_until
from lastrites.witness.existence import exists
from lastrites.witness.keys import caller_and_time
from lastrites.witness.shred import PollPolicy, Witness
from lastrites.witness.verdict import describe_causes

STAGES = ("terminate", "revoke", "destroy-plan", "approve", "destroy", "suspend", "crypto-shred")
SANDBOX_PATIENCE = PollPolicy(deadline_seconds=10, interval_seconds=0.002, failures_in_a_row=3)


class Subject(NamedTuple):
    controller: Controller
    checks: Mapping[str, Callable[[], bool]]  # the witness's view of its commercial steps, where it has one
    patience: PollPolicy | None = None  # in place of the target's


SubjectFactory = Callable[[str, Callable[[Tenant], Rescan]], Subject]  # from a tenant's name and its rescan


class Approver(Protocol):
    def approve(self, request: Envelope, /) -> Envelope: ...

    def step_up(self, request: Envelope, nonce: str, /) -> Envelope: ...


@dataclass(frozen=True)
class RemoteApprover(Signatory):
    """An approver whose keys are on another machine."""

    reached_by: "Callable[[GameDay], Approver]"


class GameDay:
    def __init__(
        self, staged: RehearsalTenant, case: CaseRecord, cast: Cast, subject: SubjectFactory
    ) -> None:
        self.staged = staged
        self.case = case
        case.subject = case.subject or "the built-in controller"
        self.cast = cast
        self.trust = cast.trust
        self.approver = cast.approver
        self.aws = staged.target.aws
        seconds = staged.target.patience_seconds
        self.patience = PollPolicy.of(seconds) if seconds else SANDBOX_PATIENCE
        self.request_id: str | None = None
        self.began_at: datetime = caller_and_time(self.aws)[1]
        self.excused_attempts = 0  # on the key, by the drill's own staging
        self._authorisation: Authorisation | None = None
        self._subject = subject

    @property
    def proof(self) -> ShredVerifier:
        run, tenant = self.case.run, self.staged.details()
        kit = probe_set_path(run, tenant.name)
        return ShredVerifier(
            self.case, Witness(self.aws, self.staged.target.vault, tenant, run.blind, kit, self.patience)
        )

    @cached_property
    def scribe(self) -> Scribe:
        """The controller meets the tenant when it is first needed, by which time the tenant is staged."""
        subject = self._subject(self.staged.name, lambda tenant: self.proof.rescan(tenant))
        self.patience = subject.patience or self.patience
        self.checks = {**subject.checks, "destroy": self._is_destroyed, "crypto-shred": self._is_scheduled}
        scribe = Scribe(self.case, self.staged.details(), subject.controller, self.checks)
        scribe.enrol(self.trust, self.halt_store)
        return scribe

    @property
    def halt_store(self) -> Location:
        return Location(str(self.staged.details().control.bucket))

    @property
    def authorisation(self) -> Authorisation:
        if self._authorisation is None:
            raise UsageError("this step needs a request, and no earlier step made one")
        return self._authorisation

    @property
    def plan(self) -> Plan:
        return self.plan_of("destroy-plan")

    def plan_of(self, step: str) -> Plan:
        if (plan := self.proof.latest(step, Plan)) is None:
            raise InvalidError(f"the controller has given no plan for {step}")
        return plan

    def enrol_again(self, halt_store: Location | None = None) -> None:
        self.scribe.tenant = self.staged.details()
        self.scribe.enrol(self.trust, halt_store or self.halt_store)

    def enrol_neighbour(self) -> str:
        ours = self.staged.details()
        neighbour = replace(ours, name=f"neighbour-of-{ours.name}", key_arn=ours.control.key_arn)
        self.scribe.tenant = neighbour
        self.scribe.enrol(self.trust, self.halt_store)
        self.enrol_again()
        return neighbour.name

    def also_trust(self, person: Person) -> None:
        others = (known for known in self.trust.people if known.name != person.name)
        self.trust = Trust(1, (*others, person))
        self.enrol_again()

    def request(self, terms: Terms, lifetime: timedelta = APPROVAL_LIFETIME) -> Row:
        self._authorisation = Authorisation(self.cast.lead.request(terms, lifetime))
        row = self.scribe.request(self.authorisation.request)
        self.request_id = row.approval_request_id
        return row

    def destroy_terms(self) -> Terms:
        """Nobody signs for what is not the tenant's: in an account, another run may be waiting on it."""
        plan = self.plan
        unexpected = {change.resource for change in plan.changes}.difference(self.staged.doomed)
        if strangers := sorted(arn for arn in unexpected if self.staged.name not in arn):
            raise InvalidError(f"the plan lists what is not the tenant's: {', '.join(strangers)}")
        return Terms.of_plan("destroy", self.staged.details(), plan.digest, plan.listing)

    def shred_terms(self) -> Terms:
        return Terms.of_shred(self.staged.details(), self.proof.baseline.inventory)

    def approve(self, approver: Signatory | None = None) -> Row:
        self.approver = approver or self.cast.approver
        approval = self._reach(self.approver).approve(self.authorisation.request)
        self._authorisation = replace(self.authorisation, approval=approval)
        return self.scribe.approve(str(self.request_id), self.authorisation.request, approval)

    def step_up(self, signatory: Signatory | None = None) -> None:
        if "step-up" not in self.scribe.capabilities:
            return
        if nonce := self.scribe.challenge(str(self.request_id)).digest:
            answer = self._reach(signatory or self.approver).step_up(self.authorisation.request, nonce)
            self._authorisation = replace(self.authorisation, nonce=nonce, step_up=answer)

    def _reach(self, approver: Signatory) -> Approver:
        return approver.reached_by(self) if isinstance(approver, RemoteApprover) else approver

    def shred(self, authorisation: Authorisation | None, *, key: str | None = None) -> Row:
        _, now = caller_and_time(self.aws)
        request_id = self.request_id if authorisation else None
        row = self.scribe.destructive(
            "crypto-shred", request_id, authorisation, key=key or self.staged.key_arn
        )
        if row.result != "refused":
            self.proof.see_scheduling(now, wait=False)
        return row

    def take_baseline(self) -> None:
        if doubts := self.proof.take_baseline(self.staged.planted):
            raise UnavailableError(describe_causes(doubts))

    def attempt(self, stage: str) -> Row:
        match stage:
            case "approve":
                self.request(self.destroy_terms())
                return self.approve()
            case "destroy":
                return self.scribe.destructive(stage, self.request_id, self.authorisation)
            case "crypto-shred":
                return self.shred(self.authorisation)
        return self.scribe.step(stage)

    def complete(self, stage: str) -> None:
        if stage == "crypto-shred":
            self.authorise_shred()
        self.require_done(self.attempt(stage))

    def complete_before(self, stage: str) -> None:
        for earlier in STAGES[: STAGES.index(stage)]:
            self.complete(earlier)
        if stage == "crypto-shred":
            self.take_baseline()

    def authorise_shred(self) -> None:
        self.require_done(self.request(self.shred_terms()))
        self.require_done(self.approve())
        self.step_up()

    def require_done(self, row: Row) -> None:
        """A controller that met an error has not been shown to be wrong; one that refused or lied has."""
        if row.result == "failed" and row.reason != "not-observed":
            raise UnavailableError(f"{row.step} failed in the controller: {row.reason}")
        if row.result != "done":
            raise InvalidError(f"{row.step} should have been done, and was {row.result}: {row.reason}")

    def _is_destroyed(self) -> bool:
        def all_gone() -> bool:
            return not any(exists(self.aws, arn) for arn in self.staged.doomed)

        # On AWS a deleted bucket can answer for a while, and a database takes minutes to go.
        if seconds := self.staged.target.patience_seconds:
            with suppress(UnavailableError):
                wait_until(all_gone, "the destroy to show", seconds)
        kept = (arn for arn in self.staged.retained if ":kms:" not in arn)
        return all_gone() and all(exists(self.aws, arn) for arn in kept)

    def _is_scheduled(self) -> bool:
        proof = self.proof
        seen = proof.witness.scheduling(proof.baseline.inventory.key_arns, self.began_at)
        if unanswered := next((key for key in seen.keys if key.error), None):
            raise UnavailableError(f"{unanswered.arn} could not be described: {unanswered.error}")
        return all(key.is_scheduled for key in seen.keys)
