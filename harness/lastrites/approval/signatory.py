"""Signs requests, approvals and step-ups with a person's private keys."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

import msgspec

from lastrites.model.approvals import Approval, Document, Request, StepUp, Terms
from lastrites.model.envelope import Envelope
from lastrites.model.trust import KeyUse, Person, PersonKey, Role, Trust
from lastrites.records import sha256_hex, utc_now

if TYPE_CHECKING:
    from securesystemslib.signer import Signer

APPROVAL_LIFETIME = timedelta(hours=24)
SANDBOX_NAMES: dict[Role, str] = {
    "lead": "offboarding-lead",
    "approver": "second-approver",
    "officer": "security-officer",
    "runner": "drill-runner",
}


@dataclass(frozen=True)
class Signatory:
    """A person whose private keys are open for signing."""

    name: str
    signers: "dict[KeyUse, Signer]"

    @classmethod
    def throwaway(cls, name: str) -> "Signatory":
        """Returns a person with new keys that exist only in memory, for a rehearsal with nobody present."""
        from securesystemslib.signer import CryptoSigner

        return cls(name, {"signing": CryptoSigner.generate_ecdsa(), "step-up": CryptoSigner.generate_ecdsa()})

    def enrolled_as(self, *roles: Role) -> Person:
        """Returns this person's entry for a trust file."""
        keys = (PersonKey(signer.public_key.keyval["public"], use) for use, signer in self.signers.items())
        return Person(self.name, roles, tuple(keys))

    def sign(self, document: Document) -> Envelope:
        signer = self.signers[document.KEY_USE]
        return Envelope.sign(document.PAYLOAD_TYPE, msgspec.json.encode(document), signer)

    def request(self, terms: Terms, lifetime: timedelta = APPROVAL_LIFETIME) -> Envelope:
        now = utc_now()
        request = Request(
            format=1,
            request_id=f"apr-{secrets.token_hex(8)}",
            signer=self.name,
            signed_at=now,
            terms=terms,
            expires_at=now + lifetime,
        )
        return self.sign(request)

    def approve(self, request: Envelope) -> Envelope:
        approval = Approval(
            format=1,
            request_id=Request.claimed_by(request).request_id,
            signer=self.name,
            signed_at=utc_now(),
            request_digest=sha256_hex(request.payload),
        )
        return self.sign(approval)

    def step_up(self, request: Envelope, nonce: str) -> Envelope:
        step_up = StepUp(
            format=1,
            request_id=Request.claimed_by(request).request_id,
            signer=self.name,
            signed_at=utc_now(),
            request_digest=sha256_hex(request.payload),
            nonce=nonce,
        )
        return self.sign(step_up)


@dataclass(frozen=True)
class Cast:
    """The people of a run, and the trust that lists them."""

    lead: Signatory
    approver: Signatory
    officer: Signatory
    runner: Signatory
    trust: Trust

    @classmethod
    def throwaway(cls, names: Mapping[Role, str] = SANDBOX_NAMES) -> "Cast":
        people = {role: Signatory.throwaway(name) for role, name in names.items()}
        trust = Trust(1, tuple(person.enrolled_as(role) for role, person in people.items()))
        return cls(people["lead"], people["approver"], people["officer"], people["runner"], trust)
