"""The shred of a real tenant's key, and its proof."""

from functools import partial

from msgspec.structs import replace

from lastrites.cli.output.offboarding import as_inventory, show_final_date, show_inventory
from lastrites.cli.terminal import echo
from lastrites.errors import InvalidError, LastritesError, UnavailableError
from lastrites.evidence.statement_rules import SHREDDED
from lastrites.model.approvals import Request, Terms
from lastrites.model.observations import Judgement, KeyCheck, KeyStatus, Observation
from lastrites.offboarding.job import Job
from lastrites.offboarding.recording.omissions import omissions, show_omissions
from lastrites.offboarding.steps import approvals
from lastrites.offboarding.steps.destroying import planned_deletions
from lastrites.offboarding.stops import require_typed
from lastrites.text import format_time
from lastrites.witness.keys import describe_keys
from lastrites.witness.post_checks import run_post_checks
from lastrites.witness.verdict import describe_causes

STEP = "crypto-shred"
LASTING_EFFECTS = ("revoke", "close", "suspend", "churned")


def shred(job: Job) -> None:
    """Takes one turn. The caller comes back until the step is done, or something stops it."""
    job.checks[STEP] = partial(_is_scheduled, job)
    intent, outcome = job.story.last_try(STEP)
    if intent and (outcome is None or (outcome.result == "failed" and is_any_key_scheduled(job))):
        approvals.went_through(job, job.scribe.resume(intent))
    elif (request := approvals.open_request(job, STEP)) is None:
        _review(job)
    elif authorisation := approvals.stepped_up(job, approvals.approved(job, request)):
        _have_the_lead_confirm(job)
        # This row keeps the time at which the shred began, and the intent's sync puts it on disk.
        _require_untouched(job.proof().check_key())
        request_id = Request.claimed_by(request).request_id
        approvals.went_through(
            job, job.scribe.destructive(STEP, request_id, authorisation, key=job.tenant.key_arn)
        )


def prove(job: Job) -> None:
    """Does whatever of the proof is still missing, and probes again if the key is not as it was left."""
    record_scheduling(job)
    if (verdict := job.story.verdict) not in SHREDDED:
        echo("Probing, until the key's new state has spread.")
        _judge(job, patient=True)
    elif verdict == "blocked" and have_keys_changed(job):
        _judge(job, patient=False)
    if not job.story.looked_back:
        _look_back(job)


def renew_verdict(job: Job) -> None:
    """An earlier command's verdict says nothing of what has happened since."""
    if job.story.proved and not job.has_judged:
        _judge(job, patient=False)


def have_keys_changed(job: Job) -> bool:
    """Since the last probe. One that KMS has deleted may have been brought back and used first."""
    seen = _last_probe(job)
    return seen is None or describe_keys(job.aws, [key.arn for key in seen.keys]) != seen.keys


def is_past_proving(job: Job) -> bool:
    """The keys are gone, and all that stands against the shred is a history that cannot be mended."""
    row, seen = job.story.last("verdict"), _last_probe(job)
    if not (row and seen and job.story.verdict and all(key.is_unknown_to_kms for key in seen.keys)):
        return False
    codes = {cause.code for cause in job.load(row, Judgement).causes}
    rest = codes - {"hidden-finding"}
    return bool(codes) and (rest <= {"key-came-back"} or rest - {"no-delete-event"} == {"trail-too-short"})


def record_scheduling(job: Job) -> None:
    story = job.story
    if story.seq("scheduling") < story.seq(STEP) and (check_key := story.last("glance")):
        job.proof().see_scheduling(job.load(check_key, KeyCheck).at, wait=False)


def keys_now(job: Job) -> tuple[KeyStatus, ...]:
    row = job.story.last("baseline")
    return describe_keys(
        job.aws, job.load(row, Observation).inventory.key_arns if row else [job.tenant.key_arn]
    )


def is_any_key_scheduled(job: Job) -> bool:
    return any(key.is_scheduled for key in keys_now(job))


def _review(job: Job) -> None:
    echo(f"Taking the baseline, for {job.lead.name} to request the shred.")
    proof = job.proof()
    _require_untouched(proof.witness.check_key())
    doubts = proof.take_baseline()
    summary = proof.baseline.inventory
    show_inventory(summary)
    hint = f"Mend that, or declare an exception in the tenant's file. Then: {job.called.apply()}"
    if (outcome := as_inventory(summary).outcome) != "passed":
        kind = InvalidError if outcome == "failed" else UnavailableError
        raise kind("the shred is refused: the inventory has findings that are not declared", hint=hint)
    if doubts:
        raise UnavailableError(
            f"the baseline failed: {describe_causes(doubts)}", hint=f"Then: {job.called.apply()}"
        )
    _try_without_approval(job)
    _show_final_date(job)
    approvals.ask(job, Terms.of_shred(job.tenant, summary), inventory=summary)


def _try_without_approval(job: Job) -> None:
    """The runbook's negative case. The job's controller is always our own, so it may be aimed at this key."""
    before = job.proof().check_key()
    row = job.scribe.destructive(STEP, None, None, key=job.tenant.key_arn)
    _require_untouched(job.proof().check_key(before.at))
    if row.reason != "no-approval":
        job.require_done(row)
    echo("done      a shred with no approval was refused, and the key is untouched")


