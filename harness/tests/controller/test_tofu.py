"""Real OpenTofu, on its built-in `terraform_data`, which needs no provider. The drill covers the AWS one."""

import json
import os
import signal
import subprocess
import sys

import msgspec
import pytest
from msgspec.structs import replace

from lastrites.config.workspace import Workspace
from lastrites.controller.tofu import TofuDestroyer
from lastrites.controller.tofu_cli import Tofu
from lastrites.controller.tofu_plan import (
    ChangeDetail,
    ResourceChange,
    ShownPlan,
    TofuState,
    read,
    redacted_changes,
)
from lastrites.errors import UnavailableError
from lastrites.model.approvals import Terms
from lastrites.model.messages import PlannedChange
from lastrites.model.scope import Scope
from lastrites.model.tenant import Control, Tenant
from lastrites.records import sha256_hex
from tests.support.cli import wait_until
from tests.support.saga import refusal

ENVIRONMENT = {"PATH": os.defpath}
MODULE = """
resource "terraform_data" "each" {
  for_each = toset(["one", "two ü"])
  input    = "%s"
}
resource "terraform_data" "last" {
  provisioner "local-exec" {
    when    = destroy
    command = "touch reached; while test -e wait; do sleep 0.05; done; test ! -e fail"
  }
}
"""
SECRET = "correct-horse"
KEY = "arn:aws:kms:us-east-1:111122223333:key/k"
TENANT = Tenant("acme", "111122223333", KEY, Scope(tags={"tenant": "acme"}), Control(KEY, "control"))


@pytest.fixture
def workspace(tmp_path):
    made = Workspace(tmp_path / "a module")
    made.directory.mkdir()
    edit(made, SECRET)
    by_hand(made, "apply", "-auto-approve")
    return made


@pytest.fixture
def destroyer(workspace, tmp_path):
    return TofuDestroyer(workspace, tmp_path / "private", ENVIRONMENT)


def edit(workspace, value):
    (workspace.directory / "main.tf").write_text(MODULE % value)


def by_hand(workspace, *arguments):
    return Tofu(workspace, workspace.directory.parent / "by-hand", ENVIRONMENT).run(*arguments, capture=True)


def test_the_digest_is_the_files_and_no_secret_leaves_the_private_folder(destroyer, tenant, capfd):
    plan = destroyer.plan(tenant, "destroy")
    file = destroyer.plan_file(plan)
    assert plan.digest == sha256_hex(file.read_bytes())
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert len(plan.changes) == 3
    assert set(plan.changes) == set(destroyer.preview(tenant))
    assert SECRET in (file.parent / "tofu.log").read_text()
    assert SECRET not in msgspec.json.encode(plan).decode() + "".join(capfd.readouterr())


def test_a_file_swapped_after_the_check_is_not_the_one_applied(workspace, destroyer, tenant):
    edit(workspace, "reviewed")
    plan = destroyer.plan(tenant, "change")
    with destroyer.checked(tenant, plan) as apply:
        other = workspace.directory / "other"
        by_hand(workspace, "plan", "-destroy", f"-out={other}")
        destroyer.plan_file(plan).write_bytes(other.read_bytes())
        apply()
    assert b"reviewed" in by_hand(workspace, "state", "pull")


def test_a_plan_that_is_swapped_missing_or_stale_is_refused(workspace, destroyer, tenant):
    plan = destroyer.plan(tenant, "destroy")
    edit(workspace, "changed")
    by_hand(workspace, "apply", "-auto-approve")
    file = destroyer.plan_file(plan)
    for reason, then in (
        ("stale-plan", lambda: file.write_bytes(b"")),
        ("swapped-plan", file.unlink),
        ("no-plan", str),
    ):
        with refusal(reason), destroyer.checked(tenant, plan):
            pass
        then()


def test_a_change_counts_as_applied_only_once_the_state_has_moved_and_nothing_is_left(
    workspace, destroyer, tenant
):
    edit(workspace, "reviewed")
    plan = destroyer.plan(tenant, "change")
    edit(workspace, SECRET)
    assert not destroyer.is_applied(tenant, plan)
    edit(workspace, "reviewed")
    by_hand(workspace, "apply", "-auto-approve", '-target=terraform_data.each["one"]')
    assert not destroyer.is_applied(tenant, plan)
    by_hand(workspace, "apply", "-auto-approve")
    assert destroyer.is_applied(tenant, plan)


def test_the_gate_runs_again_at_apply(workspace, tenant, tmp_path):
    policy = tmp_path / "gate.rego"
    policy.write_text("package lastrites.gate\ndeny := set()")
    destroyer = TofuDestroyer(replace(workspace, policies=(policy,)), tmp_path, ENVIRONMENT)
    plan = destroyer.plan(tenant, "destroy")
    policy.write_text('package lastrites.gate\ndeny := {"a change freeze"}')
    with refusal("policy"), destroyer.checked(tenant, plan):
        pass


