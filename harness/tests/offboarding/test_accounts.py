"""The tenant in a customer's accounts, the platform in ours, and the evidence in a third."""

import json
from datetime import timedelta

import pytest

from lastrites.target.aws import tag_list
from tests.support.byoc import (
    EXTERNAL_ID,
    add_key,
    add_recovery_account,
    new_account,
    revoke_role,
    run_from_our_own_accounts,
)
from tests.support.office import WAITING, files_in
from tests.support.sandbox import new_bucket, new_key, open_to


def tagged_bucket(office, aws, key):
    s3, bucket = aws.client("s3"), new_bucket(aws)
    tags = tag_list({"tenant": office.name, "teardown": "approved"})
    s3.put_bucket_tagging(Bucket=bucket, Tagging={"TagSet": tags})
    s3.put_object(Bucket=bucket, Key="a.csv", Body=b"rows", ServerSideEncryption="aws:kms", SSEKMSKeyId=key)
    return bucket


def test_two_accounts_of_theirs_and_two_of_ours_need_no_exception(office, controls):
    run_from_our_own_accounts(office, controls)
    recovery_id, recovery = add_recovery_account(office, controls)
    key = add_key(office, recovery)
    kept, scratch = (tagged_bucket(office, recovery, key) for _ in range(2))
    office.save(retained=[*office.tenant["retained"], f"arn:aws:s3:::{kept}"])

    with controls.recording() as calls:
        assert office.go_on().code == 0
    theirs = [call for call in calls if call.account_id in (office.account_id, recovery_id)]
    assert not [call for call in theirs if call.operation in ("PutObject", "AssumeRole")]
    ours = {call.service for call in calls if call not in theirs}
    assert ours <= {"s3", "sts", "kms"}, "nothing of our own accounts is scanned"
    assert [each["Name"] for each in recovery.client("s3").list_buckets()["Buckets"]] == [kept]

    (facts,) = office.bundle().cases.values()
    assert facts.latest.inventory.account_ids == (office.account_id, recovery_id)
    assert (facts.judgement.verdict, facts.exceptions) == ("blocked", ())
    assert f"arn:aws:s3:::{kept}" in {probe.resource for probe in facts.latest.probes}
    fates = {entry.item.arn: (entry.item.account_id, entry.fate) for entry in facts.latest.register}
    assert fates[f"arn:aws:s3:::{scratch}"] == (recovery_id, "deleted")
    assert not any(EXTERNAL_ID.encode() in data for data in files_in(office.runs()[-1]).values())

    controls.advance(timedelta(days=8))
    confirm = ("confirm", office.runs()[-1], "--config", "acme.toml")
    accounts = office.tenant["accounts"]
    office.save(accounts=None)
    assert f"also covers the account {recovery_id}" in office.lead(*confirm, expect=2).text
    office.save(accounts=accounts)
    s3 = recovery.client("s3")
    s3.put_object(Bucket=kept, Key="restored.csv", Body=b"rows", ServerSideEncryption="AES256")
    assert "RECOVERABLE" in office.lead(*confirm, expect=1).text
    s3.delete_object(Bucket=kept, Key="restored.csv")
    office.lead(*confirm, expect=0)


def test_an_export_takes_what_a_second_account_holds(office, controls):
    recovery_id, recovery = add_recovery_account(office, controls)
    source = tagged_bucket(office, recovery, add_key(office, recovery))
    to, key = open_to(office.aws, new_bucket(office.aws), recovery_id), new_key(office.aws)
    policy = office.kms.get_key_policy(KeyId=key, PolicyName="default")["Policy"]
    office.kms.put_key_policy(KeyId=key, PolicyName="default", Policy=_also_for(policy, recovery_id))
    office.tenant["scope"]["buckets"].append({"name": source})
    office.save(export={"bucket": to, "key": key})

    assert "to approve the destroy" in office.apply(expect=WAITING).text

    assert office.s3.get_object(Bucket=to, Key=f"{source}/a.csv")["Body"].read() == b"rows"


@pytest.mark.parametrize("whose", ["theirs", "ours"])
def test_a_retained_bucket_is_looked_up_in_its_own_account(office, controls, whose):
    run_from_our_own_accounts(office, controls)
    _, recovery = add_recovery_account(office, controls)
    key = add_key(office, recovery)
    bucket = new_bucket(office.aws) if whose == "theirs" else office.store
    office.save(key=[key, office.key], retained=[*office.tenant["retained"], f"arn:aws:s3:::{bucket}"])

    assert f"keep    arn:aws:s3:::{bucket}" in office.lead("offboard", "acme.toml").text


def _also_for(policy, account_id):
    statement = {"Effect": "Allow", "Principal": {"AWS": account_id}, "Action": "kms:*", "Resource": "*"}
    document = json.loads(policy)
    return json.dumps(document | {"Statement": [*document["Statement"], statement]})


def test_people_without_the_role_can_approve_and_halt(office, controls):
    run_from_our_own_accounts(office, controls)
    office.apply(expect=WAITING)
    revoke_role(office.aws)

    office.approve(expect=0)
    ended = office.run("approver", "halt", "acme.toml", "--by", "counsel", expect=3)

    assert "Halted" in ended.text
    assert "may be scheduled for deletion" in ended.text, "it could not see the key, and does not guess"


@pytest.mark.parametrize(
    ("change", "code", "says"),
    [
        ({"external_id": "another-external-id"}, 3, "could not be assumed: AccessDenied"),
        ({"external_id": "has a space"}, 2, "not an external id"),
        ({"role_arn": None}, 2, "`external_id` needs `role_arn`"),
        ({"role_arn": "arn:aws:iam::210987654321:role/vendor"}, 2, "is not a role of the account"),
    ],
)
def test_a_wrong_role_begins_nothing(office, controls, change, code, says):
    run_from_our_own_accounts(office, controls)
    office.save(**change)

    ended = office.apply(expect=code)

    assert says in ended.text
    assert office.tenant["external_id"] not in ended.text
    assert (office.system, office.runs()) == ([], [])


def test_a_store_in_a_strangers_account_is_refused_with_a_role_too(office, controls):
    run_from_our_own_accounts(office, controls)
    _, stranger = new_account(controls)
    office.save(store={"bucket": open_to(stranger, new_bucket(stranger), office.ops_id)})

    assert f"does not belong to the account {office.ops_id}" in office.apply(expect=2).text
