"""Thins out rows to those that can change what `verify` finds. The rest need only their place in the chain.

Most followed steps do two things only: each takes the place of the last of its name, and it may move its case
along the runbook. Of those, a row is kept if it is the last before something that looks back, or if it would
move the case on from any point that it could have reached. So rows may be sifted in any batches, or twice.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter

from lastrites.evidence.cases import FOLLOWED, NAMING_PEOPLE
from lastrites.model.rows import Row
from lastrites.model.steps import DESTRUCTIVE, REQUIRED_ROWS

WEIGHTY = frozenset({*DESTRUCTIVE, *NAMING_PEOPLE, "verdict", "link"})
NEXT_STEP = dict(pairwise(REQUIRED_ROWS))


class _Stretch:
    """One case's rows since its last weighty one."""

    def __init__(self) -> None:
        self.latest: dict[str, Row] = {}
        self.awaited: set[str | None] = set(REQUIRED_ROWS)


@dataclass(frozen=True)
class Sieve:
    cases: set[str | None]
    artifacts: set[str | None]

    def __call__(self, rows: list[Row]) -> list[Row]:
        kept: list[Row] = []
        stretches: dict[str | None, _Stretch] = defaultdict(_Stretch)
        cases, artifacts = self.cases, self.artifacts
        for row in rows:
            step = row.step
            if (
                step in WEIGHTY
                or row.verdict
                or row.approval_request_id
                or (row.person and row.artifact)
                or row.case not in cases
                or row.artifact not in artifacts
            ):
                kept.append(row)
                if stretch := stretches.pop(row.case, None):
                    kept += stretch.latest.values()
            elif step in FOLLOWED and row.result == "done":
                stretch = stretches[row.case]
                stretch.latest[step] = row
                if step in stretch.awaited:
                    stretch.awaited.remove(step)
                    stretch.awaited.add(NEXT_STEP.get(step))
                    kept.append(row)
        for stretch in stretches.values():
            kept += stretch.latest.values()
        return sorted({row.seq: row for row in kept}.values(), key=attrgetter("seq"))
