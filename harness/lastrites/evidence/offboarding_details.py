"""Reads an offboarding's deadline, halts and export destinations from its rows.

`verify` and the certificate both show these, in the same words. None of them changes the outcome.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, timedelta
from typing import Literal

from lastrites.evidence.cases import CaseFacts
from lastrites.evidence.verify import VerifiedBundle
from lastrites.model.messages import Manifest
from lastrites.model.rows import Row
from lastrites.model.tenant import Contract
from lastrites.records import Record
from lastrites.text import pluralise

KMS_LATENESS = timedelta(days=1)  # it may delete a key up to 24 hours after its date
HALT_LABELS = {"halt": "Halted", "resume": "Lifted"}
DETAIL_STEPS = ("prerequisites", "export", *HALT_LABELS)

DeadlineStatus = Literal["met", "on-course", "at-risk", "missed", "not-shown"]


class Deadline(Record):
    """The contract's deletion deadline, whether it is met, and a sentence that says so."""

    day: date
    standing: DeadlineStatus
    words: str


class OffboardingDetails(Record):
    """What `verify` and the certificate say about an offboarding besides its verdict."""

    deadline: Deadline | None = None
    halts: tuple[str, ...] = ()
    exports: tuple[str, ...] = ()


def offboarding_details(bundle: VerifiedBundle, facts: CaseFacts, rows: Iterable[Row]) -> OffboardingDetails:
    done = [row for row in rows if row.result == "done" and row.step in DETAIL_STEPS]
    days = [
        bundle.load(row.artifact, Contract).deletion_deadline
        for row in done
        if row.step == "prerequisites" and row.artifact and not row.person
    ]
    halts = tuple(_halt(row) for row in done if row.step in HALT_LABELS)
    exports = tuple(dict.fromkeys(_exports(bundle, done)))
    return OffboardingDetails(_deadline(facts, days) if days else None, halts, exports)


def _deadline(facts: CaseFacts, days: Sequence[date]) -> Deadline:
    """Describes the latest deadline. It names earlier ones too, since moving a deadline could hide a miss."""
    day = days[-1]
    standing, why = _deadline_status(facts, day)
    earlier = ", ".join(str(each) for each in dict.fromkeys(days) if each != day)
    return Deadline(day, standing, f"{day}{f' (changed from {earlier})' if earlier else ''}, {why}")


def _deadline_status(facts: CaseFacts, day: date) -> tuple[DeadlineStatus, str]:
    judgement, seen, passed = facts.judgement, facts.latest, facts.case.status == "passed"
    if judgement and seen and judgement.verdict == "destroyed":
        gone = seen.key_deleted_at.astimezone(UTC).date()
        if gone > day:
            return "missed", f"MISSED by {pluralise((gone - day).days, 'day')}: KMS deleted the key on {gone}"
        if passed:
            return "met", f"met: KMS deleted the key on {gone}"
    elif judgement and seen and judgement.undo_until:
        due = max(judgement.undo_until, seen.at).astimezone(UTC).date()
        if due > day:
            return "missed", f"MISSED: KMS will not delete the key before {due}"
        if due + KMS_LATENESS > day:
            return "at-risk", f"MAY BE MISSED: the key is due to go on {due}, and KMS can take a day longer"
        if passed:
            return "on-course", f"not yet met: the key is due to go on {due}"
    return "not-shown", "not shown to be met"


def _halt(row: Row) -> str:
    by, why = f" by {row.person}" if row.person else "", f": {row.detail}" if row.detail else ""
    return f"{HALT_LABELS[row.step]}{by}{why}"


def _exports(bundle: VerifiedBundle, done: Sequence[Row]) -> Iterator[str]:
    """Yields every destination that was ever exported to, since nothing takes an export back."""
    for row in done:
        if row.step == "export" and row.person:
            yield f"as stated by {row.person}: {row.detail}"
        elif row.step == "export" and row.artifact:
            manifest = bundle.load(row.artifact, Manifest)
            export, to = manifest.export, manifest.export.to
            places = [f"s3://{to.bucket}/{to.prefix}"] * bool(manifest.objects)
            yield f"{', '.join([*places, *map(export.copy_of, export.snapshots)])}, under {export.key_arn}"
