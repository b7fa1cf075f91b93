"""The steps that live in the user's own systems: a command with a check, or the lead's signed statement.

A step is `observed` only if its check was seen to fail, and then to pass. One that has only ever passed
may be unable to fail, so it proves nothing: the command is still run, and the step is only `stated`.
"""

import logging

from lastrites.runbook import proof
from lastrites.runbook.context import Runbook
from lastrites.runbook.dispatch import attempt
from lastrites.runbook.results import CONFIRMED, THEN_APPLY, CheckResult, WaitingError

log = logging.getLogger(__name__)

SEEN_TO_FAIL = "check-failed-before"
CHECK_LOG = "A check's output is in commands.log, in the offboarding's folder."


def run(runbook: Runbook, step: str) -> None:
    how = runbook.commercial[step]
    if how.automated:
        proof.renew_verdict(runbook)  # no command runs on an earlier verdict, since a purge cannot be undone
    holds = how.check is not None and how.check()
    resumed = runbook.view.interrupted(step) is not None
    reason = SEEN_TO_FAIL if how.check and not holds else None
    if (how.automated and not resumed) or (reason and not _was_seen_to_fail(runbook, step)):
        runbook.write(step, "intent", reason=reason, digest=_check_digest(runbook, step))
    observable = _was_seen_to_fail(runbook, step)
    in_effect = observable and holds
    if not (how.automated or in_effect):
        if observable:
            raise WaitingError(f"for {step} to be done in your own system", THEN_APPLY)
        raise WaitingError.for_statement(step, f"for a signed statement that {step} is done")
    attempt(runbook, step, in_effect=in_effect, resume=resumed and not how.check).require_done()
    if holds and not observable:
        log.info("          Its check passed before the command ran too, so %s counts as only stated.", step)


def check(runbook: Runbook, step: str) -> CheckResult | None:
    if (holds := runbook.commercial[step].check) is None:
        return None
    if not holds():
        return CheckResult("contradicted", f"the check of {step} does not pass", CHECK_LOG)
    return CONFIRMED if _was_seen_to_fail(runbook, step) else None


def _was_seen_to_fail(runbook: Runbook, step: str) -> bool:
    failures = (row for row in runbook.view.rows if (row.step, row.reason) == (step, SEEN_TO_FAIL))
    return any(row.digest == _check_digest(runbook, step) for row in failures)


def _check_digest(runbook: Runbook, step: str) -> str:
    """Identifies the check, so that one that was edited has to be seen to fail again."""
    return runbook.ledger.case.run.blind(runbook.commercial[step].check_id)
