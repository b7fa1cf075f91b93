"""Copies the customer's objects and snapshots under a key that survives the shred, and checks the copies."""

import hashlib
import logging
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import Any, ClassVar

from botocore.exceptions import WaiterError

from lastrites.controller.ownership import (
    is_tenants_key,
    require_no_other_owner,
    require_tenants_object,
    require_tenants_snapshot,
)
from lastrites.controller.snapshots import NO_SUCH_SNAPSHOT, RDS_KINDS, describe_snapshot
from lastrites.errors import InvalidError, RefusedError, UnavailableError
from lastrites.model.messages import Manifest
from lastrites.model.scope import BucketScope
from lastrites.model.tenant import Export, Location, Tenant
from lastrites.model.values import Arn
from lastrites.records import Record
from lastrites.target.aws import AWS_ERRORS, Aws, error_code, tags_of

log = logging.getLogger(__name__)

COPIES_AT_ONCE = 8


class Exported(Record):
    """The buckets and snapshots that have been handed over in full, which a destroy may since have taken."""

    STORED_AS: ClassVar[str] = "Exported"

    to: Location
    key_arn: str
    sources: tuple[str, ...]  # ARNs


def sources_of(tenant: Tenant, export: Export) -> list[str]:
    """Lists the ARNs of the buckets and snapshots that the export reads."""
    return [*(arn_of(tenant, bucket) for bucket in tenant.scope.buckets), *export.snapshots]


def arn_of(tenant: Tenant, bucket: BucketScope) -> str:
    return f"arn:{Arn.parse(tenant.key_arn).partition}:s3:::{bucket.name}"


def run_export(aws: Aws, tenant: Tenant, export: Export, exported: Collection[str] = ()) -> Manifest:
    """Copies everything in scope, checks each copy, and returns the manifest.

    `exported` names the sources that an earlier export finished, which may since have been destroyed.
    """
    key_arn, s3 = checked_destination(aws, tenant, export), aws.client("s3")
    # Check every source before copying any: one that is not the tenant's means that the scope is wrong.
    log.debug("checking who owns the sources of the export")
    snapshots = [
        arn
        for arn in export.snapshots
        if is_still_there(arn, exported, partial(require_exportable_snapshot, aws, tenant, export, arn))
    ]
    buckets = [
        bucket
        for bucket in tenant.scope.buckets
        if is_still_there(
            arn_of(tenant, bucket), exported, partial(_require_exportable_bucket, aws, tenant, export, bucket)
        )
    ]
    log.debug("copying %d snapshots", len(snapshots))
    for snapshot in snapshots:
        _start_copy(aws, Arn.parse(snapshot), Arn.parse(export.copy_of(snapshot)), key_arn)
    for snapshot in snapshots:
        _check_copy(aws, Arn.parse(snapshot), Arn.parse(export.copy_of(snapshot)), key_arn)
    # Last, since waiting for a snapshot is what may have to be tried again.
    log.debug("copying the objects of %d buckets", len(buckets))
    objects, size = _for_each_object(s3, buckets, partial(_export_one, s3, tenant, export, key_arn))
    if not objects and not export.snapshots:
        raise InvalidError("there is nothing to export", hint="Name the tenant's buckets in its scope.")
    return Manifest(tenant=tenant.name, export=export, objects=objects, size=size)


def checked_destination(aws: Aws, tenant: Tenant, export: Export) -> str:
    """Checks that the export's key and bucket are usable and will survive, and returns the key's ARN."""
    kms = aws.client("kms", Arn.parse(export.key_arn).region)
    key = kms.describe_key(KeyId=export.key_arn)["KeyMetadata"]
    if is_tenants_key(tenant, key["Arn"]):
        raise RefusedError("export-under-tenant-key", "the shred would destroy the export with the key")
    if key["KeyState"] != "Enabled":
        raise RefusedError("export-key-unusable", f"the export's key is {key['KeyState']}")
    if export.to.bucket in {bucket.name for bucket in tenant.scope.buckets}:
        raise RefusedError("export-in-scope", f"{export.to.bucket} is one of the buckets to be exported")
    try:
        aws.client("s3").head_bucket(Bucket=export.to.bucket)
    except AWS_ERRORS as error:
        if error_code(error) in ("404", "NoSuchBucket"):  # a recipient's bucket may take objects, and no list
            missing = f"the export's bucket, {export.to.bucket}, does not exist"
            raise InvalidError(missing, hint="Check `export.bucket`.") from error
    return str(key["Arn"])


def is_still_there(source: str, exported: Collection[str], check: Callable[[], None]) -> bool:
    """Runs `check` on a source, and returns whether the source exists.

    A missing source raises unless it was exported before. Otherwise a mistyped name would export nothing, and
    pass.
    """
    try:
        check()
    except AWS_ERRORS as error:
        if error_code(error) not in ("NoSuchBucket", *NO_SUCH_SNAPSHOT):
            raise
        if source not in exported:
            missing = f"{source} does not exist, and has not been exported"
            raise InvalidError(missing, hint="Check `scope.buckets` and `export.snapshots`.") from error
        return False
    return True


