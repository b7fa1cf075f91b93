"""Typing mistakes and unusual environments give the clean result, or a message in plain words."""

import os
import socket
import subprocess

import pytest
from botocore.exceptions import ClientError

from lastrites.config.schema import load_config
from lastrites.errors import UnavailableError, UsageError
from lastrites.suite import ROOT
from lastrites.target.aws import Aws
from tests.support.cli import COMMAND, lastrites
from tests.support.drilling import own_drill

ASCII = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
MADE_UP_KEYS = {"AWS_ACCESS_KEY_ID": "made-up", "AWS_SECRET_ACCESS_KEY": "made-up", "AWS_MAX_ATTEMPTS": "1"}
TENANT = ROOT / "examples/tenant.toml"


@pytest.mark.parametrize(
    ("text", "place", "hint"),
    [
        ('[target]\nkind = "ACCOUNT"', "`target.kind`", "'account'"),
        ('[target]\nregions = "eu-west-1"', "`target.regions`", "a list"),
        ("[target]\nregoins = []", "`target.regoins`", "`regions`"),
        ('[evidence]\nretention_days = "30"', "`evidence.retention_days`", "no quotes"),
        ('[evidence]\ntrust = "C:\\keys\\trust.toml"', "line 2", "backslash"),
        ('[target]\naccount_id = "12345678901"', "`target.account_id`", "12 digits"),
        ("[target]\naccount_id = 012345678901", "`account_id`", "in quotes"),
        ("[target]\r\naccount_id = 1111-2222-3333\r\n", "`account_id`", "in quotes"),
    ],
)
def test_a_mistake_names_the_file_the_place_and_the_hint(tmp_path, text, place, hint):
    (path := tmp_path / "lastrites.toml").write_text(text)
    with pytest.raises(UsageError) as refused:
        load_config(path)
    assert str(refused.value).startswith(str(path))
    assert place in str(refused.value)
    assert hint in refused.value.hint


def test_files_from_windows_with_accents_are_listed_in_an_ascii_locale(tmp_path):
    own_drill(tmp_path, "Scenario: Zoë leaves\n  Then all is well\n")
    for path in list(tmp_path.rglob("*.*")):
        path.write_text(path.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
    done = lastrites("drill", "--list", "ours", "--config", "lastrites.toml", cwd=tmp_path, env=ASCII)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Zo\\xeb leaves" in done.stdout


@pytest.mark.parametrize("options", [(), ("--json",), ("--help",)])
def test_a_reader_who_has_left_does_not_turn_a_pass_into_a_failure(options):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        command = [*COMMAND, "drill", "--list", "crypto-shred", *options]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


def test_having_no_credentials_is_said_in_words(target):
    done = lastrites("offboard", TENANT, env={"AWS_ENDPOINT_URL": target.aws.endpoint_url})
    assert done.returncode == 3
    assert "no AWS credentials were found" in done.stderr


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    done = lastrites("fetch", "allure", env={"LASTRITES_CACHE_DIR": str(tmp_path / "file")})
    assert done.returncode == 3
    assert str(tmp_path / "file") in done.stderr
    assert "Error" not in done.stderr


@pytest.mark.parametrize(
    ("words", "whole"), [("dri", "drill"), ("drill cry", "crypto-shred"), ("fetch va", "vault")]
)
def test_a_shell_completes(words, whole):
    typed = {"COMP_WORDS": f"lastrites {words}", "COMP_CWORD": str(len(words.split()))}
    assert lastrites(env={"_LASTRITES_COMPLETE": "complete_bash", **typed}).stdout.split() == [whole]


@pytest.mark.parametrize(
    ("name", "hint"),
    [("absent.toml", "spelling"), (".", "not of a folder"), ("file/below.toml", "not a folder")],
)
def test_a_file_that_cannot_be_read_comes_with_a_hint(tmp_path, name, hint):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError) as refused:
        load_config(tmp_path / name)
    assert hint in refused.value.hint


@pytest.mark.parametrize("command", [("offboard", TENANT), ("dns-audit", "--zone-id", "Z0123456789ABC")])
def test_an_endpoint_that_is_down_is_said_in_words_with_a_hint(command):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        endpoint = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{unheard.getsockname()[1]}"}
        done = lastrites(*command, env=MADE_UP_KEYS | endpoint)
    assert done.returncode == 3
    assert "AWS could not be reached" in done.stderr
    assert "Error" not in done.stderr
    assert len(done.stderr.splitlines()) == 2


@pytest.mark.parametrize("command", [("offboard", TENANT), ("dns-audit", "--zone-id", "Z0123456789ABC")])
def test_a_mistyped_profile_is_bad_usage(target, command):
    done = lastrites(*command, "--profile", "absent", env={"AWS_ENDPOINT_URL": target.aws.endpoint_url})
    assert done.returncode == 2
    assert "list-profiles" in done.stderr


def test_a_denial_names_the_call_to_allow():
    error = UnavailableError("the zone could not be listed")
    error.__cause__ = ClientError({"Error": {"Code": "AccessDenied"}}, "ListResourceRecordSets")
    assert "may not call ListResourceRecordSets" in error.hint


def test_every_way_in_heeds_the_region_and_attempts_of_the_environment(monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    aws = Aws.ambient()
    assert (aws.region, aws.config.retries["total_max_attempts"]) == ("eu-west-1", 2)
    assert Aws.ambient(region="us-west-2").region == "us-west-2"
