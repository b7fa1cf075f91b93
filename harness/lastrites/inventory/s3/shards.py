"""Lists object versions a page at a time, and cuts a range of names in two.

A page names the shards that are left. Together with the page they cover the shard exactly once. A cut
falls between names, so the versions of one name are never parted.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextvars import ContextVar
from os.path import commonprefix
from typing import Any, NamedTuple
from xml.etree import ElementTree

from msgspec.structs import replace

from lastrites.inventory.calls import Call, Reader, UnreadError
from lastrites.records import Record

VERSIONS = Call("s3", "ListObjectVersions", "Versions", action="s3:ListBucketVersions")

PAGE_SIZE = 1000  # the most that S3 gives
LAST_CHARACTER = "\U0010ffff"
MAX_NAME_BYTES = 1024
# MinIO adds this to a marker. Sent back, it has the server list all the rest of the bucket ahead of us.
MINIO_CURSOR = re.compile(r"\[minio_cache:[^\[]*\]$")

_LISTING = ContextVar("listing", default=False)


class Shard(Record):
    """The versions whose names start with `prefix` and with none of `skip`, within a range."""

    bucket: str
    region: str
    prefix: str = ""
    skip: tuple[str, ...] = ()
    after: str | None = None
    after_version: str | None = None  # if it starts among the versions of `after`
    up_to: str | None = None  # the last name, with all of its versions
    is_cut: bool = False


class Entry(NamedTuple):
    name: str
    version_id: str
    size: int
    latest: bool


class Page(Record):
    shard: Shard
    rest: tuple[Shard, ...]
    entries: list[Entry]


def list_all(read: Reader, shard: Shard) -> Iterator[Entry]:
    rest: tuple[Shard, ...] = (shard,)
    while rest:
        page = list_page(read, *rest)
        yield from page.entries
        rest = page.rest


def list_page(read: Reader, shard: Shard, *, cut: bool = False, size: int | None = None) -> Page:
    answer = _ask(read, shard, size or PAGE_SIZE)
    listed = [
        Entry(each["Key"], each.get("VersionId") or "null", each.get("Size", 0), each.get("IsLatest", True))
        for each in answer.get("Versions", ())
    ]
    in_order = _is_in_order(shard, listed)
    if shard.is_cut and not in_order:
        raise UnreadError(VERSIONS, "OutOfOrder")
    entries = [
        each
        for each in listed
        if not each.name.startswith(shard.skip) and (shard.up_to is None or each.name <= shard.up_to)
    ]
    if (rest := _rest(shard, answer, listed)) is None:
        return Page(shard, (), entries)
    if cut and listed and in_order:
        reached = _name_in(rest.after or "", listed)
        return Page(shard, _halves(read, rest, shard.after or listed[0].name, reached), entries)
    return Page(shard, (rest,), entries)


def _ask(read: Reader, shard: Shard, size: int) -> dict[str, Any]:
    markers = {"KeyMarker": shard.after, "VersionIdMarker": shard.after_version}
    asked = {"Bucket": shard.bucket, "Prefix": shard.prefix, "MaxKeys": size}
    read.hook(VERSIONS, shard.region, "before-parse", _parse_versions)
    token = _LISTING.set(True)
    try:
        answer = read.get(VERSIONS, shard.region, **asked, **{k: v for k, v in markers.items() if v})
    finally:
        _LISTING.reset(token)
    # botocore takes an empty body, or a proxy's page, for an empty listing.
    if answer.get("IsTruncated") is None:
        raise UnreadError(VERSIONS, "IncompleteAnswer")
    return answer


def _parse_versions(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any
) -> None:
    """Takes the entries out of botocore's hands: it spends more on each than we do on its HEAD."""
    if not _LISTING.get() or response_dict["status_code"] != 200:
        return
    try:
        root = ElementTree.fromstring(response_dict["body"])
        space = root.tag[: root.tag.find("}") + 1]
        key, version_id, size, latest = (space + tag for tag in ("Key", "VersionId", "Size", "IsLatest"))
        versions = [
            {
                "Key": each.findtext(key),
                "VersionId": each.findtext(version_id),
                "Size": int(each.findtext(size) or 0),
                "IsLatest": each.findtext(latest) != "false",
            }
            for each in root.findall(space + "Version")
        ]
    except (ElementTree.ParseError, ValueError):
        response_dict["body"] = b"<Unreadable/>"  # which does not say that it is the last page
        return
    if root.findtext(space + "IsTruncated") in ("true", "false") and all(each["Key"] for each in versions):
        customized_response_dict["Versions"] = versions
    else:
        customized_response_dict["IsTruncated"] = None
    root[:] = [each for each in root if each.tag not in (space + "Version", space + "DeleteMarker")]
    response_dict["body"] = ElementTree.tostring(root)


def _is_in_order(shard: Shard, listed: list[Entry]) -> bool:
    names = [each.name for each in listed]
    if names and shard.after:
        start = shard.after if shard.is_cut else MINIO_CURSOR.sub("", shard.after)
        if names[0] < start or (names[0] == start and not shard.after_version):
            return False
    return names == sorted(names)


def _rest(shard: Shard, answer: dict[str, Any], listed: list[Entry]) -> Shard | None:
    if not answer["IsTruncated"]:
        return None
    marker, version = answer.get("NextKeyMarker"), answer.get("NextVersionIdMarker") or None
    if not marker:
        raise UnreadError(VERSIONS, "IncompleteAnswer")
    reached = _name_in(marker, listed)
    leap = next((each + LAST_CHARACTER for each in shard.skip if reached.startswith(each)), "")
    if leap > reached:
        marker, reached, version = leap, leap, None
    if shard.up_to is not None and reached > shard.up_to:
        return None
    rest = replace(shard, after=reached if shard.is_cut else marker, after_version=version)
    if rest == shard:
        raise UnreadError(VERSIONS, "RepeatedMarker")
    return rest


def _name_in(marker: str, listed: list[Entry]) -> str:
    return marker if listed and listed[-1].name == marker else MINIO_CURSOR.sub("", marker)


def _halves(read: Reader, shard: Shard, began: str, reached: str) -> tuple[Shard, ...]:
    """Cuts after the shortest start of the last page's names that leaves something on the far side.

    A start that less than a whole page shares would only cut off a sliver, at the price of a request.
    """
    shared = commonprefix([began, reached])  # noqa: RUF071 - these are not paths
    points = (shared[:depth] + LAST_CHARACTER for depth in range(len(shard.prefix) + 1, len(shared) + 1))
    far_sides = [
        replace(shard, after=point, after_version=None, is_cut=True)
        for point in points
        if reached < point and (shard.up_to is None or point < shard.up_to)
        if len(point.encode()) <= MAX_NAME_BYTES
    ]

    def holds_any(side: Shard) -> bool:
        page = list_page(read, side, size=1)
        return bool(page.entries or page.rest)

    try:
        far = far_sides[bisect_left(far_sides, True, key=holds_any)]
    except (IndexError, UnreadError):
        return (shard,)
    return replace(shard, after=reached, up_to=far.after, is_cut=True), far
