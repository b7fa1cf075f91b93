"""Checks independently that the customer's export is complete, and that it still covers the tenant's data.

It keeps a private file, `marks`, with a digest for each object whose copy it verified.
"""

import hashlib
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lastrites.atomic_write import write_atomically
from lastrites.model.scope import Scope
from lastrites.model.tenant import Export
from lastrites.model.values import Arn
from lastrites.records import digest_of
from lastrites.target.aws import Aws, paged

log = logging.getLogger(__name__)

FORMAT = "1"
READS_AT_ONCE = 8
BATCH = 1000


class Source(NamedTuple):
    """One of the tenant's objects that the export has to contain."""

    bucket: str
    name: str
    etag: str


@dataclass(frozen=True)
class ExportCheck:
    """Compares an export with the objects in the scope's buckets."""

    aws: Aws
    scope: Scope
    export: Export
    marks: Path

    def is_complete(self) -> bool:
        """Returns whether the export is not empty, and has every object and snapshot under its own key."""
        marks: list[str] = []
        sources = self._sources()
        with ThreadPoolExecutor(READS_AT_ONCE) as pool:
            while batch := list(islice(sources, BATCH)):
                if not all(pool.map(self._is_copied, batch)):
                    return False
                marks += map(digest_of, batch)
                log.debug("verified the copies of %d objects", len(marks))
        write_atomically(
            self.marks, "\n".join((FORMAT, *marks)).encode(), scratch=self.marks.parent, mode=0o600
        )
        return bool(marks or self.export.snapshots) and all(map(self._is_available, self.export.snapshots))

    def count_unexported(self) -> int:
        """Counts the objects that were written, or came into scope, after `is_complete` ran."""
        marks = set(self.marks.read_text().split()) if self.marks.exists() else set()
        return sum(digest_of(source) not in marks for source in self._sources())

    def _sources(self) -> Iterator[Source]:
        s3 = self.aws.client("s3")
        for bucket in self.scope.buckets:
            for prefix in bucket.prefixes or ("",):
                with suppress(s3.exceptions.NoSuchBucket):
                    for found in paged(s3, "list_objects_v2", "Contents", Bucket=bucket.name, Prefix=prefix):
                        yield Source(bucket.name, found["Key"], found["ETag"])

    def _is_copied(self, source: Source) -> bool:
        to = self.export.to
        digest, key_arn = self._read(to.bucket, f"{to.prefix}{source.bucket}/{source.name}")
        return key_arn == self.export.key_arn and digest == self._read(source.bucket, source.name)[0]

    def _read(self, bucket: str, name: str) -> tuple[bytes | None, str | None]:
        """Returns an object's SHA-256 and its KMS key, or two Nones if it does not exist."""
        s3 = self.aws.client("s3")
        try:
            reply = s3.get_object(Bucket=bucket, Key=name)
        except s3.exceptions.NoSuchKey:
            return None, None
        with closing(reply["Body"]) as body:
            return hashlib.file_digest(body, "sha256").digest(), reply.get("SSEKMSKeyId")

    def _is_available(self, snapshot: str) -> bool:
        copy = Arn.parse(self.export.copy_of(snapshot))
        kind, _, name = copy.resource.partition(":")
        rds = self.aws.client("rds", copy.region)
        if kind == "snapshot":
            found = rds.describe_db_snapshots(DBSnapshotIdentifier=name)["DBSnapshots"]
        else:
            found = rds.describe_db_cluster_snapshots(DBClusterSnapshotIdentifier=name)["DBClusterSnapshots"]
        return [(each["Status"], each.get("KmsKeyId")) for each in found] == [
            ("available", self.export.key_arn)
        ]
