"""Today's commands open the files that 0.1.0 wrote. See `generate.py` for where they came from."""

import shutil
import sqlite3
import tomllib
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from tests.release import stages
from tests.release.stored import DATA, SCANNED_BUCKET, STOPS, json_of, only, read_json, read_lines, restore
from tests.support.cli import lastrites
from tests.support.front import fronted
from tests.support.people import environment_of

TRUST = ("--trust", "trust.toml")
BUNDLE_FACTS = ("intact", "rows", "head", "run_id", "digest", "runner", "sealed_at", "continues", "outcome")
CASE_FACTS = (
    "name",
    "status",
    "observed",
    "tenant",
    "key_arns",
    "approvals",
    "stated",
    "unverified_approvals",
)
COSIGNATURE_FACTS = ("signer", "signed_at", "decision", "basis", "bundle_digest")
KEY_FACTS = ("name", "roles", "roles_until", "use", "fingerprint", "valid_from", "valid_until")


def facts_of(review):
    return only(BUNDLE_FACTS, review) | {
        "cases": [only(CASE_FACTS, case) for case in review["cases"]],
        "cosignatures": [only(COSIGNATURE_FACTS, each) for each in review["cosignatures"]],
    }


@pytest.mark.parametrize(("name", "demands"), [("drill", ()), ("destroyed", ("--require-cosign",))])
def test_a_bundle_verifies_as_it_did(tmp_path, name, demands):
    restore(name, tmp_path)

    done = lastrites("verify", "bundle", *TRUST, "--require-destroyed", *demands, "--json", cwd=tmp_path)

    assert facts_of(json_of(done, expect=0)) == facts_of(read_json(tmp_path / "verify.expected.json"))


@pytest.mark.parametrize("pattern", ["artifacts/*-baseline.json", "cosignatures/*/certificate.html"])
def test_a_changed_bundle_does_not_verify(tmp_path, pattern):
    changed = min(restore("destroyed", tmp_path).glob(f"bundle/{pattern}"))
    changed.write_bytes(changed.read_bytes() + b"\n")

    done = lastrites("verify", "bundle", *TRUST, "--json", cwd=tmp_path)

    assert json_of(done, expect=1)["intact"] is False


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("drill", "destroyed"), ("destroyed", "destroyed"), ("offboardings/blocked", "blocked")],
)
def test_a_bundle_is_reported(tmp_path, name, verdict):
    (ledger,) = restore(name, tmp_path).rglob("ledger.jsonl")
    (key_arn,) = {row["key_arn"] for row in read_lines(ledger) if "key_arn" in row}

    report = json_of(lastrites("report", ledger.parent, *TRUST, "--json", cwd=tmp_path), expect=0)

    assert report["outcome"] == "passed"
    assert report["verdict"] == verdict
    assert key_arn in (tmp_path / report["certificate"]).read_text(encoding="utf-8")
    assert report["run_id"] in (tmp_path / report["allure"]).read_text(encoding="utf-8")


def test_a_trust_file_lists_the_same_keys_and_dates():
    listed = json_of(lastrites("keys", "list", *TRUST, "--json", cwd=DATA / "destroyed"), expect=0)

    expected = read_json(DATA / "destroyed/keys.expected.json")
    assert [only(KEY_FACTS, key) for key in listed["keys"]] == [
        only(KEY_FACTS, key) for key in expected["keys"]
    ]


def test_an_edit_to_a_trust_file_keeps_the_other_people(tmp_path):
    trust = Path(shutil.copy(DATA / "destroyed/trust.toml", tmp_path))
    lead, *others = tomllib.loads(trust.read_text())["people"]

    done = lastrites("keys", "retire", lead["name"], *TRUST, cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    retired, *kept = tomllib.loads(trust.read_text())["people"]
    assert (retired != lead, kept) == (True, others)


@pytest.mark.parametrize("stop", STOPS)
def test_a_stopped_offboarding_shows_its_steps_and_its_ledger_verifies(controls, tmp_path, stop):
    """Its key and buckets ended with the sandbox that it ran in, so `test_takeover.py` does the resuming."""
    expected = read_json(restore(f"offboardings/{stop}", tmp_path) / "status.expected.json")
    (ledger,) = tmp_path.glob("evidence/*/ledger.jsonl")
    env = environment_of(controls.root_of(expected["account_id"]))

    status = json_of(lastrites("offboard", "status", "acme.toml", "--json", cwd=tmp_path, env=env), expect=3)
    chain = json_of(lastrites("verify", ledger, "--json"), expect=3)  # a ledger alone is never a pass

    same = ("tenant", "account_id", "rehearsal", "aborted", "verdict", "runs")
    assert only(same, status) == only(same, expected)
    assert only(expected["steps"], status["steps"]) == expected["steps"]
    assert [key["arn"] for key in status["keys"]] == [key["arn"] for key in expected["keys"]]
    assert (chain["rows"], chain["run_id"]) == (len(read_lines(ledger)), ledger.parent.name)


def test_a_checkpoint_gives_back_the_versions_that_it_holds(release, aws, tmp_path):
    """The bucket now lacks the stored page's encrypted objects, so only the checkpoint can tell of them."""
    scan = stages.Scan(aws, SCANNED_BUCKET, [stages.UNENCRYPTED, "7-later", "8-later", "9-later"])
    with fronted(aws, scan.proxy) as proxied:
        # A checkpoint is tied to a key and an endpoint by a digest. 0.1.0 works out the one for this sandbox.
        scan.interrupt(release, tmp_path, environment_of(proxied))
        with closing(sqlite3.connect(tmp_path / "scan.sqlite")) as fresh:
            subject = fresh.execute("SELECT subject FROM scan").fetchone()
        with closing(sqlite3.connect(shutil.copy(DATA / "scan.sqlite", tmp_path))) as stored, stored:
            stored.execute("UPDATE scan SET subject = ?", subject)

        done = lastrites(*scan.arguments, "--resume", "--json", cwd=tmp_path, env=environment_of(proxied))

    findings = json_of(done, expect=1)["findings"]
    named = " ".join(name for finding in findings if finding["blocks"] for name in finding["objects"])
    assert [name for name in stages.OBJECTS if name in named] == list(stages.OBJECTS[: stages.PAGE])
    assert "unread" not in {finding["code"] for finding in findings}


def test_a_journal_is_cleaned_up(controls, tmp_path):
    (journal,) = restore("cleanup", tmp_path).glob("evidence/*.created.jsonl")
    opening, _, key, bucket = read_lines(journal)
    aws = controls.root_of(opening["account_id"])
    stages.disposable_account(aws, opening["account_id"], tmp_path)
    s3, tags = aws.client("s3"), [{"Key": "lastrites:run", "Value": opening["run_id"]}]
    s3.create_bucket(Bucket=bucket["name"])
    s3.put_bucket_tagging(Bucket=bucket["name"], Tagging={"TagSet": tags})
    controls.advance(timedelta(days=8))  # until then, a key that KMS does not know may be too new to show

    cleanup = ("cleanup", opening["run_id"], "--config", "lastrites.toml", "--json")
    cleaned = json_of(lastrites(*cleanup, cwd=tmp_path, env=environment_of(aws)), expect=0)

    states = {each["name"]: each["state"] for each in cleaned["fates"]}
    assert states == {bucket["name"]: "removed", key["arn"]: "gone"}
    assert bucket["name"] not in [each["Name"] for each in s3.list_buckets()["Buckets"]]
