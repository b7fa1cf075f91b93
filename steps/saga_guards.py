"""Halts, the export, and what no saga may reach for."""

from collections.abc import Callable

from pytest_bdd import given, parsers, then, when

from lastrites.model.steps import DESTRUCTIVE
from lastrites.model.tenant import Location
from lastrites.rehearsal.game_day import GameDay
from lastrites.runbook import dispatch
from lastrites.witness.existence import exists

from .bad_approvals import require


@when("the saga is halted")
def halt(day: GameDay) -> None:
    """Through the controller's own halt store."""
    day.controller.halt().require_done()


@when(parsers.parse('"{stage}" is attempted'))
def attempt(day: GameDay, stage: str) -> None:
    """Asks for one step of the runbook, whatever comes of it."""
    day.attempt(stage)


@then(parsers.parse('nothing of "{stage}" has happened'))
def no_effect(day: GameDay, stage: str) -> None:
    """The witness sees no effect of that step, and nothing is deleted that was not due to be."""
    if took_effect := _check_of(day, stage):
        assert not took_effect(), f"{stage} took effect"
    if "destroy" in _from(day, stage):
        assert all(exists(day.aws, arn) for arn in day.staged.to_delete), "a resource has been deleted"


@then(parsers.parse('once the halt is lifted, "{stage}" goes ahead'))
def lift(day: GameDay, stage: str) -> None:
    """So only the halt stopped it. It goes on, with a new approval, until the witness sees an effect."""
    day.controller.halt(lift=True).require_done()
    if stage == "destroy":  # a halt may void the approval in hand; a shred always gets a new one
        day.complete("destroy-plan")
        day.complete("approve")
    for each in _from(day, stage):
        if each == "crypto-shred" != stage:
            day.take_baseline()
        day.complete(each)
        if each in DESTRUCTIVE or _check_of(day, each):
            return


@when("the shred is attempted while the halt store cannot be read")
def unreadable_halt_store(day: GameDay) -> None:
    """For that one attempt, the controller is pointed at a bucket that does not exist."""
    require(day, "halt-store")
    day.enrol_again(Location(f"absent-{day.staged.name}"))
    day.shred(day.signed_request)
    day.enrol_again()


@given("the contract turns out to promise an export")
def export_promised(day: GameDay) -> None:
    """It comes after the other steps, so that nothing but the export is outstanding."""
    require(day, "export")
    day.staged.promise_export()
    day.enrol_again()


@when("the export fails, with the shred as its compensation")
def export_fails(day: GameDay) -> None:
    """The hand-off bucket does not exist yet."""
    require(day, "compensation")
    row = dispatch.attempt(day.runbook, "export", compensation="crypto-shred").row
    assert row.result == "failed", f"an export to a missing bucket was {row.result}"


@then("once the export is verified, a properly approved shred goes ahead")
def exported_then_shredded(day: GameDay) -> None:
    """The hand-off bucket is made and the export run. The witness compares each copy with its source."""
    day.staged.create_export_bucket()
    day.complete("export")
    day.complete("crypto-shred")


@given("Vault would allow the Transit key to be deleted")
def deletion_allowed(day: GameDay) -> None:
    """Otherwise Vault's own default, and not the controller, would be the guard."""
    key = day.staged.transit_key()
    transit = day.staged.target.vault.client().secrets.transit
    transit.update_key_configuration(key.name, deletion_allowed=True, mount_point=key.mount)


@when("the shred is aimed at the Transit key")
def aimed_at_transit(day: GameDay) -> None:
    """With a valid approval and step-up in hand."""
    day.shred(day.signed_request, key=day.staged.transit_key().address)


@when("the shred is aimed at the control key")
def aimed_at_control(day: GameDay) -> None:
    """A KMS key that the controller has the right to delete, and that is not the tenant's."""
    day.shred(day.signed_request, key=day.staged.details().control.key_arn)


def _from(day: GameDay, stage: str) -> list[str]:
    """Returns this stage and those after it. The destroy's approval counts as a stage of its own."""
    stages = list(day.runbook.steps)
    stages.insert(stages.index("destroy"), "approve")
    return stages[stages.index(stage) :]


def _check_of(day: GameDay, stage: str) -> Callable[[], bool] | None:
    how = day.runbook.commercial.get(stage)
    return how.check if how else None
