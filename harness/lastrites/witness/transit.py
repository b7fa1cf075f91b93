"""Checks that a Transit key is still the same. A new round trip cannot tell: encrypt recreates the key."""

from base64 import b64encode
from typing import Any

from lastrites.model.observations import TransitKeyStatus
from lastrites.model.tenant import TransitKey
from lastrites.witness.probes import CANARY_TEXT

ENCODED_CANARY = b64encode(CANARY_TEXT).decode()
UNSUITABLE_KEY = "CannotEncrypt"


def describe_transit_key(
    vault: Any, key: TransitKey, ciphertext: str | None
) -> tuple[TransitKeyStatus, str | None]:
    """Returns the key's status, including whether it decrypts the ciphertext, and that ciphertext.

    With no ciphertext this is the baseline: it encrypts a new one, for the caller to keep.
    """
    from hvac.exceptions import InvalidPath, VaultError

    transit = vault.secrets.transit
    try:
        # Read first, so that our own encrypt never creates the key.
        found = transit.read_key(key.name, mount_point=key.mount)["data"]
        if ciphertext is None and not found["supports_encryption"]:
            return TransitKeyStatus(key.address, {}, decrypts_baseline=False, error=UNSUITABLE_KEY), None
        # A derived key, convergent or not, needs a context. Any will do, as long as it is always the same.
        options = {"mount_point": key.mount, "context": ENCODED_CANARY if found["derived"] else None}
        if ciphertext is None:
            sealed = transit.encrypt_data(key.name, ENCODED_CANARY, **options)
            ciphertext = sealed["data"]["ciphertext"]
        decrypts = _decrypts(transit, key, ciphertext, options)
    except (VaultError, OSError) as error:
        unreachable = not isinstance(error, InvalidPath)
        status = TransitKeyStatus(
            address=key.address,
            versions={},
            decrypts_baseline=False,
            error=_code_of(error),
            unreachable=unreachable,
        )
        return status, ciphertext
    # A symmetric key lists each version's creation time; an asymmetric one lists a table that holds it.
    versions = {
        version: str(about["creation_time"] if isinstance(about, dict) else about)
        for version, about in found["keys"].items()
    }
    status = TransitKeyStatus(
        address=key.address,
        versions=versions,
        decrypts_baseline=decrypts,
        min_decryption_version=found["min_decryption_version"],
    )
    return status, ciphertext


def _code_of(error: Exception) -> str:
    """Returns a stable code for the error, to store in place of a library's class name."""
    from hvac import exceptions

    codes = {
        exceptions.InvalidPath: "NotFound",
        exceptions.Forbidden: "AccessDenied",
        exceptions.Unauthorized: "AccessDenied",
        exceptions.RateLimitExceeded: "Throttled",
        exceptions.VaultDown: "Unavailable",
        OSError: "Unreachable",
    }
    return next((code for kind, code in codes.items() if isinstance(error, kind)), "CallFailed")


def _decrypts(transit: Any, key: TransitKey, ciphertext: str, options: dict[str, str | None]) -> bool:
    from hvac.exceptions import InvalidRequest

    try:
        opened = transit.decrypt_data(key.name, ciphertext, **options)
    except InvalidRequest:
        return False
    return bool(opened["data"]["plaintext"] == ENCODED_CANARY)
