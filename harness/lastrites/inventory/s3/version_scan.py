"""The way to all of a bucket's versions: it yields every one that exists, or raises `UnreadError`."""

from collections.abc import Iterator
from concurrent.futures import Executor

from lastrites.inventory.progress import Progress
from lastrites.inventory.s3.checkpoint import Checkpoint
from lastrites.inventory.s3.executor import Crew, walk
from lastrites.inventory.s3.shards import Entry, Page, Shard, list_page
from lastrites.inventory.s3.versions import Inspector, Stretch, Version
from lastrites.records import Record

LISTERS = 8


class Count(Record):
    rest: tuple[Shard, ...]
    versions: int


class VersionSweep:
    def __init__(
        self, inspector: Inspector, pool: Executor, checkpoint: Checkpoint | None, cluster: Crew | None
    ) -> None:
        self._inspector = inspector
        self._threads = Crew(lambda job, shard, cut: pool.submit(job, inspector, shard, cut), LISTERS)
        self._checkpoint = checkpoint
        self._cluster = cluster

    def read(self, whole: Shard) -> Iterator[Version]:
        """In any order."""
        left, earlier = {whole}, 0
        for stretch in self._checkpoint.replay(whole, left) if self._checkpoint else ():
            earlier += len(stretch.versions)
            yield from self._with_failures_retried(stretch)
        counts = (each.versions for each in walk(self._cluster or self._threads, count_job, left))
        with Progress(f"s3://{whole.bucket}/{whole.prefix}", earlier, counts) as progress:
            for stretch in self._stretches(left):
                if self._checkpoint:
                    self._checkpoint.save(whole, stretch)
                progress.advance(len(stretch.versions))
                yield from stretch.versions

    def read_in_order(self, whole: Shard) -> Iterator[Version]:
        """Page after page on this machine, for a caller that wants only the first few."""
        for page in walk(self._threads._replace(width=1), list_job, [whole]):
            yield from self._inspector.inspect(page).versions

    def _stretches(self, shards: set[Shard]) -> Iterator[Stretch]:
        if self._cluster:
            return walk(self._cluster, read_job, shards)
        # Threads only list. HEADs are cheapest from a single one, which this is.
        return (self._inspector.inspect(page) for page in walk(self._threads, list_job, shards))

    def _with_failures_retried(self, stretch: Stretch) -> Iterator[Version]:
        yield from (each for each in stretch.versions if not each.error)
        failed = [
            Entry(each.name, each.version_id, each.size, each.latest)
            for each in stretch.versions
            if each.error
        ]
        yield from self._inspector.head_each(stretch.shard, failed)


def list_job(inspector: Inspector, shard: Shard, cut: bool) -> Page:
    return list_page(inspector.read, shard, cut=cut)


def read_job(inspector: Inspector, shard: Shard, cut: bool) -> Stretch:
    return inspector.inspect(list_job(inspector, shard, cut))


def count_job(inspector: Inspector, shard: Shard, cut: bool) -> Count:
    page = list_job(inspector, shard, cut)
    return Count(page.rest, len(page.entries))
