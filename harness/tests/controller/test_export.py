import subprocess

import pytest
from botocore.exceptions import ClientError
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from msgspec.structs import replace

from lastrites.controller.export import run_export
from lastrites.errors import InvalidError, UnavailableError, UsageError
from lastrites.model.scope import BucketScope, Scope
from lastrites.model.tenant import Export, Location
from lastrites.target.aws import tag_list
from lastrites.witness.export_check import ExportCheck
from tests.support.saga import new_tenant, refusal, replicate, tagged_bucket
from tests.support.sandbox import new_bucket, new_key

RECIPIENT = ec.generate_private_key(ec.SECP256R1())
PEM = serialization.Encoding.PEM
PUBLIC = RECIPIENT.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()
NAMES = ("a/plain", "a/b/with space+%20", "z/ünï")


@pytest.fixture
def export(aws, tenant):
    for name in NAMES:
        put(aws, tenant, name)
    return Export(Location(new_bucket(aws), "out/"), tenant.control.key_arn)


def put(aws, tenant, name, under=None, body=None):
    sealed = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": under or tenant.key_arn}
    sealed = {"ServerSideEncryption": under} if under == "AES256" else sealed
    aws.client("s3").put_object(Bucket=tenant.scope.buckets[0].name, Key=name, Body=body or name, **sealed)


def within(tenant, *prefixes):
    return replace(tenant, scope=Scope((BucketScope(tenant.scope.buckets[0].name, prefixes),)))


def handed_over(aws, export):
    found = aws.client("s3").list_objects_v2(Bucket=export.to.bucket).get("Contents", ())
    return {each["Key"].split("/", 2)[2] for each in found}


def new_snapshot(aws, tenant, database, name, *, sealed=None, tags=None):
    rds = aws.client("rds")
    size = {"Engine": "postgres", "DBInstanceClass": "db.t3.micro", "AllocatedStorage": 20}
    sealed = sealed or {"StorageEncrypted": True, "KmsKeyId": tenant.key_arn}
    rds.create_db_instance(DBInstanceIdentifier=database, **sealed, **size)
    made = rds.create_db_snapshot(
        DBInstanceIdentifier=database, DBSnapshotIdentifier=name, Tags=tag_list(tags or {})
    )
    return made["DBSnapshot"]["DBSnapshotArn"]


def report_failed(parsed, **_):
    for snapshot in parsed["DBSnapshots"]:
        snapshot["Status"] = "failed"


def test_the_copies_read_once_the_tenants_key_is_gone(aws, tenant, export):
    manifest = run_export(aws, tenant, export)
    aws.client("kms").schedule_key_deletion(KeyId=tenant.key_arn)
    for name in NAMES:
        copy = aws.client("s3").get_object(
            Bucket=export.to.bucket, Key=f"out/{tenant.scope.buckets[0].name}/{name}"
        )
        assert copy["Body"].read() == name.encode()
    assert (manifest.objects, manifest.size) == (3, len("".join(NAMES).encode()))


def test_only_the_prefixes_in_scope_are_handed_over_and_each_object_once(aws, tenant, export):
    assert run_export(aws, within(tenant, "a/b/", "a/"), export).objects == 2
    assert handed_over(aws, export) == set(NAMES[:2])


@pytest.mark.parametrize("prefixes", [(), ("z/",), ("z",)])
def test_an_object_under_another_key_stops_the_export_unless_that_key_is_listed(
    aws, tenant, export, prefixes
):
    other = new_key(aws)
    put(aws, tenant, "z/payslip", under=other)
    with refusal("other-key", match=other) as refused:
        run_export(aws, within(tenant, *prefixes), export)
    assert "payslip" not in f"{refused.value} {refused.value.hint}"
    assert not handed_over(aws, export)
    run_export(aws, within(tenant, *prefixes), replace(export, source_keys=(other,)))
    assert "z/payslip" in handed_over(aws, export)


