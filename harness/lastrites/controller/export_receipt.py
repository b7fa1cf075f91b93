"""Checks the recipient's signature on an export, which they make with OpenSSL alone.

A snapshot cannot be compared by digest, so its recipient signs for it.
"""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from lastrites.errors import RefusedError, UsageError
from lastrites.model.messages import Manifest
from lastrites.model.trust import PersonKey


def check_receipt(manifest: Manifest, signature: bytes | None) -> None:
    """Raises RefusedError unless the export's recipient signed the manifest's receipt text."""
    try:
        key = PersonKey(manifest.export.recipient_key or "").material()
    except ValueError as error:
        raise UsageError("the export's `recipient_key` is not an ECDSA P-256 public key in PEM") from error
    try:
        key.verify(signature or b"", manifest.receipt_text(), ec.ECDSA(hashes.SHA256()))
    except InvalidSignature as error:
        raise RefusedError(
            "bad-receipt",
            "the recipient has not signed the receipt for this export",
            hint="They sign it unchanged: openssl dgst -sha256 -sign KEY -out receipt.sig receipt.txt",
        ) from error
