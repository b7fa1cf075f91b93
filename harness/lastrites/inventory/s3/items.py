"""Sums up a bucket's versions as the register's items: one for each prefix in scope."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lastrites.inventory.key_tags import tags_of_key
from lastrites.inventory.resources import AWS_KEY, KeyFamily
from lastrites.inventory.s3.buckets import Bucket, defaults_to_key
from lastrites.inventory.s3.locks import LockCount, require_lock_permissions
from lastrites.inventory.s3.versions import Version
from lastrites.inventory.scan import Scan
from lastrites.model.ownership import Owner, Tags, lies_under, owner_of
from lastrites.model.register import Item


class _Facts(NamedTuple):
    """All that decides whose a version is, apart from its bucket."""

    key_arn: str | None  # if it is one of the tenant's
    other_key: str | None  # None if its HEAD failed
    under_named_prefix: bool


@dataclass
class _Part:
    """The versions that one item stands for."""

    locks: LockCount
    versions: Counter[_Facts] = field(default_factory=Counter)
    example: Version | None = None


class BucketTally:
    """Counts one bucket's versions in scope. Memory grows only with the number of keys."""

    def __init__(self, scan: Scan, keys: KeyFamily, bucket: Bucket) -> None:
        self._scan = scan
        self._keys = keys
        self._bucket = bucket
        longest_first = sorted(bucket.parts, key=len, reverse=True)
        self._parts = {prefix: _Part(LockCount(bucket.lock_time)) for prefix in longest_first}

    def add(self, version: Version, key_arn: str | None) -> None:
        part = next((part for prefix, part in self._parts.items() if version.name.startswith(prefix)), None)
        if part is None:  # a server that ignores the prefix of a listing
            return
        named = any(lies_under(prefix, version.name) for prefix in self._bucket.named)
        other_key = None if version.error else (not key_arn and version.key) or AWS_KEY
        part.versions[_Facts(key_arn, other_key, named)] += 1
        part.locks.add(version)
        if not version.error:
            part.example = version

    def items(self) -> Iterator[Item]:
        """Yields the items, reading what else their owners and locks depend on."""
        bucket = self._bucket
        for prefix, part in sorted(self._parts.items()):
            if bucket.lock_time and part.example:
                require_lock_permissions(self._scan, part.example, bucket.region)
            objects: Counter[Owner] = Counter()
            for facts, count in part.versions.items():
                objects[self._owner_of_versions(prefix, facts)] += count
            item_id = f"{bucket.arn}/{prefix}" if prefix else bucket.arn
            yield Item(
                id=item_id,
                arn=bucket.arn,
                kind="S3 prefix" if prefix else "S3 bucket",
                owner=self._owner(item_id, prefix, objects),
                account_id=bucket.account_id,
                key_arns=tuple(sorted({each.key_arn for each in part.versions if each.key_arn})),
                prefix=prefix,
                objects=dict(sorted(objects.items())),
                locks=part.locks.in_words(),
            )

    def _owner_of_versions(self, prefix: str, facts: _Facts) -> Owner:
        return self._ask(
            tags_of_key(self._scan, facts.other_key, self._bucket.region) if facts.other_key else None,
            # In a shared bucket, what is under the key but under no prefix of the tenant's is collateral.
            under_key=bool(facts.key_arn) and bool(prefix or not self._bucket.is_shared),
            under_named_prefix=facts.under_named_prefix,
        )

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
