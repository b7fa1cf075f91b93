from datetime import UTC, date, datetime, timedelta

import pytest
from msgspec.structs import replace

from lastrites.approval.attestation import attest
from lastrites.controller.dependencies import Rescan
from lastrites.errors import UnavailableError
from lastrites.model.approvals import Terms
from lastrites.model.messages import Challenge, Enrol, Halt, RequestApproval, Undo
from lastrites.model.tenant import Contract, Location
from lastrites.target.base import Fault
from tests.support.saga import CAST, buckets, key_states, tagged_bucket

CONTRACT = Contract(
    end_date=date(2020, 1, 31),
    notified_on=date(2020, 1, 1),
    export_until=date(2020, 2, 14),
    licence_grace_until=date(2020, 3, 15),
    deletion_deadline=date(2020, 4, 30),
)
SECOND = timedelta(seconds=1)


def test_the_whole_runbook_runs_in_order(bench):
    bench.enrol(contract=CONTRACT)
    bench.reach(None)
    assert bench.ran == ["offboarding", "terminate", "revoke", "close", "suspend", "purge", "churned"]
    assert key_states(bench.aws, bench.key_arns) == ["PendingDeletion"]


def test_a_saga_has_only_the_steps_that_are_provided(bench):
    bench.rewire(commercial_steps={"terminate": print})
    assert bench.progress.steps == ("terminate", "destroy-plan", "destroy", "crypto-shred")
    assert {bench.step(name).reason for name in ("purge", "export", "nonsense")} == {"unknown-step"}


def test_no_step_runs_before_its_turn(bench):
    for name in (*bench.progress.steps[1:], "change-plan", "reconcile"):
        assert bench.step(name).reason == "out-of-order"
    assert bench.ran == []


def test_a_step_that_failed_does_not_count(bench):
    def fail(_):
        raise UnavailableError("the billing system is down")

    bench.rewire(commercial_steps={"terminate": fail, "revoke": print})
    assert bench.step("terminate").status == "failed"
    assert bench.step("revoke").reason == "out-of-order"


def test_a_notice_dated_in_the_future_is_no_prerequisite(bench):
    bench.enrol(contract=CONTRACT)
    bench.now = datetime(2019, 12, 30, tzinfo=UTC)
    assert bench.step("prerequisites").reason == "not-notified"


def test_nobody_is_cut_off_before_the_contract_has_ended(bench):
    bench.enrol(contract=CONTRACT)
    bench.now = datetime(2020, 2, 1, 12, tzinfo=UTC) - SECOND
    bench.reach("terminate")
    assert bench.step("terminate").reason == bench.state("terminate").reason == "contract-running"
    bench.now += SECOND
    assert bench.step("terminate").status == "done"


def test_a_contract_that_was_renewed_holds_back_the_shred(bench):
    bench.enrol(contract=CONTRACT)
    bench.reach("crypto-shred")
    authorisation, later = bench.approved_shred(), bench.now.date() + timedelta(days=30)
    bench.enrol(contract=replace(CONTRACT, end_date=later, deletion_deadline=later, export_until=None))
    assert bench.step("crypto-shred", *authorisation).reason == "contract-running"


def test_the_destroy_waits_until_the_export_window_has_closed_in_every_time_zone(bench):
    bench.enrol(contract=CONTRACT)
    to_delete = tagged_bucket(bench.aws, bench.tenant.name)
    bench.reach("destroy-plan")
    approval = bench.approved_destroy()
    bench.now = datetime(2020, 2, 15, 12, tzinfo=UTC) - SECOND
    assert bench.step("destroy", approval).reason == "export-window-open"
    assert to_delete in buckets(bench.aws)
    bench.now += SECOND
    assert bench.step("destroy", approval).status == "done"


def test_a_window_that_was_extended_holds_back_the_shred(bench):
    bench.reach("crypto-shred")
    authorisation = bench.approved_shred()
    bench.enrol(contract=CONTRACT)
    bench.now = datetime(2020, 2, 1, tzinfo=UTC)
    bench.step("prerequisites")
    assert bench.step("crypto-shred", *authorisation).reason == "export-window-open"


def test_the_purge_waits_for_the_deadline_even_on_a_leads_attestation(bench):
    bench.enrol(contract=CONTRACT)
    bench.reach("purge")
    bench.now = datetime(2020, 5, 1, 12, tzinfo=UTC) - SECOND
    assert bench.step("purge").reason == bench.state("purge").reason == "before-deadline"
    assert "purge" not in bench.ran


def test_there_is_no_purge_without_a_deadline(bench):
    bench.reach("purge")
    assert bench.step("purge").reason == "no-deadline"


