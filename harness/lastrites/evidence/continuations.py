"""Records in WORM which archived run of an offboarding went on from which, and reads that back."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from lastrites.evidence.statement_rules import folder_name
from lastrites.evidence.worm import Worm
from lastrites.model.statement import Predicate

CONTINUED = "continued"  # beside the runs in the bucket


class Continuation(NamedTuple):
    before: str
    command: str
    after: str


def record_continuations(runs: Sequence[Predicate], worm: Worm, now: datetime) -> None:
    """Records every link among these runs, oldest first. An upload may have failed, and 0.1.0 made none."""
    first, last = runs[0], runs[-1]
    # Nothing goes on from a checkpoint but a take-over, and nobody's trust file has a throwaway runner.
    if first is last or first.command != "offboard" or last.under_way or last.has_throwaway_runner:
        return
    stored = worm.originals(prefix := _prefix(folder_name(first), worm))
    for before, after in pairwise(runs):
        key = f"{prefix}{folder_name(before)}/{after.command}/{folder_name(after)}"
        if key not in stored:
            worm.put_first(key, after.run_id.encode(), now)


def continuations(first_run_id: str, worm: Worm) -> Iterator[Continuation]:
    prefix = _prefix(first_run_id, worm)
    for key in worm.originals(prefix):
        before, _, rest = key.removeprefix(prefix).partition("/")
        command, _, after = rest.partition("/")
        yield Continuation(before, command, after)


def last_after(run_id: str, first_run_id: str, worm: Worm) -> str:
    """Returns the id of the last archived run that goes on from this one, or else its own."""
    # Where release 0.1.0 let them branch, the lead's run is taken, and otherwise the latest.
    links = sorted(
        continuations(first_run_id, worm), key=lambda link: (link.command != "confirm", link.after)
    )
    successors = {link.before: link.after for link in links}
    while run_id in successors:
        run_id = successors.pop(run_id)
    return run_id


def _prefix(first_run_id: str, worm: Worm) -> str:
    # A first run that was taken over is known by its checkpoint, whose id starts with the run's.
    return worm.prefix_of(f"{CONTINUED}/{first_run_id.partition('.')[0]}")
