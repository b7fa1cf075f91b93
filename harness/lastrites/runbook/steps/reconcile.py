"""Removes from the workspace's state what was deleted by hand. It starts with the lead's signed note."""

from lastrites.model.envelope import Envelope
from lastrites.runbook.context import Runbook
from lastrites.runbook.results import WaitingError


def record_intent(runbook: Runbook, note: Envelope) -> None:
    """Writes the note to the ledger first, so that a crash while the state is rewritten leaves a record."""
    if not runbook.view.interrupted("reconcile"):
        runbook.write("reconcile", "intent", artifact=runbook.ledger.case.run.attach("statement", note))


def run(runbook: Runbook, step: str) -> None:
    """Finishes a reconcile that a crash interrupted."""
    if (intent := runbook.view.interrupted(step)) is None:
        raise WaitingError.for_statement(step, "for a signed note")
    runbook.controller.attest(runbook.view.load(intent, Envelope)).require_done()