def test_a_real_replacement_is_refused_as_a_change(workspace, destroyer, tenant):
    by_hand(workspace, "taint", 'terraform_data.each["one"]')
    with refusal("change-destroys"):
        destroyer.plan(tenant, "change")


def test_options_in_the_environment_do_not_narrow_the_plan(workspace, tenant, tmp_path):
    environment = ENVIRONMENT | {"TF_CLI_ARGS_plan": "-target=terraform_data.last", "TF_WORKSPACE": "other"}
    assert len(TofuDestroyer(workspace, tmp_path, environment).plan(tenant, "destroy").changes) == 3


def test_a_workspace_with_no_state_is_not_taken_for_a_destroyed_one(workspace, destroyer, tenant):
    state = workspace.directory / "terraform.tfstate"
    state.write_text('{"version": 4, "lineage": "made-by-init", "serial": 1, "resources": []}')
    with refusal("no-state", match="never held"):
        destroyer.plan(tenant, "destroy")
    state.unlink()
    with refusal("no-state"):
        destroyer.plan(tenant, "destroy")


def test_a_program_that_is_missing_or_fails_is_reported_without_its_output(
    workspace, destroyer, tenant, tmp_path
):
    with pytest.raises(UnavailableError, match="could not be run"):
        TofuDestroyer(replace(workspace, program="no-such-tofu"), tmp_path, ENVIRONMENT).preview(tenant)
    (workspace.directory / "bad.tf").write_text(f'locals {{ a = tonumber("{SECRET}") }}')
    with pytest.raises(UnavailableError, match="`tofu plan` failed") as caught:
        destroyer.plan(tenant, "change")
    assert SECRET not in f"{caught.value} {caught.value.hint}"


def test_nothing_that_exists_is_reconciled_away(bench, destroyer):
    bench.rewire(destroyer=destroyer)
    bench.reach("destroy-plan")
    assert bench.step("reconcile").reason == "needs-statement"
    assert bench.state("reconcile").reason == "nothing-to-reconcile"
    assert len(destroyer.preview(bench.tenant)) == 3


def test_a_destroy_plan_is_not_applied_as_a_change(bench, destroyer):
    bench.rewire(destroyer=destroyer)
    bench.reach("destroy-plan")
    approval = bench.approved(Terms.of_plan("change", bench.tenant, bench.step("destroy-plan").plan.digest))
    assert bench.step("change", approval).reason == "not-a-change-plan"
    assert len(destroyer.preview(bench.tenant)) == 3


APPLY = """
import sys, msgspec
from pathlib import Path
from lastrites.model.tenant import Tenant
from lastrites.config.workspace import Workspace
from lastrites.controller.tofu import TofuDestroyer
from lastrites.model.messages import Plan
tenant, plan = msgspec.json.decode(sys.argv[1], type=tuple[Tenant, Plan])
destroyer = TofuDestroyer(Workspace(Path(sys.argv[2])), Path(sys.argv[3]), {"PATH": "/usr/bin:/bin"})
with destroyer.checked(tenant, plan) as apply:
    apply()
"""


@pytest.mark.parametrize("fails", [False, True])
def test_an_apply_outlives_a_killed_runner_and_the_next_one_waits_for_it(
    workspace, destroyer, tenant, tmp_path, fails
):
    plan, directory = destroyer.plan(tenant, "destroy"), workspace.directory
    for name in ("wait", "fail") if fails else ("wait",):
        (directory / name).touch()
    arguments = (msgspec.json.encode((tenant, plan)), directory, tmp_path / "private")
    with subprocess.Popen([sys.executable, "-c", APPLY, *arguments]) as runner:
        try:
            wait_until((directory / "reached").exists)
            runner.send_signal(signal.SIGKILL)
        finally:
            release = subprocess.Popen(["sh", "-c", "sleep 0.3; rm wait"], cwd=directory)
    with release:
        assert destroyer.is_applied(tenant, plan) != fails
    if fails:
        with refusal("stale-plan"), destroyer.checked(tenant, plan):
            pass


@pytest.mark.parametrize(
    "shown",
    [
        "",
        {},
        {"format_version": "1.0", "values": {}},
        {"format_version": "2.0", "planned_values": {}},
        {"format_version": "1.2", "planned_values": {}, "errored": True},
        {"format_version": "1.2", "planned_values": {}, "resource_changes": [{"address": "a"}]},
    ],
)
def test_what_is_not_a_whole_plan_never_reaches_the_gate(shown):
    with refusal("no-plan"):
        read(json.dumps(shown).encode(), ShownPlan, "no-plan")


def test_a_moved_resource_is_not_taken_for_deleted():
    moved = ResourceChange("a.new", "managed", "a", ChangeDetail(["delete"]), "a.old")
    assert ShownPlan("1.2", {}, [moved]).omitted_addresses(["a.old", "a.gone"]) == ["a.gone"]


