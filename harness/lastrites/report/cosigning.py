"""Makes and stores an officer's co-signature, over exactly the reports that they read."""

import errno
import filecmp
import logging
import os
import secrets
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

import msgspec

from lastrites.approval.signatory import Signatory
from lastrites.atomic_write import sync, write_atomically
from lastrites.config.evidence import WormConfig
from lastrites.errors import InvalidError, UsageError
from lastrites.evidence.cosignature import ENVELOPE_NAME, Cosignature, check_cosignature, sign_cosignature
from lastrites.evidence.layout import COSIGNATURES, RECEIPT
from lastrites.evidence.signed_text import refuse_leaks
from lastrites.evidence.sources import open_bundle
from lastrites.evidence.statement_rules import folder_name
from lastrites.evidence.verify import VerifiedBundle, verify_bundle
from lastrites.model.trust import Trust
from lastrites.records import sha256_hex, utc_now
from lastrites.report.officer_check import OfficerCheck

log = logging.getLogger(__name__)


class Decision(NamedTuple):
    kind: Literal["accepted", "rejected"]
    reason: str | None = None


def bundle_to_sign(address: str, trust: Trust, config: WormConfig, out: Path) -> VerifiedBundle:
    """Verifies the bundle at `address`, and returns it in a writable folder.

    A co-signature is kept in its bundle's folder, so a packed or read-only bundle is first copied under
    `out`.
    """
    with open_bundle(address, config) as source:
        bundle = verify_bundle(source.path, trust)
        if source.stored:
            source.stored.check(bundle)
        root = source.path.resolve()
        if not source.is_temporary and all(os.access(folder, os.W_OK) for folder in (root, root.parent)):
            return bundle
        copy = out / "evidence" / folder_name(bundle.statement.predicate)
        try:
            _copy(bundle, copy)
        except OSError as error:
            hint = "Name another folder with --out."
            raise UsageError(f"{copy}: cannot be written: {error.strerror}", hint=hint) from error
    log.info("Your co-signature will go into a copy of the bundle: %s", copy)
    return verify_bundle(copy, trust)


def _copy(bundle: VerifiedBundle, copy: Path) -> None:
    """Copies the files that `copy` lacks.

    A copy from an earlier co-signing is added to, and never changed.
    """
    for name in bundle.folder.sizes:
        if not (copy / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(bundle.folder.root / name, copy / name)
        elif name != RECEIPT and not filecmp.cmp(bundle.folder.root / name, copy / name, shallow=False):
            raise UsageError(f"{copy} holds another {name}", hint="Name another folder with --out.")
    if not os.access(copy, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")


def build_cosignature(
    bundle: VerifiedBundle, officer: Signatory, decision: Decision, check: OfficerCheck
) -> Cosignature:
    """Returns the unsigned co-signature.

    Raises if it would accept a bundle that the officer's check contradicts, or if its reason must not go
    into WORM.
    """
    refuse_leaks(decision.reason or "", "the reason")
    if check.contradicts and decision.kind == "accepted":
        raise InvalidError(
            "what you saw contradicts the bundle, so it cannot be accepted, and nothing was signed",
            hint="Tell the lead. You can still sign a rejection.",
        )
    return Cosignature(
        format=1,
        run_id=bundle.statement.predicate.run_id,
        bundle_digest=bundle.digest,
        signer=officer.name,
        signed_at=utc_now(),
        decision=decision.kind,
        basis=check.basis,
        reason=decision.reason,
        caller=check.caller,
        keys=check.keys,
        probes=check.probes,
    )


def check_unchanged(reports: dict[str, bytes], folder: Path) -> None:
    """Raises InvalidError unless the reports on disk are still those that were rendered."""
    for name, rendered in reports.items():
        if not (folder / name).is_file() or (folder / name).read_bytes() != rendered:
            raise InvalidError(f"{folder / name} changed while you were reading, so nothing was signed")


def store_cosignature(
    bundle: VerifiedBundle,
    cosignature: Cosignature,
    reports: dict[str, bytes],
    officer: Signatory,
    trust: Trust,
) -> Path:
    """Signs the co-signature, adds its folder to the bundle, and returns that folder.

    The folder appears whole or not at all, since half of one would break the bundle.
    """
    root = bundle.folder.root.resolve()
    current = verify_bundle(root, trust)
    digests = {name: sha256_hex(content) for name, content in reports.items()}
    envelope = sign_cosignature(cosignature, digests, officer.signers["signing"])
    check_cosignature(
        envelope,
        bundle_digest=current.digest,
        report_digests=digests,
        involved=current.involved,
        sealed_at=current.statement.predicate.sealed_at,
        trust=trust,
    )
    folder = root / COSIGNATURES / f"{cosignature.signed_at:%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"
    try:
        with TemporaryDirectory(prefix=".draft-", dir=root.parent) as scratch:
            (draft := Path(scratch, "cosignature")).mkdir()
            for name, content in {**reports, ENVELOPE_NAME: msgspec.json.encode(envelope) + b"\n"}.items():
                write_atomically(draft / name, content, scratch=Path(scratch))
            folder.parent.mkdir(exist_ok=True)
            draft.rename(folder)
        sync(folder.parent)
    except OSError as error:
        raise UsageError(f"{folder}: cannot be written: {error.strerror}") from error
    return folder
