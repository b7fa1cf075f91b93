"""The `[tenant]` section. A config that has one is a tenant's file, which `offboard` works from."""

import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta, defstruct

from lastrites.config.evidence import EvidenceConfig, clean_prefix
from lastrites.config.vault import VaultConfig
from lastrites.config.workspace import TeardownTag, Workspace
from lastrites.errors import UsageError
from lastrites.model.scope import DeclaredException, Scope
from lastrites.model.steps import COMMERCIAL
from lastrites.model.tenant import Contract, Location, TransitKey
from lastrites.model.values import AccountId, Region, Text, normalise_identifier
from lastrites.records import Record


def _trimmed(typed: object) -> object:
    if isinstance(typed, str) and not typed.strip():
        raise UsageError("it is empty")
    return typed.strip() if isinstance(typed, str) else typed


def _aws_name(typed: object) -> object:
    name = _trimmed(typed)
    return normalise_identifier(name) if isinstance(name, str) else name


def _require_single_arn(typed: object) -> object:
    """Returns the normalised ARN. Raises UsageError unless it names exactly one resource.

    Anything else would match nothing in a plan, and so protect nothing.
    """
    arn = normalise_identifier(str(typed))
    if not re.fullmatch(r"arn:[^:]+:(s3:::[\w.-]+|(?!s3:::)[^:]+:[^:]*:[^:]*:[^*]+)", arn):
        hint = "Give each in full, with no `*`. A bucket's is arn:aws:s3:::NAME."
        raise UsageError(f"{typed!r} is not the ARN of one resource", hint=hint)
    return arn


def _require_list(typed: object) -> object:
    if isinstance(typed, str):
        hint = 'There is no shell, so give each word by itself: ["./billing", "terminate"].'
        raise UsageError("a command is a list", hint=hint)
    return typed


Name = Annotated[str, Meta(extra={"clean": _trimmed})]
AwsName = Annotated[str, Meta(extra={"clean": _aws_name})]
ResourceArn = Annotated[str, Meta(extra={"clean": _require_single_arn})]
Prefix = Annotated[str, Meta(extra={"clean": clean_prefix})]
WindowDays = Annotated[int, Meta(ge=7, le=30)]
Command = Annotated[tuple[str, ...], Meta(extra={"clean": _require_list})]


class CommercialStepConfig(Record):
    """A commercial step. With nothing given, a lead's signed statement settles it."""

    run: Command = ()
    check: Command = ()  # exits 0 only while the step is in effect
    undo: Command = ()
    minutes: Annotated[float, Meta(gt=0, le=1440)] = 10  # the limit on each of them


# The `[tenant.steps]` section, with one key for each commercial step of the runbook.
Steps = defstruct(
    "Steps",
    [(name.replace("-", "_"), CommercialStepConfig, CommercialStepConfig()) for name in COMMERCIAL],
    bases=(Record,),
    rename="kebab",
)


class StoreConfig(Record):
    """The place in S3 that the people in an offboarding share."""

    bucket: Name
    prefix: Prefix = ""
    account_id: AccountId | None = None  # the bucket's owner, if that is not the tenant's account

    @property
    def location(self) -> Location:
        return Location(self.bucket, self.prefix)


class ControlConfig(Record):
    """Another key, and optionally an object under it, that must stay readable after the shred."""

    key: AwsName
    bucket: Name | None = None
    object: Text | None = None

    def __post_init__(self) -> None:
        if bool(self.bucket) != bool(self.object):
            raise ValueError("give `bucket` and `object` together")


class ExportConfig(Record):
    """The destination of the tenant's export, and the keys that it uses."""

    bucket: Name
    key: AwsName
    prefix: Prefix = ""
    snapshots: tuple[AwsName, ...] = ()
    recipient_key: Path | None = None
    source_keys: tuple[AwsName, ...] = ()
    account_id: AccountId | None = None  # the bucket's owner, if that is not the tenant's account

    def __post_init__(self) -> None:
        if self.snapshots and not self.recipient_key:
            raise ValueError("a snapshot cannot be checked by digest, so `snapshots` needs `recipient_key`")


class Probing(Record):
    """How long a change of the key's state may take to reach the probes, and how often they poll."""

    deadline_seconds: Annotated[float, Meta(ge=0, le=86_400)] = 600
    interval_seconds: Annotated[float, Meta(gt=0, le=3600)] = 5


class TenantConfig(Record):
    name: Name
    account_id: AccountId
    region: Region
    key: AwsName  # an ARN, id or alias
    store: StoreConfig
    contract: Contract
    scope: Scope
    control: ControlConfig
    tag: Name = "tenant"
    window_days: WindowDays = 30
    retained: tuple[ResourceArn, ...] = ()
    exceptions: tuple[DeclaredException, ...] = ()
    transit: TransitKey | None = None
    export: ExportConfig | None = None
    workspace: Workspace | None = None
    destroy_by_tag: bool = False
    teardown_tag: TeardownTag | None = None  # for `destroy_by_tag`
    steps: Steps = Steps()  # type: ignore[valid-type]
    probing: Probing = Probing()

    def __post_init__(self) -> None:
        if self.scope.is_empty:
            raise ValueError("`scope` needs `buckets`, `tags` or `name_prefixes`")
        if self.scope.tags.get(self.tag, self.name) != self.name:
            raise ValueError(f"`scope.tags` gives `{self.tag}` another value than `name`")
        if self.workspace and self.destroy_by_tag:
            raise ValueError("give `workspace` or `destroy_by_tag`, not both")
        if self.teardown_tag and not self.destroy_by_tag:
            raise ValueError("`teardown_tag` goes with `destroy_by_tag`, or else under `workspace`")

    @property
    def bucket_owners(self) -> dict[str, str]:
        """Returns the account that must own the store and the export's bucket, by the bucket's name."""
        tables = [table for table in (self.export, self.store) if table]
        named = {table.bucket: table.account_id for table in tables if table.account_id}
        return {table.bucket: self.account_id for table in tables} | named

    def step(self, name: str) -> CommercialStepConfig:
        step: CommercialStepConfig = getattr(self.steps, name.replace("-", "_"))
        return step


class TenantFile(Record):
    """The sections that an offboarding uses."""

    tenant: TenantConfig
    evidence: EvidenceConfig
    vault: VaultConfig


def load_tenant(path: Path) -> TenantConfig:
    """Reads the `[tenant]` section, which is all that `approve`, `halt` and `note` need."""
    return _read(path).tenant


def _read(path: Path) -> TenantFile:
    from lastrites.config.schema import load_config

    config = load_config(path)
    if config.tenant is None:
        raise UsageError(f"{path} has no `[tenant]` section", hint="docs/offboarding.md describes it.")
    return TenantFile(config.tenant, config.evidence, config.vault)


def load_tenant_file(path: Path) -> TenantFile:
    """Reads a tenant's file. Raises UsageError unless it has all that an offboarding needs."""
    config = _read(path)
    for name in ("bucket", "trust", "runner_key"):
        if not getattr(config.evidence, name):
            raise UsageError(f"{path}: an offboarding needs `{name}` under `[evidence]`")
    if config.tenant.transit and config.vault.mode != "server":
        raise UsageError(f'{path}: `tenant.transit` needs `[vault]`, with mode = "server" and its address')
    return config
