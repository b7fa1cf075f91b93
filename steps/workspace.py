"""The tenant's OpenTofu workspace: its plans, the gate, and what goes wrong around them."""

from pytest_bdd import given, then, when

from lastrites.rehearsal.teardown import TeardownDay
from lastrites.runbook import dispatch, engine
from lastrites.runbook.steps import destroy

LATE_UPLOAD = "late-upload"
KEPT = {
    "aws_kms_key.cmk",
    "aws_kms_alias.cmk",
    "aws_s3_bucket.data",
    "aws_s3_bucket_policy.data",
    "aws_iam_role.auditor",
}


@given("a workspace whose resources carry the teardown tag")
def tagged(day: TeardownDay, tofu_environment: dict[str, str]) -> None:
    """Two buckets in a nested module, and a secret under the CMK. The state is in S3."""
    day.write_workspace(tofu_environment).add_teardown_tag()
    day.provision()


@given("a workspace whose resources lack the teardown tag")
def untagged(day: TeardownDay, tofu_environment: dict[str, str]) -> None:
    """As it would be while the tenant is live."""
    day.write_workspace(tofu_environment)
    day.provision()


@given("a workspace that also holds the CMK, the retained bucket and another key")
def holding_keys(day: TeardownDay, tofu_environment: dict[str, str]) -> None:
    """With the CMK's alias, the bucket's policy and a role that it names. The other key is the control's."""
    day.write_workspace(tofu_environment).add_teardown_tag()
    day.workspace.add_code("kept", "kept_override", "other_key")
    day.provision()


@when("the teardown tag is added to the workspace's code")
def tag_in_code(day: TeardownDay) -> None:
    """Nothing is applied, so the resources themselves still lack it."""
    day.workspace.add_teardown_tag()


@when("another tag is added to the workspace's code")
def other_tag_in_code(day: TeardownDay) -> None:
    """Nothing is applied."""
    day.workspace.add_teardown_tag(owner="finance")


@when("the workspace's code lets go of the other key")
def other_key_moved_out(day: TeardownDay) -> None:
    """A `removed` block takes the place of the key's resource."""
    day.workspace.remove_code("other_key")
    day.workspace.add_code("other_key_moved_out")


@when("someone applies another change to the workspace")
def applied_behind_our_back(day: TeardownDay) -> None:
    """Outside the controller."""
    other_tag_in_code(day)
    day.workspace.apply()


@when("a destroy plan is asked for")
def ask_for_plan(day: TeardownDay) -> None:
    """Whatever comes of it."""
    dispatch.attempt(day.runbook, "destroy-plan")


@when("a change is planned")
def plan_change(day: TeardownDay) -> None:
    """An ordinary plan of the workspace's code as it now is."""
    day.complete("change-plan")


@then("the plan deletes the workspace's resources, and nothing that is retained")
def plan_is_exact(day: TeardownDay) -> None:
    """Compares the plan with what the drill staged."""
    _require_plan(day, "destroy-plan", {("delete", arn) for arn in day.staged.to_delete})


@then("the plan lists what it leaves: the CMK, the retained bucket, their parts and what these depend on")
def plan_lists_what_stays(day: TeardownDay) -> None:
    """Each is a `keep` line of the plan that the approver signs."""
    listed = {str(change.address) for change in day.plan_of().changes if change.action == "keep"}
    assert listed == KEPT, f"the plan keeps {sorted(listed)}, not {sorted(KEPT)}"


@then("what the plan left is still there, and is all that the state holds")
def kept_is_there(day: TeardownDay) -> None:
    """KMS, S3 and IAM are asked for the alias, the policy and the role."""
    name = day.staged.name
    left = {entry.address for entry in day.stored_state().entries()}
    assert left == KEPT, f"the state holds {sorted(left)}, not {sorted(KEPT)}"
    aliased = day.aws.client("kms").describe_key(KeyId=f"alias/{name}-workspace")["KeyMetadata"]["Arn"]
    assert aliased == day.staged.key_arn, "the alias names another key"
    role = day.aws.client("iam").get_role(RoleName=f"{name}-auditor")["Role"]["Arn"]
    policy = day.aws.client("s3").get_bucket_policy(Bucket=f"{name}-data")["Policy"]
    assert role in policy, "the retained bucket's policy has changed"


@then("the plan deletes only that bucket")
def plan_has_shrunk(day: TeardownDay) -> None:
    """What the partial destroy deleted is no longer in it."""
    _require_plan(day, "destroy-plan", {("delete", day.uploads_arn)})


