"""Keeps a confirmation in its offboarding's one line of runs, on whichever machine it is made."""

from contextlib import suppress
from pathlib import Path

from lastrites.approval.signatory import Signatory
from lastrites.errors import UsageError
from lastrites.evidence.journal import Journal, LedgerLines, RunState, SupersededError
from lastrites.evidence.layout import private_folder
from lastrites.evidence.run import Run
from lastrites.evidence.statement_rules import folder_name
from lastrites.evidence.verify import VerifiedBundle, verify_bundle
from lastrites.evidence.worm import Worm
from lastrites.model.trust import Trust
from lastrites.offboarding import bundle_chain
from lastrites.offboarding.newest_bundle import catch_up, require_newest


class ConfirmationChain:
    """Finds the bundle to confirm, starts the run that follows it, and gives that run its place in WORM."""

    def __init__(self, bundle: VerifiedBundle, trust: Trust, worm: Worm | None) -> None:
        self.bundle = bundle
        if self.bundle.statement.predicate.under_way:
            hint = "Go on with `offboard FILE --apply`, and confirm the bundle that it seals."
            raise UsageError("this is a checkpoint of an offboarding that was under way", hint=hint)
        self._journal = _journal_of(self.bundle, trust, worm)
        if self._journal and self._has_private_folder:
            with suppress(SupersededError):  # `start` says which bundle is newer
                catch_up(bundle_chain.chain_from(self.bundle.folder.root)[-1], self._journal)
                self.bundle = bundle_chain.newest(self.bundle, trust)

    def start(self, out: Path, *, is_trusted: bool) -> Run:
        """Starts the next run, or raises if a later one knows more. `is_trusted` is about its runner."""
        if not bundle_chain.is_an_offboarding(self.bundle):
            return Run.continuing(self.bundle, out, need_private=False)
        # `offboard` goes on from the new run, which it can only with a runner that it trusts.
        in_chain = is_trusted and self._has_private_folder
        if self._journal:
            require_newest(self.bundle, self._journal, is_copy=not in_chain)
        elif not self._has_private_folder:  # which points to any later run
            hint = "Add --config FILE, with the offboarding's `bucket` under `[evidence]`."
            raise UsageError("this is a copy, and nothing shows that it is the newest bundle", hint=hint)
        if not is_trusted:
            self._journal = None
        if in_chain:
            return bundle_chain.continue_chain(self.bundle, out)
        return Run.continuing(self.bundle, out, need_private=False)

    def record(self, run: Run, runner: Signatory) -> None:
        """Adds the run's rows to the journal. Raises if another run has gone on meanwhile."""
        if (journal := self._journal) is None:
            return
        if (
            last := journal.last
        ) is None:  # release 0.1.0 kept none, and only the lead's machine can begin one
            journal.refresh()
            require_newest(self.bundle, journal, is_copy=False)
            return
        ledger = LedgerLines.of(run.directory)
        journal.append(ledger, runner, RunState("confirm", last.key_arns, last.private), run.refuse_secrets)

    @property
    def _has_private_folder(self) -> bool:
        return private_folder(self.bundle.folder.root.resolve()).is_dir()


def own_copy(bundle: VerifiedBundle, out: Path, trust: Trust) -> VerifiedBundle:
    """Returns the same bundle from under `out`, if it is there with the private folder that probes need."""
    own = out / "evidence" / folder_name(bundle.statement.predicate)
    if not (bundle_chain.is_sealed(own) and private_folder(own).is_dir()):
        return bundle
    return found if (found := verify_bundle(own, trust)).digest == bundle.digest else bundle


def _journal_of(bundle: VerifiedBundle, trust: Trust, worm: Worm | None) -> Journal | None:
    if worm is None or not bundle_chain.is_an_offboarding(bundle):
        return None
    tenant = next((row.tenant for row in bundle.rows() if row.tenant), "")
    first = LedgerLines.of(bundle.folder.root).first_run_id
    return Journal(worm, trust, bundle.statement.predicate.target.account_id, tenant, first)
