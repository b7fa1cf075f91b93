"""The catalogue, for a terminal or a program."""

from collections.abc import Iterable

from lastrites.cli.terminal import echo
from lastrites.records import Record
from lastrites.suite.catalogue import Entry
from lastrites.suite.definitions import Wording, vocabulary
from lastrites.suite.scenarios import scenarios_of
from lastrites.target.ambient import no_target


class ListedScenario(Record):
    name: str
    tags: list[str]


class Listed(Record):
    name: str
    summary: str
    opt_in: bool
    scenarios: list[ListedScenario]
    steps: list[Wording]


def listing(drills: Iterable[Entry]) -> list[Listed]:
    with no_target():
        return [
            Listed(drill.name, drill.summary, drill.opt_in, _scenarios(drill), vocabulary(drill))
            for drill in drills
        ]


def _scenarios(drill: Entry) -> list[ListedScenario]:
    return [ListedScenario(promised.name, sorted(promised.tags)) for promised in scenarios_of([drill])]


def show_overview(drills: list[Listed]) -> None:
    width = max((len(drill.name) for drill in drills), default=0)
    for drill in drills:
        note = " Runs only when named." if drill.opt_in else ""
        unit = "scenario" if len(drill.scenarios) == 1 else "scenarios"
        echo(f"{drill.name:<{width}}  {len(drill.scenarios):>3} {unit:<9}  {drill.summary}{note}")
    echo()
    echo("`lastrites drill --list NAME` shows a drill's scenarios, tags and steps.", style="dim")


def show_in_full(drills: list[Listed]) -> None:
    for drill in drills:
        echo(f"{drill.name}  {drill.summary}", style="bold cyan")
        echo("  Scenarios", style="bold")
        for scenario in drill.scenarios:
            echo(f"    {scenario.name}{''.join(f'  @{tag}' for tag in scenario.tags)}")
        echo("  Steps", style="bold")
        for step in drill.steps:
            echo(f"    {step.keyword:<5} {step.pattern}")
        echo()
