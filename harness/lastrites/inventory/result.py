"""What an inventory found."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from lastrites.errors import Outcome
from lastrites.inventory.s3.objects import ObjectVersion
from lastrites.model.observations import Finding, InventorySummary
from lastrites.model.scope import DeclaredException, Scope
from lastrites.records import Record, digest_of


class Snapshot(Record):
    arn: str
    identifier: str
    region: str
    key_arn: str
    cluster: bool


@dataclass(frozen=True)
class Inventory:
    key_arns: tuple[str, ...]  # the key first, then its multi-Region siblings
    scope: Scope
    regions: tuple[str, ...]
    exceptions: tuple[DeclaredException, ...]
    covered: dict[str, int]
    findings: tuple[Finding, ...]
    resources: tuple[str, ...]  # everything in scope that exists, but for the keys and single objects
    objects: tuple[ObjectVersion, ...]  # a sample to probe
    sampling: str
    snapshots: tuple[Snapshot, ...]
    rule_ends: tuple[tuple[str, str], ...] = ()
    replicated: dict[str, int] = field(default_factory=dict)

    @property
    def outcome(self) -> Outcome:
        blocking = {found.kind for found in self.findings if found.blocks}
        if blocking - {"unread"}:
            return "failed"
        return "inconclusive" if blocking else "passed"

    @property
    def digest(self) -> str:
        """Counts and notes are left out, so that an object that expires does not void an approval."""
        blocking = {(found.kind, found.code, found.resource) for found in self.findings if found.blocks}
        return digest_of((self.key_arns, self.scope, self.regions, self.exceptions, sorted(blocking)))

    def summary(self, blind: Callable[[str], str]) -> InventorySummary:
        findings = tuple(replace(found, objects=tuple(map(blind, found.objects))) for found in self.findings)
        return InventorySummary(
            self.key_arns,
            self.scope,
            self.regions,
            self.exceptions,
            self.covered,
            findings,
            self.digest,
            self.rule_ends,
            {bucket: blind(str(digest)) for bucket, digest in self.replicated.items()},
        )
