"""The customer deletes their own keys, and may take back our role before KMS has."""

import json
from datetime import timedelta

import pytest
import tomlkit

from lastrites.model.observations import DELETED_IN_TRAIL
from lastrites.witness.keys import describe_keys
from lastrites.witness.verdict import final_date
from tests.support.byoc import (
    EXTERNAL_ID,
    add_key,
    add_recovery_account,
    customers_commands,
    revoke_role,
    run_as_customer,
    run_from_our_own_accounts,
)
from tests.support.machines import Machine
from tests.support.office import WAITING

ABORT = ("offboard", "abort", "acme.toml")
CHANGES_A_KEY = {"ScheduleKeyDeletion", "CancelKeyDeletion", "EnableKey", "DisableKey"}


@pytest.fixture
def office(office):
    office.save(shredded_by="customer")
    return office


def instructions(office):
    return next(office.home.glob("evidence/*.offboarding/instructions.txt")).read_text()


def confirm(office, *options, expect):
    return office.lead("confirm", office.runs()[-1], "--config", "acme.toml", *options, expect=expect)


def trail_file(office, name, keep=lambda record: True):
    events = office.aws.client("cloudtrail").get_paginator("lookup_events").paginate().search("Events")
    records = filter(keep, (json.loads(event["CloudTrailEvent"]) for event in events))
    (path := office.home / name).write_text(json.dumps({"Records": list(records)}))
    return path


def test_we_ask_wait_and_prove_and_never_change_a_key(office, controls):
    second = add_key(office)
    office.reach_the_shred()
    with controls.recording() as calls:
        ended = office.apply(expect=WAITING)
    assert "for the customer to schedule the deletion of 2 keys" in ended.text
    assert not CHANGES_A_KEY & {call.operation for call in calls}
    first_command, second_command = customers_commands(instructions(office))
    assert f"which is until {office.today + timedelta(days=15)}" in instructions(office)

    controls.advance(timedelta(days=2))  # the approval has run out, and they try things first
    office.kms.disable_key(KeyId=second)
    office.kms.enable_key(KeyId=second)
    run_as_customer(controls, [first_command])
    assert customers_commands(office.apply(expect=WAITING).text) == [second_command]
    controls.advance(timedelta(hours=1))
    run_as_customer(controls, [[*second_command[:-1], "30"]])  # a longer window than we asked for

    ended = office.apply(expect=0)
    gone = final_date(describe_keys(office.aws, [second])).date()
    assert f"Our access must stay until {gone + timedelta(days=8)}" in ended.text
    assert "MISSES the contract's deletion deadline" in ended.text
    (facts,) = office.bundle().cases.values()
    assert facts.judgement.verdict == "blocked"
    assert facts.approved["crypto-shred"].request.terms.shredded_by == "customer"
    assert facts.scheduling.began_at - facts.scheduling.asked_at > timedelta(days=2)

    rows = len(office.bundle().rows())
    ended = office.lead(*ABORT, expect=3)
    assert (office.key_state, len(office.bundle().rows())) == ("PendingDeletion", rows)
    run_as_customer(controls, customers_commands(ended.text))
    assert "the data reads again" in office.lead(*ABORT, expect=0).text


def test_keys_that_are_gone_before_we_look_are_proved_by_the_trail(office, controls):
    office.reach_the_shred()
    office.apply(expect=WAITING)
    controls.advance(timedelta(days=1))
    run_as_customer(controls, customers_commands(instructions(office)))
    controls.advance(timedelta(days=9))

    assert "the shred is destroyed" in office.apply(expect=0).text
    controls.advance(timedelta(days=85))  # event history has now lost the scheduling
    confirm(office, expect=0)


def test_a_customer_who_acts_before_the_approval_is_asked_to_cancel(office, controls):
    office.state_the_teardown()
    office.kms.schedule_key_deletion(KeyId=office.key, PendingWindowInDays=7)

    ended = office.apply(expect=WAITING)
    assert "Sealed    failed" not in ended.text
    run_as_customer(controls, customers_commands(ended.text))

    assert "to approve the crypto-shred" in office.apply(expect=WAITING).text


def test_the_approver_sees_who_deletes_and_signs_only_what_their_own_file_says(office):
    office.state_the_teardown()
    office.apply(expect=WAITING)
    recovery = {"account_id": "210987654321", "role_arn": "arn:aws:iam::210987654321:role/vendor"}
    for theirs, says in (
        ({"shredded_by": "us"}, "`shredded_by`"),
        ({"accounts": [recovery]}, "210987654321"),
        ({"key": office.control_key.rpartition("/")[2]}, "another tenant, account or key"),
    ):
        config = office.config | {"tenant": office.tenant | theirs}
        (office.folder / "approver" / "acme.toml").write_text(tomlkit.dumps(config))
        assert says in office.approve(expect=1).text

    office.save()
    assert "Deleted by  the customer" in office.approve(expect=0).text


