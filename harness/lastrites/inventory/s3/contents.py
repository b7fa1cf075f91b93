"""Scans the buckets' contents: all of the tenant's versions, and a bounded number of their neighbours."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from itertools import islice

from lastrites.inventory.calls import Call
from lastrites.inventory.resources import KeyFamily, has_other_owners_tag
from lastrites.inventory.s3.buckets import WHOLE, Bucket, defaults_to_key, locate
from lastrites.inventory.s3.objects import KMS_ENCRYPTION, FindingGroups, ProbeSample, classify_uncovered
from lastrites.inventory.s3.replicas import ReplicaMatcher
from lastrites.inventory.s3.shards import Shard
from lastrites.inventory.s3.version_scan import VersionScanner
from lastrites.inventory.s3.versions import Version, VersionInspector
from lastrites.inventory.scan import Scan
from lastrites.records import sha256_hex

UPLOADS = Call("s3", "ListMultipartUploads", "Uploads", action="s3:ListBucketMultipartUploads")

MAX_NEIGHBOURS = 10_000  # versions outside the prefixes: a shared bucket may be far larger than the tenant


class ContentScanner:
    """Judges each object version in the buckets, and keeps the counts and the sample that result."""

    def __init__(
        self,
        scan: Scan,
        versions: VersionScanner,
        keys: KeyFamily,
        buckets: Sequence[Bucket],
        protected: Mapping[str, str],
        groups: FindingGroups,
        record: Callable[[Version], object],
        copies_settled: bool,
    ) -> None:
        self.seen = 0
        self.covered = 0
        self.sample = ProbeSample()
        self.rule_ends: set[tuple[str, str]] = set()
        self.replicated: Counter[str] = Counter()  # sums of digests, since versions come in any order
        self._copies_settled = copies_settled
        self._scan = scan
        self._versions = versions
        self._keys = keys
        self._buckets = {bucket.arn: bucket for bucket in buckets}
        self._protected = [(*place.partition("/")[::2], what) for place, what in protected.items()]
        self._groups = groups
        self._record = record
        self._replicas = ReplicaMatcher(VersionInspector(scan.read), self._buckets)

    def read(self, *, standalone: bool) -> None:
        """Scans the buckets in scope, pairs their replicas, and then scans the protected locations."""
        with closing(self._replicas):
            for bucket in self._buckets.values():
                self._read_bucket(bucket)
            for bucket in self._buckets.values():
                with self._scan.reading(bucket.arn):
                    self._report_unpaired(bucket)
        for name, prefix, what in self._protected:
            with self._scan.reading(self._scan.bucket_arn(name)):
                self._read_protected(
                    name, prefix, what, "missing-bucket" if standalone else "matches-nothing"
                )

    def _read_bucket(self, bucket: Bucket) -> None:
        """Checks one bucket's replication rules, versions, unfinished uploads and neighbours."""
        scan = self._scan
        unscanned = set()
        for to, prefix in bucket.replicates:
            self.rule_ends.add((to, prefix))
            if self._replicas.is_scanned(to, prefix):
                self.rule_ends.add((bucket.arn, prefix))
            else:
                unscanned.add(to)
        for destination in sorted(unscanned):
            scan.report("replication-rule", destination, f"{bucket.name} replicates to this bucket.")
        for prefix in bucket.prefixes:
            with scan.reading(bucket.arn):
                before = self.seen
                for version in self._versions.read(Shard(bucket.name, bucket.region, prefix)):
                    self._judge(bucket, version)
                if prefix and self.seen == before:
                    scan.report("matches-nothing", bucket.arn, f"No object's name starts with {prefix}.")
        # Filtered here: MinIO takes a prefix for a whole name, and would list none.
        with scan.reading(bucket.arn):
            for upload in scan.read.each(UPLOADS, bucket.region, Bucket=bucket.name):
                if upload["Key"].startswith(bucket.prefixes):
                    self._groups.add(bucket.arn, upload["Key"], "unfinished-upload", "unfinished")
        if bucket.prefixes != WHOLE:
            with scan.reading(bucket.arn):
                self._read_neighbours(bucket)

    def _judge(self, bucket: Bucket, version: Version) -> None:
        """Counts one of the tenant's versions, and reports whatever is wrong with it."""

        def report(code: str, detail: str) -> None:
            self._groups.add(bucket.arn, version.name, code, detail, latest=version.latest)

        self.seen += 1
        self._record(version)
        key_arn = self._key_of(version, bucket.region)
        if version.replication and not (key_arn and self._copies_settled):
            self.replicated[bucket.arn] += int(
                sha256_hex(f"{version.version_id} {version.name}".encode()), 16
            )
            if self._replicas.leaves_the_scope(bucket, version):
                report("replicated", "replicated to or from a bucket outside the scope")
        elif version.replication:
            self._replicas.offer(bucket, version, needs_pair=False)
        if key_arn is None:
            report(*classify_uncovered(version))
        elif what := self._protected_as(version):
            report("protected", f"part of {what}, but under the key")
        else:
            self.covered += 1
            if has_other_owners_tag(self._scan.scope, bucket.tags):
                report("not-the-tenants", "under the key, in a bucket that is tagged as someone else's")
            if version.bucket_key:
                report("bucket-key", "under the key by way of a Bucket Key")
            if version.archived:
                report("archived", "archived under the key")
            elif version.size:
                self.sample.offer(version, bucket.region, key_arn)

    def _report_unpaired(self, bucket: Bucket) -> None:
        for entry, error in self._replicas.unpaired(bucket):
            code, why = ("unread", f"was not read: {error}") if error else ("replicated", "is not in scope")
            detail = f"replicated, and the other copy {why}"
            self._groups.add(bucket.arn, entry.name, code, detail, latest=entry.latest)

    def _read_neighbours(self, bucket: Bucket) -> None:
        """Searches a shared bucket, outside the tenant's prefixes, for objects under the key."""
        skip = [*bucket.prefixes, *(prefix for name, prefix, _ in self._protected if name == bucket.name)]
        versions = self._versions.read_in_order(Shard(bucket.name, bucket.region, skip=tuple(skip)))
        detail = "outside the tenant's prefixes, but under the key"
        self._search(bucket.name, bucket.region, islice(versions, MAX_NEIGHBOURS), "not-the-tenants", detail)
        if next(versions, None) is None:
            return
        what = f"Only the first {MAX_NEIGHBOURS:,} object versions outside the tenant's prefixes were read."
        self._scan.report("partly-searched", bucket.arn, what)
        if defaults_to_key(self._scan, self._keys, bucket.name, bucket.region):
            self._scan.report("not-the-tenants", bucket.arn, "This shared bucket defaults to the key.")

    def _read_protected(self, name: str, prefix: str, what: str, if_missing: str) -> None:
        """Searches a location that must outlive the key for objects under the key."""
        arn = self._scan.bucket_arn(name)
        if (region := locate(self._scan, name)) is None:
            self._scan.report(if_missing, arn, f"This bucket is named for {what}, but does not exist.")
            return
        judged = self._buckets[arn].prefixes if arn in self._buckets else ()
        if not prefix.startswith(judged):
            versions = self._versions.read(Shard(name, region, prefix, judged))
            self._search(name, region, versions, "protected", f"part of {what}, but under the key")
        if not prefix and defaults_to_key(self._scan, self._keys, name, region):
            self._scan.report("protected", arn, f"This bucket holds {what}, but defaults to the key.")

    def _search(self, name: str, region: str, versions: Iterable[Version], code: str, detail: str) -> None:
        """Reports those of the versions, all outside the scope, that are under the key."""
        arn = self._scan.bucket_arn(name)
        for version in versions:
            if version.error:
                self._groups.add(arn, version.name, *classify_uncovered(version), latest=version.latest)
            elif self._key_of(version, region):
                self._groups.add(arn, version.name, code, detail, latest=version.latest)

    def _key_of(self, version: Version, region: str) -> str | None:
        return self._keys.resolve(version.key, region) if version.encryption in KMS_ENCRYPTION else None

    def _protected_as(self, version: Version) -> str | None:
        """Returns the description of the protected location that the version is in, if any."""
        for name, prefix, what in self._protected:
            if name == version.bucket and version.name.startswith(prefix):
                return what
        return None
