"""The `[evidence]` section: who signs a bundle, and where its copies go."""

import os
import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from lastrites.errors import UsageError
from lastrites.model.values import AccountId, Region, Text
from lastrites.records import Record

RetentionDays = Annotated[int, Meta(ge=1, le=36_500)]  # S3 allows up to 100 years


def clean_bucket(typed: object) -> str:
    """Returns a bucket's name, trimmed. Raises UsageError for a path or an address."""
    if not isinstance(typed, str) or not re.fullmatch(r"[A-Za-z0-9._-]+", typed.strip()):
        raise UsageError(f"{typed!r} is not the bucket's name alone", hint="A folder in it goes in `prefix`.")
    return typed.strip()


def clean_prefix(typed: object) -> object:
    """Returns an S3 prefix with no leading slash and, unless it is empty, one trailing slash."""
    if not isinstance(typed, str):
        return typed
    folder = typed.strip().strip("/")
    return folder and f"{folder}/"


def clean_key_file(typed: object) -> object:
    """Raises UsageError if a signer's address was given in place of a key file's path."""
    if re.match(r"\s*[a-z]{2,}:", str(typed)):
        hint = "A signer's address goes in `runner_signer` for the runner, or `lead_signer` for the lead."
        raise UsageError(f"{typed!r} is not a file", hint=hint)
    return typed


class WormConfig(Record):
    """An Object Lock bucket. Closing an account removes even locked objects, so keep it out of the target."""

    bucket: Annotated[str, Meta(extra={"clean": clean_bucket})] | None = None
    prefix: Annotated[str, Meta(extra={"clean": clean_prefix})] = "lastrites/"
    retention_days: RetentionDays | None = None
    region: Region | None = None
    profile: Text | None = None
    role_arn: Text | None = None
    endpoint_url: Annotated[str, Meta(pattern=r"^https?://\S+$")] | None = None
    account_id: AccountId | None = None  # the bucket's owner

    def __post_init__(self) -> None:
        if self.bucket and not self.retention_days:
            raise ValueError("`bucket` needs `retention_days`: a lock cannot be shortened later")
        if self.retention_days and not self.bucket:
            raise ValueError("`retention_days` needs `bucket`")


class EvidenceConfig(WormConfig, rename={"runner_key_file": "runner_key"}):
    trust: Path | None = None
    runner: Text | None = None
    runner_key_file: Annotated[Path, Meta(extra={"clean": clean_key_file})] | None = None
    runner_signer: Text | None = None  # the address of a key in KMS, Vault or a token
    postgres_url: Text | None = None
    postgres_url_env: Text | None = None  # the variable that holds it, which keeps a password out of the file

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.postgres_url and self.postgres_url_env:
            raise ValueError("give `postgres_url` or `postgres_url_env`, not both")
        if self.runner_key_file and self.runner_signer:
            raise ValueError("give `runner_key` or `runner_signer`, not both")

    @property
    def runner_key(self) -> str | None:
        """Returns the path of the runner's key file, or else its signer's address."""
        return str(self.runner_key_file) if self.runner_key_file else self.runner_signer

    def database_url(self) -> str | None:
        """Returns the PostgreSQL URL, from the config or from the variable that it names."""
        if self.postgres_url_env is None:
            return self.postgres_url
        if url := os.environ.get(self.postgres_url_env, "").strip():
            return url
        raise UsageError(
            f"the variable {self.postgres_url_env} is not set",
            hint="`evidence.postgres_url_env` names it. Set it to the database's URL.",
        )
