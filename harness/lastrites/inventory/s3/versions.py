"""Asks each listed version for its key, which only a HEAD reveals."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import takewhile

from lastrites.inventory.calls import Call, Reader, UnreadError
from lastrites.inventory.s3.head_client import PASSING_TROUBLE, Answer, Wire
from lastrites.inventory.s3.request_template import HEAD, Route
from lastrites.inventory.s3.shards import Entry, Page, Shard, list_all
from lastrites.records import Record

GET = Call("s3", "GetObject", action="s3:GetObjectVersion")

SSE_C = "SSE-C"
SECOND_LOOKS = 32  # at once
HOPELESS = 100  # versions in one page that S3 never answered for


class Version(Record):
    bucket: str
    name: str
    version_id: str
    size: int
    latest: bool
    encryption: str | None = None  # S3's own word for it, or `SSE_C`
    key: str | None = None
    bucket_key: bool = False
    archived: bool = False
    replication: str | None = None
    error: str | None = None  # why its encryption is unknown


class Stretch(Record):
    """One page of a shard, read in full."""

    shard: Shard
    rest: tuple[Shard, ...]
    versions: list[Version]


class Inspector:
    """Not for two threads at once."""

    def __init__(self, read: Reader) -> None:
        self.read = read
        self._wire = Wire()
        self._routes: dict[tuple[str, str], Route] = {}

    def inspect(self, page: Page) -> Stretch:
        return Stretch(page.shard, page.rest, self.head_each(page.shard, page.entries))

    def head_each(self, shard: Shard, entries: Sequence[Entry]) -> list[Version]:
        """One for each entry, but for those that have been deleted since they were listed."""
        if not entries:
            return []
        if (place := (shard.bucket, shard.region)) not in self._routes:
            self._routes[place] = Route(self.read, *place)
        answers = self._wire.head_all(self._routes[place], entries)
        versions, failed = [], []
        for entry, answer in zip(entries, map(_unless_anothers, entries, answers), strict=True):
            if isinstance(answer, str):
                failed.append((entry, answer))
            else:
                versions.append(_version(shard.bucket, entry, answer))
        if not versions and sum(code in PASSING_TROUBLE for _, code in failed) >= HOPELESS:
            raise UnreadError(HEAD, failed[0][1])  # else each page to come would wait as long, in vain
        if failed:
            with ThreadPoolExecutor(SECOND_LOOKS) as pool:
                versions += filter(None, pool.map(partial(_look_again, self.read, shard), failed))
        return versions


def _unless_anothers(entry: Entry, answer: Answer) -> Answer:
    """A cache or proxy that drops the query would answer for the latest version."""
    if isinstance(answer, dict) and answer.get("version-id", entry.version_id) != entry.version_id:
        return "WrongVersion"
    return answer


def _version(bucket: str, entry: Entry, head: dict[str, str]) -> Version:
    customers = "server-side-encryption-customer-algorithm" in head
    return Version(
        bucket,
        *entry,
        encryption=SSE_C if customers else head.get("server-side-encryption"),
        key=head.get("server-side-encryption-aws-kms-key-id"),
        bucket_key=head.get("server-side-encryption-bucket-key-enabled", "").lower() == "true",
        archived=head.get("storage-class") in ("GLACIER", "DEEP_ARCHIVE") or "archive-status" in head,
        replication=head.get("replication-status"),
    )


def _look_again(read: Reader, shard: Shard, failure: tuple[Entry, str]) -> Version | None:
    entry, code = failure
    if code == "400" and _wants_customer_key(read, shard, entry):
        return Version(shard.bucket, *entry, encryption=SSE_C)
    if code == "404" and _has_expired(read, shard, entry):
        return None
    return Version(shard.bucket, *entry, error=str(UnreadError(HEAD, code)))


def _wants_customer_key(read: Reader, shard: Shard, entry: Entry) -> bool:
    """A HEAD's error has no body, and expired credentials are a 400 too. A GET's error has a code."""
    address = {"Bucket": shard.bucket, "Key": entry.name, "VersionId": entry.version_id}
    try:
        read.get(GET, shard.region, Range="bytes=0-0", **address)["Body"].close()
    except UnreadError as error:
        return error.code == "InvalidRequest"
    return False


def _has_expired(read: Reader, shard: Shard, entry: Entry) -> bool:
    """A 404 alone could also be a proxy that rewrote an odd name."""
    listed = list_all(read, Shard(shard.bucket, shard.region, entry.name))
    try:
        namesakes = takewhile(lambda each: each.name == entry.name, listed)
        return all(each.version_id != entry.version_id for each in namesakes)
    except UnreadError:
        return False
