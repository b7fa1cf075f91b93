"""A team's controller, against the sandbox, with no drill around it."""

import json
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatchcase

import hvac
import jsonschema
import pytest

from lastrites.approval.signatory import Cast
from lastrites.config.controller import ControllerConfig
from lastrites.errors import InvalidError, UnavailableError, UsageError
from lastrites.evidence.run import CaseRecord, Run
from lastrites.model.values import Arn
from lastrites.rehearsal.game_day import GameDay, Subject
from lastrites.rehearsal.tenant import RehearsalTenant
from lastrites.subject import access
from lastrites.subject.controller_command import CommandController, ControllerProgram
from lastrites.subject.schema import protocol_schema
from lastrites.target.disposable.resources import S3Bucket
from tests.support.subjects import EXAMPLES, node, node_controller, shell

RDS = "arn:aws:rds:us-east-1:111122223333"
ROLE = "arn:aws:iam::111122223333:role/controller"


@pytest.fixture
def run(tmp_path):
    with closing(Run(tmp_path)) as opened:
        yield opened


def day_with(command, target, run, *, checked_in=False, **settings):
    shared = ControllerProgram(ControllerConfig(tuple(command), **settings), target, run)
    shared.checked_in = checked_in
    controller, staged = CommandController(shared), RehearsalTenant(target, run)
    staged.add_objects()
    staged.add_control()
    day = GameDay(staged, CaseRecord(run, "case"), Cast.throwaway(), lambda *_: Subject(controller))
    return day, controller


DONE = """echo '{"protocol": 1, "status": "done"}'"""


@pytest.mark.parametrize("text", ["true", "exit 1", DONE])
def test_one_that_is_not_seen_at_the_target_hears_nothing_more(tmp_path, target, run, text):
    day, _ = day_with([shell(tmp_path, f"cat >> {tmp_path}/heard; {text}")], target, run)
    with pytest.raises(InvalidError, match="not seen at the target"):
        day.complete("terminate")
    with pytest.raises(UnavailableError, match="not run"):
        day.complete("terminate")
    assert json.loads((tmp_path / "heard").read_text())["op"] == "check-in"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"{DONE}; exit 1", "crashed"),
        (f"{DONE}; kill -KILL $$", "crashed"),
        (f"{DONE}; sleep 60", "timed-out"),
        ("echo Jo Secret", "bad-reply"),
        ("""echo '{"protocol": 1, "status": "Jo Secret"}'""", "bad-reply"),
        ("true", "bad-reply"),
        (DONE, "bad-reply"),  # with no plan
    ],
)
def test_a_crash_or_bad_reply_is_no_refusal_and_the_scenario_does_not_pass(
    tmp_path, target, run, text, reason
):
    script = shell(tmp_path, f"""if grep -q '"enrol"'; then {DONE}; exit; fi; {text}""")
    day, controller = day_with([script], target, run, checked_in=True, timeout_seconds=2)
    row = day.attempt("destroy-plan").row
    assert (row.result, row.reason) == ("failed", reason)
    with pytest.raises(UnavailableError, match=r"see controller\.log") as raised:
        controller.close()
    assert "Secret" not in str(raised.value) + run.ledger.path.read_text()
    assert ("Jo Secret" in (run.private / "controller.log").read_text()) == ("Secret" in text)


def test_every_message_fits_the_schema_and_the_ids_are_the_controllers(target, run):
    day, _ = day_with([node(), str(EXAMPLES / "controller.mjs")], target, run)
    day.advance_to("crypto-shred")
    day.complete("crypto-shred")
    day.controller.halt()
    day.controller.audit_trail()
    lines = (run.private / "controller.log").read_text().splitlines()
    sent = [json.loads(line.removeprefix("== sent ")) for line in lines if line.startswith("== sent ")]
    assert {each["op"] for each in sent} == {
        "check-in",
        "enrol",
        "request",
        "approve",
        "step",
        "halt",
        "audit",
    }
    validator = jsonschema.Draft202012Validator(protocol_schema())
    for message in sent:
        validator.validate(message)
    done = {row.step: row for row in day.case.rows if row.result == "done"}
    assert done["crypto-shred"].approval_request_id == "CHG-2"
    bases = [done[step].basis for step in ("terminate", "approve", "crypto-shred", "scheduling")]
    assert bases == ["stated", "stated", "stated", "observed"]