@pytest.mark.parametrize("under", ["their own key", "a listed key", "AES256"])
def test_a_prefix_with_no_slash_takes_nothing_of_a_neighbours(aws, tenant, export, under):
    other = under if under == "AES256" else new_key(aws)
    export = replace(export, source_keys=(other,) if under == "a listed key" else ())
    put(aws, tenant, "a-corp/payslip", under=other)
    with refusal("open-prefix", match="'a' of") as refused:
        run_export(aws, within(tenant, "a"), export)
    assert "corp" not in f"{refused.value} {refused.value.hint}"
    assert not handed_over(aws, export)


def test_a_prefix_with_no_slash_takes_what_is_plainly_the_tenants(aws, tenant, export):
    put(aws, tenant, "a-sealed")
    for name in ("a", "a/clear", "a-logs/clear"):
        put(aws, tenant, name, under="AES256")
    assert run_export(aws, within(tenant, "a", "a-logs/"), export).objects == 6


@pytest.mark.parametrize(
    ("moment", "stop"),
    [
        ("before-call.s3.GetObject", refusal("other-key")),
        ("after-call.s3.GetObject", pytest.raises(ClientError)),
    ],
)
def test_an_object_that_is_replaced_during_the_export_is_not_taken(aws, tenant, export, moment, stop):
    other = new_key(aws)
    aws.client("s3").meta.events.register(moment, lambda **_: put(aws, tenant, NAMES[2], other, b"theirs"))
    with stop:
        run_export(aws, within(tenant, "z/"), export)
    assert not handed_over(aws, export)


@pytest.mark.parametrize(("spoil", "message"), [("body", "differs"), ("key", "not stored under")])
def test_a_copy_that_is_not_faithful_fails(aws, tenant, export, monkeypatch, spoil, message):
    s3 = aws.client("s3")

    def bad_copy(source, **copy):
        body = b"other" if spoil == "body" else source["Key"].encode()
        sealed = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": export.key_arn} if spoil == "body" else {}
        s3.put_object(Bucket=copy["Bucket"], Key=copy["Key"], Body=body, **sealed)

    monkeypatch.setattr(s3, "copy", bad_copy)
    with pytest.raises(InvalidError, match=message):
        run_export(aws, tenant, export)


@pytest.mark.parametrize("spoil", ["body", "key", "gone", "snapshot"])
def test_the_witness_does_not_trust_the_controllers_reply(aws, tenant, export, tmp_path, spoil):
    export = replace(export, snapshots=(new_snapshot(aws, tenant, "db", "final"),), recipient_key=PUBLIC)
    run_export(aws, tenant, export)
    s3, hand_off = aws.client("s3"), ExportCheck(aws, tenant.scope, export, tmp_path / "marks")
    assert (hand_off.is_complete(), hand_off.count_unexported()) == (True, 0)

    copy = {"Bucket": export.to.bucket, "Key": f"out/{tenant.scope.buckets[0].name}/{NAMES[0]}"}
    if spoil == "body":
        s3.put_object(**copy, Body=b"other", ServerSideEncryption="aws:kms", SSEKMSKeyId=export.key_arn)
    elif spoil == "key":
        s3.put_object(**copy, Body=NAMES[0].encode())
    elif spoil == "gone":
        s3.delete_object(**copy)
    else:
        aws.client("rds").meta.events.register("after-call.rds.DescribeDBSnapshots", report_failed)
    assert not hand_off.is_complete()


def test_the_tenants_key_is_refused_under_any_name(aws, account_id, export):
    tenant = new_tenant(aws, account_id, MultiRegion=True)
    aws.client("kms").create_alias(AliasName="alias/export", TargetKeyId=tenant.key_arn)
    alias = f"{tenant.key_arn.rpartition(':')[0]}:alias/export"
    for key_arn in (tenant.key_arn, alias, replicate(aws, tenant.key_arn, "eu-west-1")):
        with refusal("export-under-tenant-key"):
            run_export(aws, tenant, replace(export, key_arn=key_arn))


def test_a_dying_key_and_a_bucket_in_scope_are_refused(aws, tenant, export):
    with refusal("export-in-scope"):
        run_export(aws, tenant, replace(export, to=Location(tenant.scope.buckets[0].name)))
    aws.client("kms").schedule_key_deletion(KeyId=export.key_arn)
    with refusal("export-key-unusable"):
        run_export(aws, tenant, export)


