"""Decides whether a step may run yet, by the runbook's order and the contract's dates. No I/O."""

from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime, time, timedelta

from lastrites.errors import RefusedError
from lastrites.model.steps import STEPS, ContractDate
from lastrites.model.tenant import Tenant
from lastrites.text import format_time

# A contract's days name no time zone, so one is over only when it is over in the last of them.
LAST_TIME_ZONE = timedelta(hours=12)
# For a day that is not over: the reason code, and the day's name in a message.
NOT_OVER: dict[ContractDate, tuple[str, str]] = {
    "export_until": ("export-window-open", "the export window"),
    "end_date": ("contract-running", "the contract's last day"),
    "deletion_deadline": ("before-deadline", "the deadline"),
}


def check_order(step: str, steps: Sequence[str], done: Collection[str]) -> None:
    """Refuses the step unless all of `steps` that come before it are done."""
    place = (step in STEPS and STEPS[step].in_place_of) or step
    if place not in steps:
        raise RefusedError("unknown-step", f"this offboarding has no step {step!r}")
    for earlier in steps[: steps.index(place)]:
        if earlier not in done:
            reason = "export-not-verified" if STEPS[earlier].configured_by == "export" else "out-of-order"
            raise RefusedError(reason, f"{earlier} comes before {step}, and is not done")
    if step in ("change-plan", "change") and "destroy" in done:
        raise RefusedError("out-of-order", "a change after the destroy would build the tenant again")


def check_dates(step: str, tenant: Tenant, now: datetime) -> None:
    """Refuses the step until the contract's dates that it waits for have come."""
    for name in STEPS[step].waits_for:
        if tenant.contract is None and name == "deletion_deadline":
            raise RefusedError("no-deadline", f"a {step} needs the contract's deletion deadline on record")
        if (day := getattr(tenant.contract, name, None)) is None:
            continue
        if name == "notified_on":  # the notice need only have been sent, so its day need not be over
            if now + LAST_TIME_ZONE < _start_of(day):
                raise RefusedError("not-notified", f"the notice to the customer is dated {day}")
        elif now < end_of(day):
            reason, what = NOT_OVER[name]
            hint = f"It can run from {format_time(end_of(day))}."
            raise RefusedError(reason, f"{step} waits for {what}, {day}", hint=hint)


def end_of(day: date) -> datetime:
    """Returns the time at which a contract's day is over in every time zone."""
    return _start_of(day) + timedelta(days=1) + LAST_TIME_ZONE


def _start_of(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
