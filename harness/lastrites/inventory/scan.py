"""Defines the state that the stages of one inventory share, and the interface of a service module."""

import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from lastrites.inventory.calls import AwsReader, ReadError
from lastrites.inventory.codes import finding
from lastrites.inventory.resources import Resource
from lastrites.model.observations import Finding
from lastrites.model.scope import Scope
from lastrites.model.values import Arn

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Scan:
    """One running inventory: its inputs, and the findings so far."""

    read: AwsReader
    pool: Executor
    key_arn: str
    scope: Scope
    tagged: set[str] = field(default_factory=set)  # the Tagging API's hits, not yet confirmed
    findings: list[Finding] = field(default_factory=list)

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

    def in_parallel(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Maps `work` over the items in the pool. `work` must not call this itself: that can deadlock."""
        return list(self.pool.map(work, items))


Lister = Callable[[Scan, str], Iterator[Resource]]


@dataclass(frozen=True)
class Service:
    """Declares how one AWS service is scanned."""

    types: tuple[str, ...]  # those that its listings confirm, as `service:type` from their ARNs
    listings: tuple[Lister, ...]  # each is run in every Region


def parse_arn(arn: str) -> Arn:
    """Parses an ARN, including MinIO's `arn:aws:kms:NAME`, which has no Region or account."""
    return Arn.parse(re.sub(r"^(arn:aws:kms:)([^:]+)$", r"\1::\2", arn))


def region_of(arn: str) -> str:
    return parse_arn(arn).region
