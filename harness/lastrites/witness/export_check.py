"""Checks independently that the customer's export is complete, and that it still covers the tenant's data.

It keeps a private file, `marks`. After its format, that has a digest of each object together with the copy
that was verified, and the ARN of each source bucket that was in our account. Format 1 has only digests of the
objects.
"""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from lastrites.atomic_write import write_atomically
from lastrites.model.scope import Scope
from lastrites.model.tenant import Export
from lastrites.model.values import Arn
from lastrites.records import digest_of
from lastrites.target.aws import AWS_ERRORS, Aws, error_code, paged

log = logging.getLogger(__name__)

FORMAT = "2"
READS_AT_ONCE = 8
BATCH = 1000
# Without s3:ListBucket, S3 answers 403 for a missing object too.
NO_COPY = ("403", "404", "AccessDenied", "NoSuchKey", "NoSuchBucket")
MAX_CLOCK_SKEW_SECONDS = 900  # S3 refuses a request from a clock that is further off
KEPT_BY_A_COPY = ("DBInstanceIdentifier", "DBClusterIdentifier", "OriginalSnapshotCreateTime")


class Source(NamedTuple):
    """One of the tenant's objects that the export has to contain."""

    bucket: str
    name: str
    etag: str


@dataclass(frozen=True)
class ExportCheck:
    """Compares an export with the objects in the scope's buckets, and with its snapshots."""

    aws: Aws
    scope: Scope
    export: Export
    marks: Path

    def is_complete(self) -> bool:
        """Returns whether the export is not empty, and has every object and snapshot under its own key."""
        earlier, ours = self._read_marks(), self._own_buckets()
        marks: list[str] = []
        with ThreadPoolExecutor(READS_AT_ONCE) as pool:
            for batch in self._batches(earlier, ours):
                marks += filter(None, verified := list(pool.map(self._verify, batch)))
                if not all(verified):
                    return False
                log.debug("verified the copies of %d objects", len(marks))
        if marks:
            buckets = (self._arn(bucket.name) for bucket in self.scope.buckets)
            lines = (FORMAT, *(arn for arn in buckets if arn in ours or arn in earlier), *marks)
            write_atomically(self.marks, "\n".join(lines).encode(), scratch=self.marks.parent, mode=0o600)
        # The objects of an earlier check may all have been destroyed since.
        is_empty = not (marks or earlier or self.export.snapshots)
        return not is_empty and all(map(self._has_copy, self.export.snapshots))

    def unexported(self) -> dict[str, int]:
        """Counts, by the ARN of each source, its objects that have no verified copy now. A snapshot is one.

        A source that lacks nothing, or is gone, is left out. Nothing is written.
        """
        marks, key = self._read_marks(), self.export.key_arn
        described = self.aws.client_for(key).describe_key(KeyId=key)
        is_usable = described["KeyMetadata"]["KeyState"] == "Enabled"
        lacking: Counter[str] = Counter()
        with ThreadPoolExecutor(READS_AT_ONCE) as pool:
            for batch in self._batches(marks, self._own_buckets()):
                kept = pool.map(partial(self._is_still_copied, marks if is_usable else set()), batch)
                lacking.update(self._arn(each.bucket) for each, ok in zip(batch, kept, strict=True) if not ok)
        for arn in self.export.snapshots:
            if self._snapshot(arn) and not (is_usable and self._has_copy(arn)):
                lacking[arn] = 1
        return dict(lacking)

    def _read_marks(self) -> set[str]:
        return set(self.marks.read_text().split()[1:]) if self.marks.exists() else set()

    def _arn(self, bucket: str) -> str:
        return f"arn:{Arn.parse(self.export.key_arn).partition}:s3:::{bucket}"

    def _own_buckets(self) -> set[str]:
        clients = (aws.client("s3") for aws in (self.aws, *self.aws.accounts.values()))
        return {self._arn(each["Name"]) for s3 in clients for each in paged(s3, "list_buckets", "Buckets")}

    def _s3(self, bucket: str) -> Any:
        return self.aws.for_bucket(bucket).client("s3")

    def _batches(self, marks: Set[str], ours: Set[str]) -> Iterator[list[Source]]:
        sources = self._sources(marks, ours)
        while batch := list(islice(sources, BATCH)):
            yield batch

    def _sources(self, marks: Set[str], ours: Set[str]) -> Iterator[Source]:
        for bucket in self.scope.buckets:
            s3 = self._s3(bucket.name)
            if (arn := self._arn(bucket.name)) in marks and arn not in ours:
                continue  # it was deleted, whoever has its name now
            prefixes = set(bucket.prefixes or ("",))
            for prefix in sorted(each for each in prefixes if not each.startswith(tuple(prefixes - {each}))):
                with suppress(s3.exceptions.NoSuchBucket):
                    for found in paged(s3, "list_objects_v2", "Contents", Bucket=bucket.name, Prefix=prefix):
                        yield Source(bucket.name, found["Key"], found["ETag"])

    def _copy_of(self, source: Source) -> dict[str, str]:
        to = self.export.to
        return {"Bucket": to.bucket, "Key": f"{to.prefix}{source.bucket}/{source.name}"}

    def _verify(self, source: Source) -> str | None:
        """Compares an object with its copy, and returns their mark if the copy is sound."""
        digest, copy = self._read(**self._copy_of(source))
        if copy.get("SSEKMSKeyId") != self.export.key_arn:
            return None
        is_same = digest == self._read(Bucket=source.bucket, Key=source.name)[0]
        return digest_of((source, copy["ETag"])) if is_same else None

    def _is_still_copied(self, marks: Set[str], source: Source) -> bool:
        """Whether the copy is the one that was verified. It takes a HEAD, since no listing shows a key."""
        if not marks:
            return False
        try:
            copy = self._s3(self.export.to.bucket).head_object(**self._copy_of(source))
        except AWS_ERRORS as error:
            if error_code(error) not in NO_COPY:
                raise
            return False
        if copy.get("SSEKMSKeyId") != self.export.key_arn:
            return False
        if digest_of(source) not in marks:
            return digest_of((source, copy["ETag"])) in marks
        # Format 1 does not say which copy it saw, so one that may be newer than the file is compared again.
        is_older = copy["LastModified"].timestamp() < self.marks.stat().st_mtime - MAX_CLOCK_SKEW_SECONDS
        return is_older or copy["ETag"] == source.etag or bool(self._verify(source))

    def _read(self, **address: str) -> tuple[bytes | None, dict[str, Any]]:
        """Returns an object's SHA-256 and its headers, or neither if it does not exist."""
        s3 = self._s3(address["Bucket"])
        try:
            reply = s3.get_object(**address)
        except s3.exceptions.NoSuchKey:
            return None, {}
        with closing(reply["Body"]) as body:
            return hashlib.file_digest(body, "sha256").digest(), reply

    def _has_copy(self, snapshot: str) -> bool:
        """Whether its copy is usable, and is not that of an earlier snapshot with the same name."""
        source, copy = self._snapshot(snapshot), self._snapshot(self.export.copy_of(snapshot))
        if (copy.get("Status"), copy.get("KmsKeyId")) != ("available", self.export.key_arn):
            return False
        if not source:
            return True
        taken = source.get("SnapshotCreateTime")  # it has none while it is being made
        is_same = all(source.get(field) == copy.get(field) for field in KEPT_BY_A_COPY)
        return bool(is_same and taken and taken <= copy["SnapshotCreateTime"])

    def _snapshot(self, arn: str) -> dict[str, Any]:
        """Returns a snapshot's description, which is empty if it does not exist."""
        place = Arn.parse(arn)
        kind, _, name = place.resource.partition(":")
        rds = self.aws.client_for(arn)
        with suppress(rds.exceptions.DBSnapshotNotFoundFault, rds.exceptions.DBClusterSnapshotNotFoundFault):
            if kind == "snapshot":
                return dict(rds.describe_db_snapshots(DBSnapshotIdentifier=name)["DBSnapshots"][0])
            found = rds.describe_db_cluster_snapshots(DBClusterSnapshotIdentifier=name)
            return dict(found["DBClusterSnapshots"][0])
        return {}
