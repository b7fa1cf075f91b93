"""What the lead and the approver sign."""

from typing import ClassVar, Literal, Self

import msgspec

from lastrites.errors import RefusedError
from lastrites.model.envelope import Envelope
from lastrites.model.observations import InventorySummary
from lastrites.model.scope import DeclaredException, Scope
from lastrites.model.tenant import ShreddedBy, Tenant
from lastrites.model.trust import KeyUse, Role
from lastrites.records import Record, Timestamp


class Terms(Record):
    """Everything that an approval binds."""

    action: str  # the step that it allows
    tenant: str
    account_id: str
    key_arns: tuple[str, ...]
    scope: Scope
    regions: tuple[str, ...]
    exceptions: tuple[DeclaredException, ...]
    digest: str  # of the plan or the inventory that was reviewed
    listing: str | None = None  # digest of a plan's resource list, for an approver who lacks its file
    shredded_by: ShreddedBy = "us"  # of a shred: who is to schedule the deletion

    @classmethod
    def of_plan(cls, action: str, tenant: Tenant, digest: str, listing: str | None = None) -> Self:
        """Returns the terms for applying the plan with this digest."""
        return cls(
            action=action,
            tenant=tenant.name,
            account_id=tenant.account_id,
            key_arns=tenant.key_arns,
            scope=tenant.scope,
            regions=(),
            exceptions=tenant.exceptions,
            digest=digest,
            listing=listing,
        )

    @classmethod
    def of_shred(cls, tenant: Tenant, inventory: InventorySummary) -> Self:
        """Returns the terms for shredding the keys of this inventory."""
        return cls(
            action="crypto-shred",
            tenant=tenant.name,
            account_id=tenant.account_id,
            key_arns=inventory.key_arns,
            scope=inventory.scope,
            regions=inventory.regions,
            exceptions=inventory.exceptions,
            digest=inventory.digest,
            shredded_by=tenant.shredded_by,
        )


class Document(Record):
    """The fields that every signed document has. Each subclass names the role and key that must sign it."""

    PAYLOAD_TYPE: ClassVar[str]
    ROLE: ClassVar[Role]
    KEY_USE: ClassVar[KeyUse] = "signing"

    format: Literal[1]
    request_id: str
    signer: str
    signed_at: Timestamp

    @classmethod
    def claimed_by(cls, envelope: Envelope) -> Self:
        """Decodes the envelope's document without checking its signature. `approval/rules.py` checks that."""
        if envelope.payload_type != cls.PAYLOAD_TYPE:
            raise RefusedError("malformed", f"expected {cls.PAYLOAD_TYPE}, got {envelope.payload_type!r}")
        try:
            return msgspec.json.decode(envelope.payload, type=cls)
        except (ValueError, RecursionError) as error:
            raise RefusedError("malformed", f"not a valid {cls.PAYLOAD_TYPE}: {error}") from error


class Request(Document):
    PAYLOAD_TYPE = "application/vnd.lastrites.request+json"
    ROLE = "lead"

    terms: Terms
    expires_at: Timestamp


class Approval(Document):
    PAYLOAD_TYPE = "application/vnd.lastrites.approval+json"
    ROLE = "approver"

    request_digest: str  # SHA-256 of the request's payload


class StepUp(Document):
    PAYLOAD_TYPE = "application/vnd.lastrites.step-up+json"
    ROLE = "approver"
    KEY_USE = "step-up"

    request_digest: str
    nonce: str


class Authorisation(Record):
    """The signed documents that authorise one destructive step, as the evidence keeps them."""

    request: Envelope
    approval: Envelope | None = None
    nonce: str | None = None
    step_up: Envelope | None = None
