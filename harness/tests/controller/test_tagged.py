import json
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from lastrites.config.workspace import TeardownTag
from lastrites.controller.tagged import TaggedDestroyer
from lastrites.errors import UnavailableError
from lastrites.model.scope import Scope
from lastrites.model.tenant import Export, Location
from lastrites.target.aws import tag_list
from tests.support.saga import buckets, refusal, tagged_bucket
from tests.support.sandbox import new_bucket


@pytest.fixture
def destroyer(aws):
    return TaggedDestroyer(aws, ["us-east-1"])


def test_only_the_tenants_own_resources_go_with_all_their_versions(aws, tenant, destroyer):
    s3 = aws.client("s3")
    to_delete, retained, hand_off = (tagged_bucket(aws, tenant.name) for _ in range(3))
    tagged_bucket(aws, f"{tenant.name}-2")
    s3.put_bucket_versioning(Bucket=to_delete, VersioningConfiguration={"Status": "Enabled"})
    s3.put_object(Bucket=to_delete, Key="a", Body=b"a")
    s3.delete_object(Bucket=to_delete, Key="a")
    tenant = replace(
        tenant,
        retained=(tenant.key_arn, f"arn:aws:s3:::{retained}"),
        export=Export(Location(hand_off), tenant.control.key_arn),
    )
    before = buckets(aws)
    with destroyer.checked(tenant, destroyer.plan(tenant)) as apply:
        apply()
    assert before - buckets(aws) == {to_delete}


def test_a_resource_that_came_after_the_review_makes_the_plan_stale(aws, tenant, destroyer):
    plan = destroyer.plan(tenant)
    tagged_bucket(aws, tenant.name)
    with refusal("stale-plan"), destroyer.checked(tenant, plan):
        pass


def test_a_resource_that_lost_its_tag_after_the_review_is_left(aws, tenant, destroyer):
    spared = tagged_bucket(aws, tenant.name)
    plan = destroyer.plan(tenant)
    aws.client("s3").delete_bucket_tagging(Bucket=spared)
    with destroyer.checked(tenant, plan) as apply:
        apply()
    assert spared in buckets(aws)


def test_a_key_is_never_planned(tenant, destroyer):
    with refusal("key-in-plan"):
        destroyer.plan(replace(tenant, retained=()))


def test_what_it_cannot_delete_is_refused_and_not_passed_over(aws, tenant, destroyer):
    aws.client("secretsmanager").create_secret(Name="s", Tags=[{"Key": "tenant", "Value": tenant.name}])
    with refusal("cannot-destroy"):
        destroyer.plan(tenant)


def test_another_deployment_of_the_same_tenant_is_left_alone(aws, tenant, destroyer):
    made = {stage: tagged_bucket(aws, tenant.name) for stage in ("test", "live")}
    for stage, bucket in made.items():
        tags = [{"Key": "tenant", "Value": tenant.name}, {"Key": "stage", "Value": stage}]
        aws.client("s3").put_bucket_tagging(Bucket=bucket, Tagging={"TagSet": tags})
    plan = destroyer.plan(replace(tenant, scope=Scope(tags={"stage": "test"})))
    assert [change.resource for change in plan.changes] == [f"arn:aws:s3:::{made['test']}"]


def let_the_tagging_api_lag(aws):
    """From now on it answers as it would have done now."""
    tagging = aws.client("resourcegroupstaggingapi")
    found = tagging.get_resources(TagFilters=[{"Key": "tenant"}])
    tagging.meta.events.register("after-call.*.GetResources", lambda parsed, **_: parsed.update(found))


def retag(aws, bucket, **tags):
    aws.client("s3").put_bucket_tagging(Bucket=bucket, Tagging={"TagSet": tag_list(tags)})


def new_database(aws, name, **tags):
    size = {"Engine": "postgres", "DBInstanceClass": "db.t3.micro", "AllocatedStorage": 20}
    aws.client("rds").create_db_instance(DBInstanceIdentifier=name, Tags=tag_list(tags), **size)


def backed_up_database(aws, tenant, name):
    """Its automated snapshot has its tags."""
    size = {"Engine": "postgres", "DBInstanceClass": "db.t3.micro", "AllocatedStorage": 20}
    backed_up = {"BackupRetentionPeriod": 7, "CopyTagsToSnapshot": True, "Tags": tag_list(tenant.owner_tags)}
    made = aws.client("rds").create_db_instance(DBInstanceIdentifier=name, **size, **backed_up)
    return made["DBInstance"]["DBInstanceArn"]


