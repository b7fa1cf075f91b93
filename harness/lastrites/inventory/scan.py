"""What the parts of one inventory share, and what a service module gives it."""

import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from lastrites.inventory.calls import Reader, UnreadError
from lastrites.inventory.codes import finding
from lastrites.inventory.resources import Holding
from lastrites.model.observations import Finding
from lastrites.model.scope import Scope
from lastrites.model.values import Arn

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Scan:
    read: Reader
    pool: Executor
    key_arn: str
    scope: Scope
    tagged: set[str] = field(default_factory=set)  # the Tagging API's hits, not yet confirmed
    findings: list[Finding] = field(default_factory=list)

    @property
    def key(self) -> Arn:
        return parse_arn(self.key_arn)

    def arn(self, service: str, region: str, resource: str) -> str:
        return str(self.key._replace(service=service, region=region, resource=resource))

    def bucket_arn(self, name: str) -> str:
        return f"arn:{self.key.partition}:s3:::{name}"

    def report(self, code: str, resource: str, what: str, count: int = 1) -> None:
        self.findings.append(finding(code, resource, what, count=count))

    @contextmanager
    def reading(self, resource: str = "", *, region: str = "") -> Iterator[None]:
        """A failure inside becomes a finding about the resource, or else about the Region's listing."""
        try:
            yield
        except UnreadError as error:
            service, action = error.call.permission.split(":")
            area = resource or self.arn(service, region, f"listing/{action}")
            self.report("unread", area, f"{error}.")

    def at_once(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`work` must not call this in its turn: it could wait for ever on a full pool."""
        return list(self.pool.map(work, items))


Listing = Callable[[Scan, str], Iterator[Holding]]


@dataclass(frozen=True)
class Service:
    types: tuple[str, ...]  # those that its listings confirm, as `service:type` from their ARNs
    listings: tuple[Listing, ...]  # each is run in every Region


def parse_arn(arn: str) -> Arn:
    """Also takes MinIO's `arn:aws:kms:NAME`, which has no Region or account."""
    return Arn.parse(re.sub(r"^(arn:aws:kms:)([^:]+)$", r"\1::\2", arn))


def region_of(arn: str) -> str:
    return parse_arn(arn).region