def test_a_contract_cannot_have_its_deadline_inside_the_export_window():
    with pytest.raises(ValueError, match="deletion_deadline"):
        Contract(date(2020, 1, 31), date(2020, 1, 1), date(2020, 2, 1), export_until=date(2020, 2, 14))


def test_statements_lead_up_to_the_terminal_steps(bench):
    bench.rewire(commercial_steps=dict.fromkeys(("terminate", "revoke")), destroyer=None)
    for name in ("terminate", "revoke", "destroy-plan"):
        assert bench.step(name).reason == "needs-statement"
        assert bench.state(name).status == "done"
    assert bench.state("destroy").status == "done"
    assert bench.state("crypto-shred").reason == "cannot-be-stated"
    bench.reach(None)
    assert key_states(bench.aws, bench.key_arns) == ["PendingDeletion"]


def test_a_statement_must_be_a_leads_and_about_this_step_of_this_tenant(bench):
    tenant = bench.tenant
    assert bench.state("offboarding", by=CAST.approver).reason == "missing-role"
    for about, step in (
        (tenant, "terminate"),
        (replace(tenant, name="neighbour"), "offboarding"),
        (replace(tenant, account_id="0" * 12), "offboarding"),
    ):
        statement = attest(CAST.lead, about, step, "Done.")
        assert bench.step("offboarding", statement=statement).reason == "other-statement"
    assert bench.progress.done == ()


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ({"digest": "0"}, "other-digest"),
        ({"listing": "0"}, "other-listing"),
        ({"action": "change"}, "other-action"),
    ],
)
def test_the_destroy_needs_an_approval_of_exactly_its_plan(bench, wrong, reason):
    to_delete = tagged_bucket(bench.aws, bench.tenant.name)
    bench.reach("destroy-plan")
    plan = bench.step("destroy-plan").plan
    approval = bench.approved(replace(Terms.of_plan("destroy", bench.tenant, plan.digest), **wrong))
    assert bench.step("destroy", approval).reason == reason
    assert to_delete in buckets(bench.aws)


def test_a_destroy_that_fails_spends_its_approval(bench, controls, account_id):
    to_delete = tagged_bucket(bench.aws, bench.tenant.name)
    bench.reach("destroy-plan")
    approval = bench.approved_destroy()
    with controls.fault(Fault("deny", "s3", "DeleteBucket", account_id=account_id)):
        assert bench.step("destroy", approval).status == "failed"
    assert bench.step("destroy", approval, resume=True).reason == "already-used"
    assert bench.step("destroy", bench.approved_destroy()).status == "done"
    assert to_delete not in buckets(bench.aws)


def test_filing_a_used_request_again_does_not_renew_it(bench):
    bench.reach("destroy-plan")
    approval = bench.approved_destroy()
    bench.step("destroy", approval)
    bench.send(RequestApproval, "destroy", CAST.lead.name, bench.request)
    assert bench.step("destroy", approval).reason == "already-used"


def test_no_change_follows_the_destroy(bench):
    bench.reach("close")
    assert bench.step("change-plan").reason == "out-of-order"


@pytest.mark.parametrize(("passed", "findings", "reason"), [(False, 0, "no-baseline"), (True, 1, "findings")])
def test_no_challenge_is_issued_for_a_shred_that_could_not_be_proved(bench, passed, findings, reason):
    bench.reach("crypto-shred")
    bench.rewire(rescan=lambda _: Rescan(bench.shred_terms(), passed, findings))
    assert bench.send(Challenge, bench.approved(bench.shred_terms())).reason == reason


def test_a_wrong_answer_spends_the_challenge(bench):
    bench.reach("crypto-shred")
    request_id, key, step_up = bench.approved_shred()
    assert bench.step("crypto-shred", request_id, key).reason == "no-step-up"
    assert bench.step("crypto-shred", request_id, key, step_up).reason == "stale-step-up"
    assert key_states(bench.aws, bench.key_arns) == ["Enabled"]


def test_a_halt_that_comes_during_the_last_checks_still_stops_the_destroy(bench, monkeypatch):
    to_delete = tagged_bucket(bench.aws, bench.tenant.name)
    bench.reach("destroy-plan")
    approval, destroyer = bench.approved_destroy(), bench.dependencies.destroyer
    checked = destroyer.checked
    monkeypatch.setattr(destroyer, "checked", lambda *plan: bench.send(Halt) and checked(*plan))
    assert bench.step("destroy", approval).reason == "halted"
    assert to_delete in buckets(bench.aws)


