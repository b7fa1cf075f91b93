"""Text that the evidence holds only as a digest."""

import hmac
import secrets
from typing import Self

from lastrites.records import Record


class SaltedText(Record):
    """A text and its salt. Without the salt, a guess at the text cannot be checked against the digest."""

    salt: str
    text: str

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(secrets.token_hex(16), text)

    @property
    def digest(self) -> str:
        return hmac.digest(self.salt.encode(), self.text.encode(), "sha256").hex()
