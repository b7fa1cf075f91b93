"""Copies a sealed bundle to WORM storage and the database. A failure of one does not stop the other."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from lastrites.approval.trust_file import load_trust
from lastrites.config.evidence import EvidenceConfig
from lastrites.error_hints import describe_error
from lastrites.errors import ExitCode, LastritesError, UnavailableError, UsageError
from lastrites.evidence.archive import archive_bundle, worm_for
from lastrites.evidence.database import LedgerDatabase
from lastrites.evidence.layout import COSIGNATURES, ENVELOPE, LEDGER
from lastrites.evidence.receipt import SANDBOX_ENDED, Receipt, read_receipt
from lastrites.evidence.statement_rules import signed_statement
from lastrites.evidence.verify import BundleContents, unauthenticated_contents, verify_bundle
from lastrites.evidence.worm import Worm

log = logging.getLogger(__name__)


@dataclass
class BundleReplicator:
    """Sends a bundle's copies, and keeps what succeeded and what failed."""

    receipt: Receipt | None = None
    mirrored: bool = False
    problems: list[LastritesError] = field(default_factory=list)

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.most_severe(*(problem.exit_code for problem in self.problems))

    def send(self, bundle: BundleContents, worm: Worm | None, database_url: str | None) -> None:
        """Copies the bundle to whichever of the two is given. Errors are added to `problems`."""
        root = bundle.folder.root
        again = f"The bundle is on disk. To finish: lastrites archive {shlex.quote(str(root))}"
        if worm:
            with self.collecting_errors(f"{again} --config FILE" if worm.sandbox else again):
                self.receipt = archive_bundle(bundle, worm)
        if database_url:
            log.debug("copying the ledger to the database")
            with self.collecting_errors(f"{again} --config FILE"), LedgerDatabase(database_url) as database:
                database.complete(bundle.statement.predicate.run_id, root / LEDGER)
                self.mirrored = True

    @contextmanager
    def collecting_errors(self, hint: str | None = None) -> Iterator[None]:
        """Catches an error from the block, and adds it to `problems` with `hint`."""
        try:
            yield
        except LastritesError as error:
            error.hint = " ".join(filter(None, (error.hint, hint))) or None
            self.problems.append(error)
        except OSError as error:
            self.problems.append(
                UnavailableError(f"a file could not be used: {describe_error(error)}", hint=hint)
            )


def replicate_bundle(path: Path, config: EvidenceConfig, trust_file: Path | None) -> BundleReplicator:
    """Checks a sealed bundle, and sends whatever WORM storage and the database still lack."""
    bundle = _check_before_upload(path, trust_file)
    worm, url = worm_for(bundle, config), config.database_url()
    if not worm and not url:
        sandboxed = bundle.statement.predicate.target.kind == "sandbox"
        raise UsageError(
            f"this run had only {SANDBOX_ENDED}" if sandboxed else "no bucket is configured for this bundle",
            hint="To keep it, add --config FILE, with `bucket` and `retention_days` under `[evidence]`.",
        )
    copies = BundleReplicator()
    copies.send(bundle, worm, url)
    return copies


def _check_before_upload(path: Path, trust_file: Path | None) -> BundleContents:
    """Returns the bundle's contents, and raises unless they are safe to archive.

    Neither copy can be taken back, and one bad co-signature would spoil the locked bundle for good.
    """
    bundle = unauthenticated_contents(path)
    cosigned = {name for name in bundle.folder.sizes if name.startswith(f"{COSIGNATURES}/")}
    if trust_file and cosigned:
        return verify_bundle(path, load_trust(trust_file))
    if trust_file:
        signed_statement(bundle.envelope, load_trust(trust_file), ENVELOPE)
    elif cosigned and (receipt := read_receipt(bundle.folder)):
        cosigned -= {locked.key.removeprefix(receipt.prefix) for locked in receipt.objects}
    if cosigned:
        raise UsageError("a new co-signature is checked before it is locked away", hint="Add --trust FILE.")
    return bundle
