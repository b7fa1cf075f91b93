"""Clean-up after a drill in an account, sealed as a record of its own.

That record names the drill's bundle by its digest, and does not continue it. So it has no baseline, no
scheduling and no verdict, and nothing in it can count as a shred.
"""

import shlex
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lastrites.approval.signatory import Signatory
from lastrites.cli.terminal import echo
from lastrites.errors import InvalidError, Outcome, UsageError
from lastrites.evidence.finish import RunSummary, finish, publish_throwaway_trust
from lastrites.evidence.folder import parse
from lastrites.evidence.layout import ENVELOPE, LEDGER, LIMITS
from lastrites.evidence.run import CaseRecord, Run
from lastrites.evidence.statement_rules import is_confirmable
from lastrites.evidence.verify import Contents, unauthenticated_contents
from lastrites.evidence.worm import Worm
from lastrites.model.rows import Row
from lastrites.model.statement import Case
from lastrites.model.trust import Trust
from lastrites.rehearsal.cleanup_result import Cleaned
from lastrites.target.account import target_summary
from lastrites.target.aws import Aws
from lastrites.target.base import VaultAccess
from lastrites.target.disposable.journal import CleanupResult, CreatedResource, Journal, journal_path
from lastrites.target.disposable.sweep import Sweep
from lastrites.text import display_path
from lastrites.witness.keys import describe_keys


@dataclass(frozen=True)
class Sealer:
    runner: Signatory
    trust: Trust
    throwaway: bool  # so its public key goes beside the record


@dataclass(frozen=True)
class Cleanup:
    aws: Aws
    vault: VaultAccess | None
    journal: Journal
    sealer: Sealer
    worm: Worm | None
    config_file: Path | None

    @property
    def _drill(self) -> Path:
        return self.journal.run

    def carry_out(self, watch: Callable[[CleanupResult], None] | None) -> Cleaned:
        """The removals come first, so that a full disk or a lost key leaves nothing running."""
        bundle, fates = self._bundle(), []
        awaited = self._awaiting_confirm(bundle) if bundle and not self.journal.is_released else set()
        for fate in Sweep(
            self.aws, self.vault, self.journal, lambda thing: _is_needed(thing, awaited)
        ).fates():
            fates.append(fate)
            if watch:
                watch(fate)
        return self._seal(bundle, fates)

    def _bundle(self) -> Contents | None:
        """It decides only what is kept, so it need not be authenticated. A killed run has none."""
        try:
            return unauthenticated_contents(self._drill) if (self._drill / ENVELOPE).exists() else None
        except InvalidError as error:
            if self.journal.is_released:
                return None
            error.hint = "So what `confirm` needs is not known. `lastrites cleanup --all` removes everything."
            raise

    def _awaiting_confirm(self, bundle: Contents) -> set[str]:
        """The cases that `confirm` could still close. One whose key is alive never can."""
        rows, awaited = [row for row in bundle.rows() if row.result == "done"], set()
        for case in bundle.statement.predicate.cases:
            done = {row.step: row for row in rows if row.case == case.name}
            if is_confirmable(case, done):
                (key,) = describe_keys(self.aws, [str(done["baseline"].key_arn)])
                if key.state is None or key.is_scheduled:
                    awaited.add(case.name)
        return awaited

    def _seal(self, bundle: Contents | None, fates: list[CleanupResult]) -> Cleaned:
        opening = self.journal.opening
        run = Run(self._drill.parent.parent)
        record = CaseRecord(run, f"Clean-up after {opening.run_id}")
        record.write("cleanup-of", digest=bundle.digest if bundle else None, detail=opening.run_id)
        for fate in fates:
            about = ": ".join(filter(None, (f"{fate.kind} {fate.name}", fate.why)))
            result: Literal["failed", "done"] = "failed" if fate.state == "left" else "done"
            record.write("cleanup", result, basis="observed", reason=fate.state, detail=about)
        left = sum(fate.state == "left" for fate in fates)
        outcome: Outcome = "failed" if left else "passed"
        case = Case(record.name, outcome, reason=f"{left} left behind" if left else None)
        target = target_summary(self.aws, opening.account_id, opening.regions)
        runner, trust = self.sealer.runner, self.sealer.trust
        if self.sealer.throwaway:
            publish_throwaway_trust(run, trust, runner)
        only = f"it is only the clean-up after {opening.run_id}, and no scenario ran"
        summary = RunSummary("cleanup", target, outcome, (case,), partial=only)
        done = finish(run, summary, runner=runner, trust=trust, worm=self.worm)
        problems = tuple(f"{problem}. {problem.hint or ''}".strip() for problem in done.problems)
        again = command("cleanup", self._drill, config_file=self.config_file)
        return Cleaned(1, done.outcome, tuple(fates), problems, display_path(run.directory), again)


def _is_needed(thing: CreatedResource, awaited: Collection[str]) -> bool:
    """The probes, the control and the Transit key. A database is none of those, and is paid by the hour."""
    return bool(awaited) and thing.kind != "database" and (thing.kind == "mount" or thing.case in awaited)


def command(name: str, run: Path, *options: str, config_file: Path | None) -> str:
    config = ("--config", str(config_file)) if config_file else ()
    return shlex.join(("lastrites", name, display_path(run), *options, *config))


def journal_beside(run: Path) -> Journal | None:
    """`run` is a drill's folder, or that of a confirmation, whose ledger begins with the drill's."""
    run, run_id = run.resolve(), run.resolve().name
    if not journal_path(run.parent, run_id).exists() and (run / LEDGER).is_file():
        with (run / LEDGER).open("rb") as ledger:
            first = parse(ledger.readline(LIMITS.record_bytes), Row, LEDGER)
        run_id = Path(str(first.detail)).name
    path = journal_path(run.parent, run_id)
    return Journal(path) if path.is_file() else None


def require_journal(run: Path) -> Journal:
    if (journal := journal_beside(run)) is None:
        raise UsageError(
            f"{run} is not a drill in an account: there is no list of what it created beside it",
            hint="Name the drill's folder, evidence/RUN-ID, with RUN-ID.created.jsonl next to it.",
        )
    return journal


def show_fate(fate: CleanupResult) -> None:
    if fate.state != "gone":
        word = "scheduled" if (fate.kind, fate.state) == ("key", "removed") else fate.state
        why = f": {fate.why}" if fate.why else ""
        with suppress(OSError, SystemExit):  # a closed terminal must not stop the clean-up
            echo(f"  {word:<10}{fate.kind} {fate.name}{why}", style="red" if fate.why else "dim")


def show_cleaned(cleaned: Cleaned) -> None:
    echo(f"Clean-up  {cleaned.describe()}")
    for problem in cleaned.problems:
        echo(f"error: {problem}", style="red")
    if cleaned.count("left"):
        echo(f"Finish it {cleaned.again}", style="bold red")