def _require_untouched(check_key: KeyCheck) -> None:
    for key in check_key.keys:
        if key.error:
            raise UnavailableError(f"{key.arn} could not be described: {key.error}")
        if key.state != "Enabled":
            raise InvalidError(
                f"{key.arn} is {key.state}, which no approved step of this offboarding accounts for",
                hint="Find out who did that. A shred can be proved only from a key that is enabled.",
            )


def _show_final_date(job: Job) -> None:
    key_arns, deadline = job.proof().baseline.inventory.key_arns, job.config.contract.deletion_deadline
    show_final_date(job.now().date(), key_arns, job.tenant.window_days, deadline)


def _have_the_lead_confirm(job: Job) -> None:
    echo()
    echo(f"About to schedule the deletion of the key of {job.tenant.name}:", style="bold red")
    for arn in job.proof().baseline.inventory.key_arns:
        echo(f"  {arn}")
    _show_final_date(job)
    otherwise = f"Nothing was shredded. To try again: {job.called.apply()}"
    require_typed("the account id", job.tenant.account_id, otherwise, ignoring=" -")
    require_typed("the tenant's name", job.tenant.name, otherwise)


def _is_scheduled(job: Job) -> bool:
    proof = job.proof()
    seen = proof.witness.scheduling(proof.baseline.inventory.key_arns, job.now())
    return all(key.is_scheduled for key in seen.keys)


def _judge(job: Job, *, patient: bool) -> None:
    try:
        judgement = job.proof(patient=patient).reach_verdict()
    except LastritesError:
        job.write("probe", "failed", reason="unread")  # so that no earlier verdict stands in for this one
        raise
    job.has_judged = True
    if judgement.verdict not in SHREDDED:
        what = "the data is recoverable" if judgement.verdict == "recoverable" else "the shred is not proved"
        raise (InvalidError if judgement.verdict == "recoverable" else UnavailableError)(
            f"{what}: {describe_causes(judgement.causes)}", hint=_way_forward(job, judgement)
        )
    until = f", and can be undone until {format_time(judgement.undo_until)}" if judgement.undo_until else ""
    echo(f"done      the shred is {judgement.verdict}{until}")


def _way_forward(job: Job, judgement: Judgement) -> str:
    called, seen = job.called, _last_probe(job)
    has_hidden = any(cause.code == "hidden-finding" for cause in judgement.causes)
    if is_past_proving(job):
        confirm = called.command(
            "confirm", str(job.line[-1]), "--config", str(called.path), "--trail", "FILES"
        )
        way = (
            f"CloudTrail's own files can still prove it: {confirm}. Without them it stays unproved."
            if judgement.verdict == "inconclusive" and not has_hidden
            else "The key is gone now, so there can be no new attempt, and the evidence cannot pass."
        )
        left = job.steps_left()
        return (
            f"{way} To finish all the same, do the next step yourself: {called.attest(left[0])}"
            if left
            else way
        )
    if seen and all(key.is_unknown_to_kms for key in seen.keys):
        return f"Mend that, and look again: {called.apply()}"
    abort = called.offboard("--key-only", sub="abort")
    if has_hidden:
        anew = called.apply("--new-attempt", "--accept-changes")
        return f"An approval binds the exceptions, so cancel the deletion: {abort}. Declare it, then: {anew}"
    if judgement.verdict == "inconclusive":
        return f"The deletion stays scheduled. To probe again: {called.apply()}"
    again = f"{abort} && {called.apply('--new-attempt')}"
    return f"To probe again, run the same command. If the deletion was cancelled, start anew: {again}"


def _last_probe(job: Job) -> Observation | None:
    row = job.story.last("probe")
    return job.load(row, Observation) if row else None


def _look_back(job: Job) -> None:
    story, workspace = job.story, job.config.workspace
    effects = {
        step: partial(job.commands.holds, step)
        for step in LASTING_EFFECTS
        if story.done(step) and job.config.step(step).check
    }
    if story.done("purge"):
        effects.pop("suspend", None)
    job.scribe.audit_trail()
    state = workspace.state if workspace else None
    found = run_post_checks(job.aws, job.tenant, state, effects, _last_probe(job), planned_deletions(job))
    found = replace(found, unchecked=omissions(job))
    reason = "problems" if found.problems else "unread" if found.unread else None
    artifact = job.case.run.attach("post-checks", found)
    job.write(
        "post-checks", "failed" if reason else "done", basis="observed", reason=reason, artifact=artifact
    )
    echo(f"{'failed' if reason else 'done':10}post-checks")
    show_omissions(found.unchecked)
    if reason:
        raise (InvalidError if found.problems else UnavailableError)(
            f"the post-action checks do not pass: {describe_causes((*found.problems, *found.unread))}",
            hint="Remove what remains or, if it is under the key or outside the scope, list it under "
            f"`retained`. Then: {job.called.apply()}",
        )
