"""The parts of Allure's input format that drills and reports both write."""

import json
from collections.abc import Mapping
from pathlib import Path

from lastrites.text import printable

STATUSES = {"passed": "passed", "failed": "failed", "inconclusive": "broken"}


def allure_status(status: str) -> str:
    return STATUSES.get(status, "skipped")


def write_environment(folder: Path, environment: Mapping[str, str]) -> None:
    """Writes the file that fills Allure's Environment panel."""
    # JSON's escapes are those of a .properties file too.
    lines = (f"{name}={json.dumps(printable(value))[1:-1]}\n" for name, value in environment.items())
    (folder / "environment.properties").write_text("".join(lines), encoding="ascii")
