"""Takes the recipient's signature for the export."""

from lastrites.model.messages import Manifest
from lastrites.runbook.context import Runbook
from lastrites.runbook.dispatch import attempt
from lastrites.runbook.results import NextAction, WaitingError

SIGN = "openssl dgst -sha256 -sign THEIR_KEY -out receipt.sig receipt.txt"


def run(runbook: Runbook, step: str) -> None:
    export = runbook.view.done("export")
    assert export, "the export comes first"
    if (signature := runbook.lead.export_receipt(runbook.view.load(export, Manifest))) is None:
        raise WaitingError(
            "for the recipient to sign for the export",
            NextAction("The recipient", "shell", tuple(SIGN.split())),
            NextAction("Then the lead", "apply", ("--receipt", "receipt.sig")),
            kind="receipt",
        )
    attempt(runbook, step, receipt=signature).require_done()
