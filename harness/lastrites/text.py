"""Formats values for messages and reports."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path


def printable(text: object) -> str:
    """Returns the text with control characters, line breaks and direction marks escaped.

    Unescaped, they could forge a line of output.
    """
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def display_path(path: Path) -> str:
    """Returns the path relative to the working directory if it lies below it, and otherwise unchanged."""
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def pluralise(number: int, noun: str) -> str:
    """Returns a count with its noun, such as "1 day" or "1,000 days"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_time(at: datetime) -> str:
    """Formats a time in UTC, to the minute."""
    with suppress(OverflowError):  # at the calendar's very ends, it keeps its own zone
        at = at.astimezone(UTC)
    return f"{at:%Y-%m-%d %H:%M %Z}"
