"""What became of a drill's resources in an account, and what is left for people to do."""

from collections import Counter
from typing import Literal

from lastrites.errors import Outcome
from lastrites.records import Record, Timestamp
from lastrites.target.disposable.journal import CleanupResult, State

WORDS: dict[State, str] = {
    "removed": "removed",
    "gone": "already gone",
    "kept": "kept for `confirm`",
    "left": "left behind",
}


class Cleaned(Record):
    format: Literal[1]
    outcome: Outcome
    fates: tuple[CleanupResult, ...]
    problems: tuple[str, ...]  # met while archiving or verifying the record
    record: str
    again: str  # the command that finishes it

    def count(self, state: State) -> int:
        return sum(fate.state == state for fate in self.fates)

    def describe(self) -> str:
        counts = Counter(fate.state for fate in self.fates)
        tally = ", ".join(f"{counts[state]} {words}" for state, words in WORDS.items() if counts[state])
        return f"{tally or 'nothing was created'}; recorded in {self.record}"


class Aftercare(Record):
    unattended: bool
    cleaned: Cleaned | None  # None if it could not be recorded
    cosign: str | None
    confirm: str | None
    confirm_after: Timestamp | None
