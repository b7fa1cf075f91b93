"""The customer's export, its receipt, and the check that it is still complete when the destroy comes."""

from pathlib import Path

from lastrites.cli.terminal import echo
from lastrites.errors import UsageError
from lastrites.model.messages import Manifest
from lastrites.model.tenant import Export
from lastrites.offboarding.job import Job
from lastrites.offboarding.stops import WaitingError
from lastrites.runbook.ledger_view import OVERTAKEN
from lastrites.witness.export_check import ExportCheck

MOST_RECEIPT_BYTES = 1024


def export(job: Job, promised: Export) -> None:
    echo("Exporting, and comparing each copy with its source.")
    job.checks["export"] = _hand_off(job, promised).is_whole
    job.require_done(job.scribe.step("export"))


def require_current(job: Job) -> None:
    """Weeks can lie between the export and the destroy, and the tenant's install runs on meanwhile."""
    row, promised = job.story.done("export"), job.tenant.export
    if not (promised and row and row.basis == "observed"):
        return
    if count := _hand_off(job, promised).count_left_out():
        for step in ("export", "export-receipt"):
            if job.story.done(step):
                job.write(step, "failed", basis="observed", reason=OVERTAKEN)
        raise WaitingError(
            f"for writes to stop, since the export lacks objects that came after it: {count:,}",
            ("Then the lead, to export again", job.called.apply()),
        )


def take_receipt(job: Job, signature: Path | None) -> None:
    if signature:
        try:
            with signature.open("rb") as file:
                signed = file.read(MOST_RECEIPT_BYTES)
        except OSError as error:
            raise UsageError(f"{signature} cannot be read: {error.strerror}") from error
        job.require_done(job.scribe.step("export-receipt", receipt=signed))
        return
    row = job.story.done("export")
    if row is None or row.person:
        raise WaitingError(
            "for a statement that the export was received", ("The lead", job.called.attest("export-receipt"))
        )
    text = job.folder / "receipt.txt"
    text.write_bytes(job.load(row, Manifest).receipt_text())
    echo(f"Send {text} to the export's recipient.")
    raise WaitingError(
        "for the recipient to sign for the export",
        ("The recipient", "openssl dgst -sha256 -sign THEIR_KEY -out receipt.sig receipt.txt"),
        ("Then the lead", job.called.apply("--receipt", "receipt.sig")),
    )


def _hand_off(job: Job, promised: Export) -> ExportCheck:
    return ExportCheck(job.aws, job.tenant.scope, promised, job.folder / "exported")
