"""A lead's signed statement that a step was done where the witness cannot check it."""

import secrets

from lastrites.approval.signatory import Signatory
from lastrites.model.approvals import Document
from lastrites.model.envelope import Envelope
from lastrites.model.tenant import Tenant
from lastrites.records import utc_now


class Attestation(Document):
    PAYLOAD_TYPE = "application/vnd.lastrites.attestation+json"
    ROLE = "lead"

    tenant: str
    account_id: str
    step: str
    text: str  # it goes into the evidence


def attest(lead: Signatory, tenant: Tenant, step: str, text: str) -> Envelope:
    """Returns the lead's signed statement that `step` was done for this tenant."""
    request_id = f"att-{secrets.token_hex(8)}"
    attestation = Attestation(
        format=1,
        request_id=request_id,
        signer=lead.name,
        signed_at=utc_now(),
        tenant=tenant.name,
        account_id=tenant.account_id,
        step=step,
        text=text,
    )
    return lead.sign(attestation)
