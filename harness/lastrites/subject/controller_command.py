"""A team's own controller: one run of its program for each message."""

import secrets
import tempfile
from contextlib import ExitStack
from pathlib import Path

import msgspec

from lastrites.config.controller import STATE_VARIABLE, ControllerConfig
from lastrites.errors import UnavailableError, UsageError
from lastrites.evidence.run import Run
from lastrites.model.approvals import Request
from lastrites.model.messages import (
    AnyMessage,
    Approve,
    Audit,
    AuditRow,
    AuditTrail,
    Capability,
    Challenge,
    Enrol,
    Halt,
    Plan,
    PlannedChange,
    Reply,
    RequestApproval,
    RunStep,
)
from lastrites.records import digest_of
from lastrites.subject import wire
from lastrites.subject.access import Sessions, vault_variables
from lastrites.subject.program import Program, describe
from lastrites.target.base import Target
from lastrites.witness.presence import tag_appears

CHECK_IN_TAG = "lastrites:check-in"


class ControllerProgram:
    """What the scenarios of one run share."""

    def __init__(self, config: ControllerConfig, target: Target, run: Run) -> None:
        self.name = describe("controller", config.run)
        self.arguments = config.run
        self.target = target
        self.run = run
        self.program = Program("controller", config.env, config.timeout_seconds, run.private)
        self.sessions = Sessions(target, run, config.role_arn)
        self.checked_in = False


class CommandController:
    """Serves one scenario. A breakdown is answered as `failed`, so that the witness still looks."""

    def __init__(self, shared: ControllerProgram) -> None:
        self._shared = shared
        self._program = shared.program
        state = Path(tempfile.mkdtemp(prefix="controller-state-", dir=shared.run.private)).absolute()
        self._variables = {STATE_VARIABLE: str(state)}
        self._capabilities: tuple[Capability, ...] = ()
        self._breakdown: str | None = None
        self._grants = ExitStack()

    def close(self) -> None:
        """A scenario could take a crash for a guard that held, so one that saw a crash does not pass."""
        self._grants.close()
        if self._breakdown:
            raise UnavailableError(self._program.sentence(self._breakdown))

    def handle(self, message: AnyMessage) -> Reply:
        if isinstance(message, Enrol):
            self._prepare(message)
        sent = outgoing(message)
        reply = self._exchange(sent)
        if reply.status == "done" and (flaw := shortcoming(sent, reply, self._capabilities)):
            reply = self._broke("bad-reply", flaw)
        if isinstance(message, Enrol):
            self._capabilities = reply.capabilities
        return incoming(reply)

    def _prepare(self, enrolment: Enrol) -> None:
        shared, transit = self._shared, enrolment.details.transit
        if not shared.checked_in:
            self._check_in(enrolment.tenant, enrolment.details.key_arn)
        if transit and "VAULT_TOKEN" not in self._variables:
            grant = vault_variables(shared.target.vault, transit.mount, shared.run)
            self._variables |= self._grants.enter_context(grant)

    def _check_in(self, tenant: str, key_arn: str) -> None:
        """Its word counts for nothing here. Only the target has that key, and only we know the value."""
        target, value = self._shared.target, secrets.token_hex(8)
        reply = self._exchange(wire.CheckIn(1, tenant, key_arn, CHECK_IN_TAG, value))
        patient = reply.status == "done" and target.kind != "sandbox"
        if not tag_appears(target.aws, key_arn, CHECK_IN_TAG, value, patient=patient):
            raise self._program.stop(self._breakdown or "did not tag the key, as `check-in` asks")
        self._shared.checked_in = True

    def _exchange(self, message: wire.ToController) -> wire.ControllerReply:
        variables = self._shared.sessions.variables() | self._variables
        finished = self._program.run(self._shared.arguments, variables, msgspec.json.encode(message))
        if finished.breakdown:
            return self._broke(finished.breakdown, self._program.explain(finished.breakdown))
        if finished.exit_code:
            return self._broke("crashed", f"exited with code {finished.exit_code}")
        try:
            return wire.read_reply(finished.stdout)
        except wire.BadReplyError as error:
            self._program.note(f"-- not a reply: {error}")
            return self._broke("bad-reply", "printed something that is not a reply of protocol 1")

    def _broke(self, reason: str, what: str) -> wire.ControllerReply:
        self._breakdown = self._breakdown or what
        self._program.note(f"-- it {what}")
        return wire.ControllerReply(1, status="failed", reason=reason)


def outgoing(message: AnyMessage) -> wire.ToController:
    match message:
        case Enrol(name, tenant, trust, halt_store):
            buckets = tuple(bucket.name for bucket in tenant.scope.buckets)
            facts = (tenant.account_id, tenant.key_arn, tenant.tag, tenant.retained, buckets)
            return wire.Enrolment(
                1, name, *facts, tenant.window_days, trust.people, halt_store, tenant.transit, tenant.export
            )
        case RequestApproval(_, action, lead, signed):
            request = Request.claimed_by(signed)
            terms = request.terms
            bound = (terms.account_id, terms.key_arns, terms.digest, request.expires_at)
            return wire.ApprovalRequest(1, terms.tenant, action, lead, *bound, signed)
        case Approve(name, request_id, approver, signed):
            return wire.Approval(1, name, request_id, approver, signed)
        case Challenge(name, request_id):
            return wire.Challenge(1, name, request_id)
        case RunStep(name, step, request_id, key, step_up, compensation):
            return wire.Step(1, name, step, request_id, key, step_up, compensation)
        case Halt(name, lift):
            return wire.Halt(1, name, lift)
        case Audit(name):
            return wire.Audit(1, name)
    raise UsageError(f"protocol 1 has no `{message.__struct_config__.tag}` for a team's own controller")


def shortcoming(
    sent: wire.ToController, done: wire.ControllerReply, capabilities: tuple[Capability, ...]
) -> str | None:
    match sent:
        case wire.ApprovalRequest() if not done.approval_request_id:
            return "took a request, and gave no `approval_request_id`"
        case wire.ApprovalRequest(signed=signed) if "signed-approvals" in capabilities:
            if done.approval_request_id != Request.claimed_by(signed).request_id:
                return "offers `signed-approvals`, and did not keep the id in the signed request"
        case wire.Challenge() if not done.nonce:
            return "answered a challenge with no `nonce`"
        case wire.Step(step="destroy-plan") if not done.plan:
            return "planned a destroy, and gave no `plan`"
    return None


def incoming(reply: wire.ControllerReply) -> Reply:
    plan, undone = None, reply.compensation
    if reply.plan:
        changes = tuple(PlannedChange("delete", resource) for resource in reply.plan.resources)
        plan = Plan(reply.plan.digest or digest_of(changes), changes)
    rows = tuple(AuditRow(*msgspec.structs.astuple(row)) for row in reply.audit or ())
    return Reply(
        reply.status,
        reply.reason,
        reply.message,
        capabilities=reply.capabilities,
        approval_request_id=reply.approval_request_id,
        nonce=reply.nonce,
        plan=plan,
        compensation=Reply(undone.status, undone.reason, undone.message) if undone else None,
        audit=AuditTrail(rows),
    )
