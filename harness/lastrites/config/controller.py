"""The `[controller]` section: a team's own controller, to be drilled in place of ours."""

from pathlib import Path

from msgspec.structs import replace

from lastrites.config.program import (
    AWS_VARIABLES,
    Arguments,
    Seconds,
    Variables,
    check_settings,
    with_absolute_paths,
)
from lastrites.model.values import RoleArn
from lastrites.records import Record

STATE_VARIABLE = "LASTRITES_STATE_DIR"
VARIABLES = (*AWS_VARIABLES, "VAULT_ADDR", "VAULT_TOKEN", "VAULT_NAMESPACE", STATE_VARIABLE)


class ControllerConfig(Record):
    run: Arguments = ()
    env: Variables = {}  # noqa: RUF012 (msgspec makes a new one each time)
    timeout_seconds: Seconds = 600  # for each message: deleting a real database takes minutes
    role_arn: RoleArn | None = None  # in an account, the role that it acts as

    def __post_init__(self) -> None:
        if not self.run and (self.env or self.role_arn):
            raise ValueError("`run` is missing, so our own controller would be drilled")
        check_settings(self.run, self.env, VARIABLES)

    def resolved_from(self, folder: Path) -> "ControllerConfig":
        """Returns a copy whose command has absolute paths, taken relative to `folder`."""
        return replace(self, run=with_absolute_paths(self.run, folder))
