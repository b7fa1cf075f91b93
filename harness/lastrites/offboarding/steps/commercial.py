"""The steps that live in the user's own systems: a command with a check, or a lead's signed statement.

A step is `observed` only if its check was seen to fail, and then to pass. One that has only ever passed
may be unable to fail, so it proves nothing: the command is still run, and the step is only `stated`.
"""

from functools import partial

from lastrites.approval.attestation import attest
from lastrites.cli.terminal import echo
from lastrites.errors import InvalidError
from lastrites.offboarding.job import Job
from lastrites.offboarding.recording.omissions import missing_survey, show_omissions
from lastrites.offboarding.stops import WaitingError

SEEN_TO_FAIL = "check-failed-before"


def perform(job: Job, step: str) -> None:
    configured = job.config.step(step)
    holds = bool(configured.check) and job.commands.holds(step)
    intent, outcome = job.story.last_try(step)
    resumed = intent is not None and outcome is None
    reason = SEEN_TO_FAIL if configured.check and not holds else None
    if (configured.run and not resumed) or (reason and not _can_fail(job, step)):
        job.write(step, "intent", reason=reason, digest=_check_id(job, step))
    observable = _can_fail(job, step)
    in_effect = (observable and holds) or (resumed and not configured.check and step in job.saga_has_done())
    if not (configured.run or in_effect):
        raise _waiting(job, step, observable=observable)

    def act(_: str) -> None:
        if not in_effect:
            job.commands.perform(step, "run")
        if not observable:
            _require_check(job, step)

    job.actions[step] = act
    if observable:
        job.checks[step] = partial(job.commands.holds, step)
    job.require_done(job.scribe.step(step))
    if holds and not observable:
        echo(f"          Its check passed before the command ran too, so {step} counts as only stated.")


def state(job: Job, step: str, text: str) -> None:
    """A statement cannot overrule a check that says otherwise."""
    if step in job.actions:
        _require_check(job, step)
    statement = attest(job.lead, job.tenant, step, text)
    intent, outcome = job.story.last_try(step)
    if step == "reconcile" and (
        outcome or not intent
    ):  # it rewrites the state, so a crash must leave a trace
        job.write(step, "intent", artifact=job.case.run.attach("statement", statement))
    job.require_done(job.scribe.attest(statement))
    if step == "destroy":
        show_omissions(missing_survey(job))


def _require_check(job: Job, step: str) -> None:
    if job.config.step(step).check and not job.commands.holds(step):
        raise InvalidError(f"the check of {step} does not pass", hint=f"Its output is in {job.commands.log}.")


def _can_fail(job: Job, step: str) -> bool:
    wanted = (step, SEEN_TO_FAIL)
    return any(
        (row.step, row.reason) == wanted and row.digest == _check_id(job, step) for row in job.story.rows
    )


def _check_id(job: Job, step: str) -> str:
    """So that a check that was edited has to be seen to fail again."""
    return job.case.run.blind(repr(job.config.step(step).check))


def _waiting(job: Job, step: str, *, observable: bool) -> WaitingError:
    if observable:
        return WaitingError(f"for {step} to be done in your own system", job.called.then_apply)
    statement = ("The lead, once it is done", job.called.attest(step))
    return WaitingError(f"for a signed statement that {step} is done", statement, job.called.then_apply)
