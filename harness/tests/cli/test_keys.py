"""`lastrites keys`, and the edits that it makes to a trust file."""

import json
import stat
from datetime import date

import pytest
from msgspec.structs import replace

from lastrites.approval.enrolment import enrol, retire
from lastrites.approval.key_file import read_public_key
from lastrites.approval.signatory import Signatory
from lastrites.approval.trust_file import load_trust
from lastrites.errors import UsageError
from lastrites.model.envelope import fingerprint
from tests.support.cli import lastrites

ENV = {"LASTRITES_PASSPHRASE": "long enough passphrase"}
FIRST, SECOND = Signatory.throwaway("approver").enrolled_as("approver").keys
THIRD, FOURTH = Signatory.throwaway("officer").enrolled_as("officer").keys
DAY = date(2026, 6, 30)
BY_HAND = f"""\
# Reviewed every quarter.
format = 1

[[people]]
name = "approver"  # on call
roles = ["approver"]
[[people.keys]]
public_key = '''{FIRST.public_key}'''

# The officer is from another team.
[[people]]
name = "officer"
roles = ["officer"]
keys = [{{ public_key = '''{THIRD.public_key}''' }}]  # on a token
"""


@pytest.fixture
def trust(tmp_path):
    (tmp_path / "trust.toml").write_text(BY_HAND)
    return tmp_path / "trust.toml"


def test_make_enrol_retire_and_list(tmp_path):
    def keys(*arguments):
        done = lastrites("keys", *arguments, env=ENV, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    name = "lead \x1b[2J[red]"
    keys("make", "lead.key")
    assert stat.S_IMODE((tmp_path / "lead.key").stat().st_mode) == 0o600
    keys("enrol", name, "--role", "lead", "--public-key", "lead.key.pub", "--trust", "t.toml")
    keys("enrol", name, "--role", "runner", "--key", "lead.key", "--trust", "t.toml")
    keys("retire", name, "--role", "lead", "--last-day", "2019-05-31", "--trust", "t.toml")
    assert "2019-05-31" in keys("retire", name, "--role", "lead", "--trust", "t.toml")
    keys("retire", name, "--last-day", "2020-01-31", "--trust", "t.toml")
    [row] = json.loads(keys("list", "--trust", "t.toml", "--json"))["keys"]
    assert (row["name"], row["roles"], row["valid_today"]) == (name, ["lead", "runner"], False)
    assert "lead \\x1b[2J[red] (lead, runner), lead until 2019-05-31, until 2020-01-31, NOT VALID" in keys(
        "list", "--trust", "t.toml"
    )


def test_several_keys_are_made_and_enrolled_at_once_or_not_at_all(tmp_path):
    def keys(words):
        return lastrites("keys", *words.split(), env=ENV, cwd=tmp_path)

    assert (keys("make a a.pub").returncode, list(tmp_path.iterdir())) == (2, [])
    made = keys("make a b").stdout
    (tmp_path / "c.pub").write_text(f"role: officer\n{THIRD.public_key}")
    everyone = "enrol --trust t.toml --step-up-key second=b.pub --approver second=a.pub --lead first=c.pub"
    for more, complaint in (
        ("--officer third=a.pub", "already enrolled"),
        ("--officer a.pub", "not NAME=FILE"),
        ("--role officer", "give either"),
    ):
        assert complaint in keys(f"{everyone} {more}").stderr
        assert not (tmp_path / "t.toml").exists()

    shown = keys(everyone).stdout
    first, second = load_trust(tmp_path / "t.toml").people
    assert (first.roles, first.keys, second.roles) == (("lead",), (THIRD,), ("approver",))
    assert [key.use for key in second.keys] == ["signing", "step-up"]
    short = fingerprint(second.keys[1].material())[:16]
    assert f"Made b, with the fingerprint {short}" in made
    assert f"second (approver) has the step-up key {short}" in shown


@pytest.mark.parametrize("existing", ["key", "key.pub"])
def test_make_overwrites_nothing(tmp_path, existing):
    (tmp_path / existing).write_text("precious")
    assert lastrites("keys", "make", tmp_path / "key", env=ENV).returncode == 2
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {existing: "precious"}


@pytest.mark.parametrize(("passphrase", "message"), [("short", "at least 12"), ("", "LASTRITES_PASSPHRASE")])
def test_make_needs_a_passphrase(tmp_path, passphrase, message):
    done = lastrites("keys", "make", tmp_path / "key", env={"LASTRITES_PASSPHRASE": passphrase})
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert message in done.stderr


@pytest.mark.parametrize(
    "saved", [BY_HAND, "\ufeff" + BY_HAND.replace("\n", "\r\n")], ids=["unix", "windows"]
)
def test_edits_keep_each_comment_in_its_place(trust, saved):
    trust.write_bytes(saved.encode())
    trust.chmod(0o640)
    enrol(trust, "approver", ["lead"], SECOND)
    enrol(trust, "officer", [], FOURTH)
    retire(trust, "approver", DAY)
    retire(trust, "officer", DAY, fingerprint(THIRD.material())[:8].upper())
    approver, officer = load_trust(trust).people
    assert approver.roles == ("approver", "lead")
    assert approver.keys == (replace(FIRST, valid_until=DAY), replace(SECOND, valid_until=DAY))
    assert officer.keys == (replace(THIRD, valid_until=DAY), FOURTH)
    for kept in (
        "# Reviewed",
        '"approver"  # on call',
        'team.\n[[people]]\nname = "officer"',
        "# on a token",
    ):
        assert kept in trust.read_text()
    assert stat.S_IMODE(trust.stat().st_mode) == 0o640


@pytest.mark.parametrize(
    ("name", "roles", "key", "message"),
    [
        ("officer", [], FIRST, "already enrolled"),
        ("approver", [], replace(FIRST, use="step-up"), "already enrolled"),
        ("Officer", ["officer"], FOURTH, "listed twice"),
        ("newcomer", [], FOURTH, "needs a role"),
        ("", ["lead"], FOURTH, "name"),
        ("officer", [], replace(FOURTH, valid_from=date.max, valid_until=DAY), "first day"),
    ],
)
def test_a_refused_enrolment_changes_nothing(trust, name, roles, key, message):
    with pytest.raises(UsageError, match=message):
        enrol(trust, name, roles, key)
    assert [path.read_text() for path in trust.parent.iterdir()] == [BY_HAND]


def test_a_retired_key_stays_retired(trust):
    assert retire(trust, "approver", DAY) == [fingerprint(FIRST.material())]
    assert retire(trust, "approver", date.max) == []
    with pytest.raises(UsageError, match="already enrolled"):
        enrol(trust, "approver", [], FIRST)
    assert load_trust(trust).people[0].keys[0].valid_until == DAY


@pytest.mark.parametrize(("name", "start"), [("nobody", None), ("approver", "xyz"), ("approver", "")])
def test_retiring_needs_a_clear_choice(trust, name, start):
    enrol(trust, "approver", [], SECOND)
    with pytest.raises(UsageError, match=name):
        retire(trust, name, DAY, start)


def test_two_edits_at_once(trust):
    trust.with_name("trust.toml.draft").touch()
    with pytest.raises(UsageError, match="being changed"):
        enrol(trust, "officer", [], FOURTH)


def test_only_the_key_is_taken_from_a_public_key_file(tmp_path):
    path = tmp_path / "mailed.pem"
    path.write_bytes(f"\ufeff{FIRST.public_key}a secret\n".replace("\n", "\r\n").encode())
    assert read_public_key(path) == FIRST.public_key
