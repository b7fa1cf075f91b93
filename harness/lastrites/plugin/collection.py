"""Makes one pytest item for each scenario in the plan, and runs its steps."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import pytest
from pytest_bdd import hooks as bdd_hooks
from pytest_bdd.exceptions import StepDefinitionNotFoundError
from pytest_bdd.scenario import _execute_step_function, get_step_function

from lastrites.plugin.state import PLANNED, RUN_REQUEST
from lastrites.plugin.step_guard import guard_step
from lastrites.suite.catalogue import CatalogueEntry
from lastrites.suite.definitions import modules_of


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    # The rest of pytest-bdd's own plugin is reporters and a code generator, which are slow to import.
    if not pluginmanager.has_plugin("pytest-bdd"):
        pluginmanager.add_hookspecs(bdd_hooks)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> "DrillModule | None":
    drills = parent.config.stash[RUN_REQUEST].plan.drills
    drill = next((drill for drill in drills if drill.file == file_path.resolve()), None)
    return DrillModule.of(drill, parent, file_path) if drill else None


class DrillModule(pytest.Module):
    """Collects the scenarios of one drill.

    They see only the steps and fixtures that the drill names, and `scope="module"` means once for each drill.
    """

    drill: CatalogueEntry

    @classmethod
    def of(cls, drill: CatalogueEntry, parent: pytest.Collector, path: Path) -> "DrillModule":
        node = cls.from_parent(parent, path=path)
        node.drill = drill
        node.obj = ModuleType(drill.name)
        return node

    def collect(self) -> Iterator[pytest.Item]:
        for module in modules_of(self.drill):
            # pytest reads an object's fixtures once only, and drills share modules.
            view = ModuleType(module.__name__)
            vars(view).update(vars(module))
            self.session._fixturemanager.parsefactories(holder=view, node=self)
        for planned in self.config.stash[RUN_REQUEST].plan.scenarios:
            if planned.drill == self.drill.name:
                item = pytest.Function.from_parent(self, name=planned.name, callobj=_run_scenario)
                item.stash[PLANNED] = planned
                yield item


def _run_scenario(request: pytest.FixtureRequest) -> None:
    """Runs a scenario's steps. It replaces pytest-bdd's loop, which has no hook for a step's return value."""
    scenario, hook = request.node.stash[PLANNED].scenario, request.config.hook
    hook_arguments = {"request": request, "feature": scenario.feature, "scenario": scenario}
    hook.pytest_bdd_before_scenario(**hook_arguments)
    try:
        for step in scenario.steps:
            if (found := get_step_function(request, step)) is None:
                missing = StepDefinitionNotFoundError(
                    f"{scenario.feature.filename}:{step.line_number}: {step}"
                )
                hook.pytest_bdd_step_func_lookup_error(**hook_arguments, step=step, exception=missing)
                raise missing
            function = guard_step(found, is_check=step.type == "then")
            _execute_step_function(request, scenario, step, replace(found, step_func=function))
    finally:
        hook.pytest_bdd_after_scenario(**hook_arguments)
