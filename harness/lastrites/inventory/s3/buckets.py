"""Chooses the tenant's buckets, and reads their settings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from lastrites.inventory.calls import DENIALS, Call, ReadError
from lastrites.inventory.key_tags import tags_of_key
from lastrites.inventory.resources import KeyFamily, has_name
from lastrites.inventory.s3.locks import time_if_lockable
from lastrites.inventory.s3.shards import VERSIONS
from lastrites.inventory.scan import Scan
from lastrites.model.ownership import has_prefix_for, owner_of
from lastrites.model.values import bucket_of
from lastrites.target.aws import tags_of

BUCKETS = Call("s3", "ListBuckets", "Buckets", action="s3:ListAllMyBuckets")
LOCATE = Call("s3", "HeadBucket", absent=("404", "NoSuchBucket"), action="s3:ListBucket")
EXISTS = replace(VERSIONS, absent=("NoSuchBucket",))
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
    account_id: str  # empty unless it is a searched account's
    parts: tuple[str, ...]  # the prefixes that each get an item
    prefixes: tuple[str, ...]  # the outermost of those
    named: tuple[str, ...]  # the prefixes that the scope names
    is_shared: bool  # it is in scope by prefix, so its tags do not say whose its objects are
    tags: dict[str, str] | None  # None if they are unread
    replicates: tuple[tuple[str, str], ...]  # (destination ARN, the prefix of the tenant's that goes there)
    lock_time: datetime | None  # by S3's clock, if it has Object Lock

    def has_prefix_for(self, name: str) -> bool:
        """Whether the object is under a prefix of the tenant's, and not in a folder with a longer name."""
        return has_prefix_for((*self.parts, *self.named), name)


def list_buckets(scan: Scan) -> dict[str, str]:
    """Returns the Region of each bucket of each account, and notes in `Aws.bucket_accounts` whose it is."""
    aws = scan.read.aws
    listings = dict(zip(scan.accounts, scan.in_parallel(_list_buckets, scan.accounts.values()), strict=True))
    if aws.bucket_accounts is None:
        aws.bucket_accounts = {}
    known = aws.bucket_accounts  # changed in place, since the principals made from this one share it
    for name, account_id in list(known.items()):
        holder = scan.accounts.get(account_id)
        is_gone = holder and holder.own_buckets is not None and name not in holder.own_buckets
        if is_gone or name in listings[scan.account_id]:
            del known[name]
    known |= {name: account_id for account_id in aws.accounts for name in listings.get(account_id, ())}
    return {name: region for listed in listings.values() for name, region in listed.items()}


def _list_buckets(scan: Scan) -> dict[str, str]:
    """Returns the Region of each of one account's buckets. A complete list also sets its `own_buckets`."""
    listed: dict[str, str] = {}
    with scan.reading():
        # Without a page size, S3 leaves out Regions and refuses accounts with a raised bucket quota.
        for page in scan.read.pages(BUCKETS, scan.region, MaxBuckets=1000):
            if "Buckets" not in page:  # botocore takes an empty body for an empty list
                raise ReadError(BUCKETS, "IncompleteAnswer")
            listed |= {each["Name"]: each.get("BucketRegion") or scan.region for each in page["Buckets"]}
        scan.own_buckets = listed if scan.is_confirmed else None
    return listed


def choose_buckets(
    scan: Scan, keys: KeyFamily, listed: dict[str, str], *, wide: bool
) -> tuple[dict[str, set[str]], set[str]]:
    """Returns the prefixes in scope by bucket, and the buckets that have a tenant's name but are another's.

    It reports any bucket outside the scope that defaults to the key.
    """
    chosen = {each.name: set(_outermost(_named(scan, each.name))) for each in scan.scope.buckets}
    followed = [each.item for each in scan.followed_entries if bucket_of(each.item.arn)]
    for item in followed:
        chosen.setdefault(bucket_of(item.arn), set()).add(item.prefix)
    deleted = {bucket_of(each.item.arn) for each in scan.register if each.fate == "deleted"}
    # The scope means the bucket that was deleted, so a new one of that name only matches by name.
    reused = (deleted & chosen.keys() & listed.keys()) - {bucket_of(item.arn) for item in followed}
    namesakes = set()

    def place(name: str) -> None:
        arn, region = scan.bucket_arn(name), listed[name]
        matches = name in reused or (name not in chosen and has_name(scan.scope, name))
        if matches:
            chosen.setdefault(name, set(WHOLE))
        with scan.reading(arn):
            if (arn in scan.of_bucket(name).tagged or matches) and scan.ours.are_on(
                _tags(scan, name, region)
            ):
                chosen.setdefault(name, set()).update(WHOLE)
            elif matches and _is_anothers(scan, keys, name, region):
                del chosen[name]
                namesakes.add(name)
            if name not in chosen and defaults_to_key(scan, keys, name, region):
                scan.report(
                    "not-the-tenants", arn, "This bucket is outside the scope, but defaults to the key."
                )

    searched = {name for name, region in listed.items() if wide and region not in scan.scope.excluded_regions}
    scan.in_parallel(place, sorted(searched | reused))
    return dict(sorted(chosen.items())), namesakes