def test_another_tenants_bucket_is_not_handed_over(aws, tenant, export):
    scope = Scope((*tenant.scope.buckets, BucketScope(tagged_bucket(aws, "neighbour"))))
    with refusal("other-tenant"):
        run_export(aws, replace(tenant, scope=scope), export)
    assert aws.client("s3").list_objects_v2(Bucket=export.to.bucket)["KeyCount"] == 0


def test_a_bucket_that_the_scopes_tag_gives_to_another_is_not_handed_over(aws, tenant, export):
    tags = tag_list({"tenant": tenant.name, "customer": "globex"})
    aws.client("s3").put_bucket_tagging(Bucket=tenant.scope.buckets[0].name, Tagging={"TagSet": tags})
    scope = replace(tenant.scope, tags={"customer": tenant.name})
    with refusal("other-tenant", match="`customer`"):
        run_export(aws, replace(tenant, scope=scope), export)
    assert not handed_over(aws, export)


@pytest.mark.parametrize("code", ["other-tenant", "other-key", "unknown-owner"])
def test_a_snapshot_is_not_handed_over_until_it_is_plainly_the_tenants(aws, tenant, export, code):
    rds, other = aws.client("rds"), new_key(aws)
    made_with = {
        "other-tenant": {"tags": {"tenant": "globex"}},
        "other-key": {"sealed": {"StorageEncrypted": True, "KmsKeyId": other}, "tags": tenant.owner_tags},
        "unknown-owner": {"sealed": {"StorageEncrypted": False}},
    }
    doubtful = new_snapshot(aws, tenant, "doubtful", "doubtful", **made_with[code])
    snapshots = (new_snapshot(aws, tenant, "db", "final"), doubtful)
    export = replace(export, snapshots=snapshots, recipient_key=PUBLIC)
    with refusal(code, match=doubtful):
        run_export(aws, tenant, export)
    assert len(rds.describe_db_snapshots(SnapshotType="manual")["DBSnapshots"]) == 2
    assert not handed_over(aws, export)

    rds.add_tags_to_resource(ResourceName=doubtful, Tags=tag_list(tenant.owner_tags))
    run_export(aws, tenant, replace(export, source_keys=(other,)))
    assert len(rds.describe_db_snapshots(SnapshotType="manual")["DBSnapshots"]) == 4


def test_a_source_may_be_gone_only_once_it_has_been_exported_to_that_place(aws, tenant, bench, export):
    def scope_with(name):
        return Scope((*tenant.scope.buckets, BucketScope(name)))

    export = replace(export, snapshots=(new_snapshot(aws, tenant, "db", "final"),), recipient_key=PUBLIC)
    destroyed = new_bucket(aws)
    bench.enrol(export=export, scope=scope_with(destroyed))
    bench.reach("export-receipt")
    aws.client("s3").delete_bucket(Bucket=destroyed)
    aws.client("rds").delete_db_snapshot(DBSnapshotIdentifier="final")
    put(aws, tenant, "late")
    assert bench.step("export").status == "done"
    assert "late" in handed_over(aws, export)

    bench.enrol(scope=scope_with("mistyped"))
    assert "mistyped does not exist, and has not been exported" in bench.step("export").message
    bench.enrol(scope=scope_with(destroyed), export=Export(Location(new_bucket(aws)), export.key_arn))
    assert f"{destroyed} does not exist, and has not been exported" in bench.step("export").message


def test_an_export_of_nothing_is_not_an_export(aws, tenant):
    with pytest.raises(InvalidError, match="nothing to export"):
        run_export(aws, tenant, Export(Location(new_bucket(aws)), tenant.control.key_arn))


def test_a_snapshot_is_copied_once_under_the_surviving_key(aws, tenant, export):
    export = replace(export, snapshots=(new_snapshot(aws, tenant, "db", "final"),), recipient_key=PUBLIC)
    assert run_export(aws, tenant, export) == run_export(aws, tenant, export)
    listed = aws.client("rds").describe_db_snapshots(SnapshotType="manual")["DBSnapshots"]
    keys = {snapshot["DBSnapshotIdentifier"]: snapshot["KmsKeyId"] for snapshot in listed}
    assert keys == {"final": tenant.key_arn, "hand-off-final": export.key_arn}


