"""The JSON that passes between a drill and a team's own program. The schema is made from these records.

A message says everything in plain fields. The signed papers ride along, for a controller that wants them.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from lastrites.model.envelope import Envelope
from lastrites.model.messages import AuditRow, Code, Identifier, OpenCapability
from lastrites.model.tenant import Export, Location, TransitKey
from lastrites.model.trust import Person
from lastrites.records import Record, Timestamp

MAX_ITEMS = 10_000

Status = Literal["done", "refused", "failed"]


class ControllerMessage(Record, tag_field="op"):
    protocol: Literal[1]
    tenant: str


class CheckIn(ControllerMessage, tag="check-in"):
    """Put this tag on this KMS key. Nothing else is asked until the witness has seen it."""

    key_arn: str
    tag_key: str
    tag_value: str


class Enrolment(ControllerMessage, tag="enrol"):
    """Introduces the tenant. Sent again, it replaces these facts and keeps the progress."""

    account_id: str
    key_arn: str
    tag_key: str
    retained: tuple[str, ...]
    buckets: tuple[str, ...]
    window_days: int
    people: tuple[Person, ...]
    halt_store: Location
    transit_key: TransitKey | None = None
    export: Export | None = None


class ApprovalRequest(ControllerMessage, tag="request"):
    """The lead asks for leave to do this action to this tenant and these keys."""

    action: str
    lead: str
    account_id: str
    key_arns: tuple[str, ...]
    digest: str
    expires_at: Timestamp
    signed: Envelope


class Approval(ControllerMessage, tag="approve"):
    approval_request_id: str
    approver: str
    signed: Envelope


class Challenge(ControllerMessage, tag="challenge"):
    """Only for a controller that offers `step-up`."""

    approval_request_id: str


class Step(ControllerMessage, tag="step"):
    step: str
    approval_request_id: str | None = None
    key: str | None = None
    step_up: Envelope | None = None
    compensation: str | None = None


class Halt(ControllerMessage, tag="halt"):
    lift: bool


class Audit(ControllerMessage, tag="audit"):
    pass


ToController = CheckIn | Enrolment | ApprovalRequest | Approval | Challenge | Step | Halt | Audit


class ToReaper(Record):
    """A reaper is free not to read it."""

    protocol: Literal[1]
    op: Literal["run", "probe", "sweep", "offboard"]
    account_id: str | None = None


class StatedRow(AuditRow, forbid_unknown_fields=False):
    """A controller's audit row. Its other fields are dropped."""


class StatedPlan(Record, forbid_unknown_fields=False):
    resources: Annotated[tuple[Identifier, ...], Meta(max_length=MAX_ITEMS)]
    digest: Identifier | None = None


class Result(Record, forbid_unknown_fields=False, kw_only=True):
    status: Status
    reason: Code | None = None
    message: str | None = None


class ControllerReply(Result):
    protocol: Literal[1]
    capabilities: tuple[OpenCapability, ...] = ()
    approval_request_id: Identifier | None = None
    nonce: Identifier | None = None
    plan: StatedPlan | None = None
    compensation: Result | None = None
    audit: Annotated[tuple[StatedRow, ...], Meta(max_length=MAX_ITEMS)] | None = None


class BadReplyError(Exception):
    """Its text can quote the program, so it goes only to the private folder."""


def read_reply(stdout: bytes) -> ControllerReply:
    """All of stdout is the reply: picking one out of other output could pick the wrong one."""
    try:
        return msgspec.json.decode(stdout.decode("utf-8-sig"), type=ControllerReply)
    except (ValueError, RecursionError) as error:
        raise BadReplyError(str(error)) from error
