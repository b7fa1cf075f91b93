"""The marks and lines that the progress and the summary share."""

from contextlib import suppress

from rich.text import Text

from lastrites.cli.terminal import console
from lastrites.text import printable

MARKS = {
    "passed": ("✓", "+", "green"),
    "failed": ("✗", "x", "bold red"),
    "inconclusive": ("?", "?", "bold yellow"),
}
NOT_RUN = ("-", "-", "dim")

Part = str | tuple[str, str]


def style_of(status: str) -> str:
    return MARKS.get(status, NOT_RUN)[2]


def mark(status: str) -> Part:
    symbol, plain, style = MARKS.get(status, NOT_RUN)
    return f"{symbol if console().encoding.startswith('utf') else plain} ", style


def line(*parts: Part) -> None:
    """A reader who has left, as `| head` does, changes nothing about the run."""
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    with suppress(OSError, SystemExit):
        console().print(Text.assemble(*((printable(text), style) for text, style in styled)))
