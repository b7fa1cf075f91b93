"""The `[drills]` section: a team's own drills, and the scenarios that it waives."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from lastrites.model.values import Text
from lastrites.records import Record


class OwnDrill(Record):
    """A drill made of a team's own features and steps."""

    features: Annotated[tuple[Path, ...], Meta(min_length=1)]  # files, or folders of them
    steps: tuple[Path, ...] = ()  # Python files of steps and fixtures, or folders of them
    uses: tuple[str, ...] = ()  # built-in drills whose steps and fixtures it borrows
    summary: Text = "Your own scenarios."
    opt_in: bool = False


class Waiver(Record):
    """A scenario that the team has chosen to waive, and why."""

    scenario: Text
    reason: Text


class DrillsConfig(Record):
    own: dict[str, OwnDrill] = {}  # noqa: RUF012 (msgspec makes a new one each time)
    waivers: tuple[Waiver, ...] = ()
