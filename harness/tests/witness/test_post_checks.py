from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from lastrites.config.workspace import StateObject
from lastrites.model.scope import BucketScope, DeclaredException, Scope
from lastrites.target.base import Fault
from lastrites.witness.post_checks import run_post_checks
from tests.support.saga import new_tenant, tagged_bucket
from tests.support.sandbox import new_bucket, new_key


@pytest.fixture
def tenant(aws, account_id):
    made = new_tenant(aws, account_id)
    return replace(made, scope=Scope(name_prefixes=(f"{made.name}-",)))


@pytest.fixture
def state(aws, tenant):
    aws.client("s3").put_object(Bucket=tenant.control.bucket, Key="state", Body=b"{}")
    return StateObject(tenant.control.bucket, "state")


def codes(causes):
    return sorted(cause.code for cause in causes)


def test_what_was_declared_may_remain(aws, tenant, state):
    kept, excepted = (f"arn:aws:s3:::{tagged_bucket(aws, tenant.name)}" for _ in range(2))
    tagged_bucket(aws, "neighbour")
    tenant = replace(tenant, retained=(kept,), exceptions=(DeclaredException(f"{excepted[:-1]}*", "hold"),))
    seen = run_post_checks(aws, tenant, state, {"revoke": lambda: True})
    assert (seen.problems, seen.unread) == ((), ())
    assert (set(seen.declared), seen.confirmed) == ({kept, excepted}, ("revoke", "state-retained"))
    assert codes(seen.unchecked) == ["close"]


def test_what_has_the_tag_or_the_prefix_is_found(aws, tenant):
    tagged = tagged_bucket(aws, tenant.name)
    aws.client("s3").create_bucket(Bucket=f"{tenant.name}-logs")
    tenant = replace(tenant, exceptions=(DeclaredException(f"arn:aws:s3:::{tagged}", "old", "unencrypted"),))
    found = {cause.detail for cause in run_post_checks(aws, tenant, None, {}).problems}
    assert found == {f"arn:aws:s3:::{name} remains" for name in (tagged, f"{tenant.name}-logs")}


def test_what_is_in_scope_by_another_tag_or_by_name_is_found(aws, tenant):
    tagged, named, shared = (new_bucket(aws) for _ in range(3))
    aws.client("s3").put_bucket_tagging(Bucket=tagged, Tagging={"TagSet": [{"Key": "client", "Value": "7"}]})
    buckets = (BucketScope(named), BucketScope(shared, ("7/",)), BucketScope(f"{named}-destroyed"))
    seen = run_post_checks(aws, replace(tenant, scope=Scope(buckets, {"client": "7"})), None, {})
    assert {cause.detail for cause in seen.problems} == {f"arn:aws:s3:::{b} remains" for b in (tagged, named)}
    assert not seen.unread


def probed(tenant, *buckets):
    inventory = SimpleNamespace(key_arns=(tenant.key_arn,))
    resources = [f"arn:aws:s3:::{name}" for name in buckets]
    return SimpleNamespace(inventory=inventory, resources=resources, buckets=buckets)


def test_a_survivor_in_a_retained_bucket_is_a_problem_if_the_bucket_was_in_scope(aws, tenant):
    inside, outside = (tagged_bucket(aws, tenant.name) for _ in range(2))
    for bucket in (inside, outside):
        aws.client("s3").put_object(Bucket=bucket, Key="copy", Body=b"rows", ServerSideEncryption="AES256")
    tenant = replace(tenant, retained=tuple(f"arn:aws:s3:::{name}" for name in (inside, outside)))
    (problem,) = run_post_checks(aws, tenant, None, {}, probed(tenant, inside)).problems
    assert (problem.code, inside in problem.detail) == ("aws-key", True)


def test_what_was_in_scope_is_found_without_its_tag_unless_it_is_shared(aws, tenant):
    untagged, shared = new_bucket(aws), new_bucket(aws)
    tenant = replace(tenant, scope=Scope((BucketScope(shared, ("7/",)),)))
    seen = run_post_checks(aws, tenant, None, {}, probed(tenant, untagged, shared))
    assert [cause.detail for cause in seen.problems] == [f"arn:aws:s3:::{untagged} remains"]


def test_a_state_that_died_with_the_key_is_not_retained(aws, tenant, state):
    sealed = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": tenant.key_arn}
    aws.client("s3").put_object(Bucket=state.bucket, Key=state.key, Body=b"{}", **sealed)
    aws.client("kms").schedule_key_deletion(KeyId=tenant.key_arn)
    seen = run_post_checks(aws, tenant, state, {})
    assert (seen.confirmed, codes(seen.unread)) == ((), ["state-retained"])


def test_a_lost_state_and_a_step_that_no_longer_holds_are_problems(aws, tenant, state):
    seen = run_post_checks(aws, tenant, replace(state, key="lost"), {"revoke": lambda: False})
    assert codes(seen.problems) == ["revoke", "state-retained"]


def test_another_key_with_the_tag_is_not_passed_over(aws, tenant):
    new_key(aws, Tags=[{"TagKey": "tenant", "TagValue": tenant.name}])
    assert codes(run_post_checks(aws, tenant, None, {}).unread) == ["may-remain"]


@pytest.mark.parametrize("operation", ["GetResources", "ListBuckets", "GetObject"])
def test_what_could_not_be_read_is_not_a_pass(aws, tenant, state, controls, account_id, operation):
    with controls.fault(Fault("deny", operation=operation, account_id=account_id)):
        seen = run_post_checks(aws, tenant, state, {})
    assert seen.unread
    assert not seen.problems
