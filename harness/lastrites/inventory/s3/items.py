"""Sums up a bucket's versions as the register's items: one for each prefix in scope."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from lastrites.inventory.key_tags import tags_of_key
from lastrites.inventory.resources import AWS_KEY, KeyFamily
from lastrites.inventory.s3.buckets import Bucket, defaults_to_key
from lastrites.inventory.s3.locks import LockCount, require_lock_permissions
from lastrites.inventory.s3.versions import Version
from lastrites.inventory.scan import Scan
from lastrites.model.ownership import Owner, Tags, lies_under, owner_of
from lastrites.model.register import Item


@dataclass
class _Part:
    """The versions that one item stands for."""

    locks: LockCount
    objects: Counter[Owner] = field(default_factory=Counter)
    key_arns: set[str] = field(default_factory=set)
    example: Version | None = None


class BucketTally:
    """Counts one bucket's versions in scope. Memory grows only with the number of keys."""

    def __init__(self, scan: Scan, keys: KeyFamily, bucket: Bucket) -> None:
        self._scan = scan
        self._keys = keys
        self._bucket = bucket
        self._owner_of_version = lru_cache(maxsize=128)(self._decide_owner_of_version)
        longest_first = sorted(bucket.parts, key=len, reverse=True)
        self._parts = {prefix: _Part(LockCount(bucket.lock_time)) for prefix in longest_first}

    def add(self, version: Version, key_arn: str | None) -> None:
        prefix = next((each for each in self._parts if version.name.startswith(each)), None)
        if prefix is None:  # a server that ignores the prefix of a listing
            return
        part = self._parts[prefix]
        named = any(lies_under(each, version.name) for each in self._bucket.named)
        other_key = None if version.error else (not key_arn and version.key) or AWS_KEY
        # In a shared bucket, what is under the key but under no prefix of the tenant's is collateral.
        under_key = bool(key_arn) and (
            not self._bucket.is_shared or self._bucket.has_prefix_for(version.name)
        )
        part.objects[self._owner_of_version(other_key, under_key, named)] += 1
        if key_arn:
            part.key_arns.add(key_arn)
        part.locks.add(version)
        if not version.error:
            part.example = version

    def items(self) -> Iterator[Item]:
        """Yields the items, reading what else their owners and locks depend on."""
        bucket = self._bucket
        for prefix, part in sorted(self._parts.items()):
            if bucket.lock_time and part.example:
                require_lock_permissions(self._scan, part.example, bucket.region)
            item_id = f"{bucket.arn}/{prefix}" if prefix else bucket.arn
            yield Item(
                id=item_id,
                arn=bucket.arn,
                kind="S3 prefix" if prefix else "S3 bucket",
                owner=self._owner(item_id, prefix, part.objects),
                account_id=bucket.account_id,
                key_arns=tuple(sorted(part.key_arns)),
                prefix=prefix,
                objects=dict(sorted(part.objects.items())),
                locks=part.locks.in_words(),
            )

    def _decide_owner_of_version(self, other_key: str | None, under_key: bool, named: bool) -> Owner:
        """Returns a version's owner. `other_key` is None if its HEAD failed. S3 gives a key by its ARN."""
        key = None
        if other_key and (other_key == AWS_KEY or other_key.startswith("arn:")):
            key = tags_of_key(self._scan.of_bucket(self._bucket.name), other_key, self._bucket.region)
        return self._ask(key, under_key=under_key, under_named_prefix=named)

    def _owner(self, item_id: str, prefix: str, objects: Counter[Owner]) -> Owner:
        scan, bucket = self._scan, self._bucket
        was_tenants = any(
            each.item.id == item_id and each.item.owner == "tenant" for each in scan.followed_entries
        )
        named = any(prefix.startswith(each) for each in bucket.named)
        owner = self._ask({}, under_named_prefix=named, descends=was_tenants or set(objects) == {"tenant"})
        if owner == "unknown" and not bucket.is_shared:
            with scan.reading(bucket.arn):
                return self._ask({}, under_key=defaults_to_key(scan, self._keys, bucket.name, bucket.region))
        return owner

    def _ask(self, key: Tags | None, **facts: bool) -> Owner:
        """Calls `owner_of`. A bucket's unread tags leave the owner as unknown as a key's do."""
        tags = self._bucket.tags
        others = [key, None] if tags is None else [key]
        return owner_of(self._scan.ours, tags=tags or {}, other_keys=others, **facts)