def test_an_objects_name_stays_out_of_the_evidence():
    before = {"arn": "arn:aws:s3:::files/payroll.csv"}
    resource = ResourceChange(
        'aws_s3_object.f["payroll.csv"]', "managed", "aws_s3_object", ChangeDetail(["delete"], before)
    )
    (kept,) = redacted_changes([resource], TENANT)
    assert (kept.resource, kept.address) == ("arn:aws:s3:::files", "aws_s3_object.f[...1]")


@pytest.mark.parametrize("index", ['["payslip.pdf"]', r'["a\"].b[\"payslip\\"]'])
def test_every_string_index_becomes_a_number_though_no_object_is_left(index):
    addresses = [
        f"module.files{index}.time_sleep.wait[0]",
        f"terraform_data.a{index}",
        'terraform_data.a["z"]',
    ]
    assert [
        each.address for each in redacted_changes([deletion("x", each) for each in addresses], TENANT)
    ] == [
        "module.files[...1].time_sleep.wait[0]",
        "terraform_data.a[...1]",
        "terraform_data.a[...2]",
    ]


def deletion(kind, address="a.b", **before):
    return ResourceChange(address, "managed", kind, ChangeDetail(["delete"], before))


def test_an_arn_is_left_out_if_it_names_an_object_and_the_witness_does_not_need_it():
    parameter, role = "arn:aws:ssm:us-east-1:1:parameter/sums/", "arn:aws:iam::1:role/web"
    changes = redacted_changes(
        [
            deletion("aws_lakeformation_resource", arn="arn:aws:s3:::files/hr/letter.pdf"),
            deletion("aws_ssm_parameter", 'a.b["hr/letter.pdf"]', arn=f"{parameter}hr/letter.pdf"),
            deletion("aws_ssm_parameter", arn=f"{parameter}logs"),
            deletion("aws_s3_object", key="logs"),
            deletion("aws_s3_bucket", 'a.b["logs"]', arn="arn:aws:s3:::acme-logs"),
            deletion("aws_iam_role", 'a.b["web"]', arn=role),
        ],
        TENANT,
    )
    assert [each.resource for each in changes] == [
        "a.b",
        "a.b[...1]",
        "a.b",
        "a.b",
        "arn:aws:s3:::acme-logs",
        role,
    ]


def test_the_lead_can_look_an_index_up_and_a_plan_that_0_1_0_listed_still_applies(destroyer, tenant):
    plan = destroyer.plan(tenant, "destroy")
    assert '"' not in "".join(each.address for each in plan.changes)
    assert '[...1] is ["one"]' in (destroyer.plan_file(plan).parent / "tofu.log").read_text()
    names = ('terraform_data.each["one"]', 'terraform_data.each["two"]', "terraform_data.last")
    plan = replace(plan, changes=tuple(PlannedChange("delete", name, name) for name in names))
    with destroyer.checked(tenant, plan) as apply:
        apply()
    assert destroyer.is_applied(tenant, plan)


def test_what_was_deleted_by_hand_is_named_without_its_index(destroyer, tenant, monkeypatch):
    monkeypatch.setattr(ShownPlan, "omitted_addresses", lambda *_: ['aws_s3_object.f["hr/letter.pdf"]'])
    with refusal("unreconciled", match=r"aws_s3_object\.f\[\.\.\.1\]$"):
        destroyer.plan(tenant, "destroy")


@pytest.mark.parametrize(
    ("kind", "attributes", "must_be_empty"),
    [
        ("aws_s3_bucket", {"force_destroy": False}, True),
        ("aws_s3_bucket", {"force_destroy": None}, True),
        ("aws_s3_bucket", {"force_destroy": True}, False),
        ("aws_backup_vault", {}, True),
        ("aws_backup_vault", {"force_destroy": True}, False),
        ("aws_ecr_repository", {"force_delete": True}, False),
        ("awscc_s3_bucket", {}, True),
        ("aws_cloudcontrolapi_resource", {"type_name": "AWS::S3::Bucket", "properties": "{}"}, True),
        ("aws_s3_object", {"force_destroy": False}, False),
    ],
)
def test_a_deletion_says_whether_the_resource_must_be_empty(kind, attributes, must_be_empty):
    resource = {"mode": "managed", "type": kind, "name": "it", "instances": [{"attributes": attributes}]}
    state = msgspec.convert({"lineage": "l", "serial": 2, "resources": [resource]}, TofuState)
    deletions = [each.planned_to("delete") for each in state.entries()]
    assert redacted_changes(deletions, TENANT)[0].must_be_empty == must_be_empty
    assert not redacted_changes(deletions, TENANT, "forget")[0].must_be_empty


def test_a_bucket_made_through_cloud_control_is_listed_by_its_arn():
    made = deletion("aws_cloudcontrolapi_resource", properties='{"Arn": "arn:aws:s3:::files"}')
    assert redacted_changes([made], TENANT)[0].resource == "arn:aws:s3:::files"
