"""Shows what the other packages log: progress at INFO, warnings, and with `--verbose` each stage and call.

Only our own loggers are shown. Those of botocore and urllib3 would print credentials and object names.
"""

import logging
from contextlib import suppress
from datetime import UTC, datetime

from lastrites.cli.output.scan_progress import show_scan_progress
from lastrites.cli.terminal import OUTCOME_STYLES, echo

OURS = logging.getLogger("lastrites")
RUNBOOK = logging.getLogger("lastrites.runbook")


class TerminalHandler(logging.Handler):
    progress_on_stdout = False

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError, SystemExit):  # a closed terminal must not stop a clean-up or the sealing
            self._print(record)

    def _print(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno < logging.INFO:
            at, source = datetime.fromtimestamp(record.created, UTC), record.name.removeprefix("lastrites.")
            echo(f"{at:%H:%M:%S} {source}: {message}", style="dim", stderr=True)
        else:
            style = "yellow" if record.levelno >= logging.WARNING else None
            style = OUTCOME_STYLES.get(getattr(record, "outcome", ""), style)
            echo(message, style=style, stderr=not self.progress_on_stdout)


HANDLER = TerminalHandler()


def configure_logging(*, verbose: bool) -> None:
    """Sends our logs to stderr."""
    OURS.addHandler(HANDLER)
    OURS.propagate = False
    OURS.setLevel(logging.DEBUG if verbose else logging.INFO)
    # A drill shows its Gherkin steps, so the runbook's own progress would say everything twice.
    RUNBOOK.setLevel(logging.DEBUG if verbose else logging.ERROR)
    show_scan_progress()


def show_progress_on_stdout() -> None:
    """Sends progress, the runbook's included, to stdout. For commands whose output is their progress."""
    HANDLER.progress_on_stdout = True
    RUNBOOK.setLevel(logging.NOTSET)
