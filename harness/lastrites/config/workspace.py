"""The OpenTofu or Terraform workspace that holds a tenant's infrastructure."""

import re
from pathlib import Path

from lastrites.model.values import RoleArn, Text
from lastrites.records import Record


class TeardownTag(Record):
    """The tag that marks a resource as approved for the destroy."""

    key: Text = "teardown"
    value: Text = "approved"


class StateObject(Record):
    """The S3 object that holds the workspace's state."""

    bucket: Text
    key: Text
    profile: Text | None = None  # for OpenTofu, and for reading the object. Default: the caller's own
    role_arn: RoleArn | None = None  # for reading the object


class Workspace(Record):
    directory: Path  # the root module, already initialised
    name: Text = "default"  # as `workspace list` shows it
    program: Text = "tofu"  # or "terraform", or a path
    var_files: tuple[Path, ...] = ()
    teardown_tag: TeardownTag = TeardownTag()
    policies: tuple[Path, ...] = ()  # Rego of your own, which must pass as well as ours
    state: StateObject | None = None  # for the witness to find it retained
    minutes: int = 120  # the limit on one plan or apply
    holds_no_data: tuple[str, ...] = ()  # more resource types that may go without the teardown tag

    def __post_init__(self) -> None:
        for name in self.holds_no_data:
            if not re.fullmatch(r"[A-Za-z][\w-]*", name):
                raise ValueError(
                    f"`holds_no_data` takes whole resource types, such as postgresql_role, not {name!r}"
                )
