"""Prints the catalogue for `drill --list`."""

from lastrites.cli.terminal import echo
from lastrites.suite.listing import ListedDrill


def show_overview(drills: list[ListedDrill]) -> None:
    """Prints one line for each drill."""
    width = max((len(drill.name) for drill in drills), default=0)
    for drill in drills:
        note = " Runs only when named." if drill.opt_in else ""
        unit = "scenario" if len(drill.scenarios) == 1 else "scenarios"
        echo(f"{drill.name:<{width}}  {len(drill.scenarios):>3} {unit:<9}  {drill.summary}{note}")
    echo()
    echo("`lastrites drill --list NAME` shows a drill's scenarios, tags and steps.", style="dim")


def show_in_full(drills: list[ListedDrill]) -> None:
    """Prints each drill with its scenarios, tags and steps."""
    for drill in drills:
        echo(f"{drill.name}  {drill.summary}", style="bold cyan")
        echo("  Scenarios", style="bold")
        for scenario in drill.scenarios:
            echo(f"    {scenario.name}{''.join(f'  @{tag}' for tag in scenario.tags)}")
        echo("  Steps", style="bold")
        for step in drill.steps:
            echo(f"    {step.keyword:<5} {step.pattern}")
        echo()
