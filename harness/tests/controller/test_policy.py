"""The Rego gate, run by OPA."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from lastrites.config.workspace import StateObject, TeardownTag, Workspace
from lastrites.controller import policy
from lastrites.model.scope import Scope
from lastrites.model.tenant import Control, Export, Location, Tenant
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
            change("aws_s3_bucket", **TAGGED),
            change("aws_db_instance", arn=DATABASE % TENANT.account_id, **TAGGED),
            change("awscc_s3_bucket", tags=[{"key": "teardown", "value": "approved"}]),
            change("aws_vpc"),
            change("aws_kms_alias"),
            change("vault_mount", type="kv"),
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
    gate(change("aws_s3_bucket", tags={tag.key: "yes"}), teardown_tag=tag)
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
