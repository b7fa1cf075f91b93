"""Prints styled lines, and the marks that stand for a status."""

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
    """Returns the symbol for a status, in ASCII if the terminal is not UTF-8. Only `passed` gets a tick."""
    symbol, plain, style = MARKS.get(status, NOT_RUN)
    return f"{symbol if console().encoding.startswith('utf') else plain} ", style


def line(*parts: Part) -> None:
    """Prints the parts as one line. Write errors are ignored, so that `| head` does not affect the run."""
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    with suppress(OSError, SystemExit):
        console().print(Text.assemble(*((printable(text), style) for text, style in styled)))
