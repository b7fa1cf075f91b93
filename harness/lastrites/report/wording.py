"""The verdict in plain words. Both reports open with it."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from lastrites.evidence.cases import CaseFacts
from lastrites.evidence.statement_rules import SHREDDED, is_offboarding
from lastrites.evidence.verify import VerifiedBundle
from lastrites.model.statement import Case, CaseStatus, Predicate
from lastrites.text import format_time, pluralise

# Other drills shred too, but only to see a guard refuse or a false proof caught.
CERTIFIED_DRILL = "crypto-shred"
STATUS_LABELS: dict[CaseStatus, str] = {
    "passed": "passed",
    "failed": "failed",
    "inconclusive": "inconclusive",
    "not-applicable": "not applicable",
    "waived": "waived",
}


class Headline(NamedTuple):
    """The verdict that opens a report: a label, the CSS class of its colour, and an explanation."""

    label: str
    tone: Literal["good", "pending", "bad", "uncertain"]
    sentence: str
    certifies: bool = False


def shreds_of(bundle: VerifiedBundle) -> list[CaseFacts]:
    """Lists the cases that the certificate describes in full."""
    return [
        facts
        for facts in bundle.cases.values()
        if is_offboarding(facts.case, bundle.statement.predicate)
        or (facts.case.drill == CERTIFIED_DRILL and (facts.is_shred or "baseline" in facts.done))
    ]


def headline(bundle: VerifiedBundle) -> Headline:
    run, shreds = bundle.statement.predicate, shreds_of(bundle)
    if run.outcome != "passed":
        return _failure_headline(run, shreds)
    if shreds and all(facts.case.status == "passed" and facts.case.observed in SHREDDED for facts in shreds):
        return _shred_headline(shreds)
    return Headline("Passed", "good", f"Scenarios: {tally(run.cases)}. No shred is certified by this run.")


def _failure_headline(run: Predicate, shreds: list[CaseFacts]) -> Headline:
    if any(facts.case.observed == "recoverable" for facts in shreds):
        return Headline("Recoverable", "bad", "Data in scope can still be recovered. Nothing is certified.")
    if run.outcome == "failed":
        return Headline("Failed", "bad", "A check failed, as set out below. Nothing is certified.")
    return Headline(
        "Inconclusive",
        "uncertain",
        "Something could not be checked or was not finished. Nothing is certified.",
    )


def _shred_headline(shreds: list[CaseFacts]) -> Headline:
    declared = sum(len(facts.exceptions) for facts in shreds)
    proviso = f", apart from {pluralise(declared, 'declared exception')}" if declared else ""
    deadlines = [
        facts.judgement.undo_until for facts in shreds if facts.judgement and facts.judgement.undo_until
    ]
    if all(facts.case.observed == "destroyed" for facts in shreds):
        sentence = (
            "KMS has deleted the tenant's key, so the data under it can no longer be decrypted. "
            f"Nothing in scope was found to outlive the key{proviso}. This cannot be undone."
        )
        return Headline("Destroyed", "good", sentence, certifies=True)
    sentence = (
        "The data under the tenant's key no longer reads, "
        f"and nothing in scope was found to escape it{proviso}. "
        f"The key is not yet destroyed: its deletion can be undone until {format_time(max(deadlines))}."
    )
    return Headline("Blocked", "pending", sentence, certifies=True)


def rehearsal_mark(run: Predicate) -> str | None:
    """Returns the warning that a rehearsal's reports carry, or None for a real run."""
    return f"REHEARSAL on {run.target.backend}. Not proof about any real tenant." if run.rehearsal else None


def tally(cases: Iterable[Case]) -> str:
    """Counts the cases by status, as in "3 passed, 1 waived"."""
    counts = Counter(case.status for case in cases)
    return ", ".join(
        f"{counts[status]} {words}" for status, words in STATUS_LABELS.items() if status in counts
    )
