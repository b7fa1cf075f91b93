"""Which scenarios a run owes an answer for."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from lastrites.config.drills import DrillsConfig
from lastrites.errors import UsageError
from lastrites.suite.catalogue import Entry, catalogue, suggestion
from lastrites.suite.scenarios import PlannedScenario, scenarios_of


@dataclass(frozen=True)
class Plan:
    drills: list[Entry]
    scenarios: list[PlannedScenario]
    waived: dict[str, str]  # the reason, by scenario
    partial: str | None  # in words, when some scenarios of these drills were left out


def make_plan(
    drills: list[Entry], config: DrillsConfig, *, tags: Sequence[str] = (), names: Sequence[str] = ()
) -> Plan:
    if sys.flags.optimize:
        raise UsageError(
            "Python is running with -O, which removes the checks from the steps",
            hint="Leave out -O, and unset PYTHONOPTIMIZE.",
        )
    every = scenarios_of(drills)
    picked = _pick(every, [tag.removeprefix("@") for tag in tags], names) if tags or names else every
    partial = None
    if len(picked) < len(every):
        chosen = ", ".join(drill.name for drill in drills)
        partial = f"only {len(picked)} of the {len(every)} scenarios of {chosen} were picked"
    needed = {promised.drill for promised in picked}
    return Plan([drill for drill in drills if drill.name in needed], picked, _waived(every, config), partial)


def _pick(every: list[PlannedScenario], tags: Sequence[str], names: Sequence[str]) -> list[PlannedScenario]:
    """Each tag and name must match something, or a slip of the finger would quietly run less."""
    picked: set[PlannedScenario] = set()
    for tag in tags:
        if not (matches := {promised for promised in every if tag in promised.tags}):
            known = {tag for promised in every for tag in promised.tags}
            raise UsageError(f"no scenario here is tagged {tag!r}", hint=suggestion(tag, known))
        picked |= matches
    for name in names:
        picked.update(_called(name, every))
    return [promised for promised in every if promised in picked]


def _called(name: str, among: list[PlannedScenario], where: str = "") -> list[PlannedScenario]:
    if matches := [promised for promised in among if promised.is_called(name)]:
        return matches
    hint = suggestion(name, (promised.name for promised in among))
    raise UsageError(f"{where}no scenario here is called {name!r}", hint=hint)


def _waived(every: list[PlannedScenario], config: DrillsConfig) -> dict[str, str]:
    """One config serves every drill, so a waiver may name a scenario that is not in this run."""
    if not all(any(promised.is_called(waiver.scenario) for promised in every) for waiver in config.waivers):
        every = scenarios_of(list(catalogue(config).values()))
    return {
        promised.name: waiver.reason
        for waiver in config.waivers
        for promised in _called(waiver.scenario, every, "`drills.waivers`: ")
    }
