"""Shards cover the names exactly once, and a listing that cannot be trusted is unread."""

import hashlib
import re
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lastrites.inventory.calls import AwsReader, ReadError
from lastrites.inventory.s3.shards import LAST_CHARACTER, Shard, list_page
from lastrites.inventory.s3.version_scan import VersionScanner
from lastrites.inventory.s3.versions import VersionInspector
from tests.support.front import Reply, fronted, on_listings
from tests.support.inventory import blocking, impatient
from tests.support.servers import minio

PIECES = ["a", "b", "z", "0", "/", "//", " ", "+", "%", "%2F", ".", "..", "-", "&", "?", "#", "é", "漢", "😀"]
NAMES = st.lists(st.sampled_from([*PIECES, LAST_CHARACTER]), min_size=1, max_size=5).map("".join)
STEMS = st.sampled_from(["", "a/", "a/b/a long start/", "b +/"])
# How many versions each name has. A few have more than a page.
HISTORIES = st.dictionaries(
    st.builds(str.__add__, STEMS, NAMES), st.sampled_from([1, 1, 1, 2, 7]), min_size=8, max_size=30
)


def listing_of(versions):
    """A reader that lists as S3 documents it."""

    def get(call, region, **asked):
        key, version = asked.get("KeyMarker", ""), asked.get("VersionIdMarker", LAST_CHARACTER)
        left = [each for each in versions if each > (key, version) and each[0].startswith(asked["Prefix"])]
        page = left[: asked["MaxKeys"]]
        markers = dict(zip(("NextKeyMarker", "NextVersionIdMarker"), *page[-1:], strict=True)) if page else {}
        entries = [{"Key": name, "VersionId": version} for name, version in page]
        return {"Versions": entries, "IsTruncated": len(left) > len(page), **markers}

    return SimpleNamespace(get=get, hook=lambda *_: None)


def cut_at_every_page(read, whole, size):
    left, pages = [whole], []
    while left:
        pages.append(list_page(read, left.pop(), cut=True, size=size))
        left += pages[-1].rest
    return pages


def found_in(pages):
    return sorted(entry[:2] for page in pages for entry in page.entries)


@settings(max_examples=200)
@given(HISTORIES, STEMS, st.lists(st.one_of(NAMES, st.just("a/")), max_size=2), st.integers(1, 6))
def test_shards_cover_every_version_once(histories, prefix, skip, size):
    versions = sorted((name, str(number)) for name, count in histories.items() for number in range(count))
    pages = cut_at_every_page(listing_of(versions), Shard("b", "r", prefix, tuple(skip)), size)
    wanted = [each for each in versions if each[0].startswith(prefix) and not each[0].startswith(tuple(skip))]
    assert found_in(pages) == wanted


@pytest.mark.parametrize(
    "name",
    [
        lambda number: hashlib.sha256(b"%d" % number).hexdigest(),
        lambda number: f"tenants/acme/uploads/{number:012}",
        lambda number: f"logs/2026/{number % 12:02}/{number % 28:02}/{number}.gz",
        lambda number: f"{'深' * 300}{number}",
    ],
)
def test_shards_multiply_however_the_names_are_spread(name):
    read = listing_of(sorted((name(number), "1") for number in range(3000)))
    left, rounds, pages = [Shard("b", "r")], 0, 0
    while left:
        left = [rest for shard in left for rest in list_page(read, shard, cut=True, size=20).rest]
        rounds, pages = rounds + 1, pages + len(left)
    assert rounds <= 150 / 3
    assert pages <= 150 * 1.5


@pytest.fixture(scope="module", params=["sandbox", "minio"])
def server(request, tmp_path_factory):
    if request.param == "sandbox":
        yield request.getfixturevalue("controls").root_of(f"{secrets.randbelow(10**12):012d}")
    else:
        with minio(tmp_path_factory.mktemp("minio")) as aws:
            yield aws


def fill(s3, histories):
    s3.create_bucket(Bucket=(bucket := f"names-{secrets.token_hex(6)}"))
    s3.put_object(Bucket=bucket, Key="from before versioning", Body=b"0")
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    for name, count in histories.items():
        try:
            for number in range(count):
                encryption = {"ServerSideEncryption": "AES256"} if (len(name) + number) % 2 else {}
                s3.put_object(Bucket=bucket, Key=name, Body=b"x" * number, **encryption)
                if number == 1:
                    s3.delete_object(Bucket=bucket, Key=name)
        except s3.exceptions.ClientError as error:
            if not error.response["Error"]["Code"].startswith("XMinio"):  # it refuses `..` and `//`
                raise
    return bucket


