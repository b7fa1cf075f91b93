"""Scans the whole account: every enabled Region, the Tagging API's hits, and each service's listings."""

import re
from collections.abc import Collection, Iterable, Sequence

from lastrites.inventory import key
from lastrites.inventory.calls import Call, ReadError
from lastrites.inventory.resources import Resource, identity
from lastrites.inventory.scan import Lister, Scan, parse_arn, region_of
from lastrites.inventory.services import SERVICES
from lastrites.model.values import Arn
from lastrites.target.aws import tags_of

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


def check_account(scan: Scan) -> None:
    """Reports credentials that are not of each key's account."""
    with scan.reading():
        account_id = scan.read.get(CALLER, scan.key.region or scan.read.aws.region).get("Account")
        scan.is_keys_account = account_id == scan.key.account_id
        for arn in scan.key_arns:
            if parse_arn(arn).account_id != account_id:
                scan.report("wrong-account", arn, f"The credentials belong to account {account_id}.")


def choose_regions(scan: Scan) -> tuple[str, ...]:
    """Returns the enabled Regions that are not excluded."""
    home = scan.key.region or scan.read.aws.region
    enabled = {home}
    with scan.reading():
        enabled |= (
            listed := {each["RegionName"] for each in scan.read.get(REGIONS, home).get("Regions", ())}
        )
        if home not in listed:
            raise ReadError(REGIONS, "IncompleteAnswer")
    for region in sorted(set(scan.scope.excluded_regions)):
        scan.report("not-scanned", scan.arn("account", region, "region"), f"{region} is excluded.")
    return tuple(sorted(enabled - set(scan.scope.excluded_regions)))


def find_tagged(scan: Scan, regions: Sequence[str]) -> None:
    """Adds to `scan.tagged` each ARN that the Tagging API lists with either set of the tenant's tags."""
    sets = {frozenset(each.items()) for each in scan.ours if each}
    widest = [dict(sorted(each)) for each in sets if not any(other < each for other in sets)]

    def search(job: tuple[dict[str, str], str]) -> None:
        tags, region = job
        filters = [{"Key": name, "Values": [value]} for name, value in tags.items()]
        with scan.reading(region=region):
            for hit in scan.read.each(TAGGED, region, TagFilters=filters, ResourcesPerPage=100):
                scan.tagged[hit["ResourceARN"]] = tags | tags_of(hit.get("Tags"))

    scan.in_parallel(search, [(tags, region) for tags in widest for region in regions])


def list_resources(scan: Scan, regions: Sequence[str]) -> list[Resource]:
    """Lists every supported service's resources in the Regions, whoever owns them."""
    return run_listings(
        scan, [(listing, region) for region in regions for each in SERVICES for listing in each.listings]
    )


def run_listings(scan: Scan, jobs: Iterable[tuple[Lister, str]]) -> list[Resource]:
    """Runs each listing in its Region, side by side."""

    def run(job: tuple[Lister, str]) -> list[Resource]:
        listing, region = job
        found: list[Resource] = []
        with scan.reading(region=region):
            found.extend(listing(scan, region))
        return found

    return [resource for found in scan.in_parallel(run, jobs) for resource in found]


def describe_resources(scan: Scan, resources: Iterable[Resource]) -> list[Resource | None]:
    """Returns each resource with its details filled in, or None if it turns out to be gone."""

    def describe_one(resource: Resource) -> Resource | None:
        with scan.reading(resource.arn):
            return resource.describe(resource) if resource.describe else resource
        return resource

    return scan.in_parallel(describe_one, resources)


def report_unconfirmed_hits(scan: Scan, seen: Collection[str], key_arns: Collection[str]) -> None:
    """Reports each Tagging API hit that no service listed: as gone, unsupported or holding no data.

    The Tagging API also returns deleted resources, so a hit alone does not show that one exists.
    """
    confirmable = {"s3:bucket", *(each for service in SERVICES for each in service.types)}
    all_read = not any(found.kind == "unread" for found in scan.findings)
    for arn in sorted(scan.tagged.keys() - set(key_arns)):
        kind = type_of(Arn.parse(arn))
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
    """Reports another key with the tenant's tags, if KMS still knows it."""
    with scan.reading(arn):
        if described := scan.read.get(key.DESCRIBE, region_of(arn), KeyId=arn):
            state = described["KeyMetadata"]["KeyState"]
            scan.report("other-tenant-key", arn, f"This key ({state}) is tagged as the tenant's too.")


def type_of(arn: Arn) -> str:
    """Returns the ARN's resource type as `service:type`."""
    if arn.service == "dynamodb" and arn.resource.count("/") == 3:  # table/NAME/backup/ID
        return f"dynamodb:{arn.resource.split('/')[2]}"
    kind, *name = re.split("[:/]", arn.resource, maxsplit=1)
    if name:
        return f"{arn.service}:{kind}"
    return "s3:bucket" if arn.service == "s3" else f"{arn.service}:resource"
