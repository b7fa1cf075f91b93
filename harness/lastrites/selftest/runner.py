"""Plays each scenario once with the sound subject, and once with each faulty one that is meant for it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

from lastrites import suite
from lastrites.errors import UsageError
from lastrites.evidence.run import CaseRecord
from lastrites.model.statement import Case
from lastrites.plugin.environment import Stage
from lastrites.plugin.launch import run_drills
from lastrites.plugin.state import Order, Trace
from lastrites.selftest.flaw import Flaw
from lastrites.selftest.rules import Bout, Findings, judge_bout, sum_up
from lastrites.suite.catalogue import catalogue, choose
from lastrites.suite.plan import Plan, make_plan
from lastrites.suite.scenarios import PlannedScenario

FAULTS = f"{suite.__name__}.fixtures.faults"
# The drills that test a subject, each with the fixtures that put a faulty one in its place.
DRILLS = {"crypto-shred": "controller_rig", "shred-guards": "controller_rig", "reaper-traps": "reaper_rig"}


def known_flaws() -> Sequence[Flaw]:
    flaws: Sequence[Flaw] = import_module(FAULTS).FLAWS
    return flaws


def run_selftest(
    stage: Stage, flaws: Sequence[Flaw], names: Sequence[str], out: Path, on_bout: Callable[[Bout], None]
) -> Findings:
    """`names` picks scenarios. With none, all are played."""
    drills = choose(catalogue(stage.config.drills), list(DRILLS))
    rigged = [replace(drill, modules=(*drill.modules, f"{FAULTS}.{DRILLS[drill.name]}")) for drill in drills]
    _require_scenarios(flaws, make_plan(rigged, stage.config.drills).scenarios)
    plan = make_plan(rigged, stage.config.drills, names=names)
    bouts = _Bouts(plan, flaws, on_bout)
    order = Order(stage.config, replace(plan, scenarios=bouts.scenarios), out)
    ending = run_drills(order, stage, [bouts])
    others = [f"{case.name}: {case.reason}" for case in ending.cases if case.name not in bouts.by_name]
    return sum_up(
        (bouts.judge(case) for case in ending.cases if case.name in bouts.by_name),
        (*others, *(problem.message for problem in ending.problems)),
    )


def _require_scenarios(flaws: Sequence[Flaw], scenarios: Sequence[PlannedScenario]) -> None:
    """A scenario that is renamed must not quietly take its faults out of the selftest."""
    for flaw in flaws:
        for name in flaw.scenarios or ("",):
            if not any(promised.is_called(name) for promised in scenarios):
                raise UsageError(f"{flaw.subject} is meant for {name!r}, and there is no such scenario")


class _Bouts:
    """A pytest plugin. The evidence knows a scenario by its name, so each playing gets one of its own."""

    def __init__(self, plan: Plan, flaws: Sequence[Flaw], on_bout: Callable[[Bout], None]) -> None:
        self.by_name: dict[str, tuple[str, Flaw | None]] = {}
        self.scenarios: list[PlannedScenario] = []
        self._on_bout = on_bout
        for promised in plan.scenarios:
            meant = [flaw for flaw in flaws if any(map(promised.is_called, flaw.scenarios))]
            for flaw in (None, *meant):
                name = f"{promised.name} (with {flaw.subject})" if flaw else promised.name
                self.by_name[name] = (promised.name, flaw)
                self.scenarios.append(replace(promised, name=name))

    def judge(self, case: Case) -> Bout:
        return judge_bout(*self.by_name[case.name], case)

    @pytest.fixture
    def flaw(self, case: CaseRecord) -> Flaw | None:
        _, flaw = self.by_name[case.name]
        case.subject = flaw.subject if flaw else None
        return flaw

    def pytest_lastrites_scenario(self, trace: Trace) -> None:
        if trace.stop is not None:
            self._on_bout(self.judge(trace.case))
