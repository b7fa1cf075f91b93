"""`halt`: stops an offboarding, for anyone with the tenant's file and access to the store."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from lastrites.config.offboarding import TenantConfig, load_tenant
from lastrites.controller.halt import HaltStore
from lastrites.errors import InvalidError, LastritesError, UnavailableError
from lastrites.evidence.unsigned_text import NO_REASON
from lastrites.offboarding.invocation import Invocation
from lastrites.offboarding.resolved_config import key_family, remaining_key_family
from lastrites.offboarding.session import connect
from lastrites.offboarding.shared_store import Claim, SharedStore, shortened
from lastrites.target.aws import Aws
from lastrites.text import format_time
from lastrites.witness.keys import describe_keys
from lastrites.witness.verdict import final_date

log = logging.getLogger(__name__)


def halt(invocation: Invocation, reason: str | None, person: str | None, *, lift: bool) -> None:
    text, person = shortened(reason) or NO_REASON, shortened(person)
    with _failing_as("the halt was NOT lifted" if lift else "NO halt was recorded, so nothing is stopped"):
        tenant = load_tenant(invocation.path)
        aws = connect(tenant, invocation.profile)
        store, halts = SharedStore(aws, tenant), HaltStore(aws, tenant.store.location, tenant.name)
        if lift:
            store.post("resume", text, person)  # first, so that no halt is lifted without a record
        with store.explaining_errors():
            (halts.lift if lift else halts.halt)()
    if lift:
        log.info(f"The halt on {tenant.name} is lifted.")
        return
    log.info(f"Halted: no further step for {tenant.name} will start. One that is under way will finish.")
    with _failing_as("the halt stands, but is not on its way to the ledger, so run this again"):
        store.post("halt", text, person)
    claim = store.get("claim", Claim)
    _require_nothing_scheduled(aws, invocation, tenant, claim)
    if claim is None:
        raise UnavailableError(
            f"no offboarding of {tenant.name} has begun in this store, so none that is under way was stopped",
            hint="The halt stands. If one has begun, your `name` or `store` differs from the lead's.",
        )
    log.info(f"No deletion is scheduled. To go on: {invocation.halt('--lift')}")


@contextmanager
def _failing_as(consequence: str) -> Iterator[None]:
    """Starts the message of any error in the block with what it means for the halt."""
    try:
        yield
    except LastritesError as error:
        error.args = (f"{consequence}: {error}",)
        raise


def _require_nothing_scheduled(
    aws: Aws, invocation: Invocation, tenant: TenantConfig, claim: Claim | None
) -> None:
    where = f"The run is kept on {claim.host}, in {claim.out}. " if claim else ""
    cancel = f"{where}To cancel the deletion, there or here: {invocation.abort()}"
    try:
        keys = describe_keys(
            aws, remaining_key_family(aws, claim.key_arns) if claim else key_family(aws, tenant.key)
        )
    except LastritesError as error:
        raise UnavailableError(
            f"the key may be scheduled for deletion, or gone. {error}", hint=cancel
        ) from error
    if scheduled := [each for each in keys if each.is_scheduled]:
        date = final_date(keys)
        when = f"on {format_time(date)}" if date else "once its replicas are gone"
        raise InvalidError(
            f"a halt does not stop KMS, which will delete {scheduled[0].arn} {when}", hint=cancel
        )
    for each in keys:
        if each.error:
            raise UnavailableError(f"{each.arn} may be scheduled for deletion: {each.error}", hint=cancel)
