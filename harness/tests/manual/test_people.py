"""The pages on keys and for the officer. Nobody sees another's home folder."""

import json
import shutil
from datetime import timedelta

import pytest

from lastrites.records import utc_now
from tests.manual.pages import Reader

ACCEPT = "accept\n"


def keys_of(reader):
    listed = json.loads(reader.shell("lastrites keys list --trust trust.toml --json").stdout)["keys"]
    return {key["use"]: key for key in listed if key["name"] == "second-approver"}


@pytest.mark.follows("docs/keys.md", commands=6)
def test_keys(page, tmp_path):
    approver, lead, officer = (Reader(page, tmp_path / name) for name in ("approver", "lead", "officer"))
    lead.run("make lead.key")
    approver.run("make approver.key")
    officer.run("make officer.key")
    assert {path.stat().st_mode & 0o777 for path in approver.home.glob("*.key")} == {0o600}
    for public in (*approver.home.glob("*.pub"), *officer.home.glob("*.pub")):
        shutil.copy(public, lead.home)
    lead.run("keys enrol")
    listed, keys = lead.run("keys list").stdout, keys_of(lead)
    assert [key["fingerprint"][:8] in listed for key in keys.values()] == [True, True]

    page.stand_ins["95b0c8cb"] = keys["signing"]["fingerprint"][:8]
    lead.run("keys retire")
    today = {str((utc_now() - timedelta(minutes=ago)).date()) for ago in (0, 5)}
    assert {use: key["valid_until"] in today for use, key in keys_of(lead).items()} == {
        "signing": True,
        "step-up": False,
    }

    public = (approver.home / "approver.key.pub").read_text().splitlines()[1:-1]
    (officer.home / "trust.toml").write_text(page.blocks("toml")[0].replace("…", "\n".join(public)))
    assert keys_of(officer)["signing"]["fingerprint"] == keys["signing"]["fingerprint"]


@pytest.mark.follows("docs/officer.md", commands=7)
def test_officer(page, reader, shredded):
    home, bundle = shredded.folder / "officer", shredded.runs()[-1]
    shutil.copytree(bundle, home / "evidence" / bundle.name)
    shutil.copy(home / "acme.toml", home / "lastrites.toml")
    profile = (
        f"{name.lower()} = {shredded.env[name]}" for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    )
    (home / "aws.ini").write_text("\n".join(("[profile audit]", *profile)))
    officer = Reader(page, home, **shredded.env, AWS_CONFIG_FILE=str(home / "aws.ini"))
    page.stand_ins["RUN"] = bundle.name

    reports = officer.run("lastrites report").reports
    assert {path.name for path in reports.iterdir()} == {"certificate.html", "allure-report.html"}
    officer.run("--profile audit", typed=ACCEPT)
    archived = f"s3://{shredded.worm}/lastrites/{bundle.name}"
    assert (
        "witnessed"
        in officer.shell(f"lastrites verify {archived} --trust trust.toml --require-cosign").stdout
    )

    officer.run("--for-customer")
    assert shredded.key in (reports / "for-customer.html").read_text()

    drilled = reader.shell("lastrites drill shred-guards --scenario 'An approval by the lead is refused'")
    page.stand_ins["RUN"] = drilled.bundle.name
    reader.run("keys make")
    reader.run("keys enrol")
    reader.shell(page.filled(page.waiting[-1]), expect=1)
    reader.run("cosign", typed=ACCEPT)
    assert "reviewed" in reader.run("--require-cosign").stdout
