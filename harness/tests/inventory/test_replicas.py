"""A replicated version is cleared by its other copy, and not by today's rule."""

import pytest

from lastrites.inventory.s3 import replicas
from lastrites.model.scope import BucketScope, DeclaredException, Scope
from lastrites.target.base import Fault
from tests.support.inventory import altering, blocking, with_code


def replicate(tenant, source, *destinations):
    rules = [
        {
            "Status": "Enabled",
            "Prefix": "",
            "SourceSelectionCriteria": {"SseKmsEncryptedObjects": {"Status": "Enabled"}},
            "Destination": {
                "Bucket": f"arn:aws:s3:::{destination}",
                "EncryptionConfiguration": {"ReplicaKmsKeyID": tenant.key_arn},
            },
        }
        for destination in destinations
    ]
    settings = {"Role": tenant.role, "Rules": rules}
    tenant.client("s3").put_bucket_replication(Bucket=source, ReplicationConfiguration=settings)


def scope_of(*buckets):
    return Scope(tuple(map(BucketScope, buckets)))


def heads(calls, account_id):
    return sum((call.operation, call.account_id) == ("HeadObject", account_id) for call in calls)


@pytest.fixture
def mirror(tenant):
    replicate(tenant, tenant.bucket, name := tenant.new_bucket())
    tenant.put("paired")
    return name


def test_pairs_in_scope_pass_with_no_further_request(tenant, mirror, controls, account_id):
    with controls.recording() as calls:
        inventory = tenant.inventory(scope_of(tenant.bucket, mirror))
    assert (inventory.outcome, heads(calls, account_id)) == ("passed", 3)


def test_once_copies_are_settled_a_replica_under_any_key_may_lose_its_source(tenant, mirror):
    version = tenant.put("public", key="AES256")["VersionId"]
    tenant.client("s3").delete_object(Bucket=tenant.bucket, Key="public", VersionId=version)
    scope = scope_of(tenant.bucket, mirror)
    assert with_code(tenant.inventory(scope), "replicated")
    settled = tenant.inventory(scope, copies_settled=True)
    assert not with_code(settled, "replicated")
    assert settled.replica_destinations == (f"arn:aws:s3:::{mirror}",)
    assert tenant.bucket_inventory().replica_destinations == ()


def test_a_rule_that_was_pointed_elsewhere_does_not_hide_the_old_replicas(tenant, mirror):
    replicate(tenant, tenant.bucket, new := tenant.new_bucket())
    tenant.put("paired")
    inventory = tenant.inventory(scope_of(tenant.bucket, new))
    [found] = with_code(inventory, "replicated")
    assert (found.resource, found.count, found.objects) == (tenant.bucket_arn, 1, ("paired",))
    assert tenant.inventory(scope_of(tenant.bucket, new, mirror)).outcome == "passed"
    excuse = DeclaredException(f"{tenant.bucket_arn}/paired", "That replica was deleted", code="replicated")
    assert tenant.inventory(scope_of(tenant.bucket, new), exceptions=[excuse]).outcome == "passed"


def test_a_rule_in_scope_does_not_vouch_for_another_buckets_replicas(tenant, mirror):
    replicate(tenant, outsider := tenant.new_bucket(), mirror)
    tenant.put("theirs", bucket=outsider)
    [found] = with_code(tenant.inventory(scope_of(tenant.bucket, mirror)), "replicated")
    assert (found.resource, found.objects) == (f"arn:aws:s3:::{mirror}", ("theirs",))


def test_two_replicas_do_not_vouch_for_each_other(tenant):
    one, other = tenant.new_bucket(), tenant.new_bucket()
    replicate(tenant, tenant.bucket, one, other)
    tenant.put("fanned-out")
    replicate(tenant, one, other)
    replicate(tenant, other, one)
    assert len(with_code(tenant.inventory(scope_of(one, other)), "replicated")) == 2
    assert tenant.inventory(scope_of(one, other, tenant.bucket)).outcome == "passed"


def test_a_version_written_between_the_two_buckets_scans_is_no_finding(tenant, mirror):
    def write_first(asked, proceed):
        if asked["Bucket"] == mirror:
            tenant.put("late")
        return proceed(asked)

    aws = altering(tenant.aws, "ListObjectVersions", write_first)
    assert tenant.inventory(scope_of(tenant.bucket, mirror), aws=aws).outcome == "passed"


def test_a_destination_that_cannot_be_read_is_unread_and_no_survivor(tenant, mirror, controls):
    with controls.fault(Fault("deny", "s3", "HeadObject", containing=mirror)):
        inventory = tenant.inventory(scope_of(tenant.bucket, mirror))
    assert blocking(inventory) == {("unread", tenant.bucket_arn), ("unread", f"arn:aws:s3:::{mirror}")}


def test_the_extra_heads_stop_once_enough_have_missed(tenant, mirror, controls, account_id, monkeypatch):
    monkeypatch.setattr(replicas, "BATCH", 2)
    monkeypatch.setattr(replicas, "MAX_MISSES", 2)
    for number in range(4):
        tenant.put(f"more/{number}")
    replicate(tenant, tenant.bucket, new := tenant.new_bucket())
    with controls.recording() as calls:
        [found] = with_code(tenant.inventory(scope_of(tenant.bucket, new)), "replicated")
    assert (found.count, heads(calls, account_id)) == (5, 6 + 2)


def test_a_full_disk_is_unread(tenant, mirror, monkeypatch):
    monkeypatch.setattr(replicas, "_TABLE", f"{replicas._TABLE}; PRAGMA query_only = ON")
    inventory = tenant.inventory(scope_of(tenant.bucket, mirror))
    assert inventory.outcome == "inconclusive"
    assert "TMPDIR" in with_code(inventory, "unread")[0].what
