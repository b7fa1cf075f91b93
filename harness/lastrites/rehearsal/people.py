"""Who takes part in a run in an account: the enrolled people for the game day, and throwaways otherwise."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import get_args

import msgspec
import tomlkit

from lastrites.approval.rules import STEP_UP_LIFETIME
from lastrites.approval.signatory import Cast, Signatory
from lastrites.approval.signers import load_runner, load_signatory
from lastrites.approval.trust_file import load_trust
from lastrites.config.offboarding import ControlConfig, StoreConfig, TenantConfig
from lastrites.config.schema import Config
from lastrites.errors import UnavailableError, UsageError
from lastrites.model.approvals import Approval, Document, Request, StepUp
from lastrites.model.envelope import Envelope
from lastrites.model.tenant import Contract
from lastrites.model.trust import Role, Trust
from lastrites.offboarding.shared_store import DocumentName, OpenChallenge, ReviewPackage, SharedStore
from lastrites.offboarding.stops import Invocation, WaitingError
from lastrites.records import utc_now
from lastrites.rehearsal.game_day import GameDay, RemoteApprover
from lastrites.text import format_time

POLL_SECONDS = 1
OR_UNATTENDED = "Or add --unattended, for a run with throwaway keys."


def throwaway_cast() -> Cast:
    """Named for what they are, in every row and signature."""
    return Cast.throwaway({role: f"throwaway-{role}" for role in get_args(Role)})


def enrolled_trust(config: Config) -> Trust:
    if not (config.evidence.trust and config.evidence.runner_key):
        raise UsageError(
            "a game day needs `trust` and `runner_key` under `[evidence]`",
            hint=f"`lastrites keys` makes and enrols keys. {OR_UNATTENDED}",
        )
    if not config.evidence.trust.exists():
        raise UsageError(
            f"there is no trust file at {config.evidence.trust}",
            hint=f"`lastrites keys enrol` makes it. {OR_UNATTENDED}",
        )
    return load_trust(config.evidence.trust)


def lead_address(config: Config) -> str:
    if (address := config.game_day.lead_address) is None:
        raise UsageError("a game day needs `lead_key` under `[game_day]`", hint=OR_UNATTENDED)
    return address


def holders(trust: Trust, role: Role) -> list[str]:
    """Those who could act today. An approver needs a step-up key too."""
    now, needed = utc_now(), {"signing", "step-up"} if role == "approver" else {"signing"}
    return [
        person.name
        for person in trust.people
        if person.holds(role, now)
        and person.is_valid_at(now)
        and needed <= {key.use for key in person.keys if key.is_valid_at(now)}
    ]


def require_approver(trust: Trust, lead: str | None) -> None:
    if not set(holders(trust, "approver")) - {lead}:
        raise UsageError(
            "the trust file has no approver, other than the lead, with a signing key and a step-up key",
            hint=f"`lastrites keys enrol NAME --role approver`, and again with --step-up. {OR_UNATTENDED}",
        )


@dataclass(frozen=True)
class Enrolled:
    """The keys that are at this terminal. They are opened first, so that none fails after an hour."""

    trust: Trust
    runner: Signatory
    lead: Signatory | None

    @classmethod
    def load(cls, config: Config, *, game_day: bool) -> "Enrolled":
        trust, lead = enrolled_trust(config), None
        if game_day:
            lead = load_signatory(trust, None, "lead", key=lead_address(config))
            require_approver(trust, lead.name)
        return cls(trust, load_runner(trust, config.evidence), lead)

    def cast(self) -> Cast | None:
        """The officer comes afterwards, with `cosign`."""
        approver, officer = RemoteApprover("the approver", {}, RemoteApproval), Signatory("the officer", {})
        return Cast(self.lead, approver, officer, self.runner, self.trust) if self.lead else None


class RemoteApproval:
    """Pauses for an approver who runs `lastrites approve`, just as they would for a real offboarding."""

    def __init__(self, day: GameDay) -> None:
        self._day = day

    @cached_property
    def _tenant(self) -> TenantConfig:
        tenant, today = self._day.staged.details(), utc_now().date()
        return TenantConfig(
            name=tenant.name,
            account_id=tenant.account_id,
            region=self._day.aws.region,
            key=tenant.key_arn,
            store=StoreConfig(self._day.halt_store.bucket),
            contract=Contract(today, today, today + timedelta(days=30)),
            scope=tenant.scope,
            control=ControlConfig(tenant.control.key_arn),
            window_days=tenant.window_days,
        )

    @cached_property
    def _file(self) -> Path:
        text = tomlkit.dumps({"tenant": msgspec.json.decode(msgspec.json.encode(self._tenant))})
        return self._day.case.run.write_private(f"{self._tenant.name}.toml", text.encode())

    @property
    def _exchange(self) -> SharedStore:
        return SharedStore(self._day.aws, self._tenant)

    def approve(self, envelope: Envelope) -> Envelope:
        day, request = self._day, Request.claimed_by(envelope)
        action, lead = request.terms.action, day.cast.lead
        reviewed = (None, day.proof.baseline.inventory) if action == "crypto-shred" else (day.plan, None)
        dates = (self._tenant.window_days, self._tenant.contract.deletion_deadline)
        dossier = ReviewPackage(1, request.request_id, lead.name, utc_now(), envelope, *dates, *reviewed)
        self._exchange.put("dossier", lead.sign(dossier))
        self._announce(f"a second person to approve the {action}", "--key", request.expires_at)
        return self._answer("approval", Approval, request, request.expires_at)

    def step_up(self, envelope: Envelope, nonce: str) -> Envelope:
        request, now = Request.claimed_by(envelope), utc_now()
        self._exchange.put("challenge", OpenChallenge(1, request.request_id, nonce, now))
        self._announce("the approver's step-up", "--step-up-key", now + STEP_UP_LIFETIME)
        return self._answer("step-up", StepUp, request, now + STEP_UP_LIFETIME)

    def _announce(self, what: str, option: str, until: datetime) -> None:
        who = f"The approver, with a copy of {self._file} and credentials for this account"
        command = Invocation(self._file).approve(option)
        WaitingError(f"for {what}, until {format_time(until)}", (who, command)).stop.show()

    def _answer(
        self, paper: DocumentName, kind: type[Document], request: Request, until: datetime
    ) -> Envelope:
        """Whether it counts is for the controller to say."""
        while utc_now() < until:
            answer = self._exchange.get(paper, Envelope)
            if answer and kind.claimed_by(answer).request_id == request.request_id:
                return answer
            time.sleep(POLL_SECONDS)
        raise UnavailableError(f"no {paper} came in time")
