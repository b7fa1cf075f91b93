"""Renders the certificate: one page or two, for a reader with two minutes."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from lastrites.evidence.cases import CaseFacts
from lastrites.evidence.history import KeyHistory, history_of
from lastrites.evidence.offboarding_details import OffboardingDetails, offboarding_details
from lastrites.evidence.statement_rules import is_offboarding
from lastrites.evidence.verify import VerifiedBundle
from lastrites.model.impact import Impact
from lastrites.model.rows import Row
from lastrites.model.statement import LEFT_OUT, Case
from lastrites.model.steps import STEPS
from lastrites.report import wording
from lastrites.report.probe_table import ProbeTable, probe_table
from lastrites.report.templating import template
from lastrites.witness.post_checks import PostCheckResult

# The shred has a section of its own.
STEP_LABELS = {name: step.label for name, step in STEPS.items() if name != "crypto-shred"}
STEP_LABELS["post-checks"] = "leftovers checked"
NO_POST_CHECKS = "what remains, the state object, the workspace and the leases: no post-action check was made"


class ShredSection(NamedTuple):
    """What the certificate shows about one shred."""

    facts: CaseFacts
    rows: list[Row]
    history: KeyHistory
    probes: ProbeTable | None
    unchecked: list[str]
    details: OffboardingDetails
    impacts: list[Impact]

    @property
    def tenant(self) -> str | None:
        return next((row.tenant for row in self.rows if row.tenant), None)

    def steps(self, *, observed: bool) -> list[str]:
        """Lists the observed, or the stated, steps that are done and not since undone or failed."""
        current: dict[str, Row] = {}
        for row in self.rows:
            if row.result == "failed":
                current.pop(row.step, None)
            elif (row.step, row.result) == ("undo", "done"):
                current.pop(row.detail or "", None)
            elif row.result == "done" and row.step in STEP_LABELS:
                current[row.step] = row
        return [
            STEP_LABELS[row.step] + (f" ({row.person})" if row.person else "")
            for row in current.values()
            if (row.basis == "observed") == observed
        ]

    def rows_of(self, step: str, result: str = "done") -> list[Row]:
        return [row for row in self.rows if (row.step, row.result) == (step, result)]


def render_certificate(bundle: VerifiedBundle) -> str:
    """Returns the certificate as one HTML page."""
    run = bundle.statement.predicate
    described = wording.shreds_of(bundle)
    rows: dict[str | None, list[Row]] = {None: [], **{facts.case.name: [] for facts in described}}
    for row in bundle.rows_of(rows):
        rows[row.case].append(row)
    shreds = []
    for facts in described:
        own = rows[facts.case.name]
        history, unchecked = history_of(bundle, own), _unchecked(bundle, facts.case, own)
        details = (
            offboarding_details(bundle, facts, own)
            if is_offboarding(facts.case, run)
            else OffboardingDetails()
        )
        shreds.append(
            ShredSection(facts, own, history, probe_table(history), unchecked, details, _impacts(bundle, own))
        )
    drills: dict[str, list[Case]] = defaultdict(list)
    for case in run.cases:
        if not is_offboarding(case, run):
            drills[case.drill or "the run itself"].append(case)
    links = [row.digest for row in rows[None] if row.step == "link"]
    return template("certificate.html").render(
        bundle=bundle,
        run=run,
        headline=wording.headline(bundle),
        rehearsal=wording.rehearsal_mark(run),
        shreds=shreds,
        drills=drills,
        failures=_by_reason(case for case in run.cases if case.status in ("failed", "inconclusive")),
        left_out=_by_reason(case for case in run.cases if case.status in LEFT_OUT),
        earlier=list(zip(bundle.earlier, links, strict=False)),
    )


def _impacts(bundle: VerifiedBundle, rows: list[Row]) -> list[Impact]:
    """Returns the gate's table for each destroy that was put to work, and the last export and shred."""
    latest: dict[str | None, Row] = {}
    applied: dict[object, Row] = {}
    for row in rows:
        if (row.step, row.result) == ("gate", "done"):
            latest[row.detail] = row
        elif row.step in latest and row.result in ("done", "failed"):
            if not row.approval_request_id and row.step != "export":  # it was only stated
                continue
            applied[row.approval_request_id if row.step == "destroy" else row.step] = latest[row.step]
    return [bundle.load(str(row.artifact), Impact) for row in applied.values()]


def _unchecked(bundle: VerifiedBundle, case: Case, rows: list[Row]) -> list[str]:
    """Lists what the post-action checks after the latest shred did not cover."""
    for row in reversed(rows):
        if (row.step, row.result) == ("crypto-shred", "done"):
            break
        if row.step == "post-checks" and row.artifact:
            found = bundle.load(row.artifact, PostCheckResult)
            return [cause.detail for cause in (*found.unread, *found.unchecked)]
    return [NO_POST_CHECKS] if is_offboarding(case, bundle.statement.predicate) else []


def _by_reason(cases: Iterable[Case]) -> list[tuple[str, str, list[str]]]:
    """Groups the cases' names by status and reason."""
    names: dict[tuple[str, str], list[str]] = defaultdict(list)
    for case in cases:
        names[wording.STATUS_LABELS[case.status], case.reason or "no reason was recorded"].append(case.name)
    return [(*why, names[why]) for why in sorted(names, key=lambda why: why[0])]
