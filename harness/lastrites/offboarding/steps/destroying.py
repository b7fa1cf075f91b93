"""The destroy: survey, plan, a second person's approval, apply."""

from collections.abc import Collection

from lastrites.cli.output.offboarding import show_changes
from lastrites.cli.terminal import echo
from lastrites.controller.tofu_plan import deleted_by
from lastrites.errors import LastritesError, UsageError
from lastrites.model.approvals import Request, Terms
from lastrites.model.envelope import Envelope
from lastrites.model.messages import Plan
from lastrites.model.observations import Observation
from lastrites.model.values import Arn, bucket_of
from lastrites.offboarding.job import Job
from lastrites.offboarding.steps import approvals, exporting, retaining
from lastrites.offboarding.stops import WaitingError
from lastrites.witness.existence import exists

GATE_REFUSALS = ("no-teardown-tag", "key-in-plan")


def destroy(job: Job) -> None:
    """Takes one turn. The caller comes back until the step is done, or something stops it."""
    if _finish_interrupted(job, look_again=True):
        return
    envelope = approvals.open_request(job, "change", "destroy")
    if envelope is None:
        exporting.require_current(job)
        review(job, "destroy")
        return
    authorisation, request = approvals.approved(job, envelope), Request.claimed_by(envelope)
    _survey(job)
    _require_known(job, request.terms.action)
    exporting.require_current(job)  # last, since a survey can take long
    _watch(job)
    echo(f"Applying the approved {request.terms.action} plan.")
    approvals.went_through(
        job, job.scribe.destructive(request.terms.action, request.request_id, authorisation)
    )


def review(job: Job, action: str) -> None:
    _finish_interrupted(job, look_again=False)
    if "destroy" not in job.steps_left():
        return
    _survey(job)
    if not (job.config.workspace or job.config.destroy_by_tag):
        statement = ("The lead, once it is done", job.called.attest("destroy"))
        raise WaitingError(
            "for the tenant's infrastructure to be destroyed", statement, job.called.then_apply
        )
    lead = job.lead.name  # a missing key shows before the slow part
    echo(f"Planning the {action}, for {lead} to request.")
    row = job.scribe.step(f"{action}-plan")
    why = job.scribe.last_reply and job.scribe.last_reply.message
    if row.reason in GATE_REFUSALS and job.config.workspace:
        mend = ("The lead, once the workspace's code is changed", job.called.apply("--plan", "change"))
        raise WaitingError(f"for a reviewed change, since the gate refuses: {str(why).rstrip('.')}", mend)
    if row.reason == "no-teardown-tag":
        raise WaitingError(f"for the teardown tag, since {str(why).rstrip('.')}", job.called.then_apply)
    if row.reason == "unreconciled":
        note = ("The lead", job.called.attest("reconcile"))
        raise WaitingError(f"for a signed note: {str(why).rstrip('.')}", note, job.called.then_apply)
    job.require_done(row)
    plan = job.load(row, Plan)
    show_changes(job.config, plan.changes)
    retaining.require_keeps(job.pinned, plan.changes)
    _require_known(job, action)
    approvals.ask(job, Terms.of_plan(action, job.tenant, plan.digest, plan.listing), plan=plan)


def planned_deletions(job: Job) -> list[str]:
    """The ARNs in every destroy plan that was put to work."""
    rows = job.story.rows
    begun = {row.digest for row in rows if (row.step, row.result) == ("destroy", "intent")} - {None}
    plans = (job.load(row, Plan) for row in rows if row.step == "destroy-plan" and row.digest in begun)
    return [str(arn) for plan in plans for arn in deleted_by(plan.changes)]


def _survey(job: Job) -> None:
    """Before each plan and each apply: a deletion can take with it the only sign of a copy."""
    echo("Taking the inventory, and saving a canary under the key.")
    try:
        job.proof().survey()
    except LastritesError as error:
        error.hint = f"{error.hint or ''} Then: {job.called.apply()}".lstrip()
        raise
    echo("done      survey")


def _require_known(job: Job, action: str) -> None:
    """After a survey. A change deletes nothing, and may be what takes a resource out of the workspace."""
    if action == "destroy":
        row = job.story.last("survey")
        seen = job.load(row, Observation) if row else None
        retaining.require_all_real(job, seen.found if seen else ())
        _require_surveyed(job, seen.resources if seen else ())


def _require_surveyed(job: Job, surveyed: Collection[str]) -> None:
    """A bucket's replication rule goes with it, and is the only sign of its replicas."""
    if unseen := [arn for arn in map(str, _to_delete(job)) if bucket_of(arn) and arn not in surveyed]:
        raise UsageError(
            f"the plan deletes {', '.join(unseen)}, which the survey did not look at",
            hint="Add it to `scope`, or keep it out of the plan: out of the workspace or, for a destroy by "
            f"tag, under `retained`. Then: {job.called.apply('--accept-changes')}",
        )


def _to_delete(job: Job) -> list[Arn]:
    row = job.story.last("destroy-plan")
    return deleted_by(job.load(row, Plan).changes) if row else []


def finish_reconcile(job: Job) -> None:
    """One that a crash left open. The next plan would overwrite the saga's only note of it."""
    intent, outcome = job.story.last_try("reconcile")
    if intent and outcome is None:
        job.require_done(job.scribe.attest(job.load(intent, Envelope)))


def _finish_interrupted(job: Job, *, look_again: bool) -> bool:
    """With `look_again`, also a destroy whose effect the witness has not yet seen."""
    finish_reconcile(job)
    for step in ("change", "destroy"):
        intent, outcome = job.story.last_try(step)
        unseen = look_again and outcome and outcome.reason == "not-observed"
        if (
            intent
            and (outcome is None or unseen)
            and job.story.seq("destroy-plan", "change-plan") < intent.seq
        ):
            _survey(job)
            _require_known(job, step)
            _watch(job)
            approvals.went_through(job, job.scribe.resume(intent))
            return True
    return False


def _watch(job: Job) -> None:
    """The witness can ask after buckets, databases and snapshots. A plan with none is only stated."""
    visible = [
        str(arn)
        for arn in _to_delete(job)
        if (arn.service == "s3" and not arn.region)
        or (arn.service == "rds" and arn.resource.startswith(("db:", "snapshot:")))
    ]
    job.checks.pop("destroy", None)
    if visible:
        job.checks["destroy"] = lambda: not any(exists(job.aws, arn) for arn in visible)
