"""Defines the base of every value that is read from a file, stored, signed or sent to a subject."""

import hashlib
from datetime import UTC, datetime
from typing import Annotated, dataclass_transform

import msgspec

Timestamp = Annotated[datetime, msgspec.Meta(tz=True)]


@dataclass_transform(frozen_default=True)
class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An immutable struct whose fields are an allow-list: decoding refuses any other field."""


def sha256_hex(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_of(value: object) -> str:
    """Returns the SHA-256 of the value's JSON, with mappings and sets sorted so that equal values agree."""
    return sha256_hex(msgspec.json.encode(value, order="sorted"))


def utc_now() -> datetime:
    return datetime.now(UTC)