def _named(scan: Scan, name: str) -> list[str]:
    """Returns the prefixes that the scope gives for the bucket. An empty one stands for all of it."""
    return [prefix for each in scan.scope.buckets if each.name == name for prefix in each.prefixes or WHOLE]


def _is_anothers(scan: Scan, keys: KeyFamily, name: str, region: str) -> bool:
    """Returns whether the bucket's tags, or those of its default key, name another owner."""
    account_id = scan.alias_account(name)
    others = [key for key in _default_keys(scan, name, region) if not keys.resolve(key, region, account_id)]
    key_tags = [tags_of_key(scan.of_bucket(name), key, region) for key in others]
    return owner_of(scan.ours, tags=_tags(scan, name, region), other_keys=key_tags) == "other"


def defaults_to_key(scan: Scan, keys: KeyFamily, name: str, region: str) -> bool:
    """Returns whether the bucket's default encryption uses one of the keys."""
    account_id = scan.alias_account(name)
    return any(keys.resolve(key, region, account_id) for key in _default_keys(scan, name, region))


def _default_keys(scan: Scan, name: str, region: str) -> list[str]:
    answer = scan.once((ENCRYPTION, name), lambda: scan.read.get(ENCRYPTION, region, Bucket=name))
    rules = answer.get("ServerSideEncryptionConfiguration", {}).get("Rules", ())
    defaults = (rule.get("ApplyServerSideEncryptionByDefault", {}) for rule in rules)
    return [key for default in defaults if (key := default.get("KMSMasterKeyID"))]


def locate(scan: Scan, name: str, **expected: str) -> str | None:
    """Returns the bucket's Region, or None if there is no such bucket.

    A bucket that was an account's, and that it no longer lists, is gone, whichever stranger has its name now.
    """
    holder = scan.of_bucket(name)
    if name not in (holder.own_buckets or ()):
        arn = scan.bucket_arn(name)
        were = {each.item.account_id for each in scan.register if each.item.arn == arn and not each.suspected}
        if any(each.own_buckets is not None for each in scan.accounts.values() if each.account_id in were):
            return None
    region = scan.read.aws.for_bucket(name).region if scan.is_own_place(name) else holder.region
    try:
        head = scan.read.get(LOCATE, region, Bucket=name, **expected)
    except ReadError as error:
        if not (scan.is_own_place(name) and error.code in DENIALS):
            raise
        # The evidence's writer may list versions, but has no s3:ListBucket. S3 redirects a wrong Region.
        head = scan.read.get(EXISTS, region, Bucket=name, MaxKeys=1, **expected)
    return (head.get("BucketRegion") or region) if head else None


def locate_with_account(scan: Scan, name: str) -> tuple[str | None, str]:
    """Returns the bucket's Region, and its account's id if that is one of those that are searched."""
    holder = scan.of_bucket(name)
    account_id = holder.account_id
    if holder.own_buckets is not None or not account_id:
        return locate(scan, name), account_id if name in (holder.own_buckets or ()) else ""
    try:
        return locate(scan, name, ExpectedBucketOwner=account_id), account_id
    except ReadError as error:
        if error.code not in DENIALS:
            raise
    return locate(scan, name), ""


def open_bucket(scan: Scan, name: str, parts: set[str], *, may_be_gone: bool) -> Bucket | None:
    """Reads a bucket's Region and settings. A missing bucket is reported, and gives None."""
    holder = scan.of_bucket(name)
    arn, region = scan.bucket_arn(name), holder.region
    account_id = holder.account_id if name in (holder.own_buckets or ()) else ""
    with scan.reading(arn):
        located, account_id = locate_with_account(scan, name)
        if located is None:
            scan.report("gone" if may_be_gone else "missing-bucket", arn, "There is no such bucket.")
            return None
        region = located
    prefixes, named = _outermost(parts), _named(scan, name)
    is_shared = "" not in (named or parts)
    tags, lock_time, rules = None, None, []
    with scan.reading(arn):
        tags = {} if is_shared else _tags(scan, name, region)
    with scan.reading(arn):
        lock_time = time_if_lockable(scan, name, region) if scan.reads_locks else None
    with scan.reading(arn):
        settings = scan.read.get(REPLICATION, region, Bucket=name)
        rules = settings.get("ReplicationConfiguration", {}).get("Rules", [])
    return Bucket(
        name=name,
        arn=arn,
        region=region,
        account_id=account_id,
        parts=tuple(sorted(parts)),
        prefixes=prefixes,
        named=tuple(filter(None, named)),
        is_shared=is_shared,
        tags=tags,
        replicates=tuple(sorted(set(_replicated(rules, prefixes)))),
        lock_time=lock_time,
    )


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
    """Returns the bucket's tags, or none if the tenant has no tags to compare them with."""
    if not any(scan.ours):
        return {}
    return tags_of(scan.once((TAGS, name), lambda: scan.read.get(TAGS, region, Bucket=name)).get("TagSet"))


def _outermost(prefixes: Iterable[str]) -> tuple[str, ...]:
    """Returns the prefixes that do not lie under another of them."""
    kept: list[str] = []
    for prefix in sorted(prefixes):
        if not kept or not prefix.startswith(kept[-1]):
            kept.append(prefix)
    return tuple(kept)
