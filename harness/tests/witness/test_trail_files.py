"""A supplied trail gives events that the evidence can hold, or an error that names its file."""

import gzip
import json
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given, settings

from lastrites.errors import UsageError
from lastrites.model.observations import Trail
from lastrites.text import format_time
from lastrites.witness.trail_files import merge_supplied_events, read_trail_files
from tests.support.damage import SPLICES, oddities, spliced

KEY = "arn:aws:kms:us-east-1:111122223333:key/one"
RECORD = {
    "eventID": "1",
    "eventName": "ScheduleKeyDeletion",
    "eventTime": "2027-01-02T10:00:00Z",
    "eventSource": "kms.amazonaws.com",
    "awsRegion": "us-east-1",
    "errorCode": None,
    "userIdentity": {"arn": "arn:aws:iam::111122223333:role/lead"},
    "requestParameters": {"keyId": "one"},
    "resources": [{"ARN": KEY}],
}
LOG = json.dumps({"Records": [RECORD]}).encode()
LOOKED_UP = json.dumps({"Events": [{"CloudTrailEvent": json.dumps(RECORD)}]}).encode()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("trail")


def read(path, content):
    """Its events, or the words of its refusal."""
    path.write_bytes(content)
    try:
        return read_trail_files([path], [KEY])
    except UsageError as error:
        return str(error)


def check_usable_or_named(path, content):
    found = read(path, content)
    if isinstance(found, str):
        assert found.startswith(f"{path}: ")
        return
    since = datetime(2027, 1, 1, tzinfo=UTC)
    trail = merge_supplied_events(
        Trail("event-history", since, ()), found, [KEY], since, since.replace(year=9999)
    )
    assert msgspec.json.decode(msgspec.json.encode(trail), type=Trail) == trail
    assert all(format_time(event.at) for event in trail.events)


def test_a_time_with_no_zone_is_refused(folder):
    refusal = read(folder / "day.json", LOG.replace(b"T10:00:00Z", b" 10:00:00"))
    assert refusal.startswith(f"{folder / 'day.json'}: not CloudTrail records")
    assert "timezone" in refusal


@pytest.mark.parametrize("sound", [LOG, LOOKED_UP], ids=["log", "looked up"])
def test_no_odd_value_gets_past_the_reader(folder, sound):
    assert [event.id for event in read(folder / "day.json", sound)] == ["1"]
    for content in (*oddities(sound), b"[" * 100_000):
        check_usable_or_named(folder / "day.json", content)


@settings(max_examples=200)
@given(splices=SPLICES)
def test_a_damaged_file_is_read_or_named(folder, splices):
    check_usable_or_named(folder / "log.json", spliced(LOG, splices))
    check_usable_or_named(folder / "looked-up.json", spliced(LOOKED_UP, splices))
    packed = read(folder / "log.json.gz", spliced(gzip.compress(LOG, mtime=0), splices))
    assert isinstance(packed, str) or packed == read(folder / "log.json", LOG)
