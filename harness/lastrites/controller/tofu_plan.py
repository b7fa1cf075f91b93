"""Reads what OpenTofu and Terraform print of a plan and a state. No I/O."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from lastrites.controller.tofu_arns import arns_deleted_with, own_arn
from lastrites.controller.tofu_redaction import Redactor
from lastrites.errors import RefusedError
from lastrites.model.messages import PlanKind, PlannedChange
from lastrites.model.tenant import Tenant
from lastrites.model.values import Arn

OBJECT_TYPES = ("aws_s3_object", "aws_s3_bucket_object", "aws_s3_object_copy")
# The types that are deleted only when empty, each with the attribute, if any, that has it emptied first.
EMPTIED_BY = {
    "aws_backup_logically_air_gapped_vault": None,
    "aws_backup_vault": "force_destroy",
    "aws_ecr_repository": "force_delete",
    "aws_ecrpublic_repository": "force_destroy",
    "aws_glacier_vault": None,
    "aws_lightsail_bucket": "force_delete",
    "aws_s3_bucket": "force_destroy",
    "aws_s3_directory_bucket": "force_destroy",
    "aws_s3control_bucket": None,
    "aws_s3tables_table_bucket": "force_destroy",
    "aws_s3vectors_vector_bucket": "force_destroy",
    "awscc_backup_backup_vault": None,
    "awscc_ecr_repository": "empty_on_delete",
    "awscc_s3_bucket": None,
    "awscc_s3express_directory_bucket": None,
    "AWS::Backup::BackupVault": None,
    "AWS::ECR::Repository": "EmptyOnDelete",
    "AWS::S3::Bucket": None,
    "AWS::S3Express::DirectoryBucket": None,
}
HCL_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", '"': r"\"", "\\": r"\\"}
LONGEST_IDENTIFIER = 512

T = TypeVar("T")


class ChangeDetail(msgspec.Struct):
    actions: list[str]
    before: dict[str, Any] | None = None


class ResourceChange(msgspec.Struct):
    address: str
    mode: str
    type: str
    change: ChangeDetail
    previous_address: str | None = None

    @property
    def attributes(self) -> dict[str, Any]:
        """Returns its attributes before the change, with a Cloud Control resource's properties among them."""
        found = dict(self.change.before or {})
        if self.type == "aws_cloudcontrolapi_resource":
            for name in ("desired_state", "properties"):
                with suppress(msgspec.DecodeError):
                    found |= msgspec.json.decode(found.get(name) or "", type=dict[str, Any])
        return found

    @property
    def kind(self) -> str:
        """Returns its type or, for a Cloud Control resource, the type that it makes."""
        is_generic = self.type == "aws_cloudcontrolapi_resource"
        return str(self.attributes.get("type_name")) if is_generic else self.type

    def arn(self, tenant: Tenant) -> str:
        """Returns its ARN, or an empty string."""
        return own_arn(self.kind, self.attributes, tenant)

    def also_deletes(self, tenant: Tenant) -> list[str]:
        """Lists the ARNs of what this change deletes besides the resource itself."""
        return (
            arns_deleted_with(self.kind, self.attributes, tenant) if "delete" in self.change.actions else []
        )

    @property
    def must_be_empty(self) -> bool:
        if "delete" not in self.change.actions or self.kind not in EMPTIED_BY:
            return False
        return self.attributes.get(EMPTIED_BY[self.kind] or "") is not True


class ShownPlan(msgspec.Struct):
    """The parts of `show -json` that we read."""

    format_version: str
    planned_values: dict[str, Any]  # which tells a plan from a state
    resource_changes: list[ResourceChange] = []
    resource_drift: list[ResourceChange] = []
    errored: bool = False

    def __post_init__(self) -> None:
        if self.errored or not self.format_version.startswith("1."):
            raise ValueError("it is incomplete, or in a format that is not known")

    @property
    def deleted_externally(self) -> list[ResourceChange]:
        """Lists the resources that the provider found to have been deleted outside the workspace."""
        return [each for each in self.resource_drift if each.change.actions == ["delete"]]

    def listed_as(self, kind: PlanKind) -> list[ResourceChange]:
        """Lists the resources that a plan of this kind is about."""
        return self.deleted_externally if kind == "reconcile" else self.resource_changes

    def omitted_addresses(self, addresses: Iterable[str]) -> list[str]:
        """Lists those of the state's addresses that the plan does not mention.

        A destroy plan reports no drift: it just leaves out what it found to be gone.
        """
        named = {name for each in self.resource_changes for name in (each.address, each.previous_address)}
        return [address for address in addresses if address not in named]


