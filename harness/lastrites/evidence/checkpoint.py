"""Makes a checkpoint: a signed bundle of what a run holds so far, which says that it is under way."""

import secrets
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from lastrites.approval.signatory import Signatory
from lastrites.evidence.archive import archive_bundle
from lastrites.evidence.layout import ENVELOPE, LEDGER
from lastrites.evidence.ledger import Ledger
from lastrites.evidence.receipt import Receipt
from lastrites.evidence.seal import RunSummary, signed, statement_of
from lastrites.evidence.verify import unauthenticated_contents
from lastrites.evidence.worm import Worm
from lastrites.model.statement import Case, TargetSummary


def sign_checkpoint(
    copy: Path, run_id: str, command: str, target: TargetSummary, runner: Signatory, *, rehearsal: bool
) -> Path:
    """Signs a copy of an offboarding's unsealed run, and returns its folder, which is named after its id."""
    ledger = Ledger(copy / LEDGER)
    rows = [row for row in ledger.read() if row.case]
    observed = next((row.verdict for row in reversed(rows) if row.verdict), None)
    cases = [
        Case(last.case, "inconclusive", observed=observed, reason=f"under way: `{last.step}` {last.result}")
        for last in rows[-1:]
        if last.case
    ]
    checkpoint_id = f"{run_id}.{ledger.rows}-{secrets.token_hex(3)}"
    summary = RunSummary(command, target, "inconclusive", cases, rehearsal)
    statement = statement_of(ledger, checkpoint_id, summary, runner)
    predicate = msgspec.structs.replace(statement.predicate, under_way=True)
    (copy / ENVELOPE).write_bytes(signed(msgspec.structs.replace(statement, predicate=predicate), runner))
    return copy.rename(copy.with_name(checkpoint_id))


def archive_checkpoint(
    run: Path, target: TargetSummary, runner: Signatory, worm: Worm, *, rehearsal: bool
) -> Receipt:
    """Locks a checkpoint of this run in WORM, and leaves the run open."""
    with TemporaryDirectory(prefix="lastrites-") as scratch:
        copy = shutil.copytree(run, Path(scratch) / "run")
        bundle = sign_checkpoint(copy, run.name, "offboard", target, runner, rehearsal=rehearsal)
        return archive_bundle(unauthenticated_contents(bundle), worm)
