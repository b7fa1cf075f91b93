"""Describes drills as the records that `drill --list` prints."""

from collections.abc import Iterable

from lastrites.records import Record
from lastrites.suite.catalogue import CatalogueEntry
from lastrites.suite.definitions import StepDescription, step_descriptions
from lastrites.suite.scenarios import scenarios_of


class ListedScenario(Record):
    name: str
    tags: list[str]


class ListedDrill(Record):
    name: str
    summary: str
    opt_in: bool
    scenarios: list[ListedScenario]
    steps: list[StepDescription]


def list_drills(drills: Iterable[CatalogueEntry]) -> list[ListedDrill]:
    """Lists each drill with its scenarios and steps.

    This imports a team's step files, so the caller must first hide the shell's credentials from them.
    """
    return [
        ListedDrill(
            name=drill.name,
            summary=drill.summary,
            opt_in=drill.opt_in,
            scenarios=_scenarios(drill),
            steps=step_descriptions(drill),
        )
        for drill in drills
    ]


def _scenarios(drill: CatalogueEntry) -> list[ListedScenario]:
    return [ListedScenario(planned.name, sorted(planned.tags)) for planned in scenarios_of([drill])]
