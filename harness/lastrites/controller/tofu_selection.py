"""Works out what a destroy leaves in the state, and the options that make a plan leave it. No I/O.

Terraform has no `-exclude`, so the plan names all the rest with `-target`. In a destroy, a target takes with
it whatever depends on it, as the state records that. So what a kept resource depends on has to stay too, as
it would under `-exclude`.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from lastrites.controller.tofu_plan import ResourceChange, StateEntry
from lastrites.controller.tofu_redaction import STRING_INDEX

ANY_INDEX = re.compile(rf"{STRING_INDEX.pattern}|\[\d+\]")
# With no target at all, a plan would destroy everything.
NO_RESOURCE = "terraform_data.lastrites_has_nothing_to_destroy"


@dataclass(frozen=True)
class Selection:
    """The managed resources of a state, by what a destroy does with them."""

    deleted: Sequence[StateEntry]
    kept: Sequence[StateEntry]
    dependencies: Sequence[StateEntry]  # not kept for their own sake

    @property
    def staying(self) -> list[StateEntry]:
        return [*self.kept, *self.dependencies]

    @property
    def left_out(self) -> list[ResourceChange]:
        """Lists what stays, as lines of a plan."""
        return [each.planned_to("keep") for each in self.staying]

    @property
    def options(self) -> list[str]:
        """Returns the plan's `-target` options. Instances are named only where some of a resource's stay."""
        if not self.staying:
            return []
        split = {each.resource for each in self.staying}
        targets = {each.address if each.resource in split else each.resource for each in self.deleted}
        return [f"-target={target}" for target in sorted(targets) or [NO_RESOURCE]]

    def depending_on(self, entries: Sequence[StateEntry]) -> list[StateEntry]:
        """Lists the kept resources that make any of these stay."""
        return [kept for kept in self.kept if any(_needs(kept, each) for each in entries)]


def select(entries: Sequence[StateEntry], kept: Collection[StateEntry]) -> Selection:
    """Divides the entries into those that are `kept`, what these depend on, and the rest."""
    by_name = defaultdict(list)
    for entry in entries:
        by_name[_without_indexes(entry.resource)].append(entry)
    staying, to_follow = set(kept), list(kept)
    followed: set[tuple[str, str]] = set()  # thousands of objects can share their dependencies
    while to_follow:
        entry = to_follow.pop()
        names = {name for name in entry.dependencies if (entry.module, name) not in followed}
        followed.update((entry.module, name) for name in names)
        if entry.has_twin:
            names.add(_without_indexes(entry.resource))
        needed = {each for name in names for each in by_name[name] if _needs(entry, each)} - staying
        staying |= needed
        to_follow += needed
    return Selection(
        deleted=[entry for entry in entries if entry not in staying],
        kept=[entry for entry in entries if entry in kept],
        dependencies=[entry for entry in entries if entry in staying and entry not in kept],
    )


def _needs(entry: StateEntry, other: StateEntry) -> bool:
    """Whether no plan can delete `other` and leave `entry`."""
    if entry.address == other.address:  # twins, which no target can tell apart
        return True
    return _without_indexes(other.resource) in entry.dependencies and not _in_sibling_modules(entry, other)


def _in_sibling_modules(one: StateEntry, other: StateEntry) -> bool:
    """Whether they are in two instances of one module. Only then do the programs tell instances apart."""
    return one.module != other.module and _without_indexes(one.module) == _without_indexes(other.module)


def _without_indexes(address: str) -> str:
    return ANY_INDEX.sub("", address)
