"""The schema is current, and a bundle fits it."""

import base64
import json
import re
from pathlib import Path

import jsonschema
import pytest

from lastrites.evidence.schema import evidence_schema
from tests.support.bundles import blocked_bundle, cosign

DOCS = Path(__file__).parents[3] / "docs"
SCHEMA = json.loads((DOCS / "evidence.schema.json").read_bytes())
# The `$defs` that release 0.1.0 published.
RELEASED = """
Aftermath Approval Attestation AuditRow AuditTrail Authorisation BucketScope Canary Case Cause Contract
CosignStatement Cosignature DeclaredException Digest Envelope Export Finding Glance InventorySummary
Judgement KeySighting Location Locked Manifest Observation Plan PlannedChange Predicate ProbeResult Receipt
Request Row Scheduling Scope Signature Statement StepUp Subject TargetSummary Terms Trace Trail TrailEvent
TransitSighting
"""


def test_the_schema_is_current():
    assert json.loads(json.dumps(evidence_schema())) == SCHEMA, "Run `make docs`."


def test_the_published_names_outlive_the_renaming_of_a_class():
    schema = evidence_schema()
    assert set(schema["$defs"]) >= set(RELEASED.split())
    assert all(body["title"] == name for name, body in schema["$defs"].items())
    assert set(re.findall(r'"#/\$defs/(\w+)"', json.dumps(schema))) == set(schema["$defs"])


def test_a_bundle_fits_the_schema(tmp_path):
    def check(document, kind):
        jsonschema.validate(document, {"$defs": SCHEMA["$defs"], "$ref": f"#/$defs/{kind}"})

    bundle = blocked_bundle(tmp_path)
    envelopes = {
        "Statement": bundle / "bundle.dsse.json",
        "CosignStatement": cosign(bundle) / "cosignature.dsse.json",
    }
    for kind, path in envelopes.items():
        check(envelope := json.loads(path.read_bytes()), "Envelope")
        check(json.loads(base64.b64decode(envelope["payload"])), kind)
    check(row := json.loads((bundle / "ledger.jsonl").read_bytes().splitlines()[-1]), "Row")
    check(json.loads((bundle / row["artifact"]).read_bytes()), "Judgement")
    with pytest.raises(jsonschema.ValidationError):
        check(row | {"token": "any"}, "Row")
