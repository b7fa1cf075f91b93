"""Reads the tags of the other KMS keys that data in scope is under, since they say whose that data is."""

import logging

from lastrites.inventory.calls import ReadError
from lastrites.inventory.key import DESCRIBE, read_tags
from lastrites.inventory.resources import AWS_KEY, NO_KEY, KeyFamily, Resource
from lastrites.inventory.s3.versions import SSE_C
from lastrites.inventory.scan import Scan, parse_arn, region_of
from lastrites.model.ownership import Tags

log = logging.getLogger(__name__)


def tags_of_other_keys(scan: Scan, keys: KeyFamily, resource: Resource) -> list[Tags | None]:
    """Returns the tags of each key that the resource is under, but for the tenant's."""
    holder = scan.in_account(resource.account_id)
    return [tags_of_key(holder, key, resource.region) for key in keys.others_of(resource)]


def tags_of_key(scan: Scan, reference: str, region: str) -> Tags | None:
    """Returns the tags of the key with that ARN, or that id or alias in the scan's account, or None."""
    if reference in (AWS_KEY, NO_KEY, SSE_C) or "alias/aws/" in reference or not any(scan.ours):
        return {}
    region = region_of(reference) if reference.startswith("arn:") else region
    if not region or " " in reference:  # MinIO's key, or only a description of one
        return None
    if reference.startswith("arn:"):
        scan = scan.in_account(parse_arn(reference).account_id)
    return scan.once((DESCRIBE, reference, region), lambda: _read(scan, reference, region))


def _read(scan: Scan, reference: str, region: str) -> Tags | None:
    try:
        key = scan.read.get(DESCRIBE, region, KeyId=reference).get("KeyMetadata")
        if key and key.get("KeyManager") == "AWS":
            return {}
        if key and parse_arn(key["Arn"]).account_id == scan.account_id:  # KMS shows no other account's
            return read_tags(scan.read, key["Arn"])
    except ReadError as error:
        log.debug("the tags of %s are unknown: %s", reference, error)
    return None
