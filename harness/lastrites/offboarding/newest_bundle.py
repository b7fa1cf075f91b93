"""Finds the newest state of an offboarding in WORM, and keeps an older copy from going on."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from lastrites.errors import InvalidError, UsageError
from lastrites.evidence.archive import fetch, run_prefix
from lastrites.evidence.continuations import continuations, last_after
from lastrites.evidence.journal import Journal, LedgerLines, SupersededError
from lastrites.evidence.packing import PACKED
from lastrites.evidence.verify import VerifiedBundle, verify_bundle
from lastrites.offboarding import bundle_chain


def fetch_newest(journal: Journal, run_id: str, scratch: Path) -> VerifiedBundle | None:
    """Returns the last archived bundle from this run on, or None if the journal knows more than that."""
    worm = journal.worm
    prefix = worm.prefix_of(newest := last_after(run_id, journal.first_run_id, worm))
    if not worm.originals(prefix + PACKED):
        return None
    bundle = verify_bundle(fetch(worm, prefix, scratch)[0], journal.trust)
    ledger = LedgerLines.of(bundle.folder.root)
    if (bundle.statement.predicate.run_id, ledger.first_run_id) != (newest, journal.first_run_id):
        raise InvalidError(f"s3://{worm.bucket}/{prefix} holds the bundle of another run")
    return None if journal.is_ahead_of(ledger) else bundle


def catch_up(run: Path, journal: Journal) -> Path:
    """Returns the run to go on from: this one or, if it has been confirmed elsewhere, that confirmation.

    Raises SupersededError if anything else has gone on from it.
    """
    ledger, last = LedgerLines.of(run), journal.last
    is_behind, is_sealed = journal.is_ahead_of(ledger), bundle_chain.is_sealed(run)
    if not is_behind and not (
        is_sealed and last_after(run.name, journal.first_run_id, journal.worm) != run.name
    ):
        return run
    if is_behind and last and (last.command != "confirm" or not is_sealed):
        raise journal.superseded()
    with TemporaryDirectory(prefix="lastrites-") as scratch:
        newest = fetch_newest(journal, last.run_id if last and is_behind else run.name, Path(scratch))
        runs = (*newest.earlier, newest.statement.predicate) if newest else ()
        ours = next((n for n, each in enumerate(runs) if each.run_id == run.name), None)
        if not newest or ours is None or any(each.command != "confirm" for each in runs[ours + 1 :]):
            raise journal.superseded()
        if not (place := run.with_name(newest.statement.predicate.run_id)).exists():
            draft = run.with_name(f".fetched-{place.name}")
            shutil.copytree(newest.folder.root, draft, dirs_exist_ok=True)
            draft.rename(place)
    bundle_chain.link(run, place)
    return place


def require_newest(bundle: VerifiedBundle, journal: Journal, *, is_copy: bool) -> None:
    """Raises unless no run has gone on from this bundle. An older one lacks what was found since."""
    worm, own_id = journal.worm, bundle.statement.predicate.run_id
    if is_copy and journal.last is None and not worm.originals(run_prefix(bundle, worm)):
        hint = "Give the offboarding's own `bucket` and `prefix` under `[evidence]`."
        raise UsageError(f"this bundle is not in s3://{worm.bucket}, so a later one may be missed", hint=hint)
    # The journal settles which branch counts. Without one, any other branch may know more.
    lineage = {own_id, *(run.run_id for run in bundle.earlier)}
    starts = {own_id} if journal.last else lineage
    links = continuations(journal.first_run_id, worm)
    later = [link.after for link in links if link.before in starts and link.after not in lineage]
    # An unsealed run beside the bundle is a confirmation that was interrupted, and is now taken up again.
    ours = bundle.folder.root if is_copy else bundle_chain.chain_from(bundle.folder.root)[-1]
    if journal.last and journal.is_ahead_of(LedgerLines.of(ours)):
        later = [journal.last.run_id]
    if not later:
        return
    prefix = worm.prefix_of(run_id := last_after(later[0], journal.first_run_id, worm))
    hint = (
        f"Confirm that one. It is archived at s3://{worm.bucket}/{prefix}."
        if worm.originals(prefix + PACKED)
        else "It is not sealed yet. Finish it where it began, or run `offboard FILE --apply --take-over`."
    )
    raise SupersededError(f"this is not the newest bundle: the run {run_id} came later", hint=hint)
