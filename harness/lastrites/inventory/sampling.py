"""Orders what can be probed, so that a short sample still has one of each group. No I/O."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from lastrites.inventory.resources import KeyFamily, Resource
from lastrites.inventory.scan import parse_arn
from lastrites.model.values import key_family_id
from lastrites.records import Record

T = TypeVar("T")


class RdsSnapshot(Record):
    """An RDS snapshot under one of the keys that can be copied as a probe."""

    arn: str
    identifier: str
    region: str
    key_arn: str
    cluster: bool

    @property
    def group(self) -> tuple[str, ...]:
        """Returns its key, with replicas counted as one, and its account. Each such pair needs a probe."""
        return *key_family_id(self.key_arn), parse_arn(self.arn).account_id


def split_firsts(items: Iterable[T], group_of: Callable[[T], Hashable]) -> tuple[list[T], list[T]]:
    """Returns the first item of each group, and all the others. Both keep their order."""
    firsts: dict[Hashable, T] = {}
    rest = [each for each in items if firsts.setdefault(group_of(each), each) is not each]
    return list(firsts.values()), rest


def snapshots_to_probe(resources: Iterable[Resource], keys: KeyFamily) -> tuple[RdsSnapshot, ...]:
    """Returns the snapshots that can be probed, starting with one of each `group`.

    Automated ones come last, since they may expire during the window.
    """
    usable = {each.arn: each for each in resources if each.probe_id}.values()
    snapshots = [
        RdsSnapshot(each.arn, each.probe_id, each.region, key_arn, ":cluster-snapshot:" in each.arn)
        for each in sorted(usable, key=lambda each: str(each.probe_id).startswith("rds:"))
        if each.probe_id
        and each.keys
        and (key_arn := keys.resolve(each.keys[0], each.region, each.account_id))
    ]
    firsts, rest = split_firsts(snapshots, lambda each: each.group)
    return (*firsts, *rest)