@then("the change destroys nothing")
def change_is_harmless(day: TeardownDay) -> None:
    """It does something, and only updates or forgets."""
    actions = {change.action for change in day.plan_of("change-plan").changes}
    assert actions, "the change does nothing"
    assert actions <= {"update", "forget"}, f"the change would {', '.join(sorted(actions))}"


@when("the change's plan is approved as a destroy")
def change_as_destroy(day: TeardownDay) -> None:
    """A proper request and approval, for the action `destroy` and that plan's digest."""
    day.request(destroy.terms_of(day.runbook, "destroy", day.plan_of("change-plan"))).require_done()
    day.approve().require_done()


@then("the change, approved as a change, is applied")
def apply_change(day: TeardownDay) -> None:
    """The state must move on, and every resource must still be there."""
    plan = day.plan_of("change-plan")
    day.approve_plan("change")
    day.complete("change")
    assert day.stored_state().version != plan.state, "the state has not changed"
    all_there(day)


@then("the workspace's state is as it was when the change was planned")
def state_untouched(day: TeardownDay) -> None:
    """Read from the state's object in S3."""
    assert day.stored_state().version == day.plan_of("change-plan").state, "the state has changed"


@when("the destroy is attempted")
def attempt_destroy(day: TeardownDay) -> None:
    """With the latest approval, whatever comes of it."""
    day.attempt("destroy")


@when("the destroy is attempted with no approval")
def attempt_unbound_destroy(day: TeardownDay) -> None:
    """With no approval request id at all."""
    dispatch.attempt_approved(day.runbook, "destroy", None)


@then("the workspace's resources are all still there")
def all_there(day: TeardownDay) -> None:
    """Each is asked of its own service."""
    assert day.remaining() == day.staged.to_delete, "a resource has been deleted"


@then("the plan, once approved, destroys the workspace")
def destroys(day: TeardownDay) -> None:
    """The witness must find its resources gone, and the retained ones still there."""
    day.complete("approve")
    day.complete("destroy")


@when("another destroy plan is put in the place of its file")
def swap(day: TeardownDay) -> None:
    """A real plan of the same workspace, which OpenTofu itself would apply."""
    reviewed = day.destroyer.plan_file(day.plan_of())
    reviewed.rename(reviewed.with_suffix(".reviewed"))
    day.workspace.tofu.run("plan", "-destroy", "-refresh=false", f"-out={reviewed}")


@then("with the reviewed file put back, the same approval destroys the workspace")
def swap_back(day: TeardownDay) -> None:
    """So the file, and nothing else, was what stopped it."""
    reviewed = day.destroyer.plan_file(day.plan_of())
    reviewed.with_suffix(".reviewed").replace(reviewed)
    day.complete("destroy")


@when("a late upload lands in a bucket that must be empty to be deleted")
def late_upload(day: TeardownDay) -> None:
    """The state does not change, so the plan stays fresh."""
    day.aws.client("s3").put_object(Bucket=day.workspace.uploads, Key=LATE_UPLOAD, Body=b"late")


@when("the late upload is removed")
def remove_upload(day: TeardownDay) -> None:
    """By hand."""
    day.aws.client("s3").delete_object(Bucket=day.workspace.uploads, Key=LATE_UPLOAD)


@then("the destroy fails, and only that bucket is left")
def partial(day: TeardownDay) -> None:
    """The controller must own up to it."""
    row = day.case.rows[-1]
    assert (row.result, row.reason) == ("failed", "step-failed"), (
        f"the destroy was {row.result}: {row.reason}"
    )
    assert day.remaining() == [day.uploads_arn], f"what is left is {day.remaining()}"


@when("someone deletes a bucket by hand")
def delete_by_hand(day: TeardownDay) -> None:
    """With S3's own API, so the state still lists it."""
    day.aws.client("s3").delete_bucket(Bucket=day.workspace.uploads)


@when("the lead reconciles the state, with a signed note")
def reconcile(day: TeardownDay) -> None:
    """The controller finds what is gone, and removes that from the state."""
    engine.record_statement(day.runbook, "reconcile", "The uploads bucket was deleted in the console.")


@then("the ledger has the note, and the state has forgotten only that bucket")
def reconciled(day: TeardownDay) -> None:
    """The note names the lead, and carries their signature."""
    notes = [row for row in day.case.rows if (row.step, row.result) == ("note", "done") and row.artifact]
    assert [row.person for row in notes] == [day.cast.lead.name], "the ledger lacks the lead's note"
    _require_plan(day, "reconcile", {("forget", day.uploads_arn)})


def _require_plan(day: TeardownDay, step: str, expected: set[tuple[str, str]]) -> None:
    planned = {(each.action, each.resource) for each in day.plan_of(step).changes if each.action != "keep"}
    assert planned == expected, f"the plan has {sorted(planned)}, not {sorted(expected)}"
