"""The runbook, from the example tenant's file, by three people who see only their own home folders."""

import re
import secrets
import shutil
from datetime import timedelta

import pytest
import tomlkit

from lastrites.model.steps import COMMERCIAL
from lastrites.target.aws import create_bucket
from lastrites.witness.keys import caller_and_time
from tests.manual.pages import Reader
from tests.support.accounts import new_account_id
from tests.support.drilling import REPOSITORY
from tests.support.office import WAITING, step_in_a_file
from tests.support.people import environment_of
from tests.support.sandbox import new_key

REGION = "eu-west-1"


class Acme:
    """What examples/tenant.toml names, but for its workspace, in a new account."""

    def __init__(self, controls, people, *, torn_down=False):
        self.account_id = new_account_id()
        aws = controls.root_of(self.account_id)
        self.kms, self.s3 = aws.client("kms", REGION), aws.client("s3", REGION)
        self.typed = f"{self.account_id}\nacme\n"
        text = (REPOSITORY / "examples/tenant.toml").read_text().replace("123456789012", self.account_id)
        # Bucket names are shared with every other test.
        text = re.sub(r"\b(acme-(archive|uploads)|example-[\w-]+)", rf"\1-{secrets.token_hex(3)}", text)
        config = tomlkit.parse(text).unwrap()
        tenant = config["tenant"]
        # Only the deletion deadline is still to come.
        shift = caller_and_time(aws)[1].date() + timedelta(days=20) - tenant["contract"]["deletion_deadline"]
        tenant["contract"] = {name: day + shift for name, day in tenant["contract"].items()}
        del tenant["workspace"], tenant["steps"]
        tenant["probing"] = {"interval_seconds": 0.01}
        if torn_down:
            del tenant["scope"]["buckets"][1:]
        else:
            tenant |= {"destroy_by_tag": True, "steps": {step: step_in_a_file(step) for step in COMMERCIAL}}
        self._stage(aws, tenant, config["evidence"])
        if torn_down:  # no statement can stand in for an export
            del tenant["export"]
        for person in people:
            person.env |= environment_of(aws)
            (person.home / "acme.toml").write_text(tomlkit.dumps(config))

    def _stage(self, aws, tenant, evidence):
        self.key = new_key(aws, REGION, Tags=[{"TagKey": "tenant", "TagValue": "acme"}])
        self.kms.create_alias(AliasName=tenant["key"], TargetKeyId=self.key)
        for part in ("control", "export"):
            self.kms.create_alias(AliasName=tenant[part]["key"], TargetKeyId=new_key(aws, REGION))
        for part in ("store", "export"):
            create_bucket(self.s3, tenant[part]["bucket"])
        create_bucket(self.s3, evidence["bucket"], ObjectLockEnabledForBucket=True)
        self.scope = [bucket["name"] for bucket in tenant["scope"]["buckets"]]
        tags = [{"Key": "tenant", "Value": "acme"}, {"Key": "teardown", "Value": "approved"}]
        for bucket in self.scope:
            create_bucket(self.s3, bucket)
            self.s3.put_bucket_tagging(Bucket=bucket, Tagging={"TagSet": tags})
            self.s3.put_object(
                Bucket=bucket, Key="a", ServerSideEncryption="aws:kms", SSEKMSKeyId=self.key, Body=b"rows"
            )

    def key_state(self):
        return self.kms.describe_key(KeyId=self.key)["KeyMetadata"]["KeyState"]

    def buckets(self):
        return {bucket["Name"] for bucket in self.s3.list_buckets()["Buckets"]}


@pytest.mark.follows("docs/offboarding.md", commands=16)
def test_offboarding(page, controls, tmp_path):
    people = [Reader(page, tmp_path / name) for name in ("lead", "approver", "officer")]
    lead, approver, officer = people
    set_up(page, *people)
    acme = Acme(controls, people)
    shred(acme, lead, approver)

    page.stand_ins["BUNDLE"] = hand_over(lead, officer)
    assert acme.account_id in officer.run("report").reports.joinpath("certificate.html").read_text()
    officer.run("cosign", typed="accept\n")
    archived = "lastrites verify BUNDLE --trust trust.toml --config acme.toml --require-cosign"
    assert "verdict: blocked" in officer.shell(page.filled(archived)).stdout

    controls.advance(timedelta(days=31))
    lead.run("confirm")
    lead.run("--apply")
    assert (lead.home / "system.txt").read_text().split()[-2:] == ["purge", "churned"]
    page.stand_ins["NEWEST_BUNDLE"] = hand_over(lead, officer)
    officer.run("--require-destroyed")

    shutil.rmtree(lead.home / "evidence")
    state_halt_and_abort(Acme(controls, people, torn_down=True), lead, approver)


def set_up(page, lead, approver, officer):
    lead.run("keys make")
    approver.shell("lastrites keys make approver.key second.key")
    officer.shell("lastrites keys make officer.key")
    for public in list(lead.home.parent.glob("*/*.pub")):
        for person in (lead, approver, officer):
            (person.home / public.name).write_bytes(public.read_bytes())
    lead.run("keys enrol")
    approver.repeat("keys enrol")
    officer.repeat("keys enrol")


def shred(acme, lead, approver):
    files, buckets, uploads = set(lead.home.rglob("*")), acme.buckets(), acme.scope[-1]
    looked = lead.run("offboard acme.toml").stdout
    assert (acme.key in looked, uploads in looked) == (True, True)
    assert (set(lead.home.rglob("*")), acme.buckets()) == (files, buckets)

    lead.run("--apply", expect=WAITING)
    assert uploads in approver.run("--key approver.key", typed="acme\n").stdout
    lead.repeat("--apply", expect=WAITING)
    assert buckets - acme.buckets() == {uploads}
    approver.repeat("--key approver.key", typed="acme\n")
    lead.repeat("--apply", expect=WAITING)
    approver.run("--step-up-key", typed="acme\n")
    assert acme.key_state() == "Enabled"
    lead.repeat("--apply", typed=acme.typed, expect=WAITING)  # for the purge
    assert acme.key_state() == "PendingDeletion"


def newest_bundle(lead):
    return max(lead.home.glob("evidence/*/ledger.jsonl"), key=lambda path: path.stat().st_size).parent


def hand_over(lead, officer):
    """The newest bundle alone. Returns its path, which is the same in both homes."""
    bundle = newest_bundle(lead).relative_to(lead.home)
    shutil.copytree(lead.home / bundle, officer.home / bundle)
    return bundle


def state_halt_and_abort(acme, lead, approver):
    lead.repeat("--apply", expect=WAITING)
    lead.run("attest acme.toml offboarding,terminate")
    lead.run("attest acme.toml teardown")
    approver.run("lastrites halt")
    approver.run("lastrites note")
    assert "--lift" in lead.repeat("--apply", expect=WAITING).stdout
    lead.run("offboard abort")
    assert acme.key_state() == "Enabled"
    said = re.findall(r'"(.+)"', "\n".join(lead.page.taken[-5:]))
    ledger = newest_bundle(lead).joinpath("ledger.jsonl").read_text()
    assert [words in ledger for words in said] == [True, True, False, False, False], "only what is signed"
    kept = b"".join(path.read_bytes() for path in lead.home.glob("evidence/**/*") if path.is_file())
    assert [words.encode() in kept for words in said] == [True] * 5