def by_boto3(s3, bucket):
    for page in s3.get_paginator("list_object_versions").paginate(Bucket=bucket):
        for each in page["Versions"]:
            head = s3.head_object(Bucket=bucket, Key=each["Key"], VersionId=each["VersionId"])
            listed = (each[field] for field in ("Key", "VersionId", "Size", "IsLatest"))
            yield (*listed, head.get("ServerSideEncryption"), None)


def facts(versions):
    return sorted((v.name, v.version_id, v.size, v.latest, v.encryption, v.error) for v in versions)


@settings(max_examples=6)
@given(HISTORIES, st.integers(2, 5))
def test_odd_names_give_the_same_answer_as_boto3(server, histories, size):
    s3, inspector = server.client("s3"), VersionInspector(AwsReader(server))
    whole = Shard(fill(s3, histories), server.region)
    expected = sorted(by_boto3(s3, whole.bucket))
    pages = cut_at_every_page(inspector.read, whole, size)
    assert facts(each for page in pages for each in inspector.inspect(page).versions) == expected
    with ThreadPoolExecutor(2) as pool:
        assert facts(VersionScanner(inspector, pool, None, None).read(whole)) == expected


def test_a_scan_that_waits_for_its_listing_cuts_it(tenant, small_pages):
    for number in range(30):
        tenant.put(f"{number // 15}/{number:02}")
    markers = []

    def note(request):
        markers.append(request.query.get("key-marker", ""))
        time.sleep(0.15)
        return request.forward()

    with fronted(tenant.aws, on_listings(note)) as aws:
        assert tenant.bucket_inventory(aws=aws).covered == {"S3 object version": 31}
    assert any(each.endswith(LAST_CHARACTER) for each in markers)


def without(tag):
    return lambda body: re.sub(rb"<%s>.*?</%s>" % (tag, tag), b"", body)


SPOILED = {
    "empty": lambda body: b"",
    "cut short": lambda body: body[: body.index(b"</Version>") + len(b"</Version>")],
    "a proxy's page": lambda body: b"<html><body>Sign in</body></html>",
    "an error": lambda body: b"<Error><Code>InternalError</Code></Error>",
    "no word on more": without(b"IsTruncated"),
    "an odd word on more": lambda body: body.replace(b"<IsTruncated>true", b"<IsTruncated>TRUE"),
    "no marker": without(b"NextKeyMarker"),
    "no names": without(b"Key"),
    "a size that is no number": lambda body: body.replace(b"<Size>", b"<Size>x"),
}


@pytest.mark.parametrize("how", SPOILED)
def test_a_spoiled_page_is_unread(tenant, small_pages, how):
    for number in range(9):
        tenant.put(str(number))

    def spoil(request):
        reply = request.forward()
        is_second = request.query.get("key-marker") == "2"
        return Reply(body=SPOILED[how](reply.body)) if is_second else reply

    with fronted(tenant.aws, on_listings(spoil)) as aws:
        assert blocking(tenant.bucket_inventory(aws=impatient(aws))) == {("unread", tenant.bucket_arn)}


def test_an_empty_answer_about_uploads_is_unread(tenant):
    with fronted(tenant.aws, lambda asked: Reply() if "uploads" in asked.query else asked.forward()) as aws:
        assert blocking(tenant.bucket_inventory(aws=aws)) == {("unread", tenant.bucket_arn)}


def test_an_empty_answer_does_not_show_that_a_version_has_expired(tenant):
    tenant.put("hidden", key="AES256")

    def answer(request):
        if request.is_head and request.name == "hidden":
            return Reply(404)
        return Reply() if request.query.get("prefix") == "hidden" else request.forward()

    with fronted(tenant.aws, answer) as aws:
        assert blocking(tenant.bucket_inventory(aws=aws)) == {("unread", tenant.bucket_arn)}


@pytest.mark.parametrize(
    ("shard", "names", "code"),
    [
        (Shard("b", "r", after="b", after_version="1"), "ab", "RepeatedMarker"),
        (Shard("b", "r", after="b", is_cut=True), "bc", "OutOfOrder"),
        (Shard("b", "r", up_to="m", is_cut=True), "axc", "OutOfOrder"),
    ],
)
def test_a_server_that_ignores_markers_or_order_is_not_believed(shard, names, code):
    page = {"IsTruncated": True, "NextKeyMarker": names[-1], "NextVersionIdMarker": "1"}
    page["Versions"] = [{"Key": name} for name in names]
    with pytest.raises(ReadError, match=code):
        list_page(SimpleNamespace(get=lambda *_, **__: page, hook=lambda *_: None), shard)


def test_others_who_use_the_client_get_botocores_whole_answer(tenant):
    tenant.bucket_inventory()
    s3 = tenant.client("s3")
    assert "LastModified" in s3.list_object_versions(Bucket=tenant.bucket)["Versions"][0]
    assert s3.head_object(Bucket=tenant.bucket, Key="invoices/1.pdf")["ContentLength"] == 4
