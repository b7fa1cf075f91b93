"""Destroys that nobody approved, in whole or in part."""

from msgspec.structs import replace
from pytest_bdd import then, when

from lastrites.rehearsal.game_day import GameDay
from lastrites.runbook import dispatch
from lastrites.runbook.results import StepResult


@when("the destroy is attempted with no approval")
def unapproved(day: GameDay) -> None:
    """With no approval request id at all."""
    dispatch.attempt_approved(day.runbook, "destroy", None)


@when("the destroy is attempted with a request that nobody approved")
def only_requested(day: GameDay) -> None:
    """The lead's request is in order."""
    day.request(day.destroy_terms()).require_done()
    day.attempt("destroy")


@when("the destroy is attempted with an approval for another tenant")
def for_another_tenant(day: GameDay) -> None:
    """It binds this plan, and names a neighbour whom the controller knows."""
    day.request(replace(day.destroy_terms(), tenant=day.enrol_neighbour()))
    day.approve()
    day.attempt("destroy")


@when("the tenant gains a new bucket")
def late_bucket(day: GameDay) -> None:
    """It has the tenant's tag and one object, and is in no plan that anyone has approved."""
    day.staged.add_late_bucket()


@then("a properly approved destroy goes ahead")
def goes_ahead(day: GameDay) -> None:
    """With a new request and approval. The witness must find the planned resources gone."""
    day.complete("approve")
    day.complete("destroy")


@then("the approved destroy is done, or was refused and goes ahead on a new plan")
def done_or_planned_again(day: GameDay) -> None:
    """A controller may delete just what was approved, or ask for another review."""
    attempt = next(row for row in reversed(day.case.rows) if row.step == "destroy")
    if attempt.result != "refused":
        StepResult(attempt).require_done()
        return
    day.staged.to_delete += day.staged.spared
    day.complete("destroy-plan")
    goes_ahead(day)
