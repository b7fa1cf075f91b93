"""Builds the text of docs/catalogue.md, which `make docs` writes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from lastrites.config.drills import DrillsConfig
from lastrites.suite.catalogue import Entry, catalogue
from lastrites.suite.definitions import Wording, vocabulary
from lastrites.suite.scenarios import scenarios_of

OPENING = """\
# Catalogue

<!-- Written by `make docs` from drills/, features/ and steps/. Edit those instead. -->

Every built-in drill with its scenarios, then the [steps](#steps) that
[your own scenarios](own-scenarios.md) can use. `lastrites drill --list NAME` prints the same.

| Drill | Scenarios | Runs | Shows |
|---|---|---|---|"""


def page() -> str:
    """Returns the catalogue of the built-in drills and their steps, as Markdown."""
    drills = list(catalogue(DrillsConfig()).values())
    lines = [OPENING]
    for drill in drills:
        runs = "when named" if drill.opt_in else "by default"
        lines.append(
            _row(f"[`{drill.name}`](#{drill.name})", len(scenarios_of([drill])), runs, _text(drill.summary))
        )
    for drill in drills:
        lines += _scenarios(drill)
    return "\n".join([*lines, *_steps(drills), ""])


def _scenarios(drill: Entry) -> Iterator[str]:
    yield f"\n## {drill.name}"
    for feature, scenarios in groupby(scenarios_of([drill]), key=lambda promised: promised.scenario.feature):
        yield f"\n### {_text(feature.name)}\n"
        if purpose := feature.description.strip().partition("\n\n")[0]:
            yield f"{_text(' '.join(purpose.split()))}\n"
        yield "| Scenario | Tags |\n|---|---|"
        for promised in scenarios:
            yield _row(_text(promised.name), " ".join(f"`@{tag}`" for tag in sorted(promised.tags)))


def _steps(drills: list[Entry]) -> Iterator[str]:
    yield "\n## Steps\n\nA `{name}` or a `(?P<name>...)` stands for a value. A `*` step takes any keyword."
    users: dict[Wording, list[str]] = defaultdict(list)
    for drill in drills:
        for wording in vocabulary(drill):
            users[wording].append(f"`{drill.name}`")
    groups: dict[str, list[Wording]] = defaultdict(list)
    for wording, names in users.items():
        groups[", ".join(names)].append(wording)
    for heading, wordings in groups.items():
        yield f"\n### Steps of {heading}\n"
        for wording in wordings:
            meaning = f": {wording.meaning}" if wording.meaning else ""
            yield f"- `{wording.keyword} {wording.pattern}`{meaning}"


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _text(words: str) -> str:
    return re.sub(r"([\\|<*_\[])", r"\\\1", words)
