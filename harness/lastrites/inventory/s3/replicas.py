"""Pairs each replicated version with its other copy, which has the same name and version id.

A rule says only where versions go today. Both copies are read anyway, so pairing them takes no request. They
are kept in SQLite's own temporary file, which has no name and is removed when the process ends.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from lastrites.inventory.calls import ReadError
from lastrites.inventory.s3.buckets import Bucket
from lastrites.inventory.s3.shards import VERSIONS, ListedVersion, Shard
from lastrites.inventory.s3.versions import Version, VersionInspector

REPLICA = "REPLICA"
UNDELIVERED = ("PENDING", "FAILED")
BATCH = 100
MAX_MISSES = 1000  # in a bucket. Past this, more HEADs would only make the count more exact.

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


class ReplicaMatcher:
    """Records the replicated versions in scope, and finds those whose other copy is not among them."""

    def __init__(self, inspector: VersionInspector, buckets: Mapping[str, Bucket]) -> None:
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
        """Returns whether the rules alone show a copy outside the scope, and records the version.

        If they do not, `unpaired` decides once every bucket has been read.
        """
        if len(self._buckets) == 1:
            return True
        is_replica, undelivered = version.replication == REPLICA, version.replication in UNDELIVERED
        sent_to = [to for to, prefix in bucket.replicates if version.name.startswith(prefix)]
        leaves = not (is_replica or (sent_to and all(self.is_scanned(to, version.name) for to in sent_to)))
        self.offer(bucket, version, needs_pair=not (leaves or undelivered))
        return leaves

    def offer(self, bucket: Bucket, version: Version, *, needs_pair: bool) -> None:
        """Records a version as a possible pair for another. With `needs_pair`, it must have a pair itself."""
        is_replica = version.replication == REPLICA
        row = (
            version.name,
            version.version_id,
            is_replica,
            self._numbers[bucket.arn],
            version.latest,
            needs_pair,
        )
        with _on_disk():
            self._database.execute("INSERT OR IGNORE INTO copies VALUES (?, ?, ?, ?, ?, ?)", row)
        self._sides.add((bucket.arn, is_replica))

    def unpaired(self, bucket: Bucket) -> Iterator[tuple[ListedVersion, str | None]]:
        """Yields each version with no pair, and the error, if any, that hid its other copy.

        Call it only after every bucket has been read.
        """
        for is_replica in (False, True):
            if (bucket.arn, is_replica) in self._sides:
                with _on_disk():
                    yield from self._unpaired(bucket, is_replica)

    def _unpaired(self, bucket: Bucket, is_replica: bool) -> Iterator[tuple[ListedVersion, str | None]]:
        rows = self._database.execute(_UNPAIRED, (self._numbers[bucket.arn], is_replica))
        partners = self._partners(bucket, is_replica)
        misses, last_error = 0, None
        while batch := [
            ListedVersion(name, version, 0, bool(latest)) for name, version, latest in rows.fetchmany(BATCH)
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
        self, entries: Sequence[ListedVersion], partners: Sequence[Bucket], is_replica: bool
    ) -> list[tuple[ListedVersion, str | None]]:
        """Returns the entries whose other copy a HEAD does not find either.

        That copy may have been written after its bucket was listed.
        """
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
    """Turns an SQLite error, such as a full disk, into a `ReadError`."""
    try:
        yield
    except sqlite3.Error as error:
        message = f"Replicas could not be paired in a temporary file ({error}): check the room in TMPDIR"
        raise ReadError(VERSIONS, "TemporaryFile", message) from error
