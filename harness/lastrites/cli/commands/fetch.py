"""`lastrites fetch`."""

from typing import Annotated

import typer

from lastrites.cli.terminal import echo
from lastrites.errors import UsageError
from lastrites.tools import PINS, package_prefix

TOOLS = (*PINS, "allure")


def register(app: typer.Typer) -> None:
    app.command()(fetch)


def fetch(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="TOOL", help=f"Default: {', '.join(TOOLS)}.", autocompletion=lambda: TOOLS),
    ] = None,
) -> None:
    """Download the pinned tools now, for use with no network."""
    from lastrites.report import allure_tool

    if unknown := sorted(set(names or ()) - set(TOOLS)):
        raise UsageError(f"there is no tool called {unknown[0]!r}", hint=f"They are: {', '.join(TOOLS)}.")
    for name in names or TOOLS:
        echo(f"{name:<24}{allure_tool.fetch() if name == 'allure' else package_prefix(name)}")
