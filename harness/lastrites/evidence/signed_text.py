"""Checks words that someone signs: statements, and the reasons for exceptions and rejections.

A signature covers the words themselves, so they go into WORM as they are.
"""

import os
import re
from collections.abc import Iterable

from lastrites.errors import UsageError
from lastrites.evidence.environment_secrets import variable_leaked_by
from lastrites.evidence.leaks import MIN_SECRET_BYTES
from lastrites.model.object_addresses import decoded, holds_object_address

MAX_TEXT_LENGTH = 2000
KEY_OR_TOKEN = re.compile(r"PRIVATE KEY-----|\bhv[sbr]\.[\w-]{20}")
ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")


def fit_for_evidence(text: str, external_ids: Iterable[str | None] = ()) -> str:
    """Returns a statement trimmed, or raises UsageError if it must not be signed."""
    text = trimmed(text)
    refuse_leaks(text, "the text", external_ids)
    return text


def trimmed(text: str) -> str:
    """Returns the text without surrounding space or invalid bytes. Raises if it is empty or too long."""
    text = text.strip()
    if not text or len(text) > MAX_TEXT_LENGTH:
        raise UsageError(f"the text must have between 1 and {MAX_TEXT_LENGTH:,} characters")
    return text.encode(errors="replace").decode()


def refuse_leaks(text: str, what: str, external_ids: Iterable[str | None] = ()) -> None:
    """Raises UsageError, which names `what` and does not quote it, if the text must not go into WORM."""
    if leak := leak_in(text, external_ids):
        hint = "Nothing was signed or recorded. These words would be kept for good, so cite a ticket instead."
        raise UsageError(f"{what} holds {leak}", hint=hint)


def leak_in(text: str, external_ids: Iterable[str | None] = ()) -> str | None:
    """Describes what in the text must not go into WORM, if anything."""
    if any(each in text for each in external_ids if each and len(each) >= MIN_SECRET_BYTES):
        return "an external id"
    if name := variable_leaked_by(f"{text}\n{decoded(text)}"):
        return f"the value of ${name}"
    if KEY_OR_TOKEN.search(text):
        return "a key or a token"
    if holds_object_address(text, (os.environ.get(name, "") for name in ENDPOINT_VARIABLES)):
        return "an object's address"
    return None
