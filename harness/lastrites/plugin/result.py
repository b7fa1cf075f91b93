"""Turns what the plugin saw into a sealed bundle and reports."""

import shlex
import shutil
import sys
from itertools import groupby
from pathlib import Path
from typing import Literal

import pytest

from lastrites.errors import LastritesError, Outcome
from lastrites.evidence.finish import Finished, RunSummary, finish
from lastrites.evidence.layout import ARTIFACTS
from lastrites.evidence.worm import Worm
from lastrites.model.observations import Verdict
from lastrites.model.statement import LEFT_OUT, Case, TargetSummary, outcome_of
from lastrites.plugin.allure_results import write_allure_results
from lastrites.plugin.environment import Stage
from lastrites.plugin.failures import DETAILS_FILE, setback
from lastrites.plugin.junit import write_junit
from lastrites.plugin.state import WHOLE_RUN, Proceedings
from lastrites.records import Record
from lastrites.rehearsal.cleanup_result import Aftercare
from lastrites.subject.program import KINDS, log_of
from lastrites.suite.plan import Plan
from lastrites.text import display_path


class Problem(Record):
    message: str
    hint: str | None


class Ending(Record):
    """What `--json` prints."""

    format: Literal[1]
    run_id: str
    rehearsal: bool
    outcome: Outcome
    partial: str | None
    target: TargetSummary
    cases: tuple[Case, ...]
    verdicts: dict[str, list[Verdict]]  # of each case that had any, in the order that they were reached
    problems: tuple[Problem, ...]  # met while sealing, archiving or verifying
    evidence: str
    trust: str
    archive: str | None
    reports: str
    details: str | None
    logs: tuple[str, ...]  # of a team's own controller or reaper
    verify: str
    account: Aftercare | None = None


ENDING = pytest.StashKey[Ending]()


def conclude(proceedings: Proceedings, plan: Plan, stage: Stage) -> Ending:
    run, target = proceedings.run, stage.target
    worm = _worm(proceedings, stage)
    cases = proceedings.cases()
    outcome = outcome_of(cases)
    place = TargetSummary(target.kind, target.backend, target.account_id, target.regions)
    summary = RunSummary("drill", place, outcome, cases, partial=plan.partial)
    write_allure_results(run.directory / ARTIFACTS / "allure", cases, proceedings, _environment(summary))
    signing = stage.signing(proceedings)
    trust = display_path(signing.trust_file)
    done = finish(
        run, summary, runner=signing.runner, trust=signing.trust, worm=worm, mirror=proceedings.mirror
    )
    aftercare = stage.after_sealing(done, signing)
    if done.verified:
        cases = list(done.verified.statement.predicate.cases)  # after a leak, these differ
    _write_reports(summary._replace(outcome=done.outcome, cases=cases), done, proceedings)
    details = run.private / DETAILS_FILE
    return Ending(
        format=1,
        run_id=run.id,
        rehearsal=summary.rehearsal,
        outcome=done.outcome,
        partial=plan.partial,
        target=place,
        cases=tuple(cases),
        verdicts={case.name: _verdicts(case, proceedings) for case in cases if case.observed},
        problems=tuple(Problem(str(problem), problem.hint) for problem in done.problems),
        evidence=display_path(run.directory),
        trust=trust,
        archive=done.receipt.describe() if done.receipt else None,
        reports=display_path(run.reports),
        details=display_path(details) if details.exists() else None,
        logs=tuple(display_path(log) for kind in KINDS if (log := log_of(kind, run.private)).exists()),
        verify=shlex.join([_program(), "verify", display_path(run.directory), "--trust", trust]),
        account=aftercare,
    )


def _verdicts(case: Case, proceedings: Proceedings) -> list[Verdict]:
    rows = proceedings.traces[case.name].record.rows
    return [verdict for verdict, _ in groupby(row.verdict for row in rows if row.verdict)]


def _worm(proceedings: Proceedings, stage: Stage) -> Worm | None:
    try:
        return stage.worm
    except LastritesError as error:
        proceedings.doubt(f"the bundle cannot be archived: {error}")
        return None


def _write_reports(summary: RunSummary, done: Finished, proceedings: Proceedings) -> None:
    """CI reads these alone, so they are green only if the whole run is."""
    run, cases = proceedings.run, list(summary.cases)
    for number, problem in enumerate(done.problems, 1):
        status, reason = setback(problem, run)
        cases.append(Case(f"(the evidence, problem {number})", status, reason=reason))
    if all(case.status in LEFT_OUT for case in cases):
        cases.append(Case(WHOLE_RUN, "inconclusive", reason="no scenario passed"))
    write_allure_results(run.reports / "allure-results", cases, proceedings, _environment(summary))
    write_junit(run.reports / "junit.xml", cases, proceedings, _environment(summary))


def _environment(summary: RunSummary) -> dict[str, str]:
    verdicts = sorted({case.observed for case in summary.cases if case.observed})
    return {
        "Run": "rehearsal",
        "Backend": summary.target.backend,
        "Outcome": summary.outcome,
        "Verdicts": f"{', '.join(verdicts)} (rehearsal)" if verdicts else "none",
        **({"Partial": summary.partial} if summary.partial else {}),
    }


def _program() -> str:
    """The name alone, unless it would not find this installation."""
    script = Path(sys.executable).with_name("lastrites")
    if script.exists() and Path(shutil.which("lastrites") or "").resolve() != script.resolve():
        return display_path(script)
    return "lastrites"