def require_exportable_snapshot(aws: Aws, tenant: Tenant, export: Export, arn: str) -> None:
    """Raises RefusedError unless the snapshot's key and tags show that it is the tenant's."""
    require_tenants_snapshot(tenant, export, arn, describe_snapshot(aws, arn))


def require_no_other_bucket_owner(aws: Aws, tenant: Tenant, bucket: BucketScope) -> None:
    """Raises RefusedError if a bucket that is wholly in scope is tagged as another tenant's."""
    if bucket.prefixes:  # a shared one may have any owner
        return
    try:
        tags = aws.client("s3").get_bucket_tagging(Bucket=bucket.name)["TagSet"]
    except AWS_ERRORS as error:
        if error_code(error) == "NoSuchTagSet":
            return
        raise
    require_no_other_owner(tenant, bucket.name, tags_of(tags), hint="Check the scope.")


def _require_exportable_bucket(aws: Aws, tenant: Tenant, export: Export, bucket: BucketScope) -> None:
    require_no_other_bucket_owner(aws, tenant, bucket)
    s3 = aws.client("s3")
    _for_each_object(s3, [bucket], partial(_require_exportable_object, s3, tenant, export))


def _for_each_object(
    s3: Any, buckets: Sequence[BucketScope], act: Callable[[BucketScope, str], None]
) -> tuple[int, int]:
    """Calls `act` on every object in scope, and returns their count and total size."""
    objects = size = 0
    listing = s3.get_paginator("list_objects_v2")
    with ThreadPoolExecutor(COPIES_AT_ONCE) as pool:
        for bucket in buckets:
            for prefix in _outermost(bucket.prefixes):
                for page in listing.paginate(Bucket=bucket.name, Prefix=prefix):
                    found = page.get("Contents", ())
                    objects += len(list(pool.map(partial(act, bucket), (entry["Key"] for entry in found))))
                    size += sum(entry["Size"] for entry in found)
    return objects, size


def _outermost(prefixes: tuple[str, ...]) -> list[str]:
    """Drops each prefix that lies under another, so that no object is counted twice."""
    kept: list[str] = []
    for prefix in sorted(prefixes or ("",)):
        if not (kept and prefix.startswith(kept[-1])):
            kept.append(prefix)
    return kept


def _require_exportable_object(
    s3: Any, tenant: Tenant, export: Export, bucket: BucketScope, name: str
) -> None:
    require_tenants_object(tenant, export, bucket, name, s3.head_object(Bucket=bucket.name, Key=name))


def _export_one(
    s3: Any, tenant: Tenant, export: Export, key_arn: str, bucket: BucketScope, name: str
) -> None:
    source = {"Bucket": bucket.name, "Key": name}
    copy = {"Bucket": export.to.bucket, "Key": f"{export.to.prefix}{bucket.name}/{name}"}
    original = s3.get_object(**source)
    digest = _digest(original)
    require_tenants_object(tenant, export, bucket, name, original)  # it may be newer than the first check
    encryption = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": key_arn}
    s3.copy(source, **copy, ExtraArgs={**encryption, "CopySourceIfMatch": original["ETag"]})
    stored = s3.get_object(**copy)
    if _digest(stored) != digest:
        raise InvalidError(f"an object of {bucket.name} differs from its exported copy")
    if stored.get("SSEKMSKeyId") != key_arn:
        raise InvalidError(f"an object of {bucket.name} was not stored under the export's key")


def _digest(reply: dict[str, Any]) -> bytes:
    with closing(reply["Body"]) as body:
        return hashlib.file_digest(body, "sha256").digest()


def _start_copy(aws: Aws, source: Arn, copy: Arn, key_arn: str) -> None:
    kind, _, name = copy.resource.partition(":")
    noun, operation = RDS_KINDS[kind]
    names = {f"Source{noun}Identifier": str(source), f"Target{noun}Identifier": name}
    try:
        getattr(aws.client("rds", copy.region), f"copy_{operation}")(**names, KmsKeyId=key_arn)
    except AWS_ERRORS as error:
        if not error_code(error).startswith(f"{noun}AlreadyExists"):  # an earlier try started it
            raise


def _check_copy(aws: Aws, source: Arn, copy: Arn, key_arn: str) -> None:
    kind, _, name = copy.resource.partition(":")
    noun, operation = RDS_KINDS[kind]
    with suppress(WaiterError):  # its status says why
        aws.client("rds", copy.region).get_waiter(f"{operation}_available").wait(
            **{f"{noun}Identifier": name}
        )
    original, copied = describe_snapshot(aws, str(source)), describe_snapshot(aws, str(copy))
    if copied["Status"] != "available":
        raise UnavailableError(
            f"{copy} is {copied['Status']}", hint="Run the export again once it is available."
        )
    if copied.get("KmsKeyId") != key_arn or _origin(copied) != _origin(original):
        raise InvalidError(f"{copy} is not a copy of {source} under the export's key")


def _origin(snapshot: dict[str, Any]) -> object:
    kept_by_a_copy = ("DBInstanceIdentifier", "DBClusterIdentifier", "OriginalSnapshotCreateTime")
    return [snapshot.get(field) for field in kept_by_a_copy]
