"""The items that a scan gives the register: their ids, owners and locks, and what becomes of entries."""

import secrets
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from lastrites.model.ownership import OwnerTags
from lastrites.model.register import Entry, Item
from lastrites.model.scope import BucketScope, Scope
from lastrites.model.tenant import Location
from lastrites.rehearsal.survivors import EXAMPLES
from lastrites.target.aws import tag_list
from tests.support.inventory import Tenant, altering, blocking, entries, failing, with_code
from tests.support.sandbox import new_key

GLOBEX = {"tenant": "globex"}


def by_arn(inventory):
    return {item.arn: item for item in inventory.items}


def database(tenant, name, **options):
    return tenant.client("rds").create_db_instance(
        DBInstanceIdentifier=name, DBInstanceClass="db.t3.micro", Engine="postgres", **options
    )["DBInstance"]


def snapshot(tenant, name):
    return tenant.client("rds").create_db_snapshot(
        DBInstanceIdentifier=name, DBSnapshotIdentifier=f"s{secrets.token_hex(4)}"
    )["DBSnapshot"]["DBSnapshotArn"]


def globex_key(tenant):
    made = tenant.client("kms").create_key(Tags=[{"TagKey": "tenant", "TagValue": "globex"}])
    return made["KeyMetadata"]["Arn"]


def tag_bucket(tenant, name, tags):
    tenant.client("s3").put_bucket_tagging(Bucket=name, Tagging={"TagSet": tag_list(tags)})


def delete_bucket(tenant):
    s3 = tenant.client("s3")
    for each in s3.list_object_versions(Bucket=tenant.bucket)["Versions"]:
        s3.delete_object(Bucket=tenant.bucket, Key=each["Key"], VersionId=each["VersionId"])
    s3.delete_bucket(Bucket=tenant.bucket)


def test_nothing_that_exists_is_gone_and_all_that_never_did_is(controls):
    tenant = Tenant.healthy(controls.root_of(f"{secrets.randbelow(10**12):012d}"))
    for example in EXAMPLES.values():
        example.stage(tenant)
    first = tenant.inventory()
    assert not with_code(first, "unread")
    assert {each.arn for each in first.items} == set(first.resources)
    assert tenant.inventory(register=entries(first)).items == first.items

    narrow = Scope((BucketScope(tenant.new_bucket()),))
    assert tenant.inventory(narrow, register=entries(first, followed=False)).gone == ()
    migrated = [
        Entry(replace(each, id=each.arn, part_of=None), "open", followed=False) for each in first.items
    ]
    assert tenant.inventory(narrow, register=migrated).gone == ()

    def elsewhere(item):
        arn = item.arn.replace(":us-east-1:", ":eu-west-1:").replace(":us-west-2:", ":eu-west-1:")
        return replace(item, arn=arn, id=item.id.replace(item.arn, arn))

    absent = [elsewhere(each) for each in first.items if "S3" not in each.kind and "export" not in each.kind]
    register = [Entry(each, "open") for each in absent]
    assert set(tenant.inventory(narrow, register=register).gone) == {each.id for each in absent}
    stranger = controls.root_of("210987654321")
    assert tenant.inventory(narrow, register=register, aws=stranger).gone == ()


def test_the_tenants_tag_is_searched_for_although_the_scope_is_buckets_alone(tenant):
    made = database(tenant, f"x{secrets.token_hex(4)}", Tags=tenant.tag_list, DeletionProtection=True)
    found = tenant.bucket_inventory(ownership=OwnerTags(tenant.tags, {}), everywhere=True)
    item = by_arn(found)[made["DBInstanceArn"]]
    assert (item.id, item.owner, item.deletion_protected) == (made["DbiResourceId"], "tenant", True)
    assert ("unencrypted", item.arn) in blocking(found)


