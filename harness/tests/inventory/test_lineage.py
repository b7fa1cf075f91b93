"""What a listing leaves out, and links that no longer lead where they did."""

from datetime import timedelta

import pytest

from lastrites.inventory.resources import identity
from lastrites.rehearsal.survivors import EXAMPLES
from lastrites.rehearsal.survivors.ebs import _volume
from lastrites.rehearsal.survivors.others import _table
from lastrites.target.base import Fault
from tests.support.inventory import altering, blocking, with_code


def with_hit(aws, arn):
    return altering(aws, "GetResources", lambda *_: {"ResourceTagMappingList": [{"ResourceARN": arn}]})


def test_a_hidden_managed_instance_brings_its_volumes_into_scope(tenant):
    ec2 = tenant.client("ec2")
    ec2.modify_managed_resource_visibility(DefaultVisibility="hidden")
    [host] = ec2.run_instances(
        ImageId="ami-0123456789",
        MinCount=1,
        MaxCount=1,
        Operator={"Principal": "eks.amazonaws.com"},
        TagSpecifications=[{"ResourceType": "instance", "Tags": tenant.tag_list}],
    )["Instances"]
    assert (ec2.describe_instances()["Reservations"], ec2.describe_volumes()["Volumes"]) == ([], [])
    inventory = tenant.inventory()
    assert host["InstanceId"] in map(identity, inventory.resources)
    assert [code for code, _ in blocking(inventory)] == ["unencrypted"]


@pytest.mark.parametrize("known_by", ["tag", "name", "hit", "nothing"])
def test_a_volume_in_the_recycle_bin_stays_in_scope_with_its_snapshot(tenant, known_by):
    ec2, volume = tenant.client("ec2"), _volume(tenant, None, tagged=known_by == "tag")
    if known_by == "name":
        ec2.create_tags(Resources=[identity(volume)], Tags=[{"Key": "Name", "Value": tenant.own_name()}])
    snapshot = ec2.create_snapshot(VolumeId=identity(volume))["SnapshotId"]
    period = {"RetentionPeriodValue": 1, "RetentionPeriodUnit": "DAYS"}
    tenant.client("rbin").create_rule(ResourceType="EBS_VOLUME", RetentionPeriod=period)
    ec2.delete_volume(VolumeId=identity(volume))
    inventory = tenant.inventory(aws=with_hit(tenant.aws, volume) if known_by == "hit" else None)
    both = {("recycle-bin", identity(volume)), ("unencrypted", snapshot)}
    found = {(code, identity(arn)) for code, arn in blocking(inventory)}
    assert found == (set() if known_by == "nothing" else both)


@pytest.mark.parametrize(
    ("volume", "description", "suspect"),
    [
        ("vol-ffff", "", True),
        ("vol-fffffffffffffffff", "", True),
        ("vol-ffffffff", "[Copied snap-0123456789abcdef0 from us-east-1]", True),
        ("vol-0123456789abcdef0", "[Copied snap-0123456789abcdef0 from us-east-1]", True),
        ("vol-ffffffff", "[Copied snap-0bbbbbbbbbbbbbbbb from us-east-1]", False),
        ("vol-0123456789abcdef0", "Of a volume that is deleted", False),
    ],
)
def test_a_copy_is_cleared_only_by_a_source_that_is_still_there(tenant, volume, description, suspect):
    _volume(tenant, tenant.key_arn)
    theirs = {"SnapshotId": "snap-0bbbbbbbbbbbbbbbb", "VolumeId": "vol-1a2b3c4d", "VolumeSize": 1}
    copy = theirs | {"SnapshotId": "snap-0aaaaaaaaaaaaaaaa", "VolumeId": volume, "Description": description}
    aws = altering(tenant.aws, "DescribeSnapshots", lambda *_: {"Snapshots": [theirs, copy]})
    found = {(code, identity(arn)) for code, arn in blocking(tenant.inventory(aws=aws))}
    assert found == ({("possible-copy", copy["SnapshotId"])} if suspect else set())


def export_by_alias(tenant, key_arn, **options):
    tenant.client("kms").create_alias(AliasName="alias/exports", TargetKeyId=key_arn)
    dynamodb, table = tenant.client("dynamodb"), _table(tenant, tenant.key_arn)
    dynamodb.update_continuous_backups(
        TableName=table["TableName"], PointInTimeRecoverySpecification={"PointInTimeRecoveryEnabled": True}
    )
    return dynamodb.export_table_to_point_in_time(
        TableArn=table["TableArn"], S3Bucket=tenant.new_bucket(), S3SseKmsKeyId="alias/exports", **options
    )["ExportDescription"]


def test_an_export_is_not_under_the_key_that_its_alias_has_moved_to(tenant, controls):
    export = export_by_alias(tenant, earlier := tenant.other_key())
    tenant.client("kms").update_alias(AliasName="alias/exports", TargetKeyId=tenant.key_arn.partition("/")[2])
    [found] = with_code(tenant.inventory(), "other-key")
    assert (found.resource, earlier in found.what) == (export["ExportArn"], True)
    with controls.fault(Fault("deny", "s3", "HeadObject", containing=export["S3Bucket"])):
        inventory = tenant.inventory()
    assert blocking(inventory) == {("unread", export["ExportArn"])}
    assert "DynamoDB export" not in inventory.covered


@pytest.mark.parametrize("kind", ["FULL_EXPORT", "INCREMENTAL_EXPORT"])
def test_an_export_stays_under_the_key_when_the_alias_has_gone_with_it(tenant, controls, kind):
    export = export_by_alias(tenant, tenant.key_arn, ExportType=kind)
    tenant.put("AWSDynamoDB/anothers/manifest-summary.json", bucket=export["S3Bucket"], key="AES256")
    tenant.client("kms").schedule_key_deletion(KeyId=tenant.key_arn, PendingWindowInDays=7)
    controls.advance(timedelta(days=8))
    inventory = tenant.inventory()
    assert (blocking(inventory), inventory.covered["DynamoDB export"]) == (set(), 1)


@pytest.mark.parametrize("status", ["COMPLETE", "IN_PROGRESS"])
def test_an_rds_export_by_alias_is_judged_by_its_files_too(tenant, status):
    def by_alias(asked, proceed):
        changes = {"KmsKeyId": "alias/exports", "Status": status}
        return {"ExportTasks": [each | changes for each in proceed(asked)["ExportTasks"]]}

    export = EXAMPLES["a database snapshot exported under another key"].stage(tenant)
    tenant.client("kms").create_alias(AliasName="alias/exports", TargetKeyId=tenant.key_arn)
    aws = altering(tenant.aws, "DescribeExportTasks", by_alias)
    assert blocking(tenant.inventory(aws=aws)) == {("other-key", export)}


def test_a_tagged_secret_is_gone_only_if_it_cannot_be_described(tenant):
    secrets = tenant.client("secretsmanager")
    arn = secrets.create_secret(Name="new", SecretString="1", Tags=tenant.tag_list)["ARN"]
    lagging = altering(with_hit(tenant.aws, arn), "ListSecrets", lambda *_: {"SecretList": []})
    assert blocking(tenant.inventory(aws=lagging)) == {("aws-key", arn)}
    deleted = arn.replace(":new-", ":old-")
    secrets.delete_secret(SecretId=arn, ForceDeleteWithoutRecovery=True)
    inventory = tenant.inventory(aws=with_hit(tenant.aws, deleted))
    assert [found.resource for found in with_code(inventory, "gone")] == [deleted]
