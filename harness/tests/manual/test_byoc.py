"""The example across three accounts, from the page's own file and commands."""

import re
import secrets
from datetime import timedelta

import pytest
import tomlkit

from lastrites.target.aws import create_bucket, tag_list
from tests.manual.pages import Reader
from tests.manual.test_offboarding import newest_bundle
from tests.support.byoc import customers_commands, new_account, new_role, run_as_customer
from tests.support.office import PASSPHRASE, PASSPHRASES, WAITING
from tests.support.people import environment_of
from tests.support.sandbox import new_key

REGION = "eu-west-1"


def stage(page, office, controls):
    """Makes what the page's file names, and returns that file, the tenant's keys and the ops account."""
    (ops_id, ops), (audit_id, audit), customer = new_account(controls), new_account(controls), office.aws
    page.stand_ins |= {"123456789012": office.account_id, "333344445555": audit_id}
    text = re.sub(r"\b(acme-archive|example-[\w-]+)", rf"\1-{secrets.token_hex(3)}", page.blocks("toml")[0])
    config = tomlkit.parse(text).unwrap()
    tenant, evidence = config["tenant"], config["evidence"]
    shift = office.today + timedelta(days=20) - tenant["contract"]["deletion_deadline"]
    tenant["contract"] = {name: day + shift for name, day in tenant["contract"].items()}
    tenant["probing"] = {"interval_seconds": 0.01}

    new_role(customer, ops_id, tenant["external_id"])
    new_role(audit, ops_id, name="evidence-writer")
    create_bucket(ops.client("s3", REGION), tenant["store"]["bucket"])
    create_bucket(audit.client("s3", REGION), evidence["bucket"], ObjectLockEnabledForBucket=True)
    kms, s3 = customer.client("kms", REGION), customer.client("s3", REGION)
    kms.create_alias(AliasName=tenant["control"]["key"], TargetKeyId=new_key(customer, REGION))
    archive = tenant["retained"][0].rpartition(":")[2]
    keys = [new_key(customer, REGION, Tags=[{"TagKey": "tenant", "TagValue": "acme"}]) for _ in tenant["key"]]
    for alias, key, bucket in zip(tenant["key"], keys, (archive, f"{archive}-reports"), strict=True):
        kms.create_alias(AliasName=alias, TargetKeyId=key)
        create_bucket(s3, bucket)
        s3.put_bucket_tagging(
            Bucket=bucket, Tagging={"TagSet": tag_list({"tenant": "acme", "teardown": "approved"})}
        )
        s3.put_object(Bucket=bucket, Key="a", ServerSideEncryption="aws:kms", SSEKMSKeyId=key, Body=b"rows")
    return config, keys, (ops_id, ops)


@pytest.mark.follows("docs/byoc.md", commands=12)
def test_byoc(page, office, controls):
    config, keys, (ops_id, ops) = stage(page, office, controls)
    variables = environment_of(ops) | dict.fromkeys(PASSPHRASES, PASSPHRASE)
    lead, approver = (Reader(page, office.folder / name, **variables) for name in ("lead", "approver"))
    for person in (lead, approver):
        (person.home / "acme.toml").write_text(tomlkit.dumps(config))

    looked = lead.run("offboard acme.toml").stdout
    assert [each in looked for each in (*keys, "must stay until")] == [True] * 3
    for statement in ("offboarding,terminate,revoke", "close,suspend"):
        lead.run(statement, expect=WAITING)
        approver.run("--key approver.key", typed="acme\n")
        lead.run("--apply", expect=WAITING)
    approver.run("--step-up-key", typed="acme\n")
    asked = lead.run("--apply", typed=f"{office.account_id}\nacme\n", expect=WAITING).stdout

    letter = lead.home / re.search(r"Send (\S+) to the customer", asked)[1]
    run_as_customer(controls, customers_commands(letter.read_text()))
    assert "the shred is blocked" in lead.run("--apply", expect=WAITING).stdout
    controls.advance(timedelta(days=8))
    page.stand_ins["BUNDLE"] = newest_bundle(lead)
    lead.run("confirm")
    page.stand_ins["NEWEST_BUNDLE"] = newest_bundle(lead)
    lead.run("--for-customer")

    (written,) = lead.home.glob("reports/*/for-customer.html")
    theirs = written.read_text()
    assert [key in theirs for key in keys] == [True, True]
    ours = (ops_id, "offboarding-lead", config["tenant"]["external_id"], config["tenant"]["store"]["bucket"])
    assert [each for each in ours if each in theirs] == []
