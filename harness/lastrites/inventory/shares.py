"""Decides whether a snapshot's share may have left a copy that the scan would miss. No I/O.

Searching the other account is not enough. RDS does not record which snapshot a database was restored from,
a restore or a copy can take another key and no tags, and deleting a copy cuts the lineage of what was made
from it. So a share is cleared only if that account holds nothing of the same service that is unexplained.
The snapshot's item remembers the share, so that this is checked again after it is withdrawn or deleted.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from lastrites.inventory.codes import finding
from lastrites.inventory.resources import Resource, identity
from lastrites.model.observations import Finding
from lastrites.model.ownership import OwnerTags, owner_of
from lastrites.model.register import Entry


def judge_shares(
    inside: Sequence[Resource],
    outside: Sequence[Resource],
    ours: OwnerTags,
    searched: Collection[str],
    tense: str = "is",
) -> Iterator[Finding]:
    """Yields a finding for each shared snapshot in scope, unless its copies would all have been found."""
    shared = [each for each in inside if each.shared_with]
    unexplained = _unexplained(outside, ours) if shared else []
    for snapshot in shared:
        what = f"This {snapshot.kind} {tense} shared with {', '.join(snapshot.shared_with)}."
        if not set(snapshot.shared_with) <= set(searched) - {snapshot.account_id}:
            yield finding("shared", snapshot.arn, what)
        elif suspects := [each.arn for each in unexplained if _may_come_from(each, snapshot)]:
            why = f"Something there of unknown origin may have been made from it, such as {min(suspects)}."
            yield finding("shared", snapshot.arn, f"{what} {why}")


def earlier_shares(register: Iterable[Entry], inside: Sequence[Resource]) -> Iterator[Resource]:
    """Yields a stand-in for each snapshot that was shared with an account and no longer is."""
    now = {each.item_id: each.shared_with for each in inside}
    for item in (entry.item for entry in register):
        if ended := tuple(each for each in item.shared_with if each not in now.get(item.id, ())):
            yield Resource(item.arn, item.kind, "", None, size=item.size, shared_with=ended)


def _unexplained(outside: Sequence[Resource], ours: OwnerTags) -> list[Resource]:
    """Returns what is not tagged as another's, and has no source that still exists and gets this check."""
    existing = {identity(name) for each in outside for name in (each.arn, each.item_id)}

    def has_source(each: Resource) -> bool:
        sources = {identity(name) for name in each.same_data if name} - {identity(each.arn), each.item_id}
        return not existing.isdisjoint(sources)

    return [
        each
        for each in outside
        if each.holds_data and not has_source(each) and owner_of(ours, tags=each.tags) != "other"
    ]


def _may_come_from(resource: Resource, snapshot: Resource) -> bool:
    is_same_service = resource.kind.split()[0] == snapshot.kind.split()[0]
    is_smaller = bool(resource.size and snapshot.size and resource.size < snapshot.size)
    return resource.account_id in snapshot.shared_with and is_same_service and not is_smaller