@dataclass(frozen=True, eq=False)
class StateEntry:
    """One object of a managed resource in the state."""

    module: str
    resource: str  # its address without its own index
    address: str
    type: str
    attributes: dict[str, Any]
    dependencies: Sequence[str]  # addresses without any index
    has_twin: bool  # a replacement was left halfway, so two objects have this address

    def planned_to(self, action: str) -> ResourceChange:
        return ResourceChange(self.address, "managed", self.type, ChangeDetail([action], self.attributes))


class Instance(msgspec.Struct):
    attributes: dict[str, Any] = {}
    index_key: str | int | None = None
    dependencies: list[str] = []

    @property
    def index(self) -> str:
        """Returns its index as the programs write it in an address."""
        if not isinstance(self.index_key, str):
            return "" if self.index_key is None else f"[{self.index_key}]"
        escaped = "".join(map(_escaped, self.index_key)).replace("${", "$${").replace("%{", "%%{")
        return f'["{escaped}"]'


class StateResource(msgspec.Struct):
    mode: str
    type: str
    name: str
    module: str = ""
    instances: list[Instance] = []

    def entries(self) -> Iterator[StateEntry]:
        name = ".".join(filter(None, (self.module, self.type, self.name)))
        objects = Counter(each.index_key for each in self.instances)
        for each in self.instances:
            yield StateEntry(
                module=self.module,
                resource=name,
                address=name + each.index,
                type=self.type,
                attributes=each.attributes,
                dependencies=each.dependencies,
                has_twin=objects[each.index_key] > 1,
            )


class TofuState(msgspec.Struct):
    """The parts of `state pull` that we read."""

    lineage: str
    serial: int
    resources: list[StateResource] = []

    @property
    def version(self) -> str:
        return _identifier(f"{self.lineage}/{self.serial}")

    def entries(self) -> list[StateEntry]:
        managed = (resource for resource in self.resources if resource.mode == "managed")
        return [each for resource in managed for each in resource.entries()]


def read(printed: bytes, shape: type[T], reason: str) -> T:
    """Decodes the program's JSON output as `shape`, or raises a RefusedError with the code `reason`."""
    try:
        return msgspec.json.decode(printed, type=shape)
    except msgspec.DecodeError as error:
        raise RefusedError(reason, f"the workspace gave no {reason.removeprefix('no-')}: {error}") from error


def redactor_for(resources: Sequence[ResourceChange]) -> Redactor:
    """Returns what hides the string indexes of these resources, and the names of those that are objects."""
    objects = (each.attributes for each in resources if each.type in OBJECT_TYPES)
    names = [str(each["key"]) for each in objects if each.get("key")]
    # Data sources come last, so that a state and its destroy plan give an index the same number.
    ordered = sorted(resources, key=lambda each: (each.mode == "data", each.address))
    return Redactor([each.address for each in ordered], names)


def redacted_changes(
    resources: Sequence[ResourceChange], tenant: Tenant, action: str | None = None
) -> tuple[PlannedChange, ...]:
    """Returns the changes with only their actions and names, since attributes hold secrets."""
    redactor = redactor_for(resources)
    return tuple(
        line
        for each in resources
        if each.mode != "data" and each.change.actions != ["no-op"]
        for line in _redacted(each, action or _action(each.change.actions), tenant, redactor)
    )


def deleted_by(changes: Sequence[PlannedChange]) -> list[Arn]:
    """Lists the ARNs that the changes delete or replace.

    It skips S3 objects, which are listed under their bucket's ARN although the bucket stays.
    """
    return [
        Arn.parse(change.resource)
        for change in changes
        if change.action in ("delete", "replace")
        and change.resource.startswith("arn:")
        and not any(f".{kind}." in f".{change.address}" for kind in OBJECT_TYPES)
    ]


def _action(actions: list[str]) -> str:
    return "replace" if sorted(actions) == ["create", "delete"] else "-".join(actions)


def _redacted(
    resource: ResourceChange, action: str, tenant: Tenant, redactor: Redactor
) -> Iterator[PlannedChange]:
    address, arn = redactor.address(resource.address), resource.arn(tenant)
    if resource.type in OBJECT_TYPES:
        arn = arn.partition("/")[0]
    elif redactor.names_an_object(arn):
        arn = ""
    must_be_empty = action != "forget" and resource.must_be_empty
    yield PlannedChange(action, _identifier(arn or address), address, must_be_empty)
    if action != "forget":
        yield from (
            PlannedChange("delete", _identifier(each), address) for each in resource.also_deletes(tenant)
        )


def _escaped(character: str) -> str:
    if character in HCL_ESCAPES or character.isprintable():
        return HCL_ESCAPES.get(character, character)
    code = ord(character)
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


def _identifier(text: str) -> str:
    return re.sub(r"[^!-~]+", lambda found: quote(found[0]), text)[:LONGEST_IDENTIFIER]
