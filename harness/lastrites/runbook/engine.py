"""Takes an offboarding through the table of steps, as far as it can go without waiting."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile

from lastrites.approval.attestation import attest
from lastrites.controller.halt import HaltedError, HaltStore
from lastrites.controller.order import check_dates
from lastrites.errors import InvalidError, LastritesError, RefusedError, UnavailableError
from lastrites.model.steps import DESTRUCTIVE, STEPS
from lastrites.runbook import approvals, post_checks, proof
from lastrites.runbook.context import Runbook
from lastrites.runbook.dispatch import check_now, run_step
from lastrites.runbook.results import THEN_APPLY, NextAction, OutOfTurnError, StepRefusedError, WaitingError
from lastrites.runbook.steps import destroy, reconcile

log = logging.getLogger(__name__)

# Each step whose result is reviewed, and the step that the approval then allows.
LEADS_TO = {reviewed: step for step, reviewed in DESTRUCTIVE.items()}


class StatementNotRecordedError(WaitingError):
    """The lead's statement came during a halt, or before its step was due."""


def advance(
    runbook: Runbook, *, until: str | None = None, replan: str | None = None, retry: bool = True
) -> None:
    """Runs every step that is left, or those before `until`, and proves the shred.

    `replan` names a step that applies a plan, to be planned afresh when its turn comes. With `retry`, an
    approval that is refused as out of date leads to a new review.
    """
    if until and until not in runbook.steps_left():
        raise OutOfTurnError(f"{until!r} is not one of the steps that are left")
    while (step := next_step(runbook)) and step != until:
        log.debug("the next step is %s", step)
        if runbook.view.shredded:
            proof.prove(runbook)
        require_due(runbook, step)
        try:
            if replan and _can_replan(runbook, step):
                destroy.plan_and_request(runbook, replan)
                replan = None
            else:
                run_step(runbook, step)
        except StepRefusedError as refusal:
            if not (retry and approvals.can_be_retried(refusal)):
                raise
            log.warning("refused   %s: %s", refusal.step, refusal.hint)
        except WaitingError as waiting:
            if waiting.kind != "statement" or not (more := _also_only_stated(runbook, waiting.about)):
                raise
            who = "The lead, once these are done (leave off the end any that is not)"
            state = NextAction(who, "attest", (",".join((waiting.about, *more)),))
            raise waiting.reworded(waiting.why, state, THEN_APPLY) from waiting
    if runbook.view.shredded:
        proof.prove(runbook)


def next_step(runbook: Runbook) -> str | None:
    """Returns the first step that is not done, or a step that is under way in its place."""
    if not (left := runbook.steps_left()):
        return None
    for other in reversed(_alternatives_to(left[0])):
        if runbook.view.interrupted(other) or approvals.open_request(runbook, other):
            return other
    return left[0]


def require_due(runbook: Runbook, step: str) -> None:
    """Waits while there is a halt, or until the contract's dates allow the step.

    The controller checks both again. Asking first keeps a long wait from filling the ledger with refusals.
    """
    place = STEPS[step].in_place_of or step
    try:
        HaltStore(runbook.aws, runbook.halt_store, runbook.tenant.name).require_clear()
        # An approval lasts a day, so there is no use in planning before the plan may be applied.
        check_dates(LEADS_TO.get(place, place), runbook.tenant, runbook.clock())
    except RefusedError as error:
        if error.reason == "halt-unreadable":
            raise UnavailableError(str(error)) from error
        if isinstance(error, HaltedError):
            lifts = (
                NextAction(f"Its holder, {who}", "halt", ("--lift", "--by", who)) for who in error.holders
            )
            why = f"for the halt to be lifted (held by {', '.join(error.holders)})"
            raise WaitingError(why, *lifts, THEN_APPLY, kind="halt") from error
        when = f". {error.hint.rstrip('.')}" if error.hint else ""
        raise WaitingError(f"for a date: {error}{when}", THEN_APPLY, kind="date") from error


def record_statement(runbook: Runbook, named: str, text: str) -> None:
    """Settles steps by the lead's statement, which is checked and signed for each of them.

    `named` is one step, consecutive steps with commas between, or `teardown` for every step before the shred.
    """
    for each in settled_by(runbook.steps_left(), named):
        with statement_about(each if STEPS[each].attestable else named):
            require_due(runbook, each)
        if not STEPS[each].attestable:
            run_step(runbook, each)
            continue
        if runbook.view.shredded:
            _prove_if_possible(runbook)
        if _alternatives_to(each) and runbook.view.interrupted("reconcile"):
            run_step(runbook, "reconcile")
        _attest(runbook, each, text)
    if runbook.view.shredded:
        proof.prove(runbook)