def test_a_renamed_database_is_followed_and_the_one_that_takes_its_name_is_not(tenant, controls):
    rds, name = tenant.client("rds"), f"x{secrets.token_hex(4)}"
    made = database(tenant, name, Tags=tenant.tag_list, BackupRetentionPeriod=0)
    register = entries(tenant.inventory())
    rds.remove_tags_from_resource(ResourceName=made["DBInstanceArn"], TagKeys=["tenant"])
    rds.modify_db_instance(DBInstanceIdentifier=name, NewDBInstanceIdentifier=f"old-{name}")
    copy = snapshot(tenant, f"old-{name}")
    controls.advance(timedelta(minutes=1))  # the sandbox names a first snapshot by the minute
    database(tenant, name, BackupRetentionPeriod=0)
    theirs = snapshot(tenant, name)
    found = tenant.inventory(register=register)
    items = by_arn(found)
    assert items[made["DBInstanceArn"].replace(name, f"old-{name}")].owner == items[copy].owner == "tenant"
    assert items[copy].same_data == (made["DbiResourceId"],)
    assert not {made["DBInstanceArn"], theirs} & items.keys()
    assert not found.gone

    rds.delete_db_instance(DBInstanceIdentifier=f"old-{name}", SkipFinalSnapshot=True)
    assert tenant.inventory(register=register).gone == (made["DbiResourceId"],)
    denied = altering(tenant.aws, "DescribeDBInstances", failing("AccessDenied"))
    assert tenant.inventory(register=register, aws=denied).gone == ()
    deleted = [
        replace(each, fate="deleted") if each.item.kind == "RDS instance" else each for each in register
    ]
    items = by_arn(tenant.inventory(register=deleted))
    assert copy in items
    assert not {made["DBInstanceArn"], theirs} & items.keys()


def test_an_entry_with_no_id_is_matched_by_its_arn(tenant):
    arn = database(tenant, f"x{secrets.token_hex(4)}")["DBInstanceArn"]
    item = Item(arn, arn, "RDS instance", "unknown")
    assert by_arn(tenant.inventory(register=[Entry(item, "open")]))[arn].owner == "unknown"
    assert arn not in tenant.inventory(register=[Entry(item, "deleted")]).resources


def test_a_name_alone_gives_no_owner_and_anothers_tag_or_key_takes_it_out_of_scope(tenant):
    before = blocking(tenant.inventory())
    key = globex_key(tenant)
    database(tenant, f"{tenant.name_prefix}labs", StorageEncrypted=True, KmsKeyId=key)
    snapshot(tenant, f"{tenant.name_prefix}labs")
    tag_bucket(tenant, bucket := tenant.new_bucket(tenant.own_name()), GLOBEX)
    tenant.put("a", bucket=bucket, key="AES256")
    default = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": key}}
    tenant.client("s3").put_bucket_encryption(
        Bucket=tenant.new_bucket(tenant.own_name()), ServerSideEncryptionConfiguration={"Rules": [default]}
    )
    found = tenant.inventory()
    assert (blocking(found), found.resources) == (before, (tenant.bucket_arn,))

    named = database(tenant, tenant.own_name())["DBInstanceArn"]
    tagged = database(tenant, tenant.own_name(), StorageEncrypted=True, KmsKeyId=key, Tags=tenant.tag_list)
    items = by_arn(tenant.inventory())
    assert (items[named].owner, items[tagged["DBInstanceArn"]].owner) == ("unknown", "other")


def test_each_version_has_an_owner(tenant):
    tenant.put("theirs", key=globex_key(tenant))
    tenant.put("plain", key="AES256")
    tenant.put("untagged", key=tenant.other_key())
    [item] = tenant.inventory().items
    assert (item.owner, item.objects) == ("unknown", {"tenant": 1, "other": 1, "unknown": 2})
    assert (item.id, item.key_arns) == (tenant.bucket_arn, (tenant.key_arn,))
    tag_bucket(tenant, tenant.bucket, tenant.tags)
    [item] = tenant.inventory().items
    assert (item.owner, item.objects) == ("tenant", {"tenant": 3, "other": 1})
    denied = tenant.inventory(aws=altering(tenant.aws, "ListResourceTags", failing("AccessDenied")))
    assert denied.items[0].objects == {"tenant": 2, "unknown": 2}
    assert not with_code(denied, "unread")


def test_a_prefix_is_an_item_and_the_rest_of_a_tagged_bucket_is_too(tenant, account_id):
    tenant.put("invoices-of-others/1", key="AES256")
    tenant.put("elsewhere", key="AES256")
    [item] = tenant.bucket_inventory("invoices").items
    assert (item.id, item.owner, item.account_id) == (f"{tenant.bucket_arn}/invoices", "tenant", account_id)
    assert item.objects == {"tenant": 1, "unknown": 1}
    tag_bucket(tenant, tenant.bucket, tenant.tags)
    rest, _ = tenant.inventory(Scope((BucketScope(tenant.bucket, ("invoices",)),), tenant.tags)).items
    assert (rest.id, rest.owner, rest.objects) == (tenant.bucket_arn, "unknown", {"unknown": 1})


