"""Prints who has tried to use a key since its deletion was scheduled."""

from lastrites.cli.terminal import echo
from lastrites.text import format_time, pluralise
from lastrites.witness.key_attempts import KeyAttempts
from lastrites.witness.key_callers import KeyAttempt


def print_strangers(found: KeyAttempts | None, abort: str | None) -> None:
    """Prints the strangers' calls, if there are any. `abort` is the command, while it is not too late."""
    if not (found and found.strangers):
        return
    echo("SOMEONE ELSE HAS TRIED TO USE A KEY since its deletion was scheduled.", style="bold red")
    for arn in dict.fromkeys(attempt.key_arn for attempt in found.strangers):
        echo(f"  {arn}")
        for attempt in (each for each in found.strangers if each.key_arn == arn):
            echo(f"    {_describe(attempt)}")
    if abort:
        echo("If they still need it, cancel the deletion while the key waits:", style="bold")
        echo(f"  {abort}")
    echo()


def print_attempts(found: KeyAttempts | None) -> None:
    """Prints what else the trail showed: our own probes, and whatever could not be read."""
    if not found:
        return
    if found.strangers:
        summary = f"{pluralise(sum(each.count for each in found.strangers), 'call')} by others, shown above"
    elif found.gaps:
        summary = "NOT KNOWN: others may have tried to use a key"
    else:
        summary = "none by others in CloudTrail, which runs some minutes late"
    echo(f"Attempts  {summary}", style="bold yellow" if found.strangers or found.gaps else None)
    for gap in found.gaps:
        echo(f"          {gap}", style="yellow")
    probes = [each for each in found.attempts if each.origin != "stranger"]
    for caller in dict.fromkeys(each.caller for each in probes):
        theirs = [each for each in probes if each.caller == caller]
        calls, last = sum(each.count for each in theirs), max(each.last_at for each in theirs)
        probable = sum(each.count for each in theirs if each.origin == "probable-probe")
        doubt = f" ({probable:,} through a service, told only by session and time)" if probable else ""
        counted = f"{pluralise(calls, 'call')}{doubt}, last at {format_time(last)}"
        echo(f"          Our probes as {caller}: {counted}")


def _describe(attempt: KeyAttempt) -> str:
    via = f" through {attempt.via}" if attempt.via not in (None, attempt.caller) else ""
    session = f", in the session {attempt.last_session}" if attempt.last_session else ""
    outcome = f"failed with {attempt.error}" if attempt.error else "succeeded"
    return (
        f"{attempt.caller}{via}: {attempt.operation} {outcome}, {pluralise(attempt.count, 'time')}, "
        f"last at {format_time(attempt.last_at)}{session}"
    )
