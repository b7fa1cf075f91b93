"""`--wait`: runs the lead's command again when the answer that it stopped for has come.

Each pass is a command of its own, with a new session. So no scan, plan or verdict from before a wait counts
as fresh after it. Between passes nothing is locked or written.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import filelock
from msgspec.structs import replace

from lastrites.approval.signers import keeping_keys_open, load_signatory
from lastrites.controller.halt import HaltStore
from lastrites.errors import ExitCode, InvalidError, UnavailableError
from lastrites.model.envelope import Envelope
from lastrites.offboarding.console import Line
from lastrites.offboarding.halts import read_halts
from lastrites.offboarding.notices import announce
from lastrites.offboarding.polling import poll_until
from lastrites.offboarding.sealing import LAST_PAUSE, CommandResult
from lastrites.offboarding.session import Session
from lastrites.offboarding.shared_store import DocumentName
from lastrites.records import utc_now
from lastrites.runbook.results import THEN_APPLY, WaitingError
from lastrites.text import format_time
from lastrites.witness.keys import describe_keys

ANSWERED_BY_OTHERS = ("approval", "step-up", "halt", "customer")


class Stop(NamedTuple):
    """How one pass over the runbook ended."""

    result: CommandResult
    session: Session
    waiting: WaitingError | None = None
    answers: object = None  # read before the pass, so that one that came during it is not missed


def prepare_to_wait(session: Session) -> object:
    """Opens the lead's key while they are there to give its passphrase, and returns the answers so far."""
    if key := session.invocation.key:
        load_signatory(session.trust, None, "lead", key=key)
    return _read_answers(session)


def _read_answers(session: Session) -> object:
    """Returns a value that changes when an approver signs, a halt comes or goes, or the customer acts."""

    def signed(name: DocumentName) -> Envelope | str | None:
        try:
            return session.store.get(name, Envelope)
        except InvalidError as error:  # a pass that needs this document reports it
            return str(error)

    halts = HaltStore(session.access.store, session.config.store.location, session.tenant.name)
    their_keys = session.resolved.key_arns if session.tenant.shredded_by == "customer" else ()
    keys = [key.state for key in describe_keys(session.aws, their_keys)]
    return signed("approval"), signed("step-up"), read_halts(halts), keys


def run_passes(first: Callable[[], Stop], again: Callable[[], Stop]) -> CommandResult:
    """Runs `first` and, with `--wait`, `again` each time that someone else has answered."""
    with keeping_keys_open():
        stop, earlier, deadline = first(), None, utc_now()
        try:
            while True:
                stopped_at = _saved_pause(stop.session)
                announce(stop.session, stop.waiting, stop.result.pause)
                wait, waiting = stop.session.invocation.wait, stop.waiting
                if not (wait and waiting and can_wait_for(waiting)) or stop.result.problems:
                    return stop.result
                if waiting.about != earlier:
                    earlier, deadline = waiting.about, utc_now() + wait
                    deadline = min(deadline, waiting.until or deadline)
                    _show_wait(stop.session, waiting, deadline)
                if (resumed := _resume(stop, stopped_at, deadline, again)) is None:
                    return _given_up(stop, f"Nothing came by {format_time(deadline)}.")
                stop = resumed
        except KeyboardInterrupt:
            return _given_up(stop, "INTERRUPTED. Nothing is lost.")


def can_wait_for(waiting: WaitingError) -> bool:
    """Whether another person ends this wait, and the lead then has only to go on."""
    return waiting.kind in ANSWERED_BY_OTHERS and all(each.command != "attest" for each in waiting.then)


def _resume(
    stop: Stop, stopped_at: bytes | None, deadline: datetime, again: Callable[[], Stop]
) -> Stop | None:
    def has_changed() -> bool:
        # Another command on this machine, such as an abort, saves a pause of its own.
        return _saved_pause(stop.session) != stopped_at or _read_answers(stop.session) != stop.answers

    while poll_until(deadline, has_changed, at_once=False):
        try:
            return again()
        except UnavailableError as error:
            if not isinstance(error.__cause__, filelock.Timeout):  # another command has the folder for now
                raise
    return None


def _saved_pause(session: Session) -> bytes | None:
    with suppress(FileNotFoundError):
        return (session.folder / LAST_PAUSE).read_bytes()
    return None


def _show_wait(session: Session, waiting: WaitingError, deadline: datetime) -> None:
    theirs = waiting.reworded(waiting.why, *(each for each in waiting.then if each != THEN_APPLY))
    pause = session.invocation.pause_for(theirs)
    session.console.show(
        Line(),
        Line(pause.why, "warning"),
        *map(Line, pause.instructions()),
        Line(f"This command then goes on. It waits until {format_time(deadline)}, or Ctrl-C."),
        Line(),
    )


def _given_up(stop: Stop, why: str) -> CommandResult:
    pause = stop.result.pause
    return stop.result._replace(
        exit_code=ExitCode.most_severe(stop.result.exit_code, ExitCode.INCONCLUSIVE),
        pause=pause and replace(pause, why=f"{why} {pause.why}"),
    )
