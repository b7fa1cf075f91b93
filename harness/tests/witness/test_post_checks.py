from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from lastrites.config.workspace import StateObject
from lastrites.inventory.codes import finding
from lastrites.model.register import Entry, Item
from lastrites.model.scope import BucketScope, DeclaredException, Scope
from lastrites.target.base import Fault
from lastrites.witness.post_checks import leftovers, run_post_checks
from lastrites.witness.scanning import Search, scan_tenant
from tests.support.saga import new_tenant, tagged_bucket
from tests.support.sandbox import new_bucket, new_key

KEPT, OTHER = "arn:aws:s3:::kept", "arn:aws:s3:::other"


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


def entry(arn, fate="under-key", code=None, suspected=False, **more):
    return Entry(Item(arn, arn, "resource", "tenant", **more), fate, code=code, suspected=suspected)


def probed(*register, findings=()):
    return SimpleNamespace(register=register, inventory=SimpleNamespace(findings=findings))


def scanned(aws, tenant, *earlier):
    scan = scan_tenant(aws, tenant, Search(), earlier, str, after_shred=True)
    return probed(*scan.register, findings=scan.summary.findings)


def remaining(aws, tenant, seen):
    return {cause.detail for cause in run_post_checks(aws, tenant, seen, None, {}).problems}


def remain(*buckets):
    return {f"arn:aws:s3:::{name} remains" for name in buckets}


def test_what_was_declared_may_remain(aws, tenant, state):
    tenant = replace(tenant, retained=(KEPT,), exceptions=(DeclaredException(f"{OTHER[:-1]}*", "hold"),))
    seen = run_post_checks(aws, tenant, probed(entry(KEPT), entry(OTHER)), state, {"revoke": lambda: True})
    assert (seen.problems, seen.unread) == ((), ())
    assert (seen.declared, seen.confirmed) == ((KEPT, OTHER), ("revoke", "state-retained"))
    assert codes(seen.unchecked) == ["close"]


@pytest.mark.parametrize(
    ("left", "remains"),
    [
        (entry(OTHER), True),
        (entry(OTHER, "open", "unencrypted"), True),
        (entry(OTHER, "accepted", "unencrypted"), True),
        (entry(OTHER, part_of=f"{KEPT}-not"), True),
        (entry(OTHER, part_of=KEPT), False),
        (entry(OTHER, "deleted"), False),
        (entry(OTHER, being_deleted=True), False),
        (entry(OTHER, prefix="7/"), False),
        (entry(OTHER, "accepted", "exported"), False),
        (entry(OTHER, "accepted", "left-scope"), False),
        (entry(OTHER, "accepted", "shared", suspected=True), False),
    ],
)
def test_what_is_the_tenants_to_delete_and_is_still_there_remains(tenant, left, remains):
    tenant = replace(tenant, retained=(KEPT,), exceptions=(DeclaredException(OTHER, "old", "unencrypted"),))
    assert leftovers(tenant, [left], []).undeclared == [(OTHER, "it remains")] * remains


@pytest.mark.parametrize("code", ["holds-no-data", "unsupported", "other-tenant-key"])
def test_what_only_the_tagging_api_lists_is_neither_passed_nor_failed(aws, tenant, code):
    listed = probed(findings=[finding(code, OTHER, "What.")])
    seen = run_post_checks(aws, tenant, listed, None, {})
    assert (seen.problems, codes(seen.unread)) == ((), ["may-remain"])
    assert not run_post_checks(aws, replace(tenant, retained=(OTHER,)), listed, None, {}).unread


def test_what_has_the_tag_or_the_prefix_is_found(aws, tenant):
    tagged = tagged_bucket(aws, tenant.name)
    tagged_bucket(aws, "neighbour")
    aws.client("s3").create_bucket(Bucket=f"{tenant.name}-logs")
    assert remaining(aws, tenant, scanned(aws, tenant)) == remain(tagged, f"{tenant.name}-logs")


def test_what_is_in_scope_by_another_tag_or_by_name_is_found_and_stays_without_the_tag(aws, tenant):
    tagged, named, shared = (new_bucket(aws) for _ in range(3))
    aws.client("s3").put_bucket_tagging(Bucket=tagged, Tagging={"TagSet": [{"Key": "client", "Value": "7"}]})
    buckets = (BucketScope(named), BucketScope(shared, ("7/",)), BucketScope(f"{named}-destroyed"))
    tenant = replace(tenant, scope=Scope(buckets, {"client": "7"}))
    first = scanned(aws, tenant)
    assert remaining(aws, tenant, first) == remain(tagged, named)
    aws.client("s3").delete_bucket_tagging(Bucket=tagged)
    assert remaining(aws, tenant, scanned(aws, tenant, *first.register)) == remain(tagged, named)


def test_another_key_with_the_tag_is_not_passed_over(aws, tenant):
    new_key(aws, Tags=[{"TagKey": "tenant", "TagValue": tenant.name}])
    assert codes(run_post_checks(aws, tenant, scanned(aws, tenant), None, {}).unread) == ["may-remain"]


def test_a_survivor_in_a_retained_bucket_is_open_in_the_scan_that_the_verdict_judges(aws, tenant):
    bucket = tagged_bucket(aws, tenant.name)
    aws.client("s3").put_object(Bucket=bucket, Key="copy", Body=b"rows", ServerSideEncryption="AES256")
    (found,) = scanned(aws, replace(tenant, retained=(f"arn:aws:s3:::{bucket}",))).register
    assert (found.fate, found.code) == ("open", "aws-key")


@pytest.mark.parametrize("operation", ["GetResources", "ListBuckets"])
def test_what_could_not_be_listed_blocks_in_the_scan_that_the_verdict_judges(
    aws, tenant, controls, account_id, operation
):
    with controls.fault(Fault("deny", operation=operation, account_id=account_id)):
        seen = scanned(aws, tenant)
    assert any(found.blocks and found.code == "unread" for found in seen.inventory.findings)
    assert not remaining(aws, tenant, seen)


def test_a_state_that_died_with_the_key_is_not_retained(aws, tenant, state):
    sealed = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": tenant.key_arn}
    aws.client("s3").put_object(Bucket=state.bucket, Key=state.key, Body=b"{}", **sealed)
    aws.client("kms").schedule_key_deletion(KeyId=tenant.key_arn)
    seen = run_post_checks(aws, tenant, probed(), state, {})
    assert (seen.confirmed, codes(seen.unread)) == ((), ["state-retained"])


def test_a_lost_state_and_a_step_that_no_longer_holds_are_problems(aws, tenant, state):
    seen = run_post_checks(aws, tenant, probed(), replace(state, key="lost"), {"revoke": lambda: False})
    assert codes(seen.problems) == ["revoke", "state-retained"]


def test_a_state_that_could_not_be_read_is_not_a_pass(aws, tenant, state, controls, account_id):
    with controls.fault(Fault("deny", operation="GetObject", account_id=account_id)):
        seen = run_post_checks(aws, tenant, probed(), state, {})
    assert (seen.problems, codes(seen.unread)) == ((), ["state-retained"])
