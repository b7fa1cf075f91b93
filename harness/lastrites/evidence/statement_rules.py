"""The rules for a statement, by itself and after an earlier one that it continues. No I/O."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise

from lastrites.approval.rules import CLOCK_SKEW
from lastrites.errors import InvalidError, RefusedError
from lastrites.evidence.folder import parse
from lastrites.evidence.layout import LEDGER, is_signed_file
from lastrites.model.envelope import Envelope
from lastrites.model.observations import Verdict
from lastrites.model.statement import LEFT_OUT, PAYLOAD_TYPE, Case, Predicate, Statement
from lastrites.model.trust import Trust

SHREDDED: tuple[Verdict, ...] = ("blocked", "destroyed")
OFFBOARDING_COMMANDS = ("offboard", "confirm")


def is_confirmable(case: Case, done: Collection[str]) -> bool:
    """Returns whether `confirm` should follow up this case's shred.

    Guard and false-proof scenarios shred too, but do not set out to prove anything by it.
    """
    return case.expected in SHREDDED and all(
        step in done for step in ("baseline", "crypto-shred", "scheduling")
    )


def is_offboarding(case: Case, run: Predicate) -> bool:
    """Returns whether the case is an offboarding, and not a drill's scenario.

    `confirm` can also continue a drill's bundle, whose cases stay scenarios. A real run has no scenarios.
    """
    return run.command in OFFBOARDING_COMMANDS and (case.drill is None or not run.rehearsal)


def folder_name(run: Predicate) -> str:
    """Returns the run's id, and raises InvalidError unless it is safe in a path."""
    if not re.fullmatch(r"\w[\w.-]*", run.run_id):
        raise InvalidError(f"{run.run_id!r} is not a run id")
    return run.run_id


def claimed_statement(envelope: Envelope, where: str) -> Statement:
    """Decodes the envelope's statement without checking its signature."""
    if envelope.payload_type != PAYLOAD_TYPE:
        raise InvalidError(f"{where}: its payload type is not {PAYLOAD_TYPE}")
    return parse(envelope.payload, Statement, where)


def signed_statement(envelope: Envelope, trust: Trust, where: str) -> Statement:
    """Returns the envelope's statement, and raises InvalidError unless a trusted runner signed it.

    The runner is judged as of the sealing, so a bundle outlives the key that signed it.
    """
    statement = claimed_statement(envelope, where)
    predicate = statement.predicate
    try:
        trust.authenticate(envelope, name=predicate.runner, role="runner", at=predicate.sealed_at)
    except (RefusedError, OverflowError) as error:
        raise InvalidError(f"{where}: {error}") from error
    return statement


def subject_digests(statement: Statement, where: str) -> dict[str, str]:
    """Returns the signed digest of each file, by its name."""
    digests = {subject.name: subject.digest.sha256 for subject in statement.subject}
    if len(digests) != len(statement.subject):
        raise InvalidError(f"{where}: a file is listed twice")
    if LEDGER not in digests or not all(map(is_signed_file, digests)):
        raise InvalidError(f"{where}: its subjects are not the ledger and artifacts")
    return digests


def check_outcome(predicate: Predicate) -> None:
    """Raises InvalidError unless the outcome follows from the cases, and each status from its verdict."""
    for name, times in Counter(case.name for case in predicate.cases).items():
        if times > 1:
            raise InvalidError(f"case {name!r} is in the statement twice")
    statuses = {case.status for case in predicate.cases}
    if predicate.under_way and {predicate.outcome, *statuses} != {"inconclusive"}:
        raise InvalidError("the run was still under way, so it can have neither passed nor failed")
    if "failed" in statuses and predicate.outcome != "failed":
        raise InvalidError(f"the outcome is {predicate.outcome}, but a case failed")
    if predicate.outcome == "passed" and ("passed" not in statuses or "inconclusive" in statuses):
        raise InvalidError("the outcome is passed, but a case was inconclusive or none passed")
    for case in predicate.cases:
        if case.status == "passed":
            _check_pass(case, predicate)
        elif case.status in LEFT_OUT:
            _check_left_out(case, predicate)


def _check_left_out(case: Case, run: Predicate) -> None:
    """Raises InvalidError if skipping this case would hide a result, since the outcome ignores it."""
    if is_offboarding(case, run):
        raise InvalidError(f"case {case.name!r} is an offboarding, and cannot be {case.status}")
    if case.status == "waived" and case.observed:
        raise InvalidError(f"case {case.name!r} is waived, but ran and ended {case.observed}")


def _check_pass(case: Case, run: Predicate) -> None:
    observed = case.observed or "no verdict"
    if case.expected and case.observed != case.expected:
        raise InvalidError(f"case {case.name!r} passed with {observed}, but expected {case.expected}")
    if is_offboarding(case, run) and case.observed not in SHREDDED:
        raise InvalidError(f"case {case.name!r} is an offboarding, and cannot pass with {observed}")


def check_lineage(runs: Sequence[Predicate]) -> None:
    """Raises InvalidError unless the runs share an account, are in order, and are real if the last is.

    `runs` are the bundles that were continued, oldest first, and then this one.
    """
    first, last = runs[0], runs[-1]
    for earlier, later in pairwise(runs):
        if earlier.target.account_id != later.target.account_id:
            raise InvalidError(f"run {later.run_id} continues a run in another account")
        if earlier.sealed_at - later.sealed_at > CLOCK_SKEW:
            raise InvalidError(f"run {later.run_id} is dated before the run that it continues")
    if last.rehearsal:
        return
    for run in runs:
        if run.rehearsal or run.target.kind != "account" or run.command not in OFFBOARDING_COMMANDS:
            raise InvalidError(f"the bundle claims to be real, but run {run.run_id} was a rehearsal")
    if first.command != "offboard":
        raise InvalidError("the bundle claims to be real, but does not start with an `offboard`")
