"""Calls an offboarding off. Bringing the key back depends on KMS alone: all else may be down."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress

from lastrites.cli.terminal import echo
from lastrites.config.offboarding import TenantConfig, load_tenant
from lastrites.controller.shredder import Shredder
from lastrites.errors import ExitCode, InvalidError, LastritesError, UnavailableError, UsageError
from lastrites.evidence.replication import BundleReplicator
from lastrites.model.observations import Observation
from lastrites.offboarding.job import Job, alone_in, connect
from lastrites.offboarding.opening import collect_memos
from lastrites.offboarding.resolved_config import find_pinned, living_family, require_same_endpoint
from lastrites.offboarding.sealing import archive_stragglers, remember_stop, sealed_after
from lastrites.offboarding.shared_store import Claim, SharedStore, fit_or_left_out
from lastrites.offboarding.steps import shredding
from lastrites.offboarding.stops import Invocation, Pause
from lastrites.target.account import require_account
from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error
from lastrites.witness.keys import describe_keys
from lastrites.witness.verdict import KEY_STATE_ERRORS

SHRED = shredding.STEP
NO_EFFECT = ("prerequisites", "export-receipt", "destroy-plan")


def abort(called: Invocation, reason: str | None, *, key_only: bool) -> ExitCode:
    """It goes by what was pinned, so an edit to the tenant's file is no obstacle."""
    reason = fit_or_left_out(reason)
    tenant = load_tenant(called.path)
    aws = connect(tenant, called.profile)
    require_account(aws, tenant.account_id)
    if (pinned := find_pinned(called.path, tenant, called.out)) is None:
        raise _abort_from_afar(aws, tenant)
    require_same_endpoint(aws, pinned)
    job, copies = Job(called, aws, pinned), BundleReplicator()
    with alone_in(job.folder):
        _require_key_exists(job.aws, _known_keys(job))
        try:
            with copies.noting_problems(), sealed_after(job, copies):
                try:
                    _call_off(job, reason, copies, key_only=key_only)
                finally:
                    _collect_memos_if_possible(job)
        except (OSError, sqlite3.Error) as error:
            copies.problems.append(UnavailableError(f"the abort could not be recorded: {error}"))
        if copies.problems and _bring_back(aws, _known_keys(job)):
            again = f"Once that is mended, to prove and record it: {called.offboard(sub='abort')}"
            copies.problems.append(UnavailableError("the key was brought back off the record", hint=again))
        if not copies.problems:
            archive_stragglers(job, copies)
        copies.echo_problems()
        stop = Pause(
            1, "The offboarding is aborted.", (("The lead, to start again", called.apply("--new-attempt")),)
        )
        if not copies.problems:
            remember_stop(job, stop)
            stop.show()
    return copies.exit_code


def begin_new_attempt(job: Job) -> None:
    story = job.story
    if not story.aborted and story.seq("attempt") > story.seq(SHRED):
        return  # it has begun already, and the command was repeated
    if shredding.is_any_key_scheduled(job):
        raise UsageError(
            "the key's deletion is scheduled, and a new attempt starts from a key that is enabled",
            hint=f"To cancel it: {job.called.offboard('--key-only', sub='abort')}",
        )
    if not (story.aborted or story.shredded):
        raise UsageError("nothing was aborted or reversed", hint="Leave out --new-attempt.")
    if SHRED in job.scribe.progress().undoable or not job.story.last("abort", after=story.seq(SHRED)):
        _require_key_exists(job.aws, _known_keys(job))
        _call_off(job, "for a new attempt", BundleReplicator(), key_only=True)
    job.write("attempt", detail="a new attempt, with a new baseline and a new approval")


def _call_off(job: Job, reason: str | None, copies: BundleReplicator, *, key_only: bool) -> None:
    job.write("abort", "intent", detail=reason)
    _close_intents(job)
    steps = job.scribe.progress().undoable
    if SHRED in steps:
        _undo(job, SHRED)
    for arn in _bring_back(job.aws, _known_keys(job)):
        job.write("undo", key_arn=arn, basis="stated", detail="a deletion that the saga did not schedule")
        echo(f"undone    the deletion of {arn}, which this offboarding had not scheduled")
    purged = "purge" in job.saga_has_done()  # there is then no customer to bring back
    for step in () if key_only or purged else (step for step in steps if step != SHRED):
        with copies.noting_problems():
            _undo(job, step)
    story = job.story
    if not key_only and (
        standing := [step for step in job.steps if story.done(step) and step not in NO_EFFECT]
    ):
        echo(f"Not undone: {', '.join(standing)}.")
    _prove_it_reads(job, reason)
    job.exchange.withdraw()


def _collect_memos_if_possible(job: Job) -> None:
    """Last, so that a store that is down does not hold up the key's return."""
    try:
        collect_memos(job)
    except UnavailableError as error:
        echo(f"Any halts and notes wait for the next command, since {error}.", style="yellow")


