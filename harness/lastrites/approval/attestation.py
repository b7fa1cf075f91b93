"""A lead's signed word that a step was done where we cannot see it."""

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
    name = f"att-{secrets.token_hex(8)}"
    return lead.sign(Attestation(1, name, lead.name, utc_now(), tenant.name, tenant.account_id, step, text))
