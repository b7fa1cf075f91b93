"""What a lead and an approver are shown before they commit to anything."""

from collections.abc import Collection, Iterable, Sequence
from datetime import date, timedelta

from msgspec.structs import replace

from lastrites.cli.output.inventory import print_as_table
from lastrites.cli.terminal import echo
from lastrites.config.offboarding import TenantConfig
from lastrites.inventory import Inventory
from lastrites.model.messages import PlannedChange
from lastrites.model.observations import InventorySummary
from lastrites.model.values import bucket_of


def show_changes(
    tenant: TenantConfig, changes: Sequence[PlannedChange], *, already_marked: Collection[str] = ()
) -> None:
    for change in changes:
        named = f"  ({change.address})" if change.address not in (None, change.resource) else ""
        echo(f"  {change.action:8}{change.resource}{named}")
    if not changes:
        echo("  The plan changes nothing.")
    deleted = {change.resource for change in changes if change.action == "delete"}
    show_unexported(tenant, deleted.difference(already_marked))


def show_unexported(tenant: TenantConfig, resources: Iterable[str]) -> None:
    """A tag or a name prefix can take in too much, so only buckets that are named are handed over."""
    buckets = {name for arn in resources if (name := bucket_of(arn))}
    for name in sorted(buckets - {each.name for each in tenant.scope.buckets}) if tenant.export else ():
        echo(f"  NOT EXPORTED: s3://{name}, since `scope.buckets` does not name it", style="yellow")


def as_inventory(summary: InventorySummary) -> Inventory:
    """Its digest is worked out afresh. The objects' names were blinded, so they are left out."""
    findings = tuple(replace(found, objects=()) for found in summary.findings)
    reach = (summary.scope, summary.regions, summary.exceptions)
    return Inventory(summary.key_arns, *reach, summary.covered, findings, (), (), "", ())


def show_inventory(summary: InventorySummary) -> None:
    echo()
    print_as_table(as_inventory(summary))
    echo()


def show_final_date(day: date, key_arns: Sequence[str], window_days: int, deadline: date) -> None:
    """A primary's window starts once its replicas are gone, and KMS may take up to a day over each window."""
    windows = 2 if len(key_arns) > 1 else 1
    earliest, latest = (day + windows * timedelta(days=window_days + extra) for extra in (0, 1))
    echo(f"If shredded on {day}, the key is gone for good between {earliest} and {latest}.")
    if latest <= deadline:
        echo(f"That meets the contract's deletion deadline, {deadline}.")
    else:
        misses = "MISSES" if earliest > deadline else "MAY MISS"
        echo(f"That {misses} the contract's deletion deadline, {deadline}.", style="bold red")