def _close_intents(job: Job) -> None:
    """Resuming an intent would carry it out, unless the saga had finished it already."""
    job.checks[SHRED] = lambda: all(key.is_scheduled for key in shredding.keys_now(job))
    for step in ("change", "destroy", SHRED):
        intent, outcome = job.story.last_try(step)
        if intent is None or outcome is not None:
            continue
        if intent.approval_request_id and job.saga_has_done().get(step) == intent.approval_request_id:
            job.scribe.resume(intent)
        else:
            job.write(step, "failed", reason="interrupted", approval_request_id=intent.approval_request_id)
    shredding.record_scheduling(job)


def _undo(job: Job, step: str) -> None:
    job.write("undo", "intent", detail=step)
    if job.scribe.undo(step).result != "done":
        raise UnavailableError(
            f"{step} could not be undone: {job.scribe.last_reply and job.scribe.last_reply.message}",
            hint=f"To try again: {job.called.offboard(sub='abort')}",
        )
    echo(f"undone    {step}")


def _prove_it_reads(job: Job, reason: str | None) -> None:
    story = job.story
    if not any(row.step == SHRED and row.approval_request_id for row in story.rows):
        job.write("abort", basis="stated", detail=reason)
        echo("No shred had begun.")
        return
    proof, probing = job.proof(patient=False), job.config.probing
    deadline = time.monotonic() + probing.deadline_seconds
    while True:
        proof.reach_verdict()
        seen = proof.latest("probe", Observation)
        probes = seen.probes if seen else ()
        unread = [probe for probe in probes if probe.result != "read"]
        spreading = any(probe.error in KEY_STATE_ERRORS[probe.kind] for probe in unread)
        if not spreading or time.monotonic() >= deadline:
            break
        time.sleep(probing.interval_seconds)
    if unread or not probes:
        job.write("abort", basis="stated", reason="not-all-read", detail=reason)
        why = ", ".join(sorted({f"{probe.resource} ({probe.error or 'other bytes'})" for probe in unread}))
        lost = ", ".join(key.arn for key in (seen.keys if seen else ()) if key.is_unknown_to_kms)
        raise UnavailableError(
            f"the deletion is cancelled, but not everything reads again: {why}",
            hint=f"KMS has deleted {lost}. Replicate the primary key there again, then repeat the abort."
            if lost
            else None,
        )
    job.write("abort", basis="observed", detail=reason)
    echo(
        f"The deletion is cancelled, and the data reads again: all {len(probes)} probes.", style="bold green"
    )


def _require_key_exists(aws: Aws, known: Sequence[str]) -> None:
    if all(key.is_unknown_to_kms for key in describe_keys(aws, known)):
        raise InvalidError(f"it is too late: KMS has deleted {known[0]}", hint="Nothing was changed.")


def _known_keys(job: Job) -> Sequence[str]:
    """The baseline knows of siblings that came later, but damaged evidence must not stop an abort."""
    known = job.pinned.key_arns
    with suppress(LastritesError, OSError):
        if row := job.story.last("baseline"):
            known += job.load(row, Observation).inventory.key_arns
    return tuple(dict.fromkeys(known))


def _bring_back(aws: Aws, known: Sequence[str]) -> Sequence[str]:
    keys = describe_keys(aws, living_family(aws, known))
    scheduled = [key.arn for key in keys if key.is_scheduled]
    try:
        Shredder(aws).cancel(scheduled, enable=scheduled)
    except AWS_ERRORS as error:
        raise _still_scheduled(keys[0].arn, describe_aws_error(error)) from error
    for key in keys:
        if key.error and not key.is_unknown_to_kms:
            raise _still_scheduled(key.arn, key.error)
    return scheduled


def _still_scheduled(key_arn: str, why: str) -> UnavailableError:
    return UnavailableError(
        f"the deletion of {key_arn} may STILL BE SCHEDULED, or the key disabled: {why}",
        hint="It takes kms:DescribeKey, CancelKeyDeletion and EnableKey. Run the abort again.",
    )


def _abort_from_afar(aws: Aws, tenant: TenantConfig) -> LastritesError:
    """The lead's machine may be out of reach, and the window does not wait for it."""
    exchange = SharedStore(aws, tenant)
    if (claim := exchange.get("claim", Claim)) is None:
        return UsageError(f"no offboarding of {tenant.name} has begun")
    _require_key_exists(aws, claim.key_arns)
    hint = f"To undo the rest, prove it and record it, run the abort on {claim.host} with --out {claim.out}."
    if not _bring_back(aws, claim.key_arns):
        (key,) = describe_keys(aws, claim.key_arns[:1])
        found = (
            f"no deletion is scheduled, the key is {key.state or key.error}, and the run is kept elsewhere"
        )
        return UnavailableError(found, hint=hint)
    with suppress(UnavailableError):
        exchange.post("note", "The deletion was cancelled by an abort on another machine.", None)
    return UnavailableError(
        "the deletion is cancelled and the key enabled, but the run is kept elsewhere", hint=hint
    )
