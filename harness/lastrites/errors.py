"""Defines the exit codes, the outcomes, and the three families of error that lead to them."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Literal

from lastrites.error_hints import hint_for

Outcome = Literal["passed", "failed", "inconclusive"]


class ExitCode(IntEnum):
    PASSED = 0
    FAILED = 1
    USAGE = 2
    INCONCLUSIVE = 3

    @classmethod
    def of(cls, outcome: Outcome) -> "ExitCode":
        return cls[outcome.upper()]

    @classmethod
    def most_severe(cls, *codes: "ExitCode") -> "ExitCode":
        """Returns the most severe code: failed, then bad usage, then inconclusive, then passed."""
        return min(filter(None, codes), default=cls.PASSED)


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    """Combines outcomes: any failure fails, and anything but one or more passes is inconclusive."""
    seen = set(outcomes)
    if "failed" in seen:
        return "failed"
    return "passed" if seen == {"passed"} else "inconclusive"


class LastritesError(Exception):
    """An error that explains itself: the message names the cause, and the hint says what to do next."""

    exit_code: ExitCode

    def __init__(self, message: str, *, hint: str | None = None) -> None:
        super().__init__(message)
        self._hint = hint

    @property
    def hint(self) -> str | None:
        """Returns this error's hint or, if it has none, that of the error that it was raised from."""
        if self._hint or self.__cause__ is None:
            return self._hint
        cause = self.__cause__
        return cause.hint if isinstance(cause, LastritesError) else hint_for(cause)

    @hint.setter
    def hint(self, hint: str | None) -> None:
        self._hint = hint


class UsageError(LastritesError):
    """Bad usage, bad config, or a target that we refuse to touch."""

    exit_code = ExitCode.USAGE


class InvalidError(LastritesError):
    """Something was checked, and it is wrong."""

    exit_code = ExitCode.FAILED


class UnavailableError(LastritesError):
    """Something could not be checked. This is never a pass."""

    exit_code = ExitCode.INCONCLUSIVE


class RefusedError(InvalidError):
    """A guard refused an action. Ledger rows and features quote `reason`, a code such as `self-approval`."""

    def __init__(self, reason: str, message: str, *, hint: str | None = None) -> None:
        super().__init__(message, hint=hint)
        self.reason = reason
