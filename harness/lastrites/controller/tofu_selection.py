"""Works out what a destroy leaves in the state, and the options that make a plan leave it. No I/O.

Terraform has no `-exclude`, so the plan names all the rest with `-target`. In a destroy, a target takes with
it whatever depends on it. So whatever a kept resource depends on has to stay too, as under `-exclude`.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lastrites.controller.tofu_plan import ResourceChange, StateEntry
from lastrites.controller.tofu_redaction import STRING_INDEX

ANY_INDEX = re.compile(rf"{STRING_INDEX.pattern}|\[\d+\]")
# With no target at all, a plan would destroy everything.
NO_RESOURCE = "terraform_data.lastrites_has_nothing_to_destroy"


class Dependency(NamedTuple):
    """A resource that is not kept for its own sake, and one that cannot stay without it."""

    entry: StateEntry
    needed_by: StateEntry


@dataclass(frozen=True)
class Selection:
    """The managed resources of a state, by what a destroy does with them."""

    deleted: Sequence[StateEntry]
    kept: Sequence[StateEntry]
    dependencies: Sequence[Dependency]

    @property
    def staying(self) -> list[StateEntry]:
        return [*self.kept, *(each.entry for each in self.dependencies)]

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


def select(entries: Sequence[StateEntry], kept: Collection[StateEntry]) -> Selection:
    """Divides the entries into those that are `kept`, what these depend on, and the rest."""
    by_name = defaultdict(list)
    for entry in entries:
        by_name[_without_indexes(entry.resource)].append(entry)
    staying = [entry for entry in entries if entry in kept]
    needed_by: dict[StateEntry, StateEntry] = {}
    followed = set()
    for entry in staying:  # which grows
        # An object that is waiting to be replaced shares its address, so no target can tell them apart.
        siblings = by_name[_without_indexes(entry.resource)] if entry.has_twin else ()
        needs = [each for each in siblings if each.address == entry.address]
        for name in entry.dependencies:
            if (entry.module, name) not in followed:
                followed.add((entry.module, name))
                needs += (each for each in by_name.get(name, ()) if not _in_sibling_modules(entry, each))
        for each in needs:
            if each not in kept and each not in needed_by:
                needed_by[each] = needed_by.get(entry, entry)
                staying.append(each)
    return Selection(
        deleted=[entry for entry in entries if entry not in kept and entry not in needed_by],
        kept=[entry for entry in entries if entry in kept],
        dependencies=[Dependency(*pair) for pair in needed_by.items()],
    )


def _in_sibling_modules(one: StateEntry, other: StateEntry) -> bool:
    """Whether they are in two instances of one module. Only then do the programs tell instances apart."""
    return one.module != other.module and _without_indexes(one.module) == _without_indexes(other.module)


def _without_indexes(address: str) -> str:
    return ANY_INDEX.sub("", address)
