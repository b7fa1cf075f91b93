"""`halt` and `note`: for anyone with the tenant's file and access to the store, on any machine."""

from collections.abc import Iterator
from contextlib import contextmanager

from lastrites.cli.terminal import echo
from lastrites.config.offboarding import TenantConfig, load_tenant
from lastrites.controller.halt import HaltStore
from lastrites.errors import ExitCode, InvalidError, LastritesError, UnavailableError
from lastrites.evidence.replication import BundleReplicator
from lastrites.offboarding.job import connect
from lastrites.offboarding.opening import collect_memos, opened
from lastrites.offboarding.resolved_config import family_of, find_pinned, living_family
from lastrites.offboarding.sealing import sealed_after
from lastrites.offboarding.shared_store import Claim, SharedStore, fit_for_evidence, fit_or_left_out
from lastrites.offboarding.stops import Invocation
from lastrites.target.aws import Aws
from lastrites.text import format_time
from lastrites.witness.keys import describe_keys
from lastrites.witness.verdict import final_date


def halt(called: Invocation, reason: str | None, person: str | None, *, lift: bool) -> None:
    text, person = fit_or_left_out(reason) or "No reason was given.", fit_or_left_out(person)
    with _failing_as("the halt was NOT lifted" if lift else "NO halt was recorded, so nothing is stopped"):
        tenant = load_tenant(called.path)
        aws = connect(tenant, called.profile)
        exchange, halts = SharedStore(aws, tenant), HaltStore(aws, tenant.store.location, tenant.name)
        if lift:
            exchange.post("resume", text, person)  # first, so that no halt is lifted off the record
        with exchange.reaching():
            (halts.lift if lift else halts.halt)()
    if lift:
        echo(f"The halt on {tenant.name} is lifted.")
        return
    echo(f"Halted: no further step for {tenant.name} will start. One that is under way will finish.")
    with _failing_as("the halt stands, but is not on its way to the ledger, so run this again"):
        exchange.post("halt", text, person)
    claim = exchange.get("claim", Claim)
    _require_nothing_scheduled(aws, called, tenant, claim)
    if claim is None:
        raise UnavailableError(
            f"no offboarding of {tenant.name} has begun in this store, so none that is under way was stopped",
            hint="The halt stands. If one has begun, your `name` or `store` differs from the lead's.",
        )
    echo(f"No deletion is scheduled. To go on: {called.command('halt', str(called.path), '--lift')}")


@contextmanager
def _failing_as(consequence: str) -> Iterator[None]:
    try:
        yield
    except LastritesError as error:
        error.args = (f"{consequence}: {error}",)
        raise


def _require_nothing_scheduled(
    aws: Aws, called: Invocation, tenant: TenantConfig, claim: Claim | None
) -> None:
    where = f"The run is kept on {claim.host}, in {claim.out}. " if claim else ""
    cancel = f"{where}To cancel the deletion, there or here: {called.offboard(sub='abort')}"
    try:
        keys = describe_keys(aws, living_family(aws, claim.key_arns) if claim else family_of(aws, tenant.key))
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


def note(called: Invocation, text: str, person: str | None) -> ExitCode:
    text, person = fit_for_evidence(text), person and fit_for_evidence(person)
    tenant = load_tenant(called.path)
    exchange = SharedStore(connect(tenant, called.profile), tenant)
    if exchange.get("claim", Claim) is None:
        raise UnavailableError(f"no offboarding of {tenant.name} has begun, so there is no ledger to add to")
    exchange.post("note", text, person)
    copies = BundleReplicator()
    if find_pinned(called.path, tenant, called.out) is None:
        echo("The note is in the store. The lead's next `offboard` puts it in the ledger.")
        return ExitCode.PASSED
    with copies.noting_problems(), opened(called) as job, sealed_after(job, copies):
        collect_memos(job)
    copies.echo_problems()
    if copies.problems:
        echo("The note is safe in the store, so there is no need to write it again.", stderr=True)
    return copies.exit_code
