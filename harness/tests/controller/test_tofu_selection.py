"""A destroy that leaves something, with real OpenTofu. A `terraform_data` is retained by giving it an ARN."""

import json
import os

import msgspec
import pytest
from msgspec.structs import replace

from lastrites.config.workspace import Workspace
from lastrites.controller.tofu import TofuDestroyer
from lastrites.controller.tofu_cli import Tofu
from lastrites.controller.tofu_plan import TofuState
from lastrites.controller.tofu_selection import Selection, select
from tests.support.saga import refusal

ENVIRONMENT = {"PATH": os.defpath}
KEPT = "arn:aws:s3:::kept-%s"
MODULE = r"""
resource "terraform_data" "role" {}
resource "terraform_data" "key" {
  input = terraform_data.role.id
  lifecycle { prevent_destroy = true }
}
resource "terraform_data" "bucket" {
  for_each = toset(["kept", "ü \"$${x}\" %%{y}\\\n\u0010"])
  input    = terraform_data.key.id
}
module "store" {
  source   = "./store"
  for_each = toset(["kept", "other"])
}
"""
STORE = """
resource "terraform_data" "bucket" {}
resource "terraform_data" "setting" { input = terraform_data.bucket.id }
"""


@pytest.fixture
def tenant(tenant):
    return replace(tenant, retained=(KEPT % "bucket", KEPT % "setting"))


@pytest.fixture
def workspace(tmp_path, tenant):
    made = Workspace(tmp_path / "module")
    (made.directory / "store").mkdir(parents=True)
    (made.directory / "main.tf").write_text(MODULE)
    (made.directory / "store" / "main.tf").write_text(STORE)
    tofu = Tofu(made, tmp_path / "by-hand", ENVIRONMENT)
    tofu.run("init")
    tofu.run("apply", "-auto-approve")
    file = made.directory / "terraform.tfstate"
    state = json.loads(file.read_text())
    arns = {
        (None, "key", None): tenant.key_arn,
        (None, "bucket", "kept"): KEPT % "bucket",
        ('module.store["kept"]', "setting", None): KEPT % "setting",
    }
    for resource in state["resources"]:
        for each in resource["instances"]:
            if arn := arns.get((resource.get("module"), resource["name"], each.get("index_key"))):
                each["attributes"]["id"] = arn
    file.write_text(json.dumps(state))
    return made


@pytest.fixture
def destroyer(workspace, tmp_path):
    return TofuDestroyer(workspace, tmp_path / "private", ENVIRONMENT)


def addresses(plan, action):
    return {each.address.replace("terraform_data.", "") for each in plan.changes if each.action == action}


def test_it_deletes_all_but_what_is_kept_and_what_that_depends_on(destroyer, tenant):
    plan = destroyer.plan(tenant, "destroy")
    stays = {"role", "key", "bucket[...1]", "module.store[...1].bucket", "module.store[...1].setting"}
    goes = {"bucket[...3]", "module.store[...2].bucket", "module.store[...2].setting"}
    assert (addresses(plan, "keep"), addresses(plan, "delete")) == (stays, goes)
    assert set(plan.changes) == set(destroyer.preview(tenant))
    assert not destroyer.is_applied(tenant, plan)

    with (
        refusal("stale-plan", match="no longer retained"),
        destroyer.checked(replace(tenant, retained=()), plan),
    ):
        pass
    with destroyer.checked(tenant, plan) as apply:
        apply()
    assert destroyer.is_applied(tenant, plan)
    assert not destroyer.is_applied(replace(tenant, retained=()), plan)
    kept_less = replace(plan, changes=plan.changes[:-1])
    assert not destroyer.is_applied(tenant, kept_less), "more was retained after that plan"

    again = destroyer.plan(tenant, "destroy")
    assert (addresses(again, "keep"), addresses(again, "delete")) == (stays, set())


def test_the_gate_refuses_what_is_kept_if_the_program_plans_it_anyway(destroyer, tenant, monkeypatch):
    monkeypatch.setattr(Selection, "options", ['-target=module.store["kept"].terraform_data.bucket'])
    with refusal("retained-in-plan", match=r"module\.store\[\.\.\.1\]\.terraform_data\.setting$"):
        destroyer.plan(tenant, "destroy")


def test_a_resource_is_one_target_unless_some_of_it_stays():
    def resource(name, *instances):
        return {"mode": "managed", "type": "a", "name": name, "instances": instances}

    resources = [
        resource("split", {"index_key": 0}, {"index_key": 0, "deposed": "old"}, {"index_key": 1}),
        resource("objects", *({"index_key": f"hr/{number}.pdf"} for number in range(3))),
    ]
    entries = msgspec.convert({"lineage": "l", "serial": 2, "resources": resources}, TofuState).entries()
    selection = select(entries, {entries[0]})
    assert selection.options == ["-target=a.objects", "-target=a.split[1]"]
    assert selection.dependencies == [entries[1]]
    assert select(entries, set()).options == []
