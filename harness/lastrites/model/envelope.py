"""DSSE envelopes, signed with ECDSA P-256."""

from typing import TYPE_CHECKING

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lastrites.records import Record, sha256_hex

if TYPE_CHECKING:
    from securesystemslib.signer import Signer


class Signature(Record):
    keyid: str
    sig: bytes


class Envelope(Record, rename="camel"):
    payload_type: str
    payload: bytes
    signatures: tuple[Signature, ...]

    @classmethod
    def sign(cls, payload_type: str, payload: bytes, signer: "Signer") -> "Envelope":
        signature = signer.sign(cls(payload_type, payload, ()).signed_bytes())
        return cls(payload_type, payload, (Signature(signature.keyid, bytes.fromhex(signature.signature)),))

    def signed_bytes(self) -> bytes:
        """Returns DSSE's pre-authentication encoding.

        securesystemslib has it too, but importing that loads boto3.
        """
        kind = self.payload_type.encode()
        return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(self.payload), self.payload)

    def is_signed_by(self, key: ec.EllipticCurvePublicKey) -> bool:
        """Returns whether the envelope has exactly one signature, made with this key.

        We write only one, so an envelope with more has been altered. Its `keyid` is ignored.
        """
        if len(self.signatures) != 1:
            return False
        try:
            key.verify(self.signatures[0].sig, self.signed_bytes(), ec.ECDSA(hashes.SHA256()))
        except InvalidSignature:
            return False
        return True


def fingerprint(key: ec.EllipticCurvePublicKey) -> str:
    """Returns the SHA-256 of the key in DER form, which is the same however the key was written down."""
    return sha256_hex(
        key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    )
