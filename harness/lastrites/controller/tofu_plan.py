"""Reads what OpenTofu and Terraform print of a plan and a state. No I/O."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from lastrites.errors import RefusedError
from lastrites.model.messages import PlannedChange
from lastrites.model.values import Arn

DATA_SOURCE = re.compile(r'(module\.[^.\[]+(\[("(\\.|[^"\\])*"|\d+)\])?\.)*data\.')
NAMED_INDEX = re.compile(r'\["(?:\\.|[^"\\])*"\]')
OBJECT_TYPES = ("aws_s3_object", "aws_s3_bucket_object", "aws_s3_object_copy")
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

    def omitted_addresses(self, state_list: Iterable[str]) -> list[str]:
        """Lists the managed resources in the state that the plan does not mention.

        A destroy plan reports no drift: it just leaves out what it found to be gone.
        """
        named = {name for each in self.resource_changes for name in (each.address, each.previous_address)}
        return [address for address in state_list if address not in named and not DATA_SOURCE.match(address)]


class Instance(msgspec.Struct):
    attributes: dict[str, Any] = {}
    index_key: str | int | None = None


class StateResource(msgspec.Struct):
    mode: str
    type: str
    name: str
    module: str | None = None
    instances: list[Instance] = []

    def deletions(self) -> Iterator[ResourceChange]:
        name = ".".join(filter(None, (self.module, self.type, self.name)))
        for each in self.instances:
            index = "" if each.index_key is None else f"[{msgspec.json.encode(each.index_key).decode()}]"
            yield ResourceChange(
                name + index, self.mode, self.type, ChangeDetail(["delete"], each.attributes)
            )


class TofuState(msgspec.Struct):
    """The parts of `state pull` that we read."""

    lineage: str
    serial: int
    resources: list[StateResource] = []

    @property
    def version(self) -> str:
        return _identifier(f"{self.lineage}/{self.serial}")

    @property
    def is_empty(self) -> bool:
        return not any(each.mode == "managed" and each.instances for each in self.resources)

    def deletions(self) -> list[ResourceChange]:
        return [each for resource in self.resources for each in resource.deletions()]


def read(printed: bytes, shape: type[T], reason: str) -> T:
    """Decodes the program's JSON output as `shape`, or raises a RefusedError with the code `reason`."""
    try:
        return msgspec.json.decode(printed, type=shape)
    except msgspec.DecodeError as error:
        raise RefusedError(reason, f"the workspace gave no {reason.removeprefix('no-')}: {error}") from error


def redacted_changes(
    resources: Sequence[ResourceChange], action: str | None = None, *, beside: Sequence[ResourceChange] = ()
) -> tuple[PlannedChange, ...]:
    """Returns the changes with only their actions and names, since attributes hold secrets.

    An index in an S3 object's address can be the object's name, so the indexes of objects in `resources` or
    `beside` are hidden in every address.
    """
    objects = (each for each in (*resources, *beside) if each.type in OBJECT_TYPES)
    hidden = {index for each in objects for index in NAMED_INDEX.findall(each.address)}
    return tuple(
        _redacted(each, action or _action(each.change.actions), hidden)
        for each in resources
        if each.mode != "data" and each.change.actions != ["no-op"]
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


def _redacted(resource: ResourceChange, action: str, hidden: set[str]) -> PlannedChange:
    address = NAMED_INDEX.sub(lambda index: "[...]" if index[0] in hidden else index[0], resource.address)
    arn = (resource.change.before or {}).get("arn")
    if arn and resource.type in OBJECT_TYPES:
        arn = arn.partition("/")[0]
    return PlannedChange(action=action, resource=_identifier(str(arn or address)), address=address)


def _identifier(text: str) -> str:
    return re.sub(r"[^!-~]+", lambda found: quote(found[0]), text)[:LONGEST_IDENTIFIER]
