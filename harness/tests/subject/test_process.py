import os
import sys
from pathlib import Path

import psutil
import pytest

from lastrites.errors import UnavailableError
from lastrites.subject.process import MAX_OUTPUT_BYTES, run_once
from lastrites.subject.program import LOGGED_BYTES, Program, describe
from tests.support.cli import wait_until
from tests.support.subjects import shell


def once(folder, text, seconds=30, stdin=b""):
    return run_once([shell(folder, text)], {"PATH": os.environ["PATH"]}, folder, stdin, seconds)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_gets_its_input_and_gives_both_outputs_and_its_code(tmp_path):
    big = b"x" * 1_000_000
    assert once(tmp_path, "cat; echo oops >&2; exit 7", stdin=big) == (7, big, b"oops\n", None)


def test_it_need_not_read_its_input(tmp_path):
    assert once(tmp_path, "true", stdin=b"x" * 1_000_000) == (0, b"", b"", None)


@pytest.mark.parametrize("hang", ["wait", "trap '' TERM; wait", "exec >&- 2>&-; wait"])
def test_the_time_limit_kills_its_children_too(tmp_path, hang):
    result = once(tmp_path, f"sleep 60 >/dev/null 2>&1 & echo $!; {hang}", seconds=0.5)
    assert result.failure == "timed-out"
    wait_until(lambda: is_gone(int(result.stdout)), seconds=5)


def test_a_child_left_behind_is_killed_and_not_waited_for(tmp_path):
    result = once(tmp_path, "sleep 60 & echo $!", seconds=20)
    assert result.failure is None
    wait_until(lambda: is_gone(int(result.stdout)), seconds=5)


@pytest.mark.parametrize("flood", ["yes", "yes >&2"])
def test_output_is_bounded(tmp_path, flood):
    result = once(tmp_path, flood)
    assert result.failure == "too-much-output"
    assert len(result.stdout + result.stderr) < 1.1 * MAX_OUTPUT_BYTES


def test_a_signal_is_a_crash(tmp_path):
    assert once(tmp_path, "kill -KILL $$").failure == "crashed"


def test_a_file_that_is_no_program_is_not_handed_to_a_shell(tmp_path):
    script = Path(shell(tmp_path, ""))
    script.write_text("touch ran")
    assert run_once([str(script)], {}, tmp_path, b"", 5).failure == "not-started"
    assert not (tmp_path / "ran").exists()


def test_arguments_reach_it_as_they_were_typed(tmp_path):
    words = ["a b", "$(id)", "; true", "*", "$HOME", "--zone=${LASTRITES_ZONE_ID}x"]
    result = Program("reaper", {}, 30, tmp_path).run(
        ["printf", "%s\\n", *words], {"LASTRITES_ZONE_ID": "Z$AWS_REGION"}, b""
    )
    assert result.stdout.decode().splitlines() == [*words[:-1], "--zone=Z$AWS_REGIONx"]


def test_the_environment_holds_nothing_of_the_users(tmp_path, monkeypatch):
    names = "AWS_PROFILE AWS_SECRET_ACCESS_KEY AWS_CONTAINER_CREDENTIALS_FULL_URI VAULT_TOKEN DATABASE_URL"
    for name in (*names.split(), "LASTRITES_PASSPHRASE", "XDG_CONFIG_HOME", "SSH_AUTH_SOCK", "HOME"):
        monkeypatch.setenv(name, "the-users-own")
    program = Program("reaper", {"TABLE": "$LASTRITES_REGISTRY_TABLE"}, 30, tmp_path)
    printed = program.run(["env"], {"LASTRITES_REGISTRY_TABLE": "accounts"}, b"").stdout.decode()
    assert "the-users-own" not in printed
    fence = {"AWS_EC2_METADATA_DISABLED=true", f"AWS_SHARED_CREDENTIALS_FILE={os.devnull}"}
    assert {"TABLE=accounts", *fence} <= set(printed.splitlines())


def test_home_and_working_folder_are_empty_each_time(tmp_path):
    program = Program("reaper", {}, 30, tmp_path)
    script = shell(tmp_path, 'ls -A "$HOME"; ls -A; touch "$HOME/.left"; echo "$HOME" >&2')
    runs = [program.run([script], {}, b"") for _ in range(2)]
    assert [(each.exit_code, each.stdout) for each in runs] == [(0, b"")] * 2
    assert not Path(runs[0].stderr.decode().strip()).exists()


def test_the_log_keeps_the_end_of_a_long_output(tmp_path):
    program = Program("reaper", {}, 30, tmp_path)
    program.run([shell(tmp_path, "yes | head -c 1000000; echo last words")], {}, b"")
    assert program.log.read_text().endswith("last words\n")
    assert program.log.stat().st_size < 2 * LOGGED_BYTES


def test_a_stopped_program_is_never_started_again(tmp_path):
    program = Program("reaper", {}, 30, tmp_path)
    program.disable("did nothing")
    with pytest.raises(UnavailableError, match="not seen at the target"):
        program.run(["touch", str(tmp_path / "ran")], {}, b"")
    assert not (tmp_path / "ran").exists()


def test_a_description_names_files_by_digest_and_no_other_argument(tmp_path):
    command = [sys.executable, shell(tmp_path, "true"), "--token", "hunter2"]
    before = describe("reaper", command)
    shell(tmp_path, "false")
    assert "subject.sh (sha256:" in before
    assert "hunter2" not in before
    assert str(tmp_path) not in before
    assert describe("reaper", command) != before
