from contextlib import suppress
from datetime import timedelta

import pytest
from botocore.exceptions import ClientError

from lastrites.target.base import Fault
from lastrites.witness import key_attempts
from lastrites.witness.canaries import make_canary
from lastrites.witness.key_attempts import find_attempts
from lastrites.witness.keys import caller_and_time
from lastrites.witness.probes import CanaryProbe, ObjectProbe, mark_in_trail
from tests.support.accounts import new_account_id
from tests.support.key_policies import set_policy, statement, workload
from tests.support.sandbox import new_bucket, new_key, new_session, open_to

PENDING, S3 = "KMSInvalidStateException", "s3.amazonaws.com"


class Waiting:
    """A key with a canary and an object. Another account may use it."""

    def __init__(self, aws, account_id):
        self.aws, self.key, self.bucket = aws, new_key(aws), new_bucket(aws)
        self.other_id = new_account_id()
        set_policy(aws, self.key, statement("Allow", [account_id, self.other_id], action="kms:*"))
        open_to(aws, self.bucket, self.other_id)
        under_key = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": self.key}
        aws.client("s3").put_object(Bucket=self.bucket, Key="a", **under_key)
        self.canary, self.object = (
            CanaryProbe.of(make_canary(aws, self.key)),
            ObjectProbe.of(self.key, self.bucket, "a"),
        )
        self.since = caller_and_time(aws)[1]

    def schedule(self):
        self.aws.client("kms").schedule_key_deletion(KeyId=self.key)

    def use(self, aws):
        for probe in (self.canary, self.object):
            probe.run(aws, str)

    def found(self, aws=None):
        return find_attempts(aws or self.aws, [self.key], self.since)


@pytest.fixture
def waiting(aws, account_id):
    return Waiting(aws, account_id)


def rows(attempts):
    return {(each.origin, each.caller, each.via, each.error, each.count) for each in attempts}


def test_strangers_are_told_from_probes_even_in_our_own_role(aws, account_id, waiting, controls):
    (ours, role), (officer, officers_role) = new_session(aws, account_id), new_session(aws, account_id)
    app = workload(aws, role, "i-0abc")
    waiting.use(app)
    waiting.schedule()
    waiting.use(ours)
    waiting.canary.run(officer, str)
    assert (waiting.found().strangers, waiting.found().gaps) == ([], [])

    waiting.use(app)
    waiting.use(app)
    waiting.use(workload(controls.root_of(waiting.other_id)))
    aws.client("kms").disable_key(KeyId=(unrelated := new_key(aws)))
    with suppress(ClientError):
        app.client("kms").encrypt(KeyId=unrelated, Plaintext=b"x")

    elsewhere = controls.root_of(new_account_id()).fresh()
    elsewhere.accounts = {account_id: aws}
    found = waiting.found(elsewhere)
    assert rows(found.attempts) == {
        ("stranger", role, None, PENDING, 2),
        ("stranger", role, S3, PENDING, 2),
        ("stranger", f"account {waiting.other_id}", None, PENDING, 1),
        ("stranger", f"account {waiting.other_id}", S3, PENDING, 1),
        ("probe", role, None, PENDING, 1),
        ("probe", role, S3, PENDING, 1),
        ("probe", officers_role, None, PENDING, 1),
    }
    assert (found.attempts[:4], found.gaps) == (found.strangers, [])
    assert {each.last_session for each in found.strangers} == {"i-0abc", None}


def test_a_read_in_our_own_session_is_a_probe_only_just_after_one_began(aws, account_id, waiting, controls):
    root = f"arn:aws:iam::{account_id}:root"
    waiting.schedule()
    mark_in_trail(aws, [waiting.object])
    waiting.object.run(aws, str)
    controls.advance(timedelta(minutes=3))
    aws.client("kms").describe_key(KeyId=waiting.key)  # as `status` does, however often cron runs it
    waiting.object.run(workload(aws), str)
    assert rows(waiting.found().attempts) == {
        ("probe", root, None, PENDING, 1),
        ("probable-probe", root, S3, PENDING, 1),
        ("stranger", root, S3, PENDING, 1),
    }


def test_what_was_not_read_is_said(aws, account_id, waiting, controls, monkeypatch):
    def gap():
        (only,) = waiting.found().gaps
        return only

    with controls.delayed_propagation(timedelta(minutes=5)):
        waiting.schedule()
    controls.advance(timedelta(seconds=2))
    waiting.canary.run(workload(aws), str)
    with controls.fault(Fault("deny", "cloudtrail", account_id=account_id)):
        assert "cloudtrail:LookupEvents was denied" in gap()

    for _ in range(50):
        aws.client("kms").list_aliases()
    assert waiting.found().gaps == []
    monkeypatch.setattr(key_attempts, "MAX_PAGES_OF_REGION", 1)
    assert "too many KMS events" in gap()
    assert [each.error for each in waiting.found().strangers] == [None]  # found by the key's ARN

    controls.advance(timedelta(days=91))
    assert "keeps 90 days" in gap()
