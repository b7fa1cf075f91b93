"""Three people, three home folders, real OpenTofu and OPA, against `lastrites sandbox`."""

import re
import shutil
from datetime import timedelta
from pathlib import Path

from lastrites.config.offboarding import load_tenant_file
from lastrites.config.workspace import Workspace
from lastrites.controller.tofu_cli import Tofu
from lastrites.model.messages import Plan
from lastrites.rehearsal.workspace import shared_provider
from lastrites.report.certificate import render_certificate
from lastrites.target.sandbox.controls import SandboxControls
from tests.support.cli import served_sandbox
from tests.support.office import WAITING, Office, printed_command

MODULE = """
terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
  backend "s3" {
    bucket                  = "STORE"
    key                     = "acme.tfstate"
    use_path_style          = true
    skip_metadata_api_check = true
  }
}
provider "aws" {
  s3_use_path_style       = true
  skip_metadata_api_check = true
}
import {
  to = aws_kms_key.cmk
  id = "KEY_ID"
}
resource "aws_kms_key" "cmk" {
  lifecycle { ignore_changes = all }
}
resource "aws_s3_bucket" "uploads" {
  depends_on    = [aws_kms_key.cmk]
  bucket        = "TENANT-uploads"
  force_destroy = true
  tags          = { tenant = "TENANT" }
}
resource "aws_s3_bucket" "logs" {
  bucket = "TENANT-logs"
  tags   = { teardown = "approved", tenant = "TENANT" }
}
"""


def test_the_example_file_is_valid():
    example = Path(__file__).parents[3] / "examples" / "tenant.toml"

    assert load_tenant_file(example).tenant.steps.terminate.undo == ("./billing", "reinstate", "acme")


def test_the_whole_runbook(forks, account_id, tmp_path):
    with served_sandbox(tmp_path / "sandbox.env") as (_, values):
        controls = SandboxControls.from_environment(values)
        office = Office(forks, controls.root_of(account_id), account_id, tmp_path)
        with shared_provider(office.aws, tmp_path / "provider") as environment:
            code = provision(office, environment)
            destroy_through_the_gate(office, code)
        ended = office.go_on()
        assert (ended.code, office.key_state) == (WAITING, "PendingDeletion"), ended.text
        assert printed_command(ended, "lastrites cosign")[-2:] == ["--config", "acme.toml"]
        cosign(office)
        controls.advance(timedelta(days=22))
        office.lead(*printed_command(ended, "lastrites confirm"), expect=0)
        office.apply(expect=0)
        last = office.bundle()

    verify = ("verify", last.folder.root, "--trust", "trust.toml")
    office.run("officer", *verify, "--require-destroyed", expect=0)
    office.run("officer", *verify, "--require-real", expect=1)
    (facts,) = last.cases.values()
    assert (facts.done["destroy"].basis, facts.unverified_approvals) == ("observed", ())
    assert facts.baseline.deleted == {"S3 object version": 1}
    (note,), (reconciled,) = office.rows("note"), office.rows("reconcile")
    forgotten = [change.address for change in last.load(reconciled.artifact, Plan).changes]
    assert (note.person, forgotten) == ("offboarding-lead", ["aws_s3_bucket.logs"])


def test_on_aws_itself_the_evidence_is_real_and_stays_so(office, controls):
    office.as_aws = True
    office.reach_the_shred()
    ended = office.apply(expect=0)
    assert "rehearsal" not in ended.text
    assert "Interim certificate" in render_certificate(office.bundle())
    controls.advance(timedelta(days=8))
    confirm = printed_command(ended, "lastrites confirm")

    office.as_aws = False
    assert "must go on that way" in office.apply(expect=2).text
    assert "only against AWS" in office.lead(*confirm, expect=2).text
    office.as_aws = True
    office.lead(*confirm, expect=0)

    last = office.bundle()
    demands = ("--require-real", "--require-destroyed")
    office.run("officer", "verify", last.folder.root, "--trust", "trust.toml", *demands, expect=0)
    words = " ".join(re.sub(r"(?s)<style>.*</style>|<[^>]*>", " ", render_certificate(last)).split())
    assert "rehearsal" not in words.lower()
    assert f"Certificate of cryptographic erase Tenant {office.name} · AWS account" in words
    assert "infrastructure destroyed" in words.partition("Steps only stated")[2]


def provision(office, environment):
    code = office.home / "infra" / "main.tf"
    code.parent.mkdir()
    module = MODULE.replace("STORE", office.store).replace("TENANT", office.name)
    code.write_text(module.replace("KEY_ID", office.key.rpartition("/")[2]))
    tofu = Tofu(Workspace(code.parent), office.folder / "engineer", environment)
    tofu.run("init")
    tofu.run("apply", "-auto-approve")
    office.put(f"{office.name}-uploads", "upload.bin", office.key)
    office.env["TF_REATTACH_PROVIDERS"] = environment["TF_REATTACH_PROVIDERS"]
    office.save(
        destroy_by_tag=None,
        workspace={"directory": "infra", "state": {"bucket": office.store, "key": "acme.tfstate"}},
        scope={"tags": {"tenant": office.name}},
        retained=[f"arn:aws:s3:::{bucket}" for bucket in (office.data, office.scratch)],
        contract=office.tenant["contract"] | {"deletion_deadline": office.today + timedelta(20)},
    )
    return code


def destroy_through_the_gate(office, code):
    uploads = f"arn:aws:s3:::{office.name}-uploads"
    lines = (f"delete  {uploads}", f"keep    {office.key}  (aws_kms_key.cmk)")
    previewed = office.lead("offboard", "acme.toml", expect=0).text
    assert all(line in previewed for line in lines)

    refused = office.apply(expect=WAITING)
    assert "the gate refuses" in refused.text
    code.write_text(code.read_text().replace("{ tenant =", '{ teardown = "approved", tenant ='))
    office.lead(*printed_command(refused, "lastrites offboard"), expect=WAITING)
    assert f"update  {uploads}" in office.approve(expect=0).text

    office.s3.delete_bucket(Bucket=f"{office.name}-logs")
    refused = office.apply(expect=WAITING)
    assert "deleted outside the workspace: aws_s3_bucket.logs" in refused.text
    office.lead(*printed_command(refused, "lastrites offboard attest"), expect=0)

    office.apply(expect=WAITING)
    shown = office.approve(expect=0).text
    assert all(line in shown for line in lines)
    assert [line.split()[0] for line in shown.splitlines() if "logs" in line] == ["already"], "only as gone"
    assert "done      destroy (observed)" in office.apply(expect=WAITING).text


def cosign(office):
    shutil.copytree(office.bundle().folder.root, office.folder / "officer" / "bundle")
    own = ("bundle", "--trust", "trust.toml", "--config", "acme.toml")
    status = ("offboard", "status", "acme.toml")
    assert printed_command(office.lead(*status), "lastrites cosign")
    office.run("officer", "cosign", *own, "--key", "officer.key", "--witness", input="accept\n", expect=0)
    office.run("officer", "verify", *own, "--require-cosign", expect=0)
    afterwards = office.lead(*status)
    assert not printed_command(afterwards, "lastrites cosign")
    office.lead(*printed_command(afterwards, "lastrites verify"), expect=0)