def test_a_bucket_whose_name_a_stranger_or_a_neighbour_took_is_gone(tenant, controls):
    first = tenant.inventory()
    delete_bucket(tenant)
    stranger = controls.root_of("210987654321").client("s3")
    stranger.create_bucket(Bucket=tenant.bucket)
    found = tenant.inventory(register=entries(first))
    assert (found.outcome, found.gone, found.items) == ("passed", (tenant.bucket_arn,), ())
    unlisted = altering(tenant.aws, "ListBuckets", lambda *_: {"ResponseMetadata": {}})
    assert tenant.inventory(register=entries(first), aws=unlisted).gone == ()

    stranger.delete_bucket(Bucket=tenant.bucket)
    tenant.put("a", bucket=tenant.new_bucket(tenant.bucket), key="AES256")
    assert tenant.inventory(register=entries(first, fate="deleted")).outcome == "failed"
    tag_bucket(tenant, tenant.bucket, GLOBEX)
    assert tenant.inventory(register=entries(first, fate="deleted")).outcome == "passed"
    assert tenant.inventory(register=entries(first)).items[0].owner == "other"


def test_the_export_is_no_finding_and_no_item(tenant):
    tag_bucket(tenant, bucket := tenant.new_bucket(), tenant.tags)
    tenant.put(f"out/{tenant.bucket}/1", bucket=bucket, key=new_key(tenant.aws))
    found = tenant.inventory(exported=Location(bucket, "out/"))
    assert (found.outcome, list(by_arn(found))) == ("passed", [tenant.bucket_arn])
    tenant.put("outside", bucket=bucket, key="AES256")
    found = tenant.inventory(exported=Location(bucket, "out/"))
    assert (found.outcome, by_arn(found)[f"arn:aws:s3:::{bucket}"].objects) == ("failed", {"tenant": 1})


def test_object_locks_are_counted_until_they_expire_by_the_services_clock(tenant, controls):
    tenant.enable_object_lock()
    now = tenant.now()
    tenant.put("held", ObjectLockLegalHoldStatus="ON")
    for days in (2, 30):
        until = now + timedelta(days=days)
        tenant.put("kept", ObjectLockMode="COMPLIANCE", ObjectLockRetainUntilDate=until)
    held, kept = "a legal hold on 1 object version", f"the last until {until.astimezone(UTC).date()}"
    assert tenant.bucket_inventory().items[0].locks == (
        held,
        f"a retention lock on 2 object versions, {kept}",
    )
    controls.advance(timedelta(days=3))
    assert tenant.bucket_inventory().items[0].locks == (held, f"a retention lock on 1 object version, {kept}")


@pytest.mark.parametrize(
    "operation", ["GetObjectLockConfiguration", "GetObjectRetention", "GetObjectLegalHold"]
)
def test_a_lock_that_cannot_be_read_is_unread(tenant, operation):
    tenant.enable_object_lock()
    denied = altering(tenant.aws, operation, failing("AccessDenied"))
    assert blocking(tenant.bucket_inventory(aws=denied)) == {("unread", tenant.bucket_arn)}
    assert tenant.bucket_inventory(aws=denied, standalone=True).outcome == "passed"


def test_locks_on_recovery_points_and_snapshots(tenant):
    point, locked = tenant.lock_backups()
    items = by_arn(tenant.inventory())
    assert items[point].locks == ("a vault lock with no end", "a legal hold")
    assert ":backup-vault:" in items[point].part_of
    [lock] = items[locked].locks
    assert datetime.fromisoformat(lock.removeprefix("a snapshot lock until "))


def test_a_table_that_is_made_again_is_another(tenant):
    arn = EXAMPLES["a DynamoDB table under the key"].stage(tenant)
    first, dynamodb, name = tenant.inventory(), tenant.client("dynamodb"), arn.rpartition("/")[2]
    table = dynamodb.delete_table(TableName=name)["TableDescription"]
    shape = {field: table[field] for field in ("TableName", "KeySchema", "AttributeDefinitions")}
    dynamodb.create_table(**shape, BillingMode="PAY_PER_REQUEST", Tags=tag_list(GLOBEX))
    dynamodb.create_backup(TableName=name, BackupName="theirs")
    found = tenant.inventory(Scope(tags=tenant.tags), register=entries(first))
    assert (found.gone, found.resources) == ((by_arn(first)[arn].id,), (tenant.bucket_arn,))
