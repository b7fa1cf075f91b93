"""All that passes between a drill and a controller: one message in, one reply out."""

from typing import Annotated, ClassVar, Literal, Protocol

from msgspec import Meta

from lastrites.model.envelope import Envelope
from lastrites.model.tenant import Contract, Export, Location, Tenant
from lastrites.model.trust import Trust
from lastrites.records import Record, digest_of

# What a subject says can end up in WORM, so only identifiers are taken from it, never free text.
Code = Annotated[str, Meta(pattern=r"\A[a-z0-9-]{1,48}\Z")]
Identifier = Annotated[str, Meta(pattern=r"\A[!-~]{1,512}\Z")]

# `signed-approvals`: it checks the envelopes of requests and approvals, against the trust it was given.
# `step-up`: it issues challenges. `reasons`: its refusals use our reason codes.
# `halt-store`: it keeps its halts in the bucket that it was given.
OpenCapability = Literal["signed-approvals", "step-up", "reasons", "export", "compensation", "halt-store"]
# `rescan`: it takes our inventory again and compares the digests, which only our controller can.
Capability = Literal[OpenCapability, "rescan"]


class Message(Record, tag_field="op"):
    tenant: str


class Enrol(Message, tag="enrol"):
    """Introduces the tenant, or changes what is known of it."""

    STORED_AS: ClassVar[str] = "Enrol"

    details: Tenant
    trust: Trust
    halt_store: Location


class RunStep(Message, tag="step"):
    step: str
    approval_request_id: str | None = None
    key: str | None = None  # what a crypto-shred is aimed at
    step_up: Envelope | None = None
    compensation: str | None = None  # the step to run if this one fails
    statement: Envelope | None = None  # a lead's attestation of the step; for `reconcile`, the note
    receipt: bytes | None = None  # for `export-receipt`: the recipient's signature
    in_effect: bool = False  # the witness finds it done already, so the controller need only note that
    resume: bool = False  # sent before, and the reply was lost


class Undo(Message, tag="undo"):
    step: str


class Status(Message, tag="status"):
    pass


class RequestApproval(Message, tag="request"):
    action: str
    lead: str
    request: Envelope


class Approve(Message, tag="approve"):
    approval_request_id: str
    approver: str
    approval: Envelope


class Challenge(Message, tag="challenge"):
    """Asks for the nonce that the approver must sign. It destroys nothing."""

    approval_request_id: str


class Halt(Message, tag="halt"):
    lift: bool = False


class Audit(Message, tag="audit"):
    pass


AnyMessage = Enrol | RunStep | Undo | Status | RequestApproval | Approve | Challenge | Halt | Audit


PlanKind = Literal["destroy", "change", "reconcile"]


class PlannedChange(Record):
    action: Code  # `delete`, in a destroy plan
    resource: Identifier  # an ARN where there is one
    address: str | None = None  # its name in the infrastructure's code
    must_be_empty: bool = False  # the provider will not delete it while it holds anything


class Plan(Record):
    """All that the evidence keeps of a plan, whose own file may hold secrets."""

    STORED_AS: ClassVar[str] = "Plan"

    digest: Identifier
    changes: tuple[PlannedChange, ...]
    kind: PlanKind = "destroy"
    state: Identifier | None = None  # the lineage and serial of the state that it was made from

    @property
    def listing(self) -> str:
        """Returns the digest of the plan's kind and list of changes."""
        return digest_of((self.kind, self.changes))


class Manifest(Record):
    """What an export handed over. With a signature, its recipient has signed for it."""

    STORED_AS: ClassVar[str] = "Manifest"

    tenant: str
    export: Export
    objects: int
    size: int
    signature: bytes | None = None
    contents: Identifier | None = None  # a SHA-256 over all that was copied. Format 1 has none.

    def receipt_text(self) -> bytes:
        """Returns the text that the recipient signs.

        It is one line with no ending, so that no editor or mail program has anything to convert.
        """
        export, to = self.export, self.export.to
        held = [f"{self.objects} objects ({self.size} bytes) in s3://{to.bucket}/{to.prefix}"]
        held += [f"the snapshot {export.copy_of(arn)}" for arn in export.snapshots]
        held += [f"contents sha256:{self.contents}"] if self.contents else []
        return f"Received for {self.tenant}, under the key {export.key_arn}: {'; '.join(held)}".encode()


class Progress(Record):
    steps: tuple[Code, ...]  # all that this offboarding has, in order
    done: tuple[Code, ...]
    undoable: tuple[Code, ...]  # in the order to undo them
    completed_requests: tuple[Identifier, ...] = ()  # the approval behind each step that it has finished


class AuditRow(Record):
    step: Code
    status: Literal["done", "refused", "failed"]
    reason: Code | None = None
    approval_request_id: Identifier | None = None
    key_arn: Identifier | None = None


class AuditTrail(Record):
    rows: tuple[AuditRow, ...]


class Reply(Record):
    status: Literal["done", "refused", "failed"]
    reason: Code | None = None
    message: str | None = None  # for the terminal and the private folder only
    capabilities: tuple[Capability, ...] = ()  # to `enrol`
    approval_request_id: Identifier | None = None  # to `request`
    nonce: Identifier | None = None  # to `challenge`
    plan: Plan | None = None  # to a step that plans
    contract: Contract | None = None  # to `prerequisites`
    manifest: Manifest | None = None  # to `export` and `export-receipt`
    progress: Progress | None = None  # to `status`
    compensation: "Reply | None" = None  # to a step that failed
    audit: AuditTrail | None = None  # to `audit`


class Controller(Protocol):
    """Anything that answers the controller protocol: our saga, or an adapter for a user's program."""

    def handle(self, message: AnyMessage) -> Reply: ...
