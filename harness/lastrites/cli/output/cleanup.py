"""Prints the progress and the summary of a clean-up."""

from contextlib import suppress

from lastrites.cli.terminal import echo
from lastrites.rehearsal.cleanup_result import CleanupSummary
from lastrites.target.disposable.journal import CleanupResult


def show_cleanup_result(result: CleanupResult) -> None:
    """Prints what happened to one resource, unless it was already gone."""
    if result.state != "gone":
        label = "scheduled" if (result.kind, result.state) == ("key", "removed") else result.state
        why = f": {result.why}" if result.why else ""
        with suppress(OSError, SystemExit):  # a closed terminal must not stop the clean-up
            echo(f"  {label:<10}{result.kind} {result.name}{why}", style="red" if result.why else "dim")


def show_cleanup_summary(cleaned: CleanupSummary) -> None:
    """Prints the totals, any problems, and the command that finishes an incomplete clean-up."""
    echo(f"Clean-up  {cleaned.describe()}")
    for problem in cleaned.problems:
        echo(f"error: {problem}", style="red")
    if cleaned.count("left"):
        echo(f"Finish it {cleaned.again}", style="bold red")
