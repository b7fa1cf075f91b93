import json
from contextlib import suppress

import jsonschema
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lastrites.model.messages import Reply
from lastrites.subject.controller_command import from_protocol
from lastrites.subject.protocol import BadReplyError, read_reply
from lastrites.subject.reaper import PassResult, ReaperSummary
from lastrites.subject.reaper_command import merge_results, read_summary
from lastrites.subject.schema import protocol_schema
from tests.support.drilling import REPOSITORY

ROW = {"step": "crypto-shred", "status": "done", "approval_request_id": "CHG-1", "key_arn": "arn:k"}
REPLY = {
    "protocol": 1,
    "status": "done",
    "reason": "a-code",
    "message": "Free text",
    "capabilities": ["export"],
    "approval_request_id": "CHG-1",
    "nonce": "n",
    "plan": {"resources": ["arn:aws:s3:::b"]},
    "compensation": {"status": "refused"},
    "audit": [ROW],
}
SUMMARY = {"format": 1, "errors": 0, "refused": False, "deleted": 2, "unmanaged": [], "never_reached": []}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*REPLY, *ROW]), inner),
    max_leaves=6,
)


def encoded(document):
    return json.dumps(document).encode()


def kept(stdout):
    """All of a reply that could reach the evidence."""
    return msgspec.json.encode(msgspec.structs.replace(from_protocol(read_reply(stdout)), message=None))


def test_the_published_schema_is_current_and_agrees_with_the_reader():
    schema = json.loads((REPOSITORY / "docs/subject.schema.json").read_text())
    assert schema == protocol_schema(), "run `make docs`"
    validator = jsonschema.Draft202012Validator(schema)
    validator.check_schema(schema)
    assert validator.is_valid(REPLY)
    assert validator.is_valid(SUMMARY)
    assert not validator.is_valid(REPLY | {"reason": "Free text"})


@pytest.mark.parametrize("form", [b"%b\r\n", b"\xef\xbb\xbf%b", b"\n  %b\n\n"])
def test_a_reply_may_be_printed_as_languages_print(form):
    assert read_reply(form % json.dumps(REPLY, indent=2).encode()) == read_reply(encoded(REPLY))


def test_fields_that_we_do_not_know_go_no_further():
    extra = {"customer": "Jo Secret"}
    wider = REPLY | extra | {"audit": [ROW | extra], "plan": REPLY["plan"] | extra}
    assert kept(encoded(wider)) == kept(encoded(REPLY))


@pytest.mark.parametrize(
    "stdout",
    [
        b"",
        b"null",
        b"\xff\xfe",
        b"starting\n" + encoded(REPLY),
        encoded(REPLY) * 2,
        encoded(REPLY)[:-1],
        encoded({"status": "done"}),
        encoded(REPLY | {"protocol": 2}),
        encoded(REPLY | {"status": "ok"}),
        encoded(REPLY | {"reason": "ends-in-a-newline\n"}),
        encoded(REPLY | {"approval_request_id": "has a space"}),
        encoded(REPLY | {"capabilities": ["rescan"]}),
        encoded(REPLY | {"audit": [ROW] * 10_001}),
        b'{"protocol": 1, "status": "done", "x": ' + b"[" * 1_000_000,
    ],
    ids=range(14),
)
def test_anything_else_is_no_reply(stdout):
    with pytest.raises(BadReplyError):
        read_reply(stdout)


@settings(max_examples=200)
@given(st.sampled_from(list(REPLY)), VALUES)
def test_a_field_of_any_shape_gives_printable_identifiers_or_a_refusal(field, value):
    with suppress(BadReplyError):
        evidence = kept(encoded(REPLY | {field: value}))
        assert all(33 <= byte <= 126 for byte in evidence)
        assert msgspec.json.decode(evidence, type=Reply)


@settings(max_examples=200)
@given(st.sampled_from([REPLY, SUMMARY]), st.integers(0, 350), st.integers(0, 9), st.binary(max_size=9))
def test_damaged_output_is_never_read_as_more_than_it_says(document, start, length, noise):
    whole = encoded(document)
    stdout = whole[:start] + noise + whole[start + length :]
    with suppress(BadReplyError):
        assert from_protocol(read_reply(stdout)).status == json.loads(stdout)["status"]
    with suppress(BadReplyError):
        summary = read_summary(stdout)
        assert summary is None or b'"deleted"' in stdout


@pytest.mark.parametrize(
    "stdout",
    [json.dumps(SUMMARY, indent=2).encode(), b"\xff log\r\n" + encoded(SUMMARY | {"x": 1}) + b"\r\n"],
)
def test_a_summary_is_all_of_stdout_or_its_last_line(stdout):
    assert read_summary(stdout) == msgspec.convert(SUMMARY, ReaperSummary)


@pytest.mark.parametrize(
    "stdout", [b"", b"done", b'{"level": "info", "format": "json"}', b"[" * 100_000], ids=range(4)
)
def test_a_log_is_no_summary(stdout):
    assert read_summary(stdout) is None


def test_a_wrong_summary_is_not_taken_for_a_log():
    with pytest.raises(BadReplyError, match="errors"):
        read_summary(encoded(SUMMARY | {"errors": "none"}))


def test_two_halves_add_up():
    probe = PassResult(1, ReaperSummary(1, 1, True, 0, (), ("1",)))
    sweep = PassResult(0, ReaperSummary(1, 2, False, 4, ("2",), ()))
    assert merge_results([probe, sweep]) == PassResult(1, ReaperSummary(1, 3, True, 4, ("2",), ("1",)))
    assert merge_results([PassResult(0), PassResult(0)]) == PassResult(0)