def test_a_halt_is_for_one_tenant_and_can_be_lifted(bench):
    bench.send(Halt)
    assert bench.step("offboarding").reason == bench.state("offboarding").reason == "halted"
    halted = bench.tenant.name
    bench.enrol(name=f"{halted}-2")
    assert bench.step("offboarding").status == "done"
    bench.enrol(name=halted)
    bench.send(Halt, lift=True)
    assert bench.step("offboarding").status == "done"


def test_a_halt_store_that_is_denied_or_missing_counts_as_a_halt(bench, controls, account_id):
    with controls.fault(Fault("deny", "s3", "GetObject", account_id=account_id)):
        assert bench.step("offboarding").reason == "halt-unreadable"
    bench.send(Enrol, bench.tenant, CAST.trust, Location("no-such-bucket"))
    assert bench.step("offboarding").reason == "halt-unreadable"
    assert bench.ran == []


@pytest.mark.parametrize("step", ["change", "reconcile", "destroy", "crypto-shred", "purge"])
def test_nothing_irreversible_is_a_compensation(bench, step):
    def fail(_):
        raise UnavailableError("down")

    bench.rewire(commercial_steps={"terminate": fail, "purge": print})
    assert bench.step("terminate", compensation=step).compensation.reason == "automatic-path"


def test_what_can_be_undone_is_undone_even_when_halted(bench):
    bench.enrol(contract=CONTRACT)
    bench.reach("purge")
    bench.send(Halt)
    assert bench.progress.undoable == ("crypto-shred", "suspend", "terminate")
    assert [bench.send(Undo, step).status for step in bench.progress.undoable] == ["done"] * 3
    assert key_states(bench.aws, bench.key_arns) == ["Enabled"]
    assert bench.undone == ["suspend", "terminate"]
    assert (bench.progress.undoable, bench.next_step) == ((), "terminate")
    assert bench.send(Undo, "destroy").reason == "cannot-undo"


def test_an_undo_voids_the_approvals_that_were_waiting(bench):
    bench.reach("crypto-shred")
    authorisation = bench.approved_shred()
    bench.send(Undo, "suspend")
    bench.step("suspend")
    assert bench.step("crypto-shred", *authorisation).reason == "already-used"


def test_a_key_that_we_never_scheduled_is_not_enabled_by_an_undo(bench):
    bench.aws.client("kms").disable_key(KeyId=bench.tenant.key_arn)
    assert bench.send(Undo, "crypto-shred").reason == "cannot-undo"
    assert key_states(bench.aws, bench.key_arns) == ["Disabled"]


def test_an_undo_after_the_window_leaves_the_shred_done(bench, controls):
    bench.reach("purge")
    controls.advance(timedelta(days=9))
    assert bench.send(Undo, "crypto-shred").reason == "too-late"
    assert "crypto-shred" in bench.progress.done


def test_a_halt_that_comes_during_the_last_checks_still_stops_the_shred(bench):
    bench.reach("crypto-shred")
    authorisation = bench.approved_shred()
    bench.aws.client("kms").meta.events.register(
        "after-call.kms.ListResourceTags", lambda **_: bench.send(Halt)
    )
    assert bench.step("crypto-shred", *authorisation).reason == "halted"
    assert key_states(bench.aws, bench.key_arns) == ["Enabled"]


def test_the_shred_checks_its_aim_its_terms_and_the_keys_owner_at_the_last_moment(bench):
    bench.reach("crypto-shred")
    request_id, key, step_up = bench.approved_shred()
    for aim, reason in (
        ("vault:transit/cell", "transit-key-retained"),
        (bench.tenant.control.key_arn, "not-tenants-key"),
    ):
        assert bench.step("crypto-shred", request_id, aim, step_up).reason == reason
    scope = bench.tenant.scope
    bench.enrol(scope=replace(scope, name_prefixes=("wider",)))
    assert bench.step("crypto-shred", request_id, key, step_up).reason == "other-scope"
    bench.enrol(scope=scope)
    bench.aws.client("kms").tag_resource(KeyId=key, Tags=[{"TagKey": "tenant", "TagValue": "neighbour"}])
    assert bench.step("crypto-shred", request_id, key, step_up).reason == "not-tenants-key"
    assert key_states(bench.aws, bench.key_arns) == ["Enabled"]


def test_a_fresh_answer_to_an_old_challenge_is_refused(bench):
    bench.reach("crypto-shred")
    authorisation, store = bench.approved_shred(), bench.dependencies.store
    approval_record = store.approval_record(authorisation[0])
    store.update_approval(
        authorisation[0],
        approval_record,
        replace(approval_record, challenged_at=bench.now - timedelta(minutes=16)),
    )
    assert bench.step("crypto-shred", *authorisation).reason == "stale-step-up"