def test_an_abort_withdraws_the_instructions_and_a_new_attempt_needs_a_new_approval(office):
    office.reach_the_shred()
    office.apply(expect=WAITING)

    assert "NOT to delete their keys" in office.lead(*ABORT, "--key-only", expect=0).text
    assert not list(office.home.glob("evidence/*.offboarding/instructions.txt"))
    assert "to approve the crypto-shred" in office.apply("--new-attempt", expect=WAITING).text


def test_once_the_role_is_revoked_only_a_whole_trail_confirms_and_the_purge_goes_on(office, controls):
    run_from_our_own_accounts(office, controls)
    office.save(contract=office.tenant["contract"] | {"deletion_deadline": office.today + timedelta(12)})
    office.reach_the_shred()
    assert f"must stay until {office.today + timedelta(days=15)}" in office.apply(expect=WAITING).text
    run_as_customer(controls, customers_commands(instructions(office)))
    assert "the shred is blocked" in office.apply(expect=WAITING).text
    revoke_role(office.aws)
    too_early = trail_file(office, "early.json")
    controls.advance(timedelta(days=14))
    assert not office.kms.list_keys()["Keys"][1:], "only the control key is left"

    assert "--trail FILES" in office.apply(expect=3).text
    assert "--trail FILES" in confirm(office, expect=3).text
    assert "INCONCLUSIVE" in confirm(office, "--trail", too_early, expect=3).text
    only_the_end = trail_file(office, "end.json", lambda record: record["eventName"] == "DeleteKey")
    assert "do not reach back" in confirm(office, "--trail", only_the_end, expect=3).text
    assert "purge" not in office.system

    assert (
        "files that were supplied"
        in confirm(office, "--trail", trail_file(office, "all.json"), expect=0).text
    )
    office.apply(expect=0)
    (facts,) = office.bundle().cases.values()
    assert (facts.case.observed, facts.latest.trail.source) == ("destroyed", "supplied")
    assert [key.error for key in facts.latest.keys] == [DELETED_IN_TRAIL]
    assert facts.latest.at - facts.latest.last_observed_at > timedelta(days=13)
    assert "purge" in office.system

    # Signed words go into WORM as they are.
    said = f"The role asks for {EXTERNAL_ID}."
    cosign = ("cosign", office.runs()[-1], "--trust", "trust.toml", "--key", "officer.key")
    refusals = [
        office.run("officer", *cosign, "--config", "acme.toml", input=f"reject\n{said}\n", expect=2),
        office.lead("offboard", "attest", "acme.toml", "churned", said, "--key", "lead.key", expect=2),
    ]
    office.save(exceptions=[{"resource": "arn:aws:s3:::kept", "reason": said}])
    refusals.append(office.apply("--accept-changes", expect=2))
    assert all("holds an external id" in ended.text for ended in refusals)


def test_an_account_that_can_still_be_read_outranks_the_files(office, controls):
    _, recovery = add_recovery_account(office, controls)
    office.save(shredded_by="us")
    office.reach_the_shred()
    office.apply(expect=0)
    revoke_role(recovery)
    controls.advance(timedelta(hours=1))
    office.kms.cancel_key_deletion(KeyId=office.key)
    controls.advance(timedelta(hours=1))
    start = trail_file(office, "start.json", lambda record: record["eventName"] == "ScheduleKeyDeletion")
    office.kms.schedule_key_deletion(KeyId=office.key, PendingWindowInDays=7)
    controls.advance(timedelta(days=9))
    assert not office.kms.list_keys()["Keys"][1:], "only the control key is left"
    end = trail_file(office, "end.json", lambda record: record["eventName"] == "DeleteKey")
    files = ("--trail", start, "--trail", end)

    office.s3.put_object(Bucket=office.data, Key="restored.csv", Body=b"rows", ServerSideEncryption="AES256")
    ended = confirm(office, *files, expect=3)
    assert f"can still be read: arn:aws:s3:::{office.data}" in ended.text
    assert "restored.csv" not in str(office.bundle().statement)
    office.s3.delete_object(Bucket=office.data, Key="restored.csv")

    assert "CancelKeyDeletion on" in confirm(office, *files, expect=1).text


def test_a_take_over_keeps_the_letter_and_leaves_a_revoked_shred_fit_to_confirm(office, controls):
    run_from_our_own_accounts(office, controls)
    office.save(contract=office.tenant["contract"] | {"deletion_deadline": office.today + timedelta(12)})
    office.reach_the_shred()
    office.apply(expect=WAITING)
    controls.advance(timedelta(days=2))
    second = Machine(office, "second")
    second.apply("--take-over", expect=WAITING)
    letters = {instructions(office), instructions(second)}

    run_as_customer(controls, customers_commands(instructions(office)))
    assert "the shred is blocked" in second.apply(expect=WAITING).text
    revoke_role(office.aws)
    controls.advance(timedelta(days=12))
    third = Machine(office, "third")
    assert "--trail FILES" in third.apply("--take-over", expect=WAITING).text

    archived = f"s3://{office.worm}/lastrites/{second.newest.name}"
    third.run("confirm", archived, "--config", "acme.toml", "--trail", trail_file(office, "all"), expect=0)
    third.apply("--take-over", expect=0)
    assert "purge" in office.system
    assert len(letters) == 1, "nobody has looked for other data since the first"
