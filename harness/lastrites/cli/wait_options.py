"""The options with which `offboard` and `approve` wait for each other."""

from datetime import timedelta
from typing import Annotated

import typer

from lastrites.errors import UsageError

DEFAULT_MINUTES, MAX_MINUTES = 60, 24 * 60

WaitOption = Annotated[bool, typer.Option("--wait", help="Wait for the other people, and then go on.")]
WaitMinutesOption = Annotated[
    float | None,
    typer.Option(metavar="N", help=f"How long --wait waits for each answer. Default: {DEFAULT_MINUTES}."),
]


def longest_wait(minutes: float | None, *, wait: bool) -> timedelta | None:
    """Returns how long to wait for each answer, or None without `--wait`."""
    if minutes is None:
        return timedelta(minutes=DEFAULT_MINUTES) if wait else None
    if not wait:
        raise UsageError("--wait-minutes needs --wait")
    if not 1 / 60 <= minutes <= MAX_MINUTES:
        raise UsageError(f"--wait-minutes must be between a second and a day, which is {MAX_MINUTES}")
    return timedelta(minutes=minutes)
