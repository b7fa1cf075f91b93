"""Pairs each replicated version with its other copy, which has the same name and version id.

A rule says only where versions go today. Both copies are read anyway, so pairing them takes no request.
They wait in SQLite's own temporary file, which has no name and goes with the process.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from lastrites.inventory.calls import UnreadError
from lastrites.inventory.s3.buckets import Bucket
from lastrites.inventory.s3.shards import VERSIONS, Entry, Shard
from lastrites.inventory.s3.versions import Inspector, Version

REPLICA = "REPLICA"
UNDELIVERED = ("PENDING", "FAILED")
BATCH = 100
MAX_MISSES = 1000  # in a bucket. Past this, a second look would only make the count more exact.

_TABLE = """
    PRAGMA temp_store = FILE;
    CREATE TABLE copies (
        name, version_id, is_replica, bucket, latest, sought,
        PRIMARY KEY (name, version_id, is_replica, bucket)
    ) WITHOUT ROWID
"""
_UNPAIRED = """
    SELECT name, version_id, latest FROM copies AS one
    WHERE bucket = ? AND is_replica = ? AND sought AND NOT EXISTS (
        SELECT 1 FROM copies
        WHERE name = one.name AND version_id = one.version_id AND is_replica = NOT one.is_replica
    )
"""


class Replicas:
    def __init__(self, inspector: Inspector, buckets: Mapping[str, Bucket]) -> None:
        self._inspector = inspector
        self._buckets = buckets
        self._numbers = {arn: number for number, arn in enumerate(buckets)}
        self._sides: set[tuple[str, bool]] = set()
        self._database = sqlite3.connect("")
        self._database.executescript(_TABLE)

    def close(self) -> None:
        self._database.close()

    def is_scanned(self, bucket_arn: str, name: str) -> bool:
        return bucket_arn in self._buckets and name.startswith(self._buckets[bucket_arn].prefixes)

    def leaves_the_scope(self, bucket: Bucket, version: Version) -> bool:
        """If the rules alone do not say so, `unpaired` has the last word."""
        if len(self._buckets) == 1:
            return True
        is_replica, undelivered = version.replication == REPLICA, version.replication in UNDELIVERED
        sent_to = [to for to, prefix in bucket.replicates if version.name.startswith(prefix)]
        leaves = not (is_replica or (sent_to and all(self.is_scanned(to, version.name) for to in sent_to)))
        self.offer(bucket, version, sought=not (leaves or undelivered))
        return leaves

    def offer(self, bucket: Bucket, version: Version, *, sought: bool) -> None:
        """As the pair of another. With `sought`, it must have a pair itself."""
        is_replica = version.replication == REPLICA
        row = (
            version.name,
            version.version_id,
            is_replica,
            self._numbers[bucket.arn],
            version.latest,
            sought,
        )
        with _on_disk():
            self._database.execute("INSERT OR IGNORE INTO copies VALUES (?, ?, ?, ?, ?, ?)", row)
        self._sides.add((bucket.arn, is_replica))

    def unpaired(self, bucket: Bucket) -> Iterator[tuple[Entry, str | None]]:
        """Once every bucket is read. With each comes the error, if one kept its other copy from view."""
        for is_replica in (False, True):
            if (bucket.arn, is_replica) in self._sides:
                with _on_disk():
                    yield from self._unpaired(bucket, is_replica)

    def _unpaired(self, bucket: Bucket, is_replica: bool) -> Iterator[tuple[Entry, str | None]]:
        rows = self._database.execute(_UNPAIRED, (self._numbers[bucket.arn], is_replica))
        partners = self._partners(bucket, is_replica)
        misses, last_error = 0, None
        while batch := [
            Entry(name, version, 0, bool(latest)) for name, version, latest in rows.fetchmany(BATCH)
        ]:
            if misses >= MAX_MISSES:
                yield from ((entry, last_error) for entry in batch)
                continue
            for entry, last_error in self._still_missing(batch, partners, is_replica):
                misses += 1
                yield entry, last_error

    def _partners(self, bucket: Bucket, is_replica: bool) -> list[Bucket]:
        def sends(source: Bucket, destination: Bucket) -> bool:
            return any(to == destination.arn for to, _ in source.replicates)

        others = self._buckets.values()
        return [each for each in others if (sends(each, bucket) if is_replica else sends(bucket, each))]

    def _still_missing(
        self, entries: Sequence[Entry], partners: Sequence[Bucket], is_replica: bool
    ) -> list[tuple[Entry, str | None]]:
        """The other copy may have been written after its bucket was read."""
        missing: dict[tuple[str, str], str | None] = {each[:2]: None for each in entries}
        for partner in partners:
            asked = [
                each for each in entries if each[:2] in missing and each.name.startswith(partner.prefixes)
            ]
            for found in self._inspector.head_each(Shard(partner.name, partner.region), asked):
                if found.error:
                    missing[found.name, found.version_id] = found.error
                elif (found.replication == REPLICA) != is_replica:
                    del missing[found.name, found.version_id]
        return [(each, missing[each[:2]]) for each in entries if each[:2] in missing]


@contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        words = f"Replicas could not be paired in a temporary file ({error}): check the room in TMPDIR"
        raise UnreadError(VERSIONS, "TemporaryFile", words) from error
