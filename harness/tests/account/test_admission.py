import os
import pty
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from lastrites.config.schema import load_config
from lastrites.errors import UnavailableError, UsageError
from lastrites.evidence.worm import Worm
from lastrites.rehearsal.evidence_bucket import check_bucket
from lastrites.target.base import Fault
from lastrites.target.disposable.admission import MARK, admit, mark_text
from tests.support.accounts import new_account_id, new_role, read_until, writes

ANYTHING = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}


def refusal(account, target=None):
    with account.controls.recording() as calls, pytest.raises(UsageError) as caught:
        admit(target or account.target)
    assert not writes(calls)
    assert account.id in str(caught.value)
    return str(caught.value)


def test_another_account_is_refused_even_if_it_is_marked(signed_in):
    other = new_account_id()
    signed_in.mark(mark_text(other))
    assert f"not to {other}" in refusal(signed_in, replace(signed_in.target, account_id=other))


def test_the_deny_list_outranks_the_pin_and_the_mark(signed_in):
    admit(signed_in.target)
    assert "deny_accounts" in refusal(signed_in, replace(signed_in.target, deny_accounts=(signed_in.id,)))


def test_an_account_with_no_mark_is_refused(signed_in):
    signed_in.root.client("ssm").delete_parameter(Name=MARK)
    assert "not marked" in refusal(signed_in)


@pytest.mark.parametrize(
    "text", ["true", "account 444455556666 is disposable", "{}", "not: account {} is disposable"]
)
def test_a_mark_must_say_so_of_this_account(signed_in, text):
    signed_in.mark(text.format(signed_in.id))
    assert "not marked" in refusal(signed_in)


def test_a_mark_that_cannot_be_read_is_a_refusal(signed_in):
    with signed_in.controls.fault(Fault("deny", "ssm", account_id=signed_in.id)):
        assert "could not read" in refusal(signed_in)


def test_credentials_that_do_not_work_admit_nothing(signed_in):
    with pytest.raises(UsageError, match=r"profile \(absent\)"):
        admit(replace(signed_in.target, profile="absent"))
    denied = signed_in.controls.fault(Fault("deny", "sts", account_id=signed_in.id))
    with denied, pytest.raises(UnavailableError, match="could not sign in"):
        admit(signed_in.target)


@pytest.mark.parametrize("command", [("drill", "crypto-shred", "--unattended"), ("doctor",)])
def test_having_no_credentials_is_inconclusive_as_for_any_command(account, command):
    account.env = {"AWS_ENDPOINT_URL": account.root.endpoint_url, "AWS_EC2_METADATA_DISABLED": "true"}
    done = account.run(*command)
    assert (done.returncode, "no AWS credentials were found" in done.stderr) == (3, True)


@pytest.mark.parametrize("command", [("drill", "no-such-drill", "--tag", "none"), ("doctor",)])
def test_the_account_is_checked_before_all_else_with_nothing_written(account, command):
    account.configure("target", account_id="444455556666")
    account.configure("vault", mode="server", address="http://127.0.0.1:1")
    account.configure("evidence", bucket="absent", retention_days=1, postgres_url_env="UNSET")
    before = account.files()
    with account.controls.recording() as calls:
        done = account.run(*command)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"belong to account {account.id}" in done.stderr
    assert [call.operation for call in calls] == ["GetCallerIdentity"]
    assert account.files() == before


def test_a_roles_credentials_are_renewed_before_they_expire(signed_in):
    role = new_role(signed_in.root, "drill", signed_in.id, ANYTHING)
    for aws in (admit(replace(signed_in.target, role_arn=role)), signed_in.root.assume(role).fresh()):
        sts = aws.client("sts")
        with signed_in.controls.recording() as calls:
            sts.get_caller_identity()
            sts._get_credentials()._expiry_time = datetime.now(UTC) - timedelta(seconds=1)
            assert ":assumed-role/drill/" in sts.get_caller_identity()["Arn"]
        before, renewal, after = calls
        assert renewal.operation == "AssumeRole"
        assert before.access_key_id != after.access_key_id == aws.credentials().access_key


def test_the_evidence_bucket_may_not_be_the_disposable_accounts(signed_in):
    signed_in.use_evidence_bucket(owner_id=signed_in.id)
    evidence = load_config(signed_in.folder / "lastrites.toml").evidence
    for config in (evidence, replace(evidence, endpoint_url=signed_in.root.endpoint_url)):
        with pytest.raises(UsageError, match="belongs to the disposable account"):
            check_bucket(Worm(config), signed_in.id)
    with pytest.raises(UsageError, match="give `profile` or `role_arn`"):
        check_bucket(Worm(replace(evidence, role_arn=None)), signed_in.id)


@pytest.mark.parametrize("option", [(), ("--accept-retention", "1")])
def test_with_no_terminal_the_retention_takes_the_option(account, option):
    account.use_evidence_bucket()
    before = account.files()
    with account.controls.recording() as calls:
        done = account.plain("drill", "--unattended", "--config", "lastrites.toml", *option, input="30\n")
    assert done.returncode == 2
    assert "COMPLIANCE mode for 30 days" in done.stderr
    assert "--accept-retention 30" in done.stderr
    assert (writes(calls), account.files()) == ([], before)


@pytest.mark.parametrize(("typed", "code", "locked"), [("yes", 2, 0), ("30", 0, 2)])
def test_at_a_terminal_it_asks_before_the_run(account, typed, code, locked):
    account.use_evidence_bucket()
    account.write_own_drill("def _(): pass")
    keyboard, terminal = pty.openpty()
    with account.started("drill", "ours", "--unattended", stdin=terminal) as drill:
        read_until(drill, "Nobody can delete it")
        assert not (account.folder / "evidence").exists()
        os.write(keyboard, f"{typed}\n".encode())
        drill.communicate()
    os.close(keyboard)
    os.close(terminal)
    held = account.keeper.client("s3").list_objects_v2(Bucket=account.bucket)["KeyCount"]
    assert (drill.returncode, held) == (code, locked)


def test_a_game_day_without_its_people_is_refused_up_front(account):
    done = account.run("drill")
    assert (done.returncode, "--unattended" in done.stderr) == (2, True)
    assert not (account.folder / "evidence").exists()
