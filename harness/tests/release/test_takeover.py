"""0.1.0 begins a job against the sandbox, and today's code finishes it."""

import json
from collections import Counter
from datetime import timedelta

import pytest

from tests.release import stages
from tests.release.stages import WAITING
from tests.release.stored import json_of, read_lines
from tests.support.cli import lastrites
from tests.support.front import fronted
from tests.support.machines import Machine
from tests.support.people import environment_of

OWN_STEPS = ["offboarding", "terminate", "revoke", "close", "suspend", "purge", "churned"]
STEPS = ("prerequisites", "destroy-plan", "destroy", "crypto-shred", *OWN_STEPS)
ONCE = dict.fromkeys(STEPS, 1) | {"request": 2, "approve": 2, "challenge": 1}
PAST_THE_WINDOW = timedelta(days=9)


@pytest.fixture
def begin(office, release):
    """Has 0.1.0 take the offboarding to a stage, and returns its ledger. Later commands are today's."""

    def run(stage):
        today, office.zygote = office.zygote, release
        stage(office)
        office.zygote = today
        return ledger_of(office)

    return run


def ledger_of(office):
    return read_lines(office.runs()[-1] / "ledger.jsonl")


def done_counts(rows, steps):
    counts = Counter(row["step"] for row in rows if row["result"] == "done")
    return {step: counts[step] for step in steps}


def sign_and_apply(office, *signatures):
    """Goes on to the shred, with no signature but these."""
    for signature in signatures:
        office.apply(expect=WAITING)
        getattr(office, signature)(expect=0)
    office.apply(expect=0)


def confirm(office, controls):
    controls.advance(PAST_THE_WINDOW)
    office.lead("confirm", office.runs()[-1], "--config", "acme.toml", expect=0)


def assert_destroyed(office, old_rows, counts):
    """Checks that the last bundle verifies as `destroyed`, begins with 0.1.0's rows, and has these steps."""
    options = ("--trust", "trust.toml", "--config", "acme.toml", "--require-destroyed", "--json")
    review = json.loads(office.run("officer", "verify", office.runs()[-1], *options, expect=0).text)
    (case,) = review["cases"]
    rows = ledger_of(office)
    assert ([each["step"] for each in case["approvals"]], case["unverified_approvals"]) == (
        ["destroy", "crypto-shred"],
        [],
    )
    assert review["continues"] == [run.name for run in office.runs()[:-1]]
    assert rows[: len(old_rows)] == old_rows
    assert done_counts(rows, counts) == counts
    assert office.system == OWN_STEPS
    assert office.schedulings() == counts["crypto-shred"]
    office.lead("offboard", "status", "acme.toml", expect=0)


