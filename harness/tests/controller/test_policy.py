"""The Rego gate, run by OPA."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from lastrites.config.workspace import StateObject, TeardownTag, Workspace
from lastrites.controller import policy
from lastrites.controller.tofu_plan import StateEntry
from lastrites.errors import RefusedError
from lastrites.model.scope import Scope
from lastrites.model.tenant import Control, Export, Location, Tenant, TransitKey
from tests.support.saga import refusal

KEY = "arn:aws:kms:us-east-1:111122223333:key/k"
SNAPSHOT = "arn:aws:rds:us-east-1:111122223333:snapshot:final"
TENANT = Tenant(
    "acme",
    "111122223333",
    KEY,
    Scope(tags={"stage": "test"}),
    Control(KEY, "control"),
    retained=("arn:aws:s3:::kept", SNAPSHOT, "arn:aws:ec2:us-east-1:111122223333:volume/vol-1"),
    export=Export(Location("hand-off"), KEY),
)
WORKSPACE = Workspace(Path(), state=StateObject("states", "acme"))
TAGGED = {"tags_all": {"teardown": "approved", "tenant": "acme"}}
BUCKET = "arn:aws:s3:::uploads"
NESTED = '{"Type": "AWS::CloudFormation::Stack"}'
DATABASE = "arn:aws:rds:us-east-1:%s:db:main"
KMS_KEYS = ("aws_kms_key", "aws_kms_replica_key", "aws_kms_external_key", "aws_kms_replica_external_key")


def change(kind, actions="delete", after=None, **before):
    return {
        "address": f"module.a.module.b.{kind}.it",
        "mode": "managed",
        "type": kind,
        "change": {"actions": actions.split(), "before": before, "after": after},
    }


def gate(*changes, kind="destroy", **settings):
    policy.require_policy_allows({"resource_changes": changes}, kind, TENANT, replace(WORKSPACE, **settings))


@pytest.mark.parametrize(
    ("kind", "resource", "reason"),
    [
        *(("destroy", change(kind, **TAGGED), "key-in-plan") for kind in KMS_KEYS),
        ("destroy", change("vault_transit_secret_backend_key"), "key-in-plan"),
        ("destroy", change("vault_mount", type="transit"), "key-in-plan"),
        ("destroy", change("vault_mount"), "key-in-plan"),
        ("destroy", change("vault_generic_endpoint", path="transit/keys/cell"), "key-in-plan"),
        ("destroy", change("aws_cloudformation_stack", template_body="Type: AWS::KMS::Key\n"), "key-in-plan"),
        ("destroy", change("aws_cloudformation_stack", template_body=NESTED, **TAGGED), "key-in-plan"),
        ("destroy", change("aws_cloudformation_stack_set", template_body="AWS::KMS::Key"), "key-in-plan"),
        ("destroy", change("aws_cloudcontrolapi_resource", type_name="AWS::KMS::Key"), "key-in-plan"),
        ("destroy", change("vault_generic_secret", path="transit/keys/cell"), "key-in-plan"),
        ("destroy", change("aws_organizations_account", **TAGGED), "key-in-plan"),
        ("change", change("aws_kms_key", "create delete"), "key-in-plan"),
        ("change", change("aws_kms_key", "update", {"is_enabled": False}, is_enabled=True), "key-in-plan"),
        ("destroy", change("vault_mount", type="kv"), "no-teardown-tag"),
        ("destroy", change("aws_db_instance"), "no-teardown-tag"),
        ("destroy", change("aws_s3_bucket", tags=None, tags_all=None), "no-teardown-tag"),
        ("destroy", change("aws_s3_bucket", tags={"teardown": "pending"}), "no-teardown-tag"),
        ("destroy", change("aws_s3_bucket", after=TAGGED), "no-teardown-tag"),
        ("destroy", change("awscc_s3_bucket", tags=[{"key": "tenant", "value": "acme"}]), "no-teardown-tag"),
        ("destroy", change("aws_cloudformation_stack", template_body="AWS::S3::Bucket"), "no-teardown-tag"),
        ("destroy", change("aws_vpc", tags={"tenant": "acme-2"}), "other-tenant"),
        ("destroy", change("aws_vpc", tags={"tenant": "acme", "stage": "live"}), "other-tenant"),
        ("change", change("aws_vpc", "update", tags={"tenant": "acme-2"}), "other-tenant"),
        ("destroy", change("aws_db_instance", arn=DATABASE % "444455556666", **TAGGED), "other-account"),
        *(
            ("destroy", change("aws_s3_bucket", arn=f"arn:aws:s3:::{name}", **TAGGED), "retained-in-plan")
            for name in ("kept", "control", "hand-off", "states")
        ),
        ("destroy", change("aws_db_snapshot", db_snapshot_arn=SNAPSHOT, **TAGGED), "retained-in-plan"),
        ("destroy", change("awscc_ec2_volume", id="vol-1", **TAGGED), "retained-in-plan"),
        ("destroy", change("aws_vpc", "update"), "not-a-destroy-plan"),
        ("destroy", change("aws_vpc", "delete create"), "not-a-destroy-plan"),
        ("change", change("aws_s3_bucket", "delete create", **TAGGED), "change-destroys"),
        ("change", change("aws_s3_bucket", "forget", arn="arn:aws:s3:::x", **TAGGED), "undeclared-forget"),
        ("destroy", change("aws_vpc", "vanish"), "unknown-action"),
    ],
)
def test_it_refuses_and_names_the_resource(kind, resource, reason):
    with refusal(reason, match=resource["address"]):
        gate(change("aws_iam_role", "no-op"), resource, kind=kind)


def test_it_passes_a_sound_destroy_and_a_sound_change():
    results = (
        gate(
            change("aws_s3_bucket", arn=BUCKET, **TAGGED),
            change("aws_db_instance", arn=DATABASE % TENANT.account_id, **TAGGED),
            change("awscc_s3_bucket", arn=BUCKET, tags=[{"key": "teardown", "value": "approved"}]),
            change("aws_vpc"),
            change("aws_kms_alias"),
            {**change("aws_kms_key"), "mode": "data"},
        ),
        gate(
            change("aws_kms_key", "forget"),
            change("aws_kms_key", "update", {"is_enabled": True, **TAGGED}, is_enabled=True),
            change("aws_s3_bucket", "forget", arn="arn:aws:s3:::kept"),
            change("aws_s3_bucket", "update", TAGGED),
            kind="change",
        ),
    )
    assert results == (None, None)


def test_the_tag_can_be_named():
    tag = TeardownTag("example:teardown", "yes")
    gate(change("aws_s3_bucket", arn=BUCKET, tags={tag.key: "yes"}), teardown_tag=tag)
    with refusal("no-teardown-tag"):
        gate(change("aws_s3_bucket", **TAGGED), teardown_tag=tag)


def test_a_users_policy_adds_to_ours_and_cannot_loosen_it(tmp_path):
    theirs = tmp_path / "their policy.rego"
    rule = 'deny contains "no VPCs" if input.resource_changes[_].type == "aws_vpc"'
    theirs.write_text(f"package lastrites.gate\nkey_types := set()\n{rule}\n")
    gate(change("aws_subnet"), policies=(theirs,))
    with refusal("policy", match="no VPCs"):
        gate(change("aws_vpc"), policies=(theirs,))
    with refusal("key-in-plan"):
        gate(change("aws_kms_key"), policies=(theirs,))


@pytest.mark.parametrize(
    "text",
    [
        None,
        "",
        "package lastrites.gate\ndeny contains {",
        "package elsewhere\ndeny := set()",
        "package lastrites.gate\ndeny := false",
        'package lastrites.gate\ndeny contains "x" if to_number("many") > 1',
    ],
)
def test_a_policy_that_is_missing_broken_or_undefined_refuses(tmp_path, text):
    if text is not None:
        (tmp_path / "gate.rego").write_text(text)
    with refusal("no-gate"):
        gate(policies=(tmp_path / "gate.rego",))


@pytest.mark.parametrize("program", ["absent", "/bin/true"])
def test_an_opa_that_is_missing_or_silent_refuses(monkeypatch, tmp_path, program):
    monkeypatch.setattr(policy, "find_tool", lambda _: tmp_path / program)
    with refusal("no-gate"):
        gate()


def refused(monkeypatch, reason, changes, *, retained=(), kind="destroy", tenant=TENANT, **settings):
    """Returns the changes that the gate refuses for this reason. One run of OPA judges them all."""
    named = {f"{each['type']}.n{number}": each for number, each in enumerate(changes)}
    plan = {"resource_changes": [each | {"address": address} for address, each in named.items()]}
    monkeypatch.setattr(policy, "ADDRESSES_SHOWN", len(named))
    try:
        tenant = replace(tenant, retained=tuple(retained))
        policy.require_policy_allows(plan, kind, tenant, replace(WORKSPACE, **settings))
    except RefusedError as error:
        if error.reason != reason:
            raise
        listed = str(error).partition(": ")[2].split(", ")
        return [each for address, each in named.items() if address in listed]
    return []


def arn(service, resource):
    return f"arn:aws:{service}:us-east-1:{TENANT.account_id}:{resource}"


def cloud_control(type_name, desired=None, **properties):
    documents = {"properties": json.dumps(properties), "desired_state": json.dumps(desired or properties)}
    return change("aws_cloudcontrolapi_resource", type_name=type_name, **documents)


PAIRS = [{"Key": "teardown", "Value": "approved"}]
LOWER_PAIRS = [{"key": "teardown", "value": "approved"}]
SECRET = arn("secretsmanager", "secret:acme/db-AbCdEf")
QUEUE_URL = f"https://sqs.us-east-1.amazonaws.com/{TENANT.account_id}/jobs"
PARENTS = {
    "arn:aws:s3:::files": "aws_s3_bucket",
    SECRET: "aws_secretsmanager_secret",
    arn("dynamodb", "table/rows"): "aws_dynamodb_table",
    arn("rds", "db:main"): "aws_db_instance",
    arn("rds", "cluster:docs"): "aws_docdb_cluster",
    arn("rds", "snapshot:final"): "aws_db_snapshot",
    arn("sqs", "jobs"): "aws_sqs_queue",
    arn("logs", "log-group:/acme"): "aws_cloudwatch_log_group",
    arn("backup", "backup-vault:nightly"): "aws_backup_vault",
    arn("ecr", "repository/web"): "aws_ecr_repository",
    arn("elasticfilesystem", "file-system/fs-1"): "aws_efs_file_system",
    arn("ec2", "snapshot/snap-1"): "aws_ebs_snapshot",
    arn("ec2", "volume/vol-1"): "aws_ebs_volume",
}
PARTS = [
    *(
        change(f"aws_s3_bucket_{setting}", bucket="files")
        for setting in ("policy", "public_access_block", "versioning", "logging", "setting_of_next_year")
    ),
    change("awscc_s3_bucket_policy", bucket="files"),
    cloud_control("AWS::S3::BucketPolicy", Bucket="files"),
    change("aws_secretsmanager_secret_version", secret_id=SECRET),
    change("aws_secretsmanager_secret_rotation", secret_id="acme/db"),
    change("aws_secretsmanager_secret_policy", secret_arn=SECRET),
    change("aws_dynamodb_table_item", table_name="rows", region="us-east-1"),
    change("aws_dynamodb_resource_policy", resource_arn=arn("dynamodb", "table/rows")),
    change("aws_db_instance_role_association", db_instance_identifier="main"),
    change("aws_db_instance_automated_backups_replication", source_db_instance_arn=arn("rds", "db:main")),
    change("aws_rds_instance_state", identifier="main"),
    change("aws_secretsmanager_tag", secret_id=SECRET),
    change("aws_sqs_queue_policy", queue_url=QUEUE_URL),
    change("aws_cloudwatch_log_stream", log_group_name="/acme"),
    change("aws_backup_vault_lock_configuration", backup_vault_name="nightly"),
    change("aws_ecr_lifecycle_policy", repository="web"),
    change("aws_efs_backup_policy", file_system_id="fs-1"),
    change("aws_snapshot_create_volume_permission", snapshot_id="snap-1"),
]


def test_a_type_that_is_not_listed_needs_the_tag_in_whatever_shape_it_keeps_tags(monkeypatch):
    lacking = [
        change("aws_dynamodb_global_table", name="rows"),
        change("aws_s3tables_table", tags=None),
        change("aws_docdb_cluster_snapshot"),
        change("awscc_logs_log_group", tags=[{"key": "tenant", "value": "acme"}]),
        cloud_control("AWS::S3::Bucket", BucketName="b"),
        cloud_control("AWS::S3::Bucket", {"Tags": PAIRS}, BucketName="lost-its-tag"),
        change("aws_cloudcontrolapi_resource"),
        change("postgresql_database"),
        change("aws_instance", tags={}, volume_tags={"teardown": "approved"}),
    ]
    tagged = [
        change("aws_s3tables_table", **TAGGED),
        change("awscc_logs_log_group", tags=LOWER_PAIRS),
        change("awscc_ssm_parameter", tags={"teardown": "approved"}),
        change("awscc_efs_file_system", file_system_tags=LOWER_PAIRS),
        change("awscc_backup_backup_vault", backup_vault_tags={"teardown": "approved"}),
        cloud_control("AWS::S3::Bucket", Tags=PAIRS),
        cloud_control("AWS::EFS::FileSystem", FileSystemTags=PAIRS),
        change("google_storage_bucket", labels={"teardown": "approved"}),
    ]
    assert refused(monkeypatch, "no-teardown-tag", lacking + tagged) == lacking


def test_another_tenants_tag_is_seen_through_cloud_control():
    with refusal("other-tenant"):
        gate(cloud_control("AWS::S3::Bucket", Tags=[*PAIRS, {"Key": "tenant", "Value": "globex"}]))


def test_an_ordinary_module_needs_no_additions():
    types = """aws_vpc aws_subnet aws_route aws_route_table_association aws_nat_gateway aws_eip aws_iam_role
    aws_iam_role_policy_attachment aws_security_group aws_vpc_security_group_ingress_rule random_password
    null_resource terraform_data time_sleep tls_private_key aws_route53_record aws_lb aws_lb_listener
    aws_acm_certificate aws_db_subnet_group aws_ecs_service aws_lambda_permission awscc_ec2_vpc"""
    gate(*map(change, types.split()), cloud_control("AWS::EC2::VPCEndpoint"), cloud_control("AWS::IAM::Role"))


def test_a_team_adds_to_the_list_and_that_lifts_nothing_else():
    gate(change("postgresql_role"), holds_no_data=("postgresql_role",))
    for resource, reason in (
        (change("aws_s3_bucket_policy", bucket="kept"), "retained-in-plan"),
        (change("aws_kms_key"), "key-in-plan"),
    ):
        with refusal(reason):
            gate(resource, holds_no_data=(resource["type"],))
    with pytest.raises(ValueError, match="whole resource types"):
        Workspace(Path(), holds_no_data=("aws_*",))


def test_what_cannot_be_tagged_goes_only_with_a_tagged_parent_in_the_plan(monkeypatch):
    parents = [change(kind, arn=name, **TAGGED) for name, kind in PARENTS.items()]
    parents += [change("x_store", id="s", **TAGGED), change("x_store_rule", store="s")]
    others = [
        change("aws_docdb_cluster_snapshot", db_cluster_identifier="docs"),
        change("aws_dynamodb_global_table", name="rows"),
        change("aws_dynamodb_table_item", table_name="rows", region="eu-west-1"),
        change("aws_s3_bucket_logging", bucket="another", target_bucket="files"),
        change("aws_s3_object", bucket="files", tags={}),
    ]
    assert refused(monkeypatch, "no-teardown-tag", parents + PARTS + others) == others
    untagged = [change(kind, arn=name) for name, kind in PARENTS.items()]
    assert refused(monkeypatch, "no-teardown-tag", untagged + PARTS) == untagged + PARTS


def test_a_retained_resource_keeps_its_parts_and_not_what_only_uses_it(monkeypatch):
    retained = [*PARENTS, KEY]
    parts = [
        *PARTS,
        change("aws_s3_object", bucket="files", key="a", **TAGGED),
        change("aws_s3_object", arn="arn:aws:s3:::files/a", **TAGGED),
        change("aws_s3_bucket_versioning", bucket="hand-off"),
        change("aws_kms_alias", target_key_id="k"),
        change("aws_kms_grant", key_id=KEY),
        change("aws_kms_key_policy", key_id="k"),
        change("aws_rds_cluster_instance", cluster_identifier="docs", **TAGGED),
        change("aws_rds_shard_group", db_cluster_identifier="docs", **TAGGED),
        change("awscc_rds_db_instance", db_cluster_identifier="docs", tags=LOWER_PAIRS),
        change("aws_appautoscaling_target", resource_id="table/rows"),
        change("awscc_logs_log_group", arn=arn("logs", "log-group:/acme:*"), tags=LOWER_PAIRS),
        cloud_control("AWS::S3::Bucket", Arn="arn:aws:s3:::files", Tags=PAIRS),
    ]
    users = [
        change("aws_db_instance", kms_key_id=KEY, snapshot_identifier="final", db_name="main", **TAGGED),
        change("awscc_rds_db_instance", source_db_instance_identifier="main", tags=LOWER_PAIRS),
        change("aws_db_snapshot", db_instance_identifier="main", **TAGGED),
        change("aws_db_snapshot_copy", source_db_snapshot_identifier=SNAPSHOT, **TAGGED),
        change("aws_ebs_volume", snapshot_id="snap-1", kms_key_id=KEY, **TAGGED),
        change("aws_iam_role_policy", role="files", policy='{"Resource": "arn:aws:s3:::files"}'),
        change("aws_s3_bucket", arn="arn:aws:s3:::files-2", **TAGGED),
        change("aws_s3_bucket_logging", bucket="files-2", target_bucket="files"),
        change("aws_s3_object", bucket="files-2", key="files", kms_key_id=KEY, **TAGGED),
        change("aws_cloudwatch_log_group", arn=arn("logs", "log-group:/acme/web"), **TAGGED),
        change("aws_cloudwatch_event_target", arn=arn("sqs", "jobs")),
        change("aws_lambda_function", s3_bucket="files", kms_key_arn=KEY),
        change("aws_kms_ciphertext", key_id="k"),
        change("aws_volume_attachment", volume_id="vol-1"),
        change("terraform_data", input="arn:aws:s3:::files"),
    ]
    assert refused(monkeypatch, "retained-in-plan", parts + users, retained=retained) == parts
    # These stand-ins have no ARN, and that is the last reason of all.
    assert refused(monkeypatch, "unseen-data", users, retained=retained) == users[:5]

    def doing(*actions):
        return [each | {"change": each["change"] | {"actions": actions}} for each in parts]

    replaced = doing("delete", "create")
    assert refused(monkeypatch, "retained-in-plan", replaced, retained=retained, kind="change") == replaced
    assert refused(monkeypatch, None, doing("forget"), retained=retained, kind="change") == []


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (
            'deny contains sprintf("%s: %v", [r.address, r.change]) if some r in input.resource_changes',
            "policy",
        ),
        ("deny contains r if some r in input.resource_changes", "policy"),
        ("deny contains to_number(r.change.before.key) if some r in input.resource_changes", "no-gate"),
        (None, "no-teardown-tag"),
    ],
)
def test_no_refusal_names_an_object(tmp_path, rule, reason):
    name, tags = "hr/dismissal of Zoë.pdf", TAGGED if rule else {}
    stored = change("aws_s3_object", key=name, id=f"b/{name}", arn=f"arn:aws:s3:::b/{name}", **tags)
    (tmp_path / "theirs.rego").write_text(f"package lastrites.gate\n{rule}")
    with pytest.raises(RefusedError) as caught:
        gate(stored | {"address": 'aws_s3_object.f["dismissal"]'}, policies=(tmp_path / "theirs.rego",))
    assert caught.value.reason == reason
    assert not any(word in str(caught.value) for word in ("dismissal", "Zo"))


def test_data_in_any_of_the_tenants_accounts_may_go(monkeypatch):
    accounts = (TENANT.account_id, "444455556666", "777788889999")
    databases = [change("aws_db_instance", arn=DATABASE % each, **TAGGED) for each in accounts]
    tenant = replace(TENANT, more_account_ids=accounts[1:2])
    assert refused(monkeypatch, "other-account", databases, tenant=tenant) == databases[2:]


def entry(resource, name="it", depends_on=()):
    address = f"{resource['type']}.{name}"
    return StateEntry("", address, address, resource["type"], resource["change"]["before"], depends_on, False)


def test_a_destroy_leaves_every_key_of_the_tenants_with_its_replicas_and_parts():
    primary = arn("kms", "key/mrk-1")
    replica, far = (primary.replace("us-east-1", region) for region in ("eu-west-1", "eu-north-1"))
    tenant = replace(TENANT, more_key_arns=(primary,), transit=TransitKey("transit", "cell"))
    kept = [
        change("aws_kms_key", arn=KEY),
        change("aws_kms_key", arn=primary),
        change("aws_kms_replica_key", arn=replica, primary_key_arn=primary),
        change("aws_kms_alias", target_key_id="mrk-1", region="eu-west-1"),
        change("aws_kms_key_policy", key_id="mrk-1", region="ap-south-1"),
        change("aws_kms_grant", key_id=far, region="eu-north-1"),
        change("vault_mount", path="transit", type="transit"),
        change("vault_transit_secret_backend_key", backend="transit/", name="cell"),
        change("vault_generic_endpoint", path="transit/keys/cell/config"),
        change("aws_s3_bucket", arn="arn:aws:s3:::states"),
        change("aws_s3_object", bucket="kept", key="a"),
    ]
    others = [
        change("aws_kms_key", arn=arn("kms", "key/mrk-2")),
        change("aws_kms_key", arn=KEY.replace("us-east-1", "eu-west-1")),
        change("aws_kms_replica_key", arn=replica.replace(TENANT.account_id, "444455556666")),
        change("aws_kms_alias", target_key_id="mrk-2"),
        change("vault_transit_secret_backend_key", backend="transit", name="cell-2"),
        change("vault_generic_endpoint", path="transit/keys/cell-2"),
        change("aws_db_instance", kms_key_id=replica),
    ]
    entries = [entry(each, f"n{number}") for number, each in enumerate(kept + others)]
    selection = policy.select_for_destroy(entries, tenant, WORKSPACE, print)
    assert (selection.kept, selection.deleted) == (entries[: len(kept)], entries[len(kept) :])


@pytest.mark.parametrize("kind", ["aws_s3_bucket", "aws_kms_key"])
def test_data_or_a_key_is_not_left_behind_only_because_what_stays_depends_on_it(kind):
    logging = change("aws_s3_bucket_logging", bucket="kept")
    entries = [
        entry(logging, depends_on=[f"{kind}.it", "aws_iam_role.it"]),
        entry(change("aws_iam_role")),
        entry(change("aws_kms_key", arn=KEY), "cmk"),
        entry(change(kind, arn=BUCKET)),
    ]
    with refusal("kept-depends-on-data", match=rf": {kind}\.it\. These .*: aws_s3_bucket_logging\.it$"):
        policy.select_for_destroy(entries, TENANT, WORKSPACE, print)


def stack(*types, more=""):
    resources = "".join(f"  R{number}:\n    Type: {name}\n" for number, name in enumerate(types))
    return change("aws_cloudformation_stack", template_body=f"{more}Resources:\n{resources}", **TAGGED)


def test_data_that_the_registers_gate_would_not_see_is_refused(monkeypatch):
    unseen = [
        stack("AWS::IAM::Role", "AWS::S3::Bucket"),
        stack("AWS::IAM::Role", "Custom::Database"),
        stack("AWS::IAM::Role", "AWS::Acme::Store::MODULE"),
        stack("AWS::IAM::Role", more="Transform: MakesBuckets\n"),
        stack(),
        change("aws_cloudformation_stack", template_url="https://templates.example/a", **TAGGED),
        change("aws_servicecatalog_provisioned_product", arn=arn("servicecatalog", "stack/a"), **TAGGED),
        change("awscc_ec2_instance", id="i-1", tags=LOWER_PAIRS),
        cloud_control("AWS::EC2::Instance", Tags=PAIRS),
        change("awscc_rds_db_cluster", id="main", tags=LOWER_PAIRS),
        change("awscc_ec2_volume", tags=LOWER_PAIRS),
    ]
    seen = [
        stack("AWS::IAM::Role", more="Vpc: AWS::EC2::VPC::Id\nName: {Fn::Sub: AWS::Region}\n"),
        change("awscc_ec2_volume", id="vol-2", tags=LOWER_PAIRS),
        change("aws_instance", arn=arn("ec2", "instance/i-1"), **TAGGED),
        change("aws_s3_bucket", arn=BUCKET, **TAGGED),
        change("aws_s3_bucket_policy", bucket="uploads"),
        change("aws_emr_cluster"),
    ]
    assert refused(monkeypatch, "unseen-data", unseen + seen, holds_no_data=("aws_emr_cluster",)) == unseen


def test_an_instance_does_not_take_a_retained_volume_with_it(monkeypatch):
    instances = [
        change(
            "aws_instance",
            arn=arn("ec2", "instance/i-1"),
            ebs_block_device=[{"volume_id": "vol-1", "delete_on_termination": goes}],
            **TAGGED,
        )
        for goes in (True, False)
    ]
    retained = ["arn:aws:ec2:us-east-1::volume/vol-1"]
    assert refused(monkeypatch, "retained-in-plan", instances, retained=retained) == instances[:1]


def update(kind, before, unknown=None, **changed):
    made = change(kind, "update", before | changed, **before)
    made["change"]["after_unknown"] = unknown or {}
    return made


def test_a_change_may_tag_what_is_retained_and_not_alter_it(monkeypatch):
    ours = {"tenant": "acme"}
    bucket, key = {"arn": "arn:aws:s3:::files", "tags": ours, "acl": None}, {"arn": KEY, "policy": "a"}
    altered = [
        update("aws_kms_key", key, policy="b"),
        update("aws_kms_alias", {"target_key_id": "k"}, target_key_id="another"),
        update("aws_kms_alias", {"target_key_id": "another"}, target_key_id="k"),
        update("aws_s3_bucket", bucket, acl="public-read"),
        update("aws_s3_bucket", bucket, {"acl": True}),
        update("aws_s3_bucket", bucket, tags={}),
        update("aws_s3_bucket", bucket, tags=ours | {"stage": "live"}),
        update("aws_s3_bucket_public_access_block", {"bucket": "files", "block": True}, block=False),
        update(
            "aws_db_snapshot", {"db_snapshot_arn": SNAPSHOT, "shared_accounts": []}, shared_accounts=["all"]
        ),
        update("aws_db_instance", {"arn": arn("rds", "db:main"), "retention": 7}, retention=0),
        change("aws_s3_bucket_lifecycle_configuration", "create", {"bucket": "files"}),
        change("aws_kms_grant", "create", {"key_id": KEY}),
        change("aws_secretsmanager_tag", "create", {"secret_id": SECRET, "key": "tenant", "value": "globex"}),
    ]
    harmless = [
        update("aws_kms_key", key, {"tags": {}}, tags=ours, description="kept", bypass_check=False),
        update("aws_s3_bucket", bucket, tags=ours | {"teardown": "approved"}, force_destroy=True),
        update("aws_s3_bucket_policy", {"bucket": "uploads", "policy": "a"}, policy="b"),
        change("aws_secretsmanager_tag", "create", {"secret_id": SECRET, "key": "teardown", "value": "yes"}),
        change("aws_db_snapshot", "create", {"db_instance_identifier": "main", "tags": None}),
    ]
    assert (
        refused(monkeypatch, "retained-changed", altered + harmless, retained=PARENTS, kind="change")
        == altered
    )
