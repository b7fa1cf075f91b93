"""Renders the certificate: one page or two, for a reader with two minutes."""

from collections import defaultdict
from collections.abc import Iterable

from lastrites.evidence.statement_rules import is_offboarding
from lastrites.evidence.verify import VerifiedBundle
from lastrites.model.statement import LEFT_OUT, Case
from lastrites.report import wording
from lastrites.report.shred_section import shred_sections
from lastrites.report.templating import template


def render_certificate(bundle: VerifiedBundle) -> str:
    """Returns the certificate as one HTML page."""
    run = bundle.statement.predicate
    drills: dict[str, list[Case]] = defaultdict(list)
    for case in run.cases:
        if not is_offboarding(case, run):
            drills[case.drill or "the run itself"].append(case)
    links = [row.digest for row in bundle.rows_of([None]) if row.step == "link"]
    return template("certificate.html").render(
        bundle=bundle,
        run=run,
        headline=wording.headline(bundle),
        rehearsal=wording.rehearsal_mark(run),
        shreds=shred_sections(bundle),
        drills=drills,
        failures=_by_reason(case for case in run.cases if case.status in ("failed", "inconclusive")),
        left_out=_by_reason(case for case in run.cases if case.status in LEFT_OUT),
        earlier=list(zip(bundle.earlier, links, strict=False)),
    )


def _by_reason(cases: Iterable[Case]) -> list[tuple[str, str, list[str]]]:
    """Groups the cases' names by status and reason."""
    names: dict[tuple[str, str], list[str]] = defaultdict(list)
    for case in cases:
        names[wording.STATUS_LABELS[case.status], case.reason or "no reason was recorded"].append(case.name)
    return [(*why, names[why]) for why in sorted(names, key=lambda why: why[0])]
