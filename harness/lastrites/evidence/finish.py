"""Ends a run, for every command: search for its secrets, sign, archive, verify."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec

from lastrites.approval.signatory import Signatory
from lastrites.approval.trust_file import write_trust
from lastrites.config.evidence import WormConfig
from lastrites.errors import ExitCode, InvalidError, Outcome, UnavailableError
from lastrites.evidence.archive import WORM_SETTINGS
from lastrites.evidence.database import Mirror
from lastrites.evidence.leaks import SecretSearch
from lastrites.evidence.replication import BundleReplicator
from lastrites.evidence.run import Run
from lastrites.evidence.seal import RunSummary, seal
from lastrites.evidence.verify import VerifiedBundle, unauthenticated_contents, verify_bundle
from lastrites.evidence.worm import Worm
from lastrites.model.statement import Case
from lastrites.model.trust import Trust

log = logging.getLogger(__name__)

__all__ = ["FinishedRun", "RunSummary", "finish", "publish_throwaway_trust"]


@dataclass(kw_only=True)
class FinishedRun(BundleReplicator):
    """The result of ending a run: its bundle, its copies, and any errors on the way."""

    bundle: Path
    signed_outcome: Outcome
    verified: VerifiedBundle | None = None

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.most_severe(ExitCode.of(self.signed_outcome), super().exit_code)

    @property
    def outcome(self) -> Outcome:
        if self.exit_code == ExitCode.PASSED:
            return "passed"
        return "failed" if self.exit_code == ExitCode.FAILED else "inconclusive"


def finish(
    run: Run,
    summary: RunSummary,
    *,
    runner: Signatory,
    trust: Trust,
    worm: Worm | None,
    mirror: Mirror | None = None,
) -> FinishedRun:
    """Searches the run for secrets, then signs, archives and verifies it.

    It raises only if the run cannot be signed, and the run can then be resumed. Other errors are returned in
    `problems`.
    """
    finished = FinishedRun(bundle=run.directory, signed_outcome=summary.outcome)
    if mirror:
        mirror.stop()
    log.debug("searching the evidence for secrets")
    cases = [msgspec.structs.replace(case, reason=run.redacted(case.reason)) for case in summary.cases]
    summary, search = summary._replace(cases=cases), SecretSearch(run.secrets)
    if leak := _withhold_leaks(run, summary, search):
        finished.problems.append(leak)
        finished.signed_outcome = "failed"
        summary, mirror = _only_the_failure(summary, search), None
    if worm and not worm.sandbox:
        settings = msgspec.convert(worm.config, WormConfig, from_attributes=True)
        run.write_private(WORM_SETTINGS, msgspec.json.encode(settings))
    log.debug("signing %d rows", run.ledger.rows)
    seal(run, summary, runner)
    # A bundle that records a broken rule is evidence too, so it is kept whether or not it verifies.
    with finished.collecting_errors():
        finished.send(unauthenticated_contents(run.directory), worm, mirror.url if mirror else None)
    with finished.collecting_errors("The run's own bundle does not verify."):
        finished.verified = verify_bundle(run.directory, trust)
    if worm is None and not summary.rehearsal:
        hint = f"Name one, then run: lastrites archive {run.directory} --config FILE"
        finished.problems.append(
            UnavailableError("`[evidence]` names no WORM bucket for the bundle", hint=hint)
        )
    return finished


def publish_throwaway_trust(run: Run, trust: Trust, runner: Signatory) -> Path:
    """Writes a rehearsal's public keys beside its bundle, and returns the trust file's path."""
    path = run.directory.with_name(f"{run.id}.trust.toml")
    write_trust(path, trust)
    key = next(key for key in trust.person(runner.name).keys if key.use == "signing")
    run.directory.with_name(f"{run.id}.pub.pem").write_text(key.public_key, encoding="ascii")
    return path


def _only_the_failure(summary: RunSummary, search: SecretSearch) -> RunSummary:
    """Returns a summary that says only that a secret was found."""
    target = summary.target
    if search.finds(msgspec.json.encode(target)):
        target = msgspec.structs.replace(target, backend="(withheld)")
    failure = Case("secret check", "failed", reason="a secret was found in the evidence")
    # It is marked as a rehearsal: without its rows, it cannot prove that it was real.
    return RunSummary(summary.command, target, "failed", (failure,))


def _withhold_leaks(run: Run, summary: RunSummary, search: SecretSearch) -> InvalidError | None:
    """Moves all the evidence to the private folder if any of it holds a secret, and returns the error.

    This catches what got past `Run`'s own checks. A row cannot be taken out of a chain, so nothing can stay.
    """
    reports = search.leaking_files(run.reports)
    leaks = [path.relative_to(run.directory) for path in search.leaking_files(run.directory)]
    leaks += [path.relative_to(run.reports.parent.parent) for path in reports]
    places = [str(path) for path in leaks if not search.finds(bytes(path))]
    if search.finds(msgspec.json.encode(summary)):
        places.append("the statement")
    elif not leaks:
        return None
    withheld = run.private / f"withheld-{run.ledger.head[:12]}"
    withheld.mkdir(mode=0o700)
    if run.reports.exists():
        # All of them: the others would still say that the run passed.
        shutil.move(run.reports, withheld / "reports")
    run.start_over(withheld / "bundle")
    run.ledger.append("secret-check", "failed", reason="leak")
    return InvalidError(
        f"a secret was found in {', '.join(places[:3]) or 'the name of a file'}",
        hint=f"None of the run's evidence was signed or archived. It is in {withheld}.",
    )