@pytest.mark.parametrize(
    ("stage", "signatures"),
    [
        ("before_destroy", ("approve", "approve", "step_up")),
        ("destroy_approved", ("approve", "step_up")),
        ("killed_after_destroy", ("approve", "step_up")),
        ("killed_after_scheduling", ()),
        ("killed_after_controller", ()),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_a_stopped_offboarding_is_finished_with_no_step_done_twice(
    office, controls, begin, stage, signatures
):
    """Whatever 0.1.0's `approve` signed must be used, since nobody signs it again."""
    old_rows = begin(getattr(stages, stage))

    sign_and_apply(office, *signatures)
    confirm(office, controls)

    assert_destroyed(office, old_rows, ONCE)


@pytest.mark.parametrize("stage", ["at_step_up", "stepped_up"])
def test_a_shred_that_was_approved_without_the_register_is_approved_again(office, controls, begin, stage):
    old_rows = begin(getattr(stages, stage))

    assert "to approve the crypto-shred" in office.apply(expect=WAITING).text
    assert office.key_state == "Enabled"
    office.approve(expect=0)
    sign_and_apply(office, "step_up")
    confirm(office, controls)

    assert_destroyed(office, old_rows, ONCE | {"request": 3, "approve": 3, "challenge": 2})


def test_a_blocked_offboarding_is_cosigned_confirmed_and_purged(office, controls, begin):
    old_rows = begin(stages.blocked)
    own = (office.runs()[-1], "--trust", "trust.toml", "--config", "acme.toml")

    office.run("officer", "cosign", *own, "--key", "officer.key", "--witness", input="accept\n", expect=0)
    office.run("officer", "verify", *own, "--require-cosign", expect=0)
    confirm(office, controls)
    office.apply(expect=0)

    assert_destroyed(office, old_rows, ONCE)


def test_an_export_is_signed_for_and_not_made_again(office, controls, begin):
    old_rows = begin(stages.exported)

    stages.hand_in_receipt(office)
    sign_and_apply(office, "approve", "approve", "step_up")
    confirm(office, controls)

    assert_destroyed(office, old_rows, ONCE | {"export": 1, "export-receipt": 1})


def test_an_export_is_brought_up_to_date_after_one_of_its_sources_has_gone(office, begin):
    """A source may be missing only if the controller remembers that it was exported."""
    begin(stages.exported)
    office.s3.delete_object(Bucket=office.scratch, Key="cache.bin")
    office.s3.delete_bucket(Bucket=office.scratch)
    office.put(office.data, "late.csv", office.key)

    stages.hand_in_receipt(office)  # which finds that the export lacks an object
    office.apply(expect=WAITING)

    copies = office.s3.list_objects_v2(Bucket=office.tenant["export"]["bucket"])["Contents"]
    assert {"cache.bin", "customers.csv", "late.csv"} <= {copy["Key"].rpartition("/")[2] for copy in copies}
    assert done_counts(ledger_of(office), ["export"]) == {"export": 2}


@pytest.mark.parametrize("stage", ["killed_after_scheduling", "killed_after_controller", "blocked"])
def test_an_abort_undoes_the_shred(office, begin, stage):
    old_rows = begin(getattr(stages, stage))

    office.lead("offboard", "abort", "acme.toml", expect=0)

    rows = ledger_of(office)[len(old_rows) :]
    # A controller that has forgotten its shred still gets the key back, but not as the undoing of this step.
    undone = [row["detail"] for row in rows if (row["step"], row["result"]) == ("undo", "intent")]
    assert undone == ["crypto-shred", "suspend", "revoke", "terminate", "offboarding"]
    assert [row["basis"] for row in rows if (row["step"], row["result"]) == ("abort", "done")] == ["observed"]
    assert (office.key_state, office.system) == ("Enabled", ["close"])
    verified = office.run("officer", "verify", office.runs()[-1], "--trust", "trust.toml", "--json", expect=1)
    assert json.loads(verified.text)["intact"] is True


def test_a_new_attempt_follows_an_abort(office, controls, begin):
    old_rows = begin(stages.killed_after_controller)

    office.lead("offboard", "abort", "acme.toml", "--key-only", expect=0)
    office.apply("--new-attempt", expect=WAITING)
    sign_and_apply(office, "approve", "step_up")
    confirm(office, controls)

    assert_destroyed(office, old_rows, ONCE | {"request": 3, "approve": 3, "challenge": 2, "crypto-shred": 2})


def test_a_scan_is_resumed_and_reads_no_version_twice(release, aws, account_id, tmp_path):
    scan = stages.Scan(aws, f"scan-{account_id}")
    with fronted(aws, scan.proxy) as proxied:
        scan.interrupt(release, tmp_path, environment_of(proxied))

        done = lastrites(*scan.arguments, "--resume", "--json", cwd=tmp_path, env=environment_of(proxied))

    inventory = json_of(done, expect=1)
    (survivor,) = (finding for finding in inventory["findings"] if finding["blocks"])
    assert stages.UNENCRYPTED in survivor["objects"][0]
    assert inventory["covered"] == {"S3 object version": len(stages.OBJECTS) - 1}
    assert sorted(scan.read) == list(stages.OBJECTS[stages.PAGE :])
    assert not (tmp_path / "scan.sqlite").exists()


def test_a_killed_drill_is_cleaned_up(release, aws, account_id, tmp_path):
    stages.disposable_account(aws, account_id, tmp_path)
    stages.killed_drill(release, tmp_path, environment_of(aws))
    (ledger,) = tmp_path.glob("evidence/*/ledger.jsonl")

    cleanup = ("cleanup", ledger.parent, "--config", "lastrites.toml", "--json")
    cleaned = json_of(lastrites(*cleanup, cwd=tmp_path, env=environment_of(aws)), expect=0)

    bucket, key = cleaned["fates"]
    assert (bucket["state"], key["state"]) == ("removed", "removed")
    assert aws.client("s3").list_buckets()["Buckets"] == []
    assert aws.client("kms").describe_key(KeyId=key["name"])["KeyMetadata"]["KeyState"] == "PendingDeletion"


def test_a_game_day_in_an_account_is_confirmed_and_cleaned_up(release, aws, controls, account_id, tmp_path):
    stages.disposable_account(aws, account_id, tmp_path)
    config, how = ("--config", "lastrites.toml"), {"cwd": tmp_path, "env": environment_of(aws)}
    release.lastrites("drill", "crypto-shred", "--unattended", *config, "--json", expect=0, **how)
    (journal,) = tmp_path.glob("evidence/*.created.jsonl")
    bundle = journal.with_name(read_lines(journal)[0]["run_id"])
    assert aws.client("s3").list_buckets()["Buckets"], "nothing was kept for `confirm`"
    controls.advance(PAST_THE_WINDOW)

    done = lastrites("confirm", bundle, "--trust", f"{bundle}.trust.toml", *config, "--json", **how)

    confirmed = json_of(done, expect=0)
    verify = ("verify", confirmed["evidence"], "--trust", confirmed["trust"], "--require-destroyed", "--json")
    assert json_of(lastrites(*verify, **how), expect=0)["continues"] == [bundle.name]
    assert aws.client("s3").list_buckets()["Buckets"] == []


@pytest.mark.parametrize("command", ["offboard", "confirm"])
def test_one_command_makes_an_offboarding_fit_for_a_take_over(office, controls, begin, command):
    old_rows = begin(stages.blocked)
    second = Machine(office, "second")
    assert "has no journal" in second.apply("--take-over", expect=2).text

    if command == "confirm":
        confirm(office, controls)
    else:
        office.apply(expect=WAITING)
        controls.advance(PAST_THE_WINDOW)
    second.apply("--take-over", expect=0)

    second.run("verify", second.newest, "--config", "acme.toml", "--require-destroyed", expect=0)
    assert read_lines(second.newest / "ledger.jsonl")[: len(old_rows)] == old_rows
