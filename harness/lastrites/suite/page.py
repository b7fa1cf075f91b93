"""Builds the text of docs/catalogue.md."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from lastrites.config.drills import DrillsConfig
from lastrites.suite.catalogue import CatalogueEntry, catalogue
from lastrites.suite.definitions import StepDescription, step_descriptions
from lastrites.suite.scenarios import scenarios_of

HEADER = """\
# Catalogue

<!-- Written by `make docs` from drills/, features/ and steps/. Edit those instead. -->

Every built-in drill with its scenarios, then the [steps](#steps) that
[your own scenarios](own-scenarios.md) can use. `lastrites drill --list NAME` prints the same.

| Drill | Scenarios | Runs | Shows |
|---|---|---|---|"""


def page() -> str:
    """Returns the Markdown page that lists every built-in drill, scenario and step."""
    drills = list(catalogue(DrillsConfig()).values())
    lines = [HEADER]
    for drill in drills:
        runs = "when named" if drill.opt_in else "by default"
        lines.append(
            _row(f"[`{drill.name}`](#{drill.name})", len(scenarios_of([drill])), runs, _escape(drill.summary))
        )
    for drill in drills:
        lines += _scenarios(drill)
    return "\n".join([*lines, *_steps(drills), ""])


def _scenarios(drill: CatalogueEntry) -> Iterator[str]:
    yield f"\n## {drill.name}"
    for feature, scenarios in groupby(scenarios_of([drill]), key=lambda planned: planned.scenario.feature):
        yield f"\n### {_escape(feature.name)}\n"
        if purpose := feature.description.strip().partition("\n\n")[0]:
            yield f"{_escape(' '.join(purpose.split()))}\n"
        yield "| Scenario | Tags |\n|---|---|"
        for planned in scenarios:
            yield _row(_escape(planned.name), " ".join(f"`@{tag}`" for tag in sorted(planned.tags)))


def _steps(drills: list[CatalogueEntry]) -> Iterator[str]:
    yield "\n## Steps\n\nA `{name}` or a `(?P<name>...)` stands for a value. A `*` step takes any keyword."
    users: dict[StepDescription, list[str]] = defaultdict(list)
    for drill in drills:
        for description in step_descriptions(drill):
            users[description].append(f"`{drill.name}`")
    groups: dict[str, list[StepDescription]] = defaultdict(list)
    for description, names in users.items():
        groups[", ".join(names)].append(description)
    for heading, descriptions in groups.items():
        yield f"\n### Steps of {heading}\n"
        for description in descriptions:
            meaning = f": {description.meaning}" if description.meaning else ""
            yield f"- `{description.keyword} {description.pattern}`{meaning}"


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _escape(text: str) -> str:
    return re.sub(r"([\\|<*_\[])", r"\\\1", text)
