"""Puts each request to the controller, has its effect checked, and writes both into the ledger."""

from collections.abc import Callable, Mapping
from typing import Unpack

from lastrites.approval.attestation import Attestation
from lastrites.errors import UnavailableError
from lastrites.evidence.run import CaseRecord
from lastrites.model.approvals import Approval, Authorisation, Request
from lastrites.model.envelope import Envelope
from lastrites.model.messages import (
    Approve,
    Audit,
    AuditTrail,
    Capability,
    Challenge,
    Controller,
    Enrol,
    Halt,
    Progress,
    Reply,
    RequestApproval,
    RunStep,
    Status,
    Undo,
)
from lastrites.model.rows import Row, RowFields
from lastrites.model.tenant import Location, Tenant
from lastrites.model.trust import Trust


class Scribe:
    """Each method returns the row that it wrote, which has the last word on what happened."""

    def __init__(
        self,
        case: CaseRecord,
        tenant: Tenant,
        controller: Controller,
        checks: Mapping[str, Callable[[], bool]],
    ) -> None:
        """`checks` are the witness's, by step. A step that has none is recorded as only stated."""
        self.case = case
        self.tenant = tenant
        self.capabilities: tuple[Capability, ...] = ()
        self.last_reply: Reply | None = None
        self._controller = controller
        self._checks = checks

    def enrol(self, trust: Trust, halt_store: Location) -> None:
        reply = self._controller.handle(Enrol(self.tenant.name, self.tenant, trust, halt_store))
        if reply.status != "done":
            raise UnavailableError(f"the controller did not enrol the tenant: {reply.reason}")
        self.capabilities = reply.capabilities

    def progress(self) -> Progress:
        """It changes nothing, so it has no row."""
        reply = self._controller.handle(Status(self.tenant.name))
        if reply.progress is None:
            raise UnavailableError(f"the controller did not say where things stand: {reply.reason}")
        return reply.progress

    def step(self, name: str, *, compensation: str | None = None, receipt: bytes | None = None) -> Row:
        message = RunStep(self.tenant.name, name, compensation=compensation, receipt=receipt)
        reply = self._controller.handle(message)
        row = self._record(name, reply, **self._attached(reply))
        if compensation and reply.compensation:
            self._record(compensation, reply.compensation, detail=f"as the compensation for {name}")
        return row

    def attest(self, statement: Envelope) -> Row:
        """Settles a step by a lead's word. For `reconcile`, that is the note, and the step is still run."""
        stated = Attestation.claimed_by(statement)
        reply = self._controller.handle(RunStep(self.tenant.name, stated.step, statement=statement))
        fields: RowFields = {
            "person": stated.signer,
            "artifact": self.case.run.attach("statement", statement),
        }
        fields["detail"] = stated.text
        if stated.step == "reconcile":
            self._record("note", reply, **fields)
            return self._record(stated.step, reply, **self._attached(reply))
        if stated.step == "destroy":  # its approval, too, was given elsewhere, so there are no papers
            fields["basis"] = "stated"
            self._record("approve", reply, **(fields | {"detail": "destroy"}))
        return self._record(stated.step, reply, **fields)

    def undo(self, step: str) -> Row:
        return self._record("undo", self._controller.handle(Undo(self.tenant.name, step)), detail=step)

    def request(self, envelope: Envelope) -> Row:
        request = Request.claimed_by(envelope)
        action = request.terms.action
        reply = self._controller.handle(RequestApproval(self.tenant.name, action, request.signer, envelope))
        return self._record(
            "request",
            reply,
            approval_request_id=reply.approval_request_id or request.request_id,
            digest=request.terms.digest,
            person=request.signer,
            detail=action,
            artifact=self.case.run.attach("request", Authorisation(envelope)),
        )

    def approve(self, request_id: str, request: Envelope, approval: Envelope) -> Row:
        approver = Approval.claimed_by(approval).signer
        reply = self._controller.handle(Approve(self.tenant.name, request_id, approver, approval))
        return self._record(
            "approve",
            reply,
            approval_request_id=request_id,
            person=approver,
            detail=Request.claimed_by(request).terms.action,
            artifact=self.case.run.attach("approval", Authorisation(request, approval)),
        )

    def challenge(self, request_id: str) -> Row:
        """The nonce is in the row's `digest`."""
        reply = self._controller.handle(Challenge(self.tenant.name, request_id))
        return self._record("challenge", reply, approval_request_id=request_id, digest=reply.nonce)

    def destructive(
        self,
        name: str,
        request_id: str | None,
        authorisation: Authorisation | None,
        *,
        key: str | None = None,
    ) -> Row:
        """The intent is on disk before the controller hears of it."""
        fields: RowFields = {"tenant": self.tenant.name, "approval_request_id": request_id, "key_arn": key}
        if authorisation:
            fields["digest"] = Request.claimed_by(authorisation.request).terms.digest
        if authorisation and {"signed-approvals", "step-up"} <= set(self.capabilities):
            fields["artifact"] = self.case.run.attach("authorisation", authorisation)
        else:
            fields["basis"] = "stated"
        self.case.write(name, "intent", **fields)
        step_up = authorisation.step_up if authorisation else None
        reply = self._controller.handle(RunStep(self.tenant.name, name, request_id, key, step_up))
        return self._record(name, reply, **fields)

    def resume(self, intent: Row) -> Row:
        """Gives an intent that a crash left open its outcome, completing the step if it had begun."""
        authorisation = self.case.run.load(intent.artifact, Authorisation) if intent.artifact else None
        step_up, request_id = authorisation.step_up if authorisation else None, intent.approval_request_id
        message = RunStep(self.tenant.name, intent.step, request_id, intent.key_arn, step_up, resume=True)
        return self._record(
            intent.step,
            self._controller.handle(message),
            approval_request_id=request_id,
            key_arn=intent.key_arn,
            digest=intent.digest,
            artifact=intent.artifact,
        )

    def halt(self, *, lift: bool = False) -> Row:
        return self._record(
            "resume" if lift else "halt", self._controller.handle(Halt(self.tenant.name, lift))
        )

    def audit_trail(self) -> AuditTrail:
        reply = self._controller.handle(Audit(self.tenant.name))
        trail = reply.audit or AuditTrail(())
        self._record("subject-audit", reply, artifact=self.case.run.attach("subject-audit", trail))
        return trail

    def _attached(self, reply: Reply) -> RowFields:
        for name, kept in (("plan", reply.plan), ("manifest", reply.manifest), ("contract", reply.contract)):
            if kept:
                return {
                    "digest": reply.plan.digest if reply.plan else None,
                    "artifact": self.case.run.attach(name, kept),
                }
        return {}

    def _record(self, step: str, reply: Reply, **fields: Unpack[RowFields]) -> Row:
        self.last_reply = reply
        fields["tenant"] = self.tenant.name
        check = self._checks.get(step)
        if reply.status != "done":
            fields["reason"] = reply.reason
        elif check is None:
            fields["basis"] = "stated"
        elif check():
            fields.setdefault("basis", "observed")
        else:
            fields["reason"] = "not-observed"
            fields["detail"] = "the controller says that it is done, and the witness sees otherwise"
            return self.case.write(step, "failed", **fields)
        return self.case.write(step, reply.status, **fields)
