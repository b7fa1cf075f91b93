"""The wide scan: every enabled Region, the Tagging API's hits, and each service's listings."""

import re
from collections.abc import Collection, Iterable, Sequence

from lastrites.inventory import key
from lastrites.inventory.calls import Call, UnreadError
from lastrites.inventory.resources import Holding, identity
from lastrites.inventory.scan import Listing, Scan, region_of
from lastrites.inventory.services import SERVICES
from lastrites.model.values import Arn

CALLER = Call("sts", "GetCallerIdentity")
REGIONS = Call("ec2", "DescribeRegions")
TAGGED = Call("resourcegroupstaggingapi", "GetResources", "ResourceTagMappingList", action="tag:GetResources")

# Any other type that no service module confirms is reported as unread, never passed over.
HOLDS_NO_DATA = re.compile(
    r"(acm|cloudwatch|elasticloadbalancing|iam|route53):.*"
    r"|ec2:(dhcp-options|elastic-ip|internet-gateway|key-pair|natgateway|network-acl|network-interface"
    r"|route-table|security-group|security-group-rule|subnet|vpc|vpc-endpoint|vpc-peering-connection)"
    r"|rds:(cluster-pg|es|global-cluster|og|pg|secgrp|subgrp)|backup:backup-plan"
)


def choose_regions(scan: Scan) -> tuple[str, ...]:
    home = scan.key.region or scan.read.aws.region
    with scan.reading():
        account_id = scan.read.get(CALLER, home).get("Account")
        if account_id != scan.key.account_id:
            scan.report("wrong-account", scan.key_arn, f"The credentials belong to account {account_id}.")
    enabled = {home}
    with scan.reading():
        enabled |= (
            listed := {each["RegionName"] for each in scan.read.get(REGIONS, home).get("Regions", ())}
        )
        if home not in listed:
            raise UnreadError(REGIONS, "IncompleteAnswer")
    for region in sorted(set(scan.scope.excluded_regions)):
        scan.report("not-scanned", scan.arn("account", region, "region"), f"{region} is excluded.")
    return tuple(sorted(enabled - set(scan.scope.excluded_regions)))


def find_tagged(scan: Scan, regions: Sequence[str]) -> None:
    filters = [{"Key": name, "Values": [value]} for name, value in scan.scope.tags.items()]

    def search(region: str) -> None:
        with scan.reading(region=region):
            for hit in scan.read.each(TAGGED, region, TagFilters=filters, ResourcesPerPage=100):
                scan.tagged.add(hit["ResourceARN"])

    scan.at_once(search, regions if filters else ())


def list_holdings(scan: Scan, regions: Sequence[str]) -> list[Holding]:
    def run(job: tuple[Listing, str]) -> list[Holding]:
        listing, region = job
        found: list[Holding] = []
        with scan.reading(region=region):
            found.extend(listing(scan, region))
        return found

    jobs = [(listing, region) for region in regions for each in SERVICES for listing in each.listings]
    return [holding for found in scan.at_once(run, jobs) for holding in found]


def look_closer(scan: Scan, holdings: Iterable[Holding]) -> list[Holding]:
    def look(holding: Holding) -> Holding | None:
        with scan.reading(holding.arn):
            return holding.look_closer(holding) if holding.look_closer else holding
        return holding

    return list(filter(None, scan.at_once(look, holdings)))


def account_for_hits(scan: Scan, seen: Collection[str], key_arns: Collection[str]) -> None:
    """The Tagging API also returns what has been deleted, so a hit counts only once its service lists it."""
    confirmable = {"s3:bucket", *(each for service in SERVICES for each in service.types)}
    all_read = not any(found.kind == "unread" for found in scan.findings)
    for arn in sorted(scan.tagged - set(key_arns)):
        kind = _type_of(Arn.parse(arn))
        if identity(arn) in seen:
            continue
        if kind == "kms:key":
            _confirm_key(scan, arn)
        elif HOLDS_NO_DATA.fullmatch(kind):
            scan.report("holds-no-data", arn, "The Tagging API lists this as the tenant's.")
        elif kind not in confirmable:
            scan.report("unsupported", arn, f"This is tagged as the tenant's, and {kind} is not scanned.")
        elif all_read and kind != "s3:bucket":
            scan.report("gone", arn, "The Tagging API still lists this, but its own service does not.")


def _confirm_key(scan: Scan, arn: str) -> None:
    with scan.reading(arn):
        if described := scan.read.get(key.DESCRIBE, region_of(arn), KeyId=arn):
            state = described["KeyMetadata"]["KeyState"]
            scan.report("other-tenant-key", arn, f"This key ({state}) is tagged as the tenant's too.")


def _type_of(arn: Arn) -> str:
    kind, *name = re.split("[:/]", arn.resource, maxsplit=1)
    if name:
        return f"{arn.service}:{kind}"
    return "s3:bucket" if arn.service == "s3" else f"{arn.service}:resource"
