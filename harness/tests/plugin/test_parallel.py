"""Runs that are shared among workers. Each is a drill of six scenarios, in two workers."""

import json
import sys

import psutil
import pytest
from msgspec import convert

from lastrites.config.schema import Config
from lastrites.plugin import parallel
from lastrites.plugin.state import RunRequest
from lastrites.suite.catalogue import catalogue, choose
from lastrites.suite.plan import make_plan
from tests.support.cli import wait_until
from tests.support.drilling import own_drill, run_in

IN_TWO_WORKERS = """
import lastrites.plugin.launch
from lastrites.cli import main
lastrites.plugin.launch.worker_count = lambda run_request: 2
main()
"""
STEPS = """
import pathlib, time, psutil
from lastrites.plugin.api import step_not_applicable
from lastrites.records import Record

class Seen(Record):
    text: str

def note_processes():
    pids = [os.getpid(), *(child.pid for child in psutil.Process().children(recursive=True))]
    pathlib.Path(f"{os.getpid()}.pids").write_text(" ".join(map(str, pids)))

@when("it leaves its mark")
def _(case, target):
    note_processes()
    while len(list(pathlib.Path().glob("*.pids"))) < 2:  # or one worker could take them all
        time.sleep(0.01)
    artifact = case.run.attach("seen", Seen(case.name))
    case.write("note", detail=f"{os.getpid()} {target.aws.endpoint_url}", artifact=artifact)
    case.write("note", artifact=artifact)

@when("it writes a secret down")
def _(case):
    case.write("note", detail=(secret := os.urandom(16).hex()))
    case.run.keep_secret(secret)  # too late to be kept out of the row

@when(parsers.parse("the command gets {name} once the other worker is done"))
def _(name):
    while not pathlib.Path("done").exists():
        time.sleep(0.01)
    os.kill(os.getppid(), signal.Signals[name])
    time.sleep(60)

@then("a check does not apply")
def _(request):
    step_not_applicable(request, "there is no clock")

@then("this worker is done")
def _():
    pathlib.Path("done").touch()

@then("the worker will end badly")
def _():
    from lastrites.target.sandbox import Sandbox
    Sandbox.stop = lambda _: os._exit(1)
"""
NAMES = [f"number {number}" for number in range(6)]


def in_workers(folder, odd_steps):
    scenarios = "".join(
        f"Scenario: {name}\nWhen it leaves its mark\n{odd_steps.get(number, '')}\nThen all is well\n"
        for number, name in enumerate(NAMES)
    )
    arguments = ["drill", "ours", "--config", "lastrites.toml"]
    done = run_in(own_drill(folder, scenarios, STEPS), [sys.executable, "-c", IN_TWO_WORKERS, *arguments])
    pids = [int(pid) for path in folder.glob("*.pids") for pid in path.read_text().split()]
    assert pids
    wait_until(lambda: not any(map(is_running, pids)))
    return done


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_bundle_has_every_scenario_whole_and_in_order(tmp_path):
    done = in_workers(tmp_path, {3: "Then a check fails"})
    assert done.code == 1
    assert done.statuses == dict.fromkeys(NAMES, "passed") | {"number 3": "failed"}
    assert "does not verify" not in done.stdout
    rows = [json.loads(line) for line in (done.bundle / "ledger.jsonl").read_bytes().splitlines()[1:]]
    assert [row["case"] for row in rows] == [name for name in NAMES for _ in range(2)]
    assert all(
        json.loads((done.bundle / row["artifact"]).read_bytes())["text"] == row["case"] for row in rows
    )
    workers, sandboxes = zip(*(row["detail"].split() for row in rows[::2]), strict=True)
    assert len(set(workers)) == len(set(sandboxes)) == 2
    assert [done.stdout.count(f"  {name}\n") for name in NAMES] == [1] * 6
    assert done.allure["number 1"]["steps"][0]["attachments"][0]["name"] == "ledger rows"
    assert not list(tmp_path.glob("evidence/*.private/worker-*"))


def test_a_step_that_does_not_apply_in_a_worker_gets_no_tick(tmp_path):
    done = in_workers(tmp_path, {2: "Then a check does not apply"})
    assert (done.code, done.statuses) == (0, dict.fromkeys(NAMES, "passed"))
    assert "- Then a check does not apply\n        not applicable: there is no clock\n" in done.stdout
    assert [step["status"] for step in done.allure["number 2"]["steps"]] == ["passed", "skipped", "passed"]
    assert done.cases["number 2"]["unfinished"] == ["a check does not apply"]


def test_a_lost_worker_leaves_its_scenarios_unanswered(tmp_path):
    done = in_workers(tmp_path, {3: "And SIGKILL arrives"})
    assert (done.code, done.signed["outcome"]) == (3, "inconclusive")
    unanswered = [name for name, status in done.statuses.items() if status != "passed"]
    # It may have held one more. The other worker plays the rest.
    assert (unanswered[0], unanswered[-1]) == ("number 3", "(the run as a whole)")
    assert len(unanswered) <= 3


def test_a_worker_that_exits_abnormally_makes_a_run_of_passes_inconclusive(tmp_path):
    done = in_workers(tmp_path, {5: "Then the worker will end badly"})
    assert done.code == 3
    assert done.statuses == dict.fromkeys(NAMES, "passed") | {"(the run as a whole)": "inconclusive"}


def test_a_workers_secret_is_searched_for(tmp_path):
    done = in_workers(tmp_path, {3: "And it writes a secret down"})
    assert (done.code, done.statuses) == (1, {"secret check": "failed"})


def test_an_interrupt_keeps_a_failure_that_was_not_yet_merged(tmp_path):
    stop = "And the command gets SIGTERM once the other worker is done"
    done = in_workers(tmp_path, {0: stop, 4: "Then a check fails", 5: "Then this worker is done"})
    assert done.code == 1
    assert done.cases["number 0"]["reason"] == "it was interrupted"
    assert [done.cases[name].get("reason") for name in NAMES[1:4]].count("it never ran") == 1
    assert done.statuses["number 4"] == "failed"


def test_workers_and_their_sandboxes_end_with_a_killed_command(tmp_path):
    stop = "And the command gets SIGKILL once the other worker is done"
    assert in_workers(tmp_path, {0: stop, 5: "Then this worker is done"}).code == -9


@pytest.mark.parametrize(
    ("settings", "names", "count"),
    [
        ({}, [], parallel.MAX_WORKERS),
        ({}, ["crypto-shred"], 1),
        ({}, ["reaper-traps", "teardown"], 1),
        ({"target": {"kind": "account", "account_id": "111122223333", "regions": ["eu-west-1"]}}, [], 1),
        ({"vault": {"mode": "container"}}, [], 1),
        ({"controller": {"run": ["theirs"]}}, [], 1),
        ({"reaper": {"run": ["theirs"]}}, [], 1),
    ],
)
def test_only_long_runs_of_our_own_are_shared(monkeypatch, tmp_path, settings, names, count):
    monkeypatch.setattr(parallel.os, "sched_getaffinity", lambda _: range(16))
    config = convert(settings, Config)
    plan = make_plan(choose(catalogue(config.drills), names), config.drills)
    assert parallel.worker_count(RunRequest(config, plan, tmp_path)) == count
