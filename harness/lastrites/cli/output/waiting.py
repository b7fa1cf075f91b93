"""The terminal of a command that has `--wait`, where a question may come when nobody is looking."""

import signal
import sys
import termios
from datetime import timedelta
from typing import NoReturn

from lastrites.approval.rules import STEP_UP_LIFETIME
from lastrites.cli.output.offboarding import TerminalConsole
from lastrites.cli.terminal import echo


class WaitingConsole(TerminalConsole):
    def __init__(self, patience: timedelta) -> None:
        super().__init__()
        self._patience = patience

    def ask(self, question: str) -> str:
        """Takes only what is typed after the question, and in time. Otherwise the answer is empty."""
        if sys.stdin.isatty():
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
        earlier = signal.signal(signal.SIGALRM, _time_out)
        signal.setitimer(signal.ITIMER_REAL, self._patience.total_seconds())
        try:
            return super().ask(question)
        except TimeoutError:
            echo("No answer came in time.", stderr=True)
            return ""
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, earlier)


class SideConsole(TerminalConsole):
    """Leaves the logs on stderr, for a command whose own output may be JSON."""

    def __init__(self) -> None:
        pass


def lead_console(*, wait: bool) -> TerminalConsole:
    """Returns the lead's terminal. An open question holds the lock, so it ends when the step-up has."""
    return WaitingConsole(STEP_UP_LIFETIME) if wait else TerminalConsole()


def _time_out(*_: object) -> NoReturn:
    raise TimeoutError
