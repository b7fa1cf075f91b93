"""Checks that what an export would copy is the tenant's.

An export needs no approval, and cannot be taken back.
"""

from collections.abc import Mapping
from typing import Any

from lastrites.errors import RefusedError
from lastrites.model.scope import BucketScope
from lastrites.model.tenant import Export, Tenant
from lastrites.model.values import Arn
from lastrites.target.aws import tags_of


def require_tenants_object(
    tenant: Tenant, export: Export, bucket: BucketScope, name: str, headers: Mapping[str, Any]
) -> None:
    """Raises RefusedError unless the object's key and prefix show that it is the tenant's.

    A refusal can reach the evidence, so it never gives the object's name.
    """
    under_kms = headers.get("ServerSideEncryption", "").startswith("aws:kms")
    key_arn = headers.get("SSEKMSKeyId", "a key that S3 does not name") if under_kms else None
    if key_arn and is_tenants_key(tenant, key_arn):
        return
    if not _is_under_whole_prefix(bucket, name):
        prefix = max((each for each in bucket.prefixes if name.startswith(each)), key=len)
        raise RefusedError(
            "open-prefix",
            f"the prefix {prefix!r} of {bucket.name} does not end in a slash, and takes in an object that "
            "is not under the tenant's key, so it may be a neighbour's",
            hint="End the prefix with `/`. Or copy what is the tenant's in place, under the tenant's key.",
        )
    if key_arn and key_arn not in export.source_keys:
        raise RefusedError(
            "other-key",
            f"an object in scope in {bucket.name} is under {key_arn}, which is not the tenant's key",
            hint="Narrow the scope with `prefixes`. Or, if all that is in scope under that key is the "
            "tenant's, list the key in `export.source_keys`.",
        )


def require_tenants_snapshot(tenant: Tenant, export: Export, arn: str, snapshot: Mapping[str, Any]) -> None:
    """Raises RefusedError unless the snapshot's key and tags show that it is the tenant's."""
    tags, key_arn = tags_of(snapshot.get("TagList")), snapshot.get("KmsKeyId")
    require_no_other_owner(tenant, arn, tags, hint="Check `export.snapshots`.")
    if key_arn and not (is_tenants_key(tenant, key_arn) or key_arn in export.source_keys):
        raise RefusedError(
            "other-key",
            f"{arn} is under {key_arn}, which is not the tenant's key",
            hint="Check `export.snapshots`. If it is the tenant's, list the key in `export.source_keys`.",
        )
    if not key_arn and not tenant.owner_tags.items() <= tags.items():
        wanted = ", ".join(f"{key}={value}" for key, value in tenant.owner_tags.items())
        raise RefusedError(
            "unknown-owner",
            f"{arn} has neither a KMS key nor the tenant's tags, so it may be a neighbour's",
            hint=f"Check `export.snapshots`. If it is the tenant's, tag it {wanted}.",
        )


def require_no_other_owner(tenant: Tenant, resource: str, tags: Mapping[str, str], *, hint: str) -> None:
    """Raises RefusedError if one of the tenant's owner tags has another value on the resource."""
    for key, value in tenant.owner_tags.items():
        if tags.get(key, value) != value:
            why = f"{resource} is tagged as another tenant's: its `{key}` is not {value}"
            raise RefusedError("other-tenant", why, hint=hint)


def is_tenants_key(tenant: Tenant, key_arn: str) -> bool:
    """Returns whether this is the tenant's key, or a replica with the same id in another Region."""
    return key_arn.endswith(f":{Arn.parse(tenant.key_arn).resource}")


def _is_under_whole_prefix(bucket: BucketScope, name: str) -> bool:
    """Returns whether a prefix covers the name up to a slash.

    `acme` covers `acme` and `acme/a`, but not `acme-corp/a`.
    """
    folders = tuple(f"{prefix.removesuffix('/')}/" for prefix in bucket.prefixes)
    return not folders or f"{name}/".startswith(folders)