@contextmanager
def statement_about(step: str) -> Iterator[None]:
    """Adds to any wait in the block that the statement was not recorded."""
    try:
        yield
    except WaitingError as waiting:
        why = f"{waiting.why}. The statement was NOT recorded for {step}"
        then = (action for action in waiting.then if action != THEN_APPLY)
        raise StatementNotRecordedError(why, *then, kind=waiting.kind, about=waiting.about) from waiting


def _attest(runbook: Runbook, step: str, text: str) -> None:
    if (found := check_now(runbook, step)) and found.answer != "confirmed":
        kind = InvalidError if found.answer == "contradicted" else UnavailableError
        raise kind(f"a statement cannot overrule the witness's check: {found.detail}", hint=found.hint)
    statement = attest(runbook.lead.signatory, runbook.tenant, step, text)
    if step == "reconcile":
        reconcile.record_intent(runbook, statement)
    runbook.controller.attest(statement).require_done()
    if step == "destroy":
        post_checks.warn_of(post_checks.missing_survey(runbook.view))


def steps_named(named: str) -> list[str]:
    return [step.strip() for step in named.split(",")]


def settled_by(left: list[str], named: str) -> list[str]:
    """Returns the steps that a statement settles, and raises unless each that it names is next."""
    steps, settled = steps_named(named), list[str]()
    if len(steps) > 1 and (alone := {"teardown", "reconcile"}.intersection(steps)):
        raise OutOfTurnError(f"`{min(alone)}` needs a statement of its own")
    for step in steps:
        try:
            settled += _settled_by_one(left[len(settled) :], step)
        except OutOfTurnError as error:
            if settled:
                error.hint = f"Nothing was recorded. After {settled[-1]}: {error.hint}"
            raise
    return settled


def _also_only_stated(runbook: Runbook, first: str) -> list[str]:
    """Returns the steps straight after this one that are due, and that have no command and no check."""
    left, now = runbook.steps_left(), runbook.clock()

    def needs_statement(step: str) -> bool:
        try:
            check_dates(step, runbook.tenant, now)
        except RefusedError:
            return False
        how = runbook.commercial.get(step)
        return how is not None and not (how.automated or how.check)

    return list(takewhile(needs_statement, left[left.index(first) + 1 :])) if first in left else []


def _settled_by_one(left: list[str], step: str) -> list[str]:
    """Returns the steps that a statement about `step` settles, which must be the next ones."""
    before_shred = left[: left.index("crypto-shred")] if "crypto-shred" in left else []
    exports = [each for each in before_shred if STEPS[each].configured_by == "export"]
    if step in exports or (step == "teardown" and exports):
        raise OutOfTurnError(
            f"a statement cannot stand in for `{exports[0]}`, which the witness can check",
            hint="State the steps before it one by one, and let `--apply` do it. If no export is owed any "
            "more, take `export` out of the tenant's file.",
        )
    if step == "teardown" and before_shred:
        return before_shred
    if left and step in _alternatives_to(left[0]) and STEPS[step].attestable:
        return [step]
    if step in left and STEPS[step].attestable and step not in LEADS_TO:
        earlier = left[: left.index(step)]
        # The contract's dates go on record by themselves, and a statement covers the step's own plan.
        if set(earlier) <= {"prerequisites", STEPS[step].approval_of}:
            return [*earlier, step]
    turn = f"The next step is {left[0]}." if left else "Every step is done."
    raise OutOfTurnError(f"a statement cannot settle {step!r} now", hint=turn)


def _alternatives_to(step: str) -> list[str]:
    """Returns the steps that may run while this one is due, in its place or in its plan's."""
    places = {step, STEPS[step].approval_of} - {None}
    return [name for name, other in STEPS.items() if other.in_place_of in places]


def _can_replan(runbook: Runbook, step: str) -> bool:
    """A new plan replaces the controller's record of the last, so what a crash left open comes first."""
    return bool(STEPS[step].in_place_of or _alternatives_to(step)) and not runbook.view.interrupted(step)


def _prove_if_possible(runbook: Runbook) -> None:
    """Proves the shred, unless nothing ever could. The contract wants its purge either way."""
    try:
        proof.prove(runbook)
    except LastritesError:
        if not proof.is_unprovable(runbook.view):
            raise
