"""Reads the tags of the other KMS keys that data in scope is under, since they say whose that data is."""

import logging
from collections.abc import Iterable

from lastrites.inventory.calls import ReadError
from lastrites.inventory.key import DESCRIBE, read_tags
from lastrites.inventory.resources import AWS_KEY, NO_KEY, KeyFamily, Resource
from lastrites.inventory.s3.versions import SSE_C
from lastrites.inventory.scan import Scan, parse_arn, region_of
from lastrites.model.ownership import Tags

log = logging.getLogger(__name__)


def other_keys(resource: Resource, keys: KeyFamily) -> Iterable[tuple[str, str]]:
    """Returns the reference and Region of each key that the resource is under, but for the tenant's."""
    return [(key, resource.region) for key in resource.keys or () if not keys.resolve(key, resource.region)]


def tags_of_key(scan: Scan, reference: str, region: str) -> Tags | None:
    """Returns the tags of the key with that ARN, id or alias, or None if they cannot be read."""
    if reference in (AWS_KEY, NO_KEY, SSE_C) or "alias/aws/" in reference or not any(scan.ours):
        return {}
    region = region_of(reference) if reference.startswith("arn:") else region
    if not region or " " in reference:  # MinIO's key, or only a description of one
        return None
    return scan.once((DESCRIBE, reference, region), lambda: _read(scan, reference, region))


def _read(scan: Scan, reference: str, region: str) -> Tags | None:
    try:
        key = scan.read.get(DESCRIBE, region, KeyId=reference).get("KeyMetadata")
        if key and key.get("KeyManager") == "AWS":
            return {}
        if key and parse_arn(key["Arn"]).account_id == scan.key.account_id:  # KMS shows no other account's
            return read_tags(scan.read, key["Arn"])
    except ReadError as error:
        log.debug("the tags of %s are unknown: %s", reference, error)
    return None