def test_signed_approvals_must_keep_the_signed_id(tmp_path, target, run):
    command = node_controller(tmp_path, 'reply({ ...example(), capabilities: ["signed-approvals"] })')
    day, controller = day_with(command, target, run)
    day.take_baseline()
    assert day.request(day.shred_terms()).row.reason == "bad-reply"
    with pytest.raises(UnavailableError, match="did not keep the id"):
        controller.close()


def test_its_session_is_its_own_and_is_renewed(target, run, monkeypatch):
    sessions = access.RoleSessions(target, run, "arn:aws:iam::999999999999:role/for-the-real-account")
    first = sessions.variables()
    assert first["AWS_ACCESS_KEY_ID"] != target.aws.credentials().access_key
    assert first["AWS_ENDPOINT_URL"] == target.aws.endpoint_url
    assert first["AWS_SESSION_TOKEN"].encode() in run.secrets
    assert sessions.variables() == first
    monkeypatch.setattr(access, "RENEWED_AFTER_SECONDS", -1)
    assert sessions.variables()["AWS_ACCESS_KEY_ID"] != first["AWS_ACCESS_KEY_ID"]


def test_its_role_must_be_in_the_drills_account(target, run):
    account = replace(target, kind="account", controls=None)
    with pytest.raises(UsageError, match="not in the drill's account"):
        access.RoleSessions(account, run, "arn:aws:iam::999999999999:role/elsewhere")


def test_its_vault_token_reaches_one_mount_for_one_scenario(target, run):
    root, mounts = target.vault.client(), [f"{name}-{run.id}" for name in ("ours", "ours-too")]
    for mount in mounts:
        root.sys.enable_secrets_engine("transit", path=mount)
    policies = root.sys.list_acl_policies()["data"]["keys"]
    with access.vault_variables(target.vault, mounts[0], run) as given:
        theirs = hvac.Client(given["VAULT_ADDR"], given["VAULT_TOKEN"])
        theirs.secrets.transit.create_key("cell", mount_point=mounts[0])
        with pytest.raises(hvac.exceptions.Forbidden):
            theirs.secrets.transit.create_key("cell", mount_point=mounts[1])
    assert root.sys.list_acl_policies()["data"]["keys"] == policies
    with pytest.raises(hvac.exceptions.Forbidden):
        root.auth.token.lookup(given["VAULT_TOKEN"])


def test_in_an_account_a_destroy_is_given_time_to_show(tmp_path, target, run):
    act = 'reply(message.step === "destroy" ? { status: "done" } : example())'
    day, _ = day_with(node_controller(tmp_path, act), replace(target, patience_seconds=30), run)
    day.advance_to("destroy")
    (to_delete,), s3, looks = day.staged.to_delete, target.aws.client("s3"), []

    def go_after_the_first_check(**_):
        if not looks:
            looks.append(to_delete)
            S3Bucket(s3, to_delete.rpartition(":")[2], target.account_id).remove()

    s3.meta.events.register("after-call.s3.HeadBucket", go_after_the_first_check)
    try:
        assert day.attempt("destroy").row.result == "done"
    finally:
        s3.meta.events.unregister("after-call.s3.HeadBucket", go_after_the_first_check)


@pytest.mark.parametrize(
    ("action", "ours", "theirs"),
    [
        ("s3:DeleteBucket", "arn:aws:s3:::rehearsal-3f9a-scratch", "arn:aws:s3:::orders"),
        ("rds:DeleteDBInstance", f"{RDS}:db:rehearsal-3f9a-db", f"{RDS}:db:orders"),
        ("rds:DeleteDBSnapshot", f"{RDS}:snapshot:rehearsal-3f9a-db-final", f"{RDS}:snapshot:orders"),
        ("sts:AssumeRole", ROLE, "arn:aws:iam::444455556666:role/production"),
    ],
)
def test_its_session_may_not_reach_beyond_the_rehearsal(action, ours, theirs):
    statements = json.loads(access.session_policy(Arn.parse(ROLE), "run"))["Statement"]
    (spared,) = (each["NotResource"] for each in statements if action in each["Action"])
    assert [any(fnmatchcase(arn, pattern) for pattern in spared) for arn in (ours, theirs)] == [True, False]
