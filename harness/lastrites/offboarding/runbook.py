"""Takes an offboarding as far as it can go without a person."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lastrites.controller.halt import HaltStore
from lastrites.controller.order import check_dates
from lastrites.errors import ExitCode, LastritesError, RefusedError, UnavailableError, UsageError
from lastrites.evidence.replication import BundleReplicator
from lastrites.offboarding import aborting
from lastrites.offboarding.bundle_chain import is_sealed
from lastrites.offboarding.job import Job
from lastrites.offboarding.opening import collect_memos, opened, require_evidence_can_be_kept
from lastrites.offboarding.sealing import (
    LAST_STOP,
    archive_stragglers,
    remember_stop,
    sealed_after,
    with_evidence_steps,
)
from lastrites.offboarding.shared_store import fit_for_evidence
from lastrites.offboarding.steps import commercial, destroying, exporting, shredding
from lastrites.offboarding.stops import Invocation, Pause, WaitingError

DESTROY = ("destroy-plan", "destroy")


@dataclass(frozen=True)
class ApplyOptions:
    accept_changes: bool = False
    new_attempt: bool = False
    plan: str | None = None
    receipt: Path | None = None


def apply(called: Invocation, wishes: ApplyOptions) -> ExitCode:
    with opened(called, accept_changes=wishes.accept_changes) as job:
        return _work(job, lambda: _advance(job, wishes), called.apply())


def attest(called: Invocation, step: str, text: str) -> ExitCode:
    text = fit_for_evidence(text)
    with opened(called) as job:
        again = called.attest(step, text)
        return _work(job, lambda: _state(job, step, text, again), again)


def _work(job: Job, work: Callable[[], Pause], again: str) -> ExitCode:
    copies, code = BundleReplicator(), ExitCode.PASSED
    require_evidence_can_be_kept(job)
    (job.folder / LAST_STOP).unlink(missing_ok=True)
    try:
        archive_stragglers(job, copies)
        with sealed_after(job, copies):
            collect_memos(job)
            stop = work()
    except WaitingError as waiting:
        stop, code = waiting.stop, waiting.exit_code
    except KeyboardInterrupt:
        why = "INTERRUPTED. A step that was under way may be partly done, and is taken up again."
        stop, code = Pause(1, why, (("The lead, to go on", again),)), ExitCode.INCONCLUSIVE
    except LastritesError as error:
        copies.problems.insert(0, error)
        return copies.exit_code
    finally:
        copies.echo_problems()
    remember_stop(job, stop)
    with_evidence_steps(job, stop).show("bold yellow" if code else "bold green")
    return ExitCode.gravest(code, copies.exit_code)


def _advance(job: Job, wishes: ApplyOptions) -> Pause:
    if wishes.new_attempt:
        aborting.begin_new_attempt(job)
    _require_not_aborted(job)
    wanted_plan = wishes.plan
    if wanted_plan and "destroy" not in job.steps_left():
        raise UsageError("the destroy is done, so there is nothing to plan", hint="Leave out --plan.")
    while left := job.steps_left():
        step = left[0]
        if "crypto-shred" not in left:
            shredding.prove(job)
        _require_its_time(job, step)
        if step in DESTROY and wanted_plan:
            destroying.review(job, wanted_plan)
            wanted_plan = None
        else:
            _take_turn(job, step, wishes)
    shredding.prove(job)
    if not is_sealed(job.line[-1]):
        shredding.renew_verdict(job)
    return Pause(1, f"Every step is done, and the shred is {job.story.verdict}.", ())


def _take_turn(job: Job, step: str, wishes: ApplyOptions) -> None:
    if step in DESTROY:
        destroying.destroy(job)
    elif step == "crypto-shred":
        shredding.shred(job)
    elif step == "export" and job.tenant.export:
        exporting.export(job, job.tenant.export)
    elif step == "export-receipt":
        exporting.take_receipt(job, wishes.receipt)
    elif step in job.actions:
        if job.config.step(step).run:
            shredding.renew_verdict(job)  # a purge cannot be undone
        commercial.perform(job, step)
    else:
        job.require_done(job.scribe.step(step))


def _state(job: Job, step: str, text: str, again: str) -> Pause:
    with _or_not_recorded(job, step, again):
        _require_not_aborted(job)
    for each in _settled_by(job, step):
        with _or_not_recorded(job, step if each == "prerequisites" else each, again):
            _require_its_time(job, each)
        if each == "prerequisites":
            job.require_done(job.scribe.step(each))
            continue
        if "crypto-shred" not in job.steps_left():
            _prove_if_possible(job)
        if each in DESTROY:
            destroying.finish_reconcile(job)
        commercial.state(job, each, text)
    if job.story.shredded:
        shredding.prove(job)
    return Pause(1, "The statement is recorded.", (("The lead", job.called.apply()),))


@contextmanager
def _or_not_recorded(job: Job, step: str, again: str) -> Iterator[None]:
    try:
        yield
    except WaitingError as waiting:
        first = (each for each in waiting.stop.then if each != job.called.then_apply)
        why = f"{waiting.why}. The statement was NOT recorded for {step}"
        raise WaitingError(why, *first, ("Then the lead, to state it again", again)) from waiting


def _prove_if_possible(job: Job) -> None:
    """The contract wants its purge even where the evidence can never pass."""
    try:
        shredding.prove(job)
    except LastritesError:
        if not shredding.is_past_proving(job):
            raise


def _settled_by(job: Job, step: str) -> list[str]:
    left = job.steps_left()
    stated = [each for each in left if each not in ("prerequisites", "destroy-plan", "crypto-shred")]
    due = ["prerequisites"] * ("prerequisites" in left)
    if step == "teardown" and "suspend" in left:
        return left[: left.index("suspend") + 1]
    if step == "reconcile" and left and left[0] in DESTROY:
        return [step]
    if [step] != stated[:1] or "crypto-shred" in left[: left.index(step)]:
        turn = f"The next step is {left[0]}." if left else "Every step is done."
        raise UsageError(f"a statement cannot settle {step!r} now", hint=turn)
    return [*due, *(each for each in DESTROY if each in left)] if step == "destroy" else [*due, step]


def _require_not_aborted(job: Job) -> None:
    if job.story.aborted:
        again = ("The lead, to start again", job.called.apply("--new-attempt"))
        raise WaitingError("for a decision, since this offboarding was aborted", again)


def _require_its_time(job: Job, step: str) -> None:
    """The saga checks both again. Asking first keeps a long wait from filling the ledger with refusals."""
    try:
        HaltStore(job.aws, job.config.store.location, job.tenant.name).require_clear()
        # An approval lasts a day, so there is no use in planning before the destroy may run.
        check_dates("destroy" if step in DESTROY else step, job.tenant, job.now())
    except RefusedError as error:
        if error.reason == "halt-unreadable":
            raise UnavailableError(str(error)) from error
        if error.reason == "halted":
            lift = ("Whoever decides so", job.called.command("halt", str(job.called.path), "--lift"))
            raise WaitingError("for the halt to be lifted", lift, job.called.then_apply) from error
        when = f". {error.hint.rstrip('.')}" if error.hint else ""
        raise WaitingError(f"for a date: {error}{when}", job.called.then_apply) from error