@pytest.mark.parametrize("wrong", ["key", "database"])
def test_another_snapshot_with_the_copys_name_is_not_taken_for_it(aws, tenant, export, wrong):
    ours, other = new_snapshot(aws, tenant, "db", "final"), new_snapshot(aws, tenant, "other", "other")
    source, key_arn = (ours, tenant.key_arn) if wrong == "key" else (other, export.key_arn)
    aws.client("rds").copy_db_snapshot(
        SourceDBSnapshotIdentifier=source, TargetDBSnapshotIdentifier="hand-off-final", KmsKeyId=key_arn
    )
    with pytest.raises(InvalidError, match="is not a copy"):
        run_export(aws, tenant, replace(export, snapshots=(ours,), recipient_key=PUBLIC))


def test_snapshots_must_be_arns_and_need_a_recipient():
    to, key_arn = Location("out"), "arn:aws:kms:us-east-1:111122223333:key/k"
    with pytest.raises(ValueError, match="recipient_key"):
        Export(to, key_arn, ("arn:aws:rds:us-east-1:111122223333:snapshot:s",))
    with pytest.raises(UsageError, match="not the ARN of an RDS snapshot"):
        Export(to, key_arn, ("arn:aws:rds:us-east-1:111122223333:db:s",), PUBLIC)


def test_a_receipt_signed_with_openssl_counts_for_just_that_export(bench, export, tmp_path):
    bench.enrol(export=replace(export, recipient_key=PUBLIC))
    bench.reach("export")
    text = bench.step("export").manifest.receipt_text()
    key = RECIPIENT.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "key.pem").write_bytes(key)
    sign = ["openssl", "dgst", "-sha256", "-sign", tmp_path / "key.pem"]
    signature = subprocess.run(sign, input=text, capture_output=True, check=True).stdout

    assert bench.step("export-receipt").reason == "bad-receipt"
    assert bench.step("export-receipt", receipt=signature).manifest.signature == signature
    put(bench.aws, bench.tenant, "later")
    bench.step("export")
    assert bench.step("destroy-plan").reason == "export-not-verified"
    assert bench.step("export-receipt", receipt=signature).reason == "bad-receipt"


def test_an_export_to_one_place_does_not_count_for_another(bench, export):
    bench.enrol(export=export)
    bench.reach("destroy-plan")
    bench.enrol(export=replace(export, to=Location(new_bucket(bench.aws))))
    assert bench.step("destroy-plan").reason == "export-not-verified"
    assert bench.state("export").status == bench.step("destroy-plan").status == "done"


def test_a_copy_that_is_not_available_is_not_an_export(aws, tenant, export):
    export = replace(export, snapshots=(new_snapshot(aws, tenant, "db", "final"),), recipient_key=PUBLIC)
    aws.client("rds").meta.events.register("after-call.rds.DescribeDBSnapshots", report_failed)
    with pytest.raises(UnavailableError, match="is failed"):
        run_export(aws, tenant, export)


def test_a_clusters_snapshot_is_copied_too(aws, tenant, export):
    rds = aws.client("rds")
    login = {"MasterUsername": "owner", "MasterUserPassword": "made-up-password"}
    rds.create_db_cluster(
        DBClusterIdentifier="c",
        Engine="aurora-postgresql",
        StorageEncrypted=True,
        KmsKeyId=tenant.key_arn,
        **login,
    )
    made = rds.create_db_cluster_snapshot(DBClusterIdentifier="c", DBClusterSnapshotIdentifier="final")
    export = replace(
        export, snapshots=(made["DBClusterSnapshot"]["DBClusterSnapshotArn"],), recipient_key=PUBLIC
    )
    assert run_export(aws, tenant, export) == run_export(aws, tenant, export)
    found = rds.describe_db_cluster_snapshots(DBClusterSnapshotIdentifier="hand-off-final")
    assert found["DBClusterSnapshots"][0]["KmsKeyId"] == export.key_arn
