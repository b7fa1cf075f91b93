import json
from dataclasses import replace

import pytest

from lastrites.config.schema import Config
from lastrites.errors import UsageError
from lastrites.model.statement import Case
from lastrites.plugin.environment import Stage
from lastrites.selftest.flaw import Flaw
from lastrites.selftest.rules import judge_bout, sum_up
from lastrites.selftest.runner import run_selftest
from tests.support.cli import lastrites
from tests.support.drilling import REPOSITORY

FLAW = Flaw("controller", "ignores the halt", ("Halt",), "the CMK is [A-Za-z]+", None)
SOUND = judge_bout("Halt", None, Case("Halt", "passed"))


def faulty(status, reason=None, scenario="Halt"):
    return judge_bout(scenario, FLAW, Case(scenario, status, reason=reason))


CAUGHT = faulty("failed", "the CMK is PendingDeletion: arn")


def test_json_has_a_bout_for_each_playing():
    """The whole selftest is run from the README, in tests/manual."""
    done = lastrites("selftest", "--json", "--scenario", "An approval by the lead is refused")
    findings = json.loads(done.stdout)
    assert [bout["outcome"] for bout in findings["bouts"]] == ["passed"] * 2
    assert (done.returncode, findings["caught"]) == (0, 1)
    assert findings["toothless"] == findings["problems"] == []


def test_a_catch_needs_the_faults_own_sign():
    findings = sum_up([SOUND, CAUGHT], ())
    assert (findings.outcome, findings.caught, CAUGHT.detail) == ("passed", 1, "the CMK is PendingDeletion")


@pytest.mark.parametrize(
    ("bouts", "outcome"),
    [
        ([SOUND, faulty("passed")], "failed"),
        ([SOUND, faulty("failed", "it was refused as expired, not as halted")], "failed"),
        ([SOUND, faulty("inconclusive", "the CMK is Unknown")], "inconclusive"),
        ([SOUND, faulty("not-applicable", "no halts")], "inconclusive"),
        ([judge_bout("Halt", None, Case("Halt", "failed", reason="the CMK is gone")), CAUGHT], "failed"),
        ([judge_bout("Halt", None, Case("Halt", "not-applicable")), CAUGHT], "inconclusive"),
        ([CAUGHT], "inconclusive"),
        ([SOUND], "failed"),
        ([], "inconclusive"),
    ],
)
def test_anything_less_is_no_catch(bouts, outcome):
    findings = sum_up(bouts, ())
    assert (findings.outcome, findings.caught) == (outcome, 0)


def test_a_scenario_with_no_fault_fails_the_selftest():
    findings = sum_up([SOUND, CAUGHT, judge_bout("New", None, Case("New", "passed"))], ())
    assert (findings.outcome, findings.toothless) == ("failed", ("New",))


def test_trouble_with_the_run_is_no_pass():
    assert sum_up([SOUND, CAUGHT], ["it was interrupted"]).outcome == "inconclusive"


@pytest.mark.parametrize("scenarios", [("Since renamed",), ()])
def test_a_fault_that_is_meant_for_no_scenario_is_refused(tmp_path, scenarios):
    with pytest.raises(UsageError, match="no such scenario"):
        run_selftest(Stage(Config()), [replace(FLAW, scenarios=scenarios)], (), tmp_path, print)


def test_no_production_module_imports_a_fault():
    modules = (REPOSITORY / "harness/lastrites").rglob("*.py")
    assert [path.name for path in modules if "fixtures.faults" in path.read_text()] == ["runner.py"]
