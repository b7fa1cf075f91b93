"""Defines the target that a drill works on, and the controls that a sandbox adds to it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, Protocol

from lastrites.records import Record

if TYPE_CHECKING:
    from lastrites.target.aws import Aws


class Fault(Record):
    """Makes the sandbox fail or hold the calls that match every field given."""

    kind: Literal["throttle", "deny", "server-error", "hold"]  # a held call waits until the fault is removed
    service: str | None = None  # as boto3 names it: "kms"
    operation: str | None = None  # "Decrypt"
    region: str | None = None
    account_id: str | None = None
    containing: str | None = None  # text in the request's address or body
    after: int = 0  # matching calls to let through first
    times: int | None = None  # None: until it is removed
    every: int = 1  # affect one matching call in this many


class RecordedCall(Record):
    """One call that the sandbox recorded, with its HTTP status."""

    service: str
    operation: str
    region: str
    account_id: str
    access_key_id: str
    user_agent: str
    status: int
    principal_arn: str = ""  # as a policy names the caller
    resource: str = ""  # as the call names it: a key, a role, an RDS identifier, or BUCKET[/OBJECT]
    has_version: bool = False  # it names a version of an S3 object


class Controls(Protocol):
    """What only a sandbox can do. Drills set scenarios up with it; subjects and the witness never see it."""

    def advance(self, by: timedelta) -> None:
        """Moves the sandbox's clock forward."""

    def fault(self, fault: Fault) -> AbstractContextManager[None]:
        """Injects the fault for the length of the block."""

    def holding(self, **matching: Any) -> AbstractContextManager[Callable[[float], bool]]:
        """Keeps the first call that matches (by a Fault's fields) waiting until the block is left.

        Yields a function that waits so many seconds at most for that call, and says whether it came.
        """

    def delayed_propagation(self, by: timedelta) -> AbstractContextManager[None]:
        """Delays the effect on cryptographic calls, S3 and RDS of any key state change in the block."""

    def recording(self) -> AbstractContextManager[list[RecordedCall]]:
        """Yields a list that is filled, when the block ends, with every call that any client made in it."""

    def root_of(self, account_id: str) -> "Aws":
        """Returns the root principal of any account, which exists from then on."""

    def send(self, control: str, /, **arguments: Any) -> Any:
        """Runs a control that a correction registered, named "service/name"."""


class VaultAccess(Protocol):
    """A Vault server, and a token for it."""

    token: str
    ours: bool  # started for this run, so a drill may seal it

    @property
    def address(self) -> str: ...

    def client(self) -> Any:
        """Returns an hvac client."""

    def sealed(self) -> AbstractContextManager[None]:
        """Seals the Vault for the length of the block. Raises UsageError unless this run started it."""


@dataclass(frozen=True)
class Target:
    """The account and the Vault that a drill runs against. Only a sandbox has `controls`."""

    kind: Literal["sandbox", "account"]
    backend: str  # a description, for the signed statement and every page
    account_id: str
    regions: tuple[str, ...]
    aws: "Aws"
    vault: VaultAccess
    controls: Controls | None
    patience_seconds: float | None = None  # how long a change may take to propagate; None in the sandbox