def test_automated_snapshots_go_or_stay_with_their_database(aws, tenant, destroyer):
    rds = aws.client("rds")
    to_delete, kept = (backed_up_database(aws, tenant, name) for name in ("doomed", "kept"))
    cluster = rds.create_db_cluster(
        DBClusterIdentifier="c",
        Engine="aurora-postgresql",
        MasterUsername="owner",
        MasterUserPassword="made-up-password",
        CopyTagsToSnapshot=True,
        Tags=tag_list(tenant.owner_tags),
    )["DBCluster"]["DBClusterArn"]
    tenant = replace(tenant, retained=(*tenant.retained, kept, cluster))
    let_the_tagging_api_lag(aws)
    listed = str(aws.client("resourcegroupstaggingapi").get_resources())
    assert (listed.count(":snapshot:rds:"), listed.count(":cluster-snapshot:rds:")) == (2, 1)

    plan = destroyer.plan(tenant)
    assert [each.resource for each in plan.changes if ":rds:" in each.resource] == [to_delete]
    with destroyer.checked(tenant, plan) as apply:
        apply()
    assert [each["DBInstanceIdentifier"] for each in rds.describe_db_snapshots()["DBSnapshots"]] == ["kept"]
    assert not destroyer.plan(tenant).changes


def test_an_automated_snapshot_that_no_database_would_take_with_it_is_refused(aws, tenant, destroyer):
    backed_up_database(aws, tenant, "db")
    rds = aws.client("rds")
    rds.delete_db_instance(DBInstanceIdentifier="db", SkipFinalSnapshot=True, DeleteAutomatedBackups=False)
    new_database(aws, "namesake", tenant=tenant.name)
    rds.modify_db_instance(DBInstanceIdentifier="namesake", NewDBInstanceIdentifier="db")
    with refusal("cannot-destroy", match="neither in the plan nor retained"):
        destroyer.plan(tenant)


def test_what_has_changed_hands_is_neither_planned_nor_deleted(aws, tenant, destroyer):
    s3, rds = aws.client("s3"), aws.client("rds")
    handed_on, reused, gone, ours = (tagged_bucket(aws, tenant.name) for _ in range(4))
    for name in ("reused", "gone", "ours"):
        new_database(aws, name, tenant=tenant.name)
    reviewed = destroyer.plan(tenant)
    let_the_tagging_api_lag(aws)

    with destroyer.checked(tenant, reviewed) as apply:
        retag(aws, handed_on, tenant="neighbour")
        for bucket, database in ((reused, "reused"), (gone, "gone")):
            s3.delete_bucket(Bucket=bucket)
            rds.delete_db_instance(DBInstanceIdentifier=database, SkipFinalSnapshot=True)
        s3.create_bucket(Bucket=reused)
        s3.delete_bucket_tagging(Bucket=reused)  # moto keeps a deleted bucket's tags for the next of its name
        new_database(aws, "reused")
        assert {each.resource.rpartition(":")[2] for each in destroyer.plan(tenant).changes} == {ours, "ours"}
        assert not destroyer.is_applied(tenant, reviewed)
        apply()

    assert buckets(aws) & {handed_on, reused, ours} == {handed_on, reused}
    assert [each["DBInstanceIdentifier"] for each in rds.describe_db_instances()["DBInstances"]] == ["reused"]
    assert destroyer.is_applied(tenant, reviewed)


def test_the_teardown_tag_is_the_one_that_the_resource_has_now(aws, tenant):
    destroyer, bucket = TaggedDestroyer(aws, ["us-east-1"], TeardownTag()), tagged_bucket(aws, tenant.name)
    retag(aws, bucket, tenant=tenant.name, teardown="approved")
    let_the_tagging_api_lag(aws)
    with destroyer.checked(tenant, destroyer.plan(tenant)) as apply:
        retag(aws, bucket, tenant=tenant.name)
        with refusal("no-teardown-tag"):
            apply()
    with refusal("no-teardown-tag"):
        destroyer.plan(tenant)
    assert bucket in buckets(aws)


def test_a_name_that_another_account_has_taken_is_not_touched(aws, controls, tenant, destroyer):
    """Even if it has the same tags, lets us in, and comes between the check and the deletion."""
    bucket, stranger = tagged_bucket(aws, tenant.name), controls.root_of("444455556666")
    s3, theirs = aws.client("s3"), stranger.client("s3")
    let_the_tagging_api_lag(aws)

    def change_hands(**_):
        s3.delete_bucket(Bucket=bucket)
        theirs.create_bucket(Bucket=bucket)
        theirs.put_object(Bucket=bucket, Key="theirs", Body=b"rows")
        retag(stranger, bucket, tenant=tenant.name)
        us = {"AWS": f"arn:aws:iam::{tenant.account_id}:root"}
        allow = {"Effect": "Allow", "Principal": us, "Action": "s3:*", "Resource": "*"}
        theirs.put_bucket_policy(Bucket=bucket, Policy=json.dumps({"Statement": [allow]}))

    s3.meta.events.register("before-call.s3.ListObjectVersions", change_hands)
    plan = destroyer.plan(tenant)
    with destroyer.checked(tenant, plan) as apply, pytest.raises(UnavailableError, match="AccessDenied"):
        apply()
    with pytest.raises(UnavailableError, match=f"{bucket} could not be read: AccessDenied"):
        destroyer.plan(tenant)
    assert s3.list_objects_v2(Bucket=bucket)["KeyCount"] == 1


