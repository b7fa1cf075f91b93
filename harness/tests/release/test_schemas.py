"""Today's published JSON Schemas keep the names of 0.1.0's, and accept all that those did.

Other tests check that the published schemas are made from the records that the code reads.
"""

import base64
import json

import pytest
from jsonschema import Draft202012Validator

from tests.release.install import REPOSITORY
from tests.release.stored import DATA, read_json, read_lines

ANNOTATIONS = {"title", "description", "discriminator"}
SIGNED = {"payloadType": "application/json", "payload": "e30=", "signatures": [{"keyid": "k", "sig": "AA=="}]}
KEY = "arn:aws:kms:us-east-1:111122223333:key/example"
TO_CONTROLLER = {
    "check-in": {"key_arn": KEY, "tag_key": "check-in", "tag_value": "1"},
    "enrol": {
        "account_id": "111122223333",
        "key_arn": KEY,
        "tag_key": "tenant",
        "retained": [KEY],
        "buckets": ["acme-files"],
        "window_days": 7,
        "people": [{"name": "lead", "roles": ["lead"], "keys": [{"public_key": "PEM"}]}],
        "halt_store": {"bucket": "halts"},
        "transit_key": {"mount": "transit", "name": "cell"},
        "export": {"to": {"bucket": "exports", "prefix": "acme/"}, "key_arn": KEY},
    },
    "request": {
        "action": "crypto-shred",
        "lead": "lead",
        "account_id": "111122223333",
        "key_arns": [KEY],
        "digest": "0" * 64,
        "expires_at": "2020-01-01T00:00:00Z",
        "signed": SIGNED,
    },
    "approve": {"approval_request_id": "CHG-1", "approver": "approver", "signed": SIGNED},
    "challenge": {"approval_request_id": "CHG-1"},
    "step": {"step": "crypto-shred", "approval_request_id": "CHG-1", "key": KEY, "step_up": SIGNED},
    "halt": {"lift": False},
    "audit": {},
}
MESSAGES = [
    *(
        ("ToController", {"protocol": 1, "op": op, "tenant": "acme", **rest})
        for op, rest in TO_CONTROLLER.items()
    ),
    (
        "ControllerReply",
        {"protocol": 1, "status": "done", "plan": {"resources": ["arn:aws:s3:::acme-files"]}},
    ),
    ("ControllerReply", {"protocol": 1, "status": "done", "audit": [{"step": "destroy", "status": "done"}]}),
    ("ControllerReply", {"protocol": 1, "status": "refused", "reason": "no-approval", "message": "Any text"}),
    ("ToReaper", {"protocol": 1, "op": "offboard", "account_id": "111122223333"}),
    (
        "ReaperSummary",
        {"format": 1, "errors": 0, "refused": False, "deleted": 2, "unmanaged": [], "never_reached": []},
    ),
]


def schemas(name):
    """Returns 0.1.0's schema and today's."""
    return [read_json(folder / f"{name}.schema.json") for folder in (DATA, REPOSITORY / "docs")]


def incompatibilities(old, new, path):
    """Yields each place at which `new` may refuse, or read differently, a value that `old` accepts."""
    if "anyOf" in old or "anyOf" in new:
        for option in old.get("anyOf", [old]):
            if all(any(incompatibilities(option, each, path)) for each in new.get("anyOf", [new])):
                yield f"{path}: no longer {option}"
        return
    for name, field in old.get("properties", {}).items():
        if name in new.get("properties", {}):
            yield from incompatibilities(field, new["properties"][name], f"{path}.{name}")
        else:
            yield f"{path}.{name}: removed"
    for keyword in new.keys() - ANNOTATIONS - {"properties"}:
        before, now = old.get(keyword), new[keyword]
        if isinstance(before, dict) and isinstance(now, dict):
            yield from incompatibilities(before, now, f"{path}/{keyword}")
        elif not is_as_wide(keyword, before, now):
            yield f"{path}: {keyword} was {before}, and is {now}"


def is_as_wide(keyword, before, now):
    if keyword == "required":
        return set(now) <= set(before or ())
    if keyword == "enum" and before:
        return set(before) <= set(now)
    return before == now


@pytest.mark.parametrize("name", ["subject", "evidence"])
def test_every_definition_keeps_its_name_and_accepts_what_it_did(name):
    old, new = (schema["$defs"] for schema in schemas(name))

    assert old.keys() - new.keys() == set()
    assert [found for each in old for found in incompatibilities(old[each], new[each], each)] == []


def test_the_messages_of_protocol_1_are_accepted():
    for schema in schemas("subject"):
        for name, message in MESSAGES:
            Draft202012Validator(schema).validate(message)
            Draft202012Validator({"$defs": schema["$defs"], "$ref": f"#/$defs/{name}"}).validate(message)


@pytest.mark.parametrize("name", ["drill", "destroyed"])
def test_the_records_of_a_stored_bundle_are_accepted(name):
    bundle, (old, new) = DATA / name / "bundle", map(Draft202012Validator, schemas("evidence"))
    envelopes = [read_json(path) for path in bundle.rglob("*.dsse.json")]
    records = [
        *envelopes,
        *(json.loads(base64.b64decode(envelope["payload"])) for envelope in envelopes),
        *read_lines(bundle / "ledger.jsonl"),
        *map(read_json, [bundle / "archive.json", *bundle.glob("artifacts/*.json")]),
    ]

    accepted = list(filter(old.is_valid, records))  # 0.1.0's schema leaves out a drill's Transit artifact
    assert len(accepted) >= len(records) - 1 > 0
    assert [record for record in accepted if not new.is_valid(record)] == []
