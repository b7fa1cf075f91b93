"""Chooses the tenant's buckets, and reads their settings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from lastrites.inventory.calls import Call
from lastrites.inventory.resources import KeyFamily, has_name, has_tags
from lastrites.inventory.scan import Scan
from lastrites.target.aws import tags_of

BUCKETS = Call("s3", "ListBuckets", "Buckets", action="s3:ListAllMyBuckets")
LOCATE = Call("s3", "HeadBucket", absent=("404", "NoSuchBucket"), action="s3:ListBucket")
TAGS = Call("s3", "GetBucketTagging", absent=("NoSuchTagSet", "NoSuchBucket"))
ENCRYPTION = Call(
    "s3",
    "GetBucketEncryption",
    absent=("ServerSideEncryptionConfigurationNotFoundError", "NoSuchBucket"),
    action="s3:GetEncryptionConfiguration",
)
REPLICATION = Call(
    "s3",
    "GetBucketReplication",
    absent=("ReplicationConfigurationNotFoundError",),
    action="s3:GetReplicationConfiguration",
)

WHOLE = ("",)


@dataclass(frozen=True)
class Bucket:
    """A bucket in scope, with the settings that the scan needs."""

    name: str
    arn: str
    region: str
    prefixes: tuple[str, ...]  # none overlaps another
    tags: dict[str, str]
    replicates: tuple[tuple[str, str], ...]  # (destination ARN, the prefix of the tenant's that goes there)


def choose_buckets(scan: Scan, keys: KeyFamily, *, wide: bool) -> dict[str, tuple[str, ...]]:
    """Returns the prefixes in scope, by bucket, and reports any other bucket that defaults to the key."""
    named: dict[str, list[str]] = {}
    for each in scan.scope.buckets:
        named.setdefault(each.name, []).extend(each.prefixes or WHOLE)
    chosen = {name: _outermost(prefixes) for name, prefixes in named.items()}
    listed: list[dict[str, Any]] = []
    if wide:
        with scan.reading():
            # Without a page size, S3 leaves out Regions and refuses accounts with a raised bucket quota.
            listed.extend(scan.read.each(BUCKETS, scan.read.aws.region, MaxBuckets=1000))
    rest = [
        each
        for each in listed
        if each["Name"] not in chosen and each.get("BucketRegion") not in scan.scope.excluded_regions
    ]
    claimed = scan.in_parallel(lambda each: _is_in_scope(scan, keys, each), rest)
    return chosen | {each["Name"]: WHOLE for each, ours in zip(rest, claimed, strict=True) if ours}


def _is_in_scope(scan: Scan, keys: KeyFamily, listed: dict[str, Any]) -> bool:
    """Returns whether a bucket is the tenant's by name or tag, and reports any other that uses the key."""
    name, region = listed["Name"], listed.get("BucketRegion") or scan.read.aws.region
    arn = scan.bucket_arn(name)
    if has_name(scan.scope, name):
        return True
    with scan.reading(arn):
        if arn in scan.tagged and has_tags(scan.scope, _tags(scan, name, region)):
            return True
        if defaults_to_key(scan, keys, name, region):
            scan.report("not-the-tenants", arn, "This bucket is outside the scope, but defaults to the key.")
    return False


def defaults_to_key(scan: Scan, keys: KeyFamily, name: str, region: str) -> bool:
    """Returns whether the bucket's default encryption uses one of the keys."""
    settings = scan.read.get(ENCRYPTION, region, Bucket=name).get("ServerSideEncryptionConfiguration", {})
    defaults = (rule.get("ApplyServerSideEncryptionByDefault", {}) for rule in settings.get("Rules", ()))
    return any(keys.resolve(default.get("KMSMasterKeyID"), region) for default in defaults)


def locate(scan: Scan, name: str) -> str | None:
    """Returns the bucket's Region, or None if there is no such bucket."""
    head = scan.read.get(LOCATE, scan.read.aws.region, Bucket=name)
    return (head.get("BucketRegion") or scan.read.aws.region) if head else None


def open_bucket(scan: Scan, name: str, prefixes: tuple[str, ...], *, may_be_gone: bool) -> Bucket | None:
    """Reads a bucket's Region, tags and replication rules. A missing bucket is reported, and gives None."""
    arn, region = scan.bucket_arn(name), scan.read.aws.region
    with scan.reading(arn):
        if (located := locate(scan, name)) is None:
            scan.report("gone" if may_be_gone else "missing-bucket", arn, "There is no such bucket.")
            return None
        region = located
    tags: dict[str, str] = {}
    if scan.scope.tags and prefixes == WHOLE:
        with scan.reading(arn):
            tags = _tags(scan, name, region)
    rules = []
    with scan.reading(arn):
        settings = scan.read.get(REPLICATION, region, Bucket=name)
        rules = settings.get("ReplicationConfiguration", {}).get("Rules", [])
    return Bucket(name, arn, region, prefixes, tags, tuple(sorted(set(_replicated(rules, prefixes)))))


def _replicated(rules: Sequence[Any], prefixes: Sequence[str]) -> Iterable[tuple[str, str]]:
    """Yields the destination and prefix of each rule that overlaps the tenant's prefixes.

    A disabled rule counts too: what it copied earlier is still there.
    """
    for rule in rules:
        narrowed = rule.get("Filter", rule)
        start = narrowed.get("And", narrowed).get("Prefix") or ""
        for prefix in prefixes:
            if prefix.startswith(start) or start.startswith(prefix):
                yield rule["Destination"]["Bucket"], max(prefix, start, key=len)


def _tags(scan: Scan, name: str, region: str) -> dict[str, str]:
    return tags_of(scan.read.get(TAGS, region, Bucket=name).get("TagSet"))


def _outermost(prefixes: Iterable[str]) -> tuple[str, ...]:
    """Returns the prefixes that do not lie under another of them."""
    kept: list[str] = []
    for prefix in sorted(prefixes):
        if not kept or not prefix.startswith(kept[-1]):
            kept.append(prefix)
    return tuple(kept)
