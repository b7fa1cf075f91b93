"""Records what happened to a drill's resources in an account, and what is left for people to do."""

from collections import Counter
from typing import Literal

from lastrites.errors import Outcome
from lastrites.records import Record, Timestamp
from lastrites.target.disposable.journal import CleanupResult, State

STATE_LABELS: dict[State, str] = {
    "removed": "removed",
    "gone": "already gone",
    "kept": "kept for `confirm`",
    "left": "left behind",
}


class CleanupSummary(Record):
    """The summary of one clean-up, as `cleanup --json` prints it."""

    format: Literal[1]
    outcome: Outcome
    fates: tuple[CleanupResult, ...]  # one for each resource; the name is a key of `--json`
    problems: tuple[str, ...]  # met while archiving or verifying the record
    record: str
    again: str  # the command that finishes it

    def count(self, state: State) -> int:
        return sum(result.state == state for result in self.fates)

    def describe(self) -> str:
        """Returns the number of resources in each state, and the path of the sealed record."""
        counts = Counter(result.state for result in self.fates)
        tally = ", ".join(
            f"{counts[state]} {label}" for state, label in STATE_LABELS.items() if counts[state]
        )
        return f"{tally or 'nothing was created'}; recorded in {self.record}"


class AccountFollowUp(Record):
    """What follows a drill in an account: its clean-up, and the commands that are still to be run."""

    unattended: bool
    cleaned: CleanupSummary | None  # None if it could not be recorded
    cosign: str | None
    confirm: str | None
    confirm_after: Timestamp | None