def destroy(destroyer, tenant):
    with destroyer.checked(tenant, destroyer.plan(tenant)) as apply:
        apply()


def test_one_set_of_owner_tags_is_not_enough_for_a_deletion(aws, tenant, destroyer):
    tenant = replace(tenant, scope=Scope(tags={"stage": "test"}))
    made = [tagged_bucket(aws, tenant.name) for _ in range(2)]
    for bucket in made:
        retag(aws, bucket, **tenant.owner_tags)
    with destroyer.checked(tenant, destroyer.plan(tenant)) as apply:
        retag(aws, made[0], tenant=tenant.name)
        retag(aws, made[1], stage="test")
        apply()
    assert set(made) <= buckets(aws)


def test_a_bucket_of_many_pages_and_any_names_is_emptied(aws, tenant, destroyer):
    s3, bucket = aws.client("s3"), tagged_bucket(aws, tenant.name)
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    for name in 2 * ("a\x10b", "\x01", "\uffff", "c\rd", "e\tf", "<&>", "g+h %2F", " i ", "😀"):
        s3.put_object(Bucket=bucket, Key=name, Body=b"rows")
    s3.delete_object(Bucket=bucket, Key="a\x10b")
    s3.meta.events.register(
        "provide-client-params.s3.ListObjectVersions", lambda params, **_: params.update(MaxKeys=3)
    )
    destroy(destroyer, tenant)
    assert bucket not in buckets(aws)


def test_the_sandbox_lists_on_after_a_version_that_was_deleted(aws):
    s3, bucket, seen = aws.client("s3"), new_bucket(aws), []
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    for name in "aaabccd":
        s3.put_object(Bucket=bucket, Key=name, Body=b"")
    for page in s3.get_paginator("list_object_versions").paginate(Bucket=bucket, MaxKeys=2):
        for each in page["Versions"]:
            seen.append(each["Key"])
            s3.delete_object(Bucket=bucket, Key=each["Key"], VersionId=each["VersionId"])
    assert "".join(seen) == "aaabccd"


@pytest.mark.parametrize("name", ["payslip.pdf", "payslip\x10.pdf"])
def test_a_held_object_is_counted_and_not_named(aws, tenant, destroyer, name):
    s3, bucket = aws.client("s3"), new_bucket(aws, ObjectLockEnabledForBucket=True)
    retag(aws, bucket, tenant=tenant.name)
    s3.put_object(Bucket=bucket, Key=name, Body=b"rows", ObjectLockLegalHoldStatus="ON")
    with pytest.raises(
        UnavailableError, match=f"{bucket} could not be emptied.* 1 of .*AccessDenied"
    ) as caught:
        destroy(destroyer, tenant)
    assert "legal hold" in caught.value.hint
    assert "payslip" not in f"{caught.value} {caught.value.hint}"


def test_a_version_that_s3_fails_on_once_is_tried_again(aws, tenant, destroyer):
    s3, bucket = aws.client("s3"), tagged_bucket(aws, tenant.name)
    s3.put_object(Bucket=bucket, Key="a", Body=b"rows")
    failed = {"Errors": [{"Key": "a", "Code": "InternalError"}]}
    s3.meta.events.register(
        "before-call.s3.DeleteObjects", lambda **_: (SimpleNamespace(status_code=200), failed)
    )
    destroy(destroyer, tenant)
    assert bucket not in buckets(aws)


def test_a_late_write_is_explained(aws, tenant, destroyer):
    s3, bucket = aws.client("s3"), tagged_bucket(aws, tenant.name)

    def write(**_):
        s3.put_object(Bucket=bucket, Key="late", Body=b"rows")

    s3.meta.events.register("before-call.s3.DeleteBucket", write)
    with pytest.raises(UnavailableError, match=f"{bucket} could not be deleted: it was written to"):
        destroy(destroyer, tenant)


def test_deletion_protection_is_explained(aws, tenant, destroyer):
    new_database(aws, "guarded", tenant=tenant.name)
    aws.client("rds").modify_db_instance(DBInstanceIdentifier="guarded", DeletionProtection=True)
    with pytest.raises(UnavailableError, match=r"db:guarded could not be deleted.*protection") as caught:
        destroy(destroyer, tenant)
    assert "--no-deletion-protection" in caught.value.hint
