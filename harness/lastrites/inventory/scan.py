"""Defines the state that the stages of one inventory share, and the interface of a service module."""

import re
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from lastrites.inventory.calls import AwsReader, ReadError
from lastrites.inventory.codes import finding
from lastrites.inventory.resources import Resource
from lastrites.model.observations import Finding
from lastrites.model.ownership import OwnerTags
from lastrites.model.register import Entry, Item
from lastrites.model.scope import Scope
from lastrites.model.values import Arn

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Scan:
    """One running inventory: its inputs, and the findings so far."""

    read: AwsReader
    pool: Executor
    key_arns: tuple[str, ...]  # as they were given, without their siblings
    scope: Scope
    ours: OwnerTags
    register: Sequence[Entry] = ()
    reads_locks: bool = True
    before_shred: bool = False  # so a lock on what uses the key outside the scope is a finding
    is_keys_account: bool = False  # the credentials are known to be of the key's account
    # The Tagging API's hits with their tags, not yet confirmed.
    tagged: dict[str, dict[str, str]] = field(default_factory=dict)
    own_buckets: dict[str, str] | None = None  # each one's Region by its name, if all were listed
    key_users: set[Arn] = field(default_factory=set)  # what the key's events and grants name
    findings: list[Finding] = field(default_factory=list)
    _results: dict[Hashable, Future[Any]] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def followed_entries(self) -> list[Entry]:
        """Returns the register's entries that stay in scope by their ids."""
        return [
            each for each in self.register if each.followed and not each.suspected and each.fate != "deleted"
        ]

    @property
    def key_arn(self) -> str:
        """Returns the first key, which stands for all in a finding about the scan as a whole."""
        return self.key_arns[0]

    @property
    def key(self) -> Arn:
        return parse_arn(self.key_arn)

    def arn(self, service: str, region: str, resource: str) -> str:
        """Returns an ARN in the key's partition and account."""
        return str(self.key._replace(service=service, region=region, resource=resource))

    def bucket_arn(self, name: str) -> str:
        return f"arn:{self.key.partition}:s3:::{name}"

    def report(self, code: str, resource: str, what: str, count: int = 1) -> None:
        """Adds a finding."""
        self.findings.append(finding(code, resource, what, count=count))

    @contextmanager
    def reading(self, resource: str = "", *, region: str = "") -> Iterator[None]:
        """Turns a `ReadError` in the block into an `unread` finding on the resource, or on the listing."""
        try:
            yield
        except ReadError as error:
            service, action = error.call.permission.split(":")
            area = resource or self.arn(service, region, f"listing/{action}")
            self.report("unread", area, f"{error}.")

    def once(self, name: Hashable, work: Callable[[], R]) -> R:
        """Returns what `work` returned, or raises what it raised, the first time that `name` was given."""
        mine: Future[R] = Future()
        with self._lock:
            result: Future[R] = self._results.setdefault(name, mine)
        if result is mine:
            try:
                mine.set_result(work())
            except BaseException as error:  # other threads are waiting for it
                mine.set_exception(error)
        return result.result()

    def in_parallel(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Maps `work` over the items in the pool. `work` must not call this itself: that can deadlock."""
        return list(self.pool.map(work, items))


Lister = Callable[[Scan, str], Iterator[Resource]]
Lookup = Callable[[Scan, Item, Arn], bool]  # true only if the service says that there is no such thing


@dataclass(frozen=True)
class Service:
    """Declares how one AWS service is scanned."""

    types: tuple[str, ...]  # those that its listings confirm, as `service:type` from their ARNs
    listings: tuple[Lister, ...]  # each is run in every Region
    lookups: Mapping[str, Lookup]  # by `service:type`


def parse_arn(arn: str) -> Arn:
    """Parses an ARN, including MinIO's `arn:aws:kms:NAME`, which has no Region or account."""
    return Arn.parse(re.sub(r"^(arn:aws:kms:)([^:]+)$", r"\1::\2", arn))


def region_of(arn: str) -> str:
    return parse_arn(arn).region
