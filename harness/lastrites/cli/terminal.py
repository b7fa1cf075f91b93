"""Prints text and JSON, and reads answers. Text from users, subjects and services is escaped."""

import io
import os
import stat
import sys
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from lastrites.text import printable

if TYPE_CHECKING:
    from rich.console import Console

OUTCOME_STYLES = {"passed": "bold green", "failed": "bold red", "inconclusive": "bold yellow"}


class _PipeEnd(io.FileIO):
    """The writing end of a pipe, which drops what is written once its reader has left."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def tolerate_closed_pipes() -> None:
    """Keeps a closed pipe from changing the exit code, whoever prints: typer would exit 1 for its help."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if (
            stream
            and stream is getattr(sys, f"__{name}__")
            and stat.S_ISFIFO(os.fstat(stream.fileno()).st_mode)
        ):
            pipe = io.BufferedWriter(_PipeEnd(stream.fileno(), "w", closefd=False))
            by_line = stream.line_buffering or stream.write_through
            setattr(sys, name, io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=by_line))


@cache
def console(*, stderr: bool = False) -> "Console":
    """Returns the shared console for stdout or stderr. It reads no markup, and survives a broken pipe."""
    from rich.console import Console

    class PipeTolerantConsole(Console):
        def on_broken_pipe(self) -> None:
            _discard(self.file)

    return PipeTolerantConsole(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def echo(text: object = "", *, style: str | None = None, stderr: bool = False) -> None:
    """Prints one line, with its control characters escaped."""
    console(stderr=stderr).print(printable(text), style=style)


def echo_error(message: object, hint: str | None = None) -> None:
    echo(f"error: {message}", style="red", stderr=True)
    if hint:
        echo(hint, stderr=True)


def ask(question: str) -> str:
    """Prompts for one line, and returns it stripped. At the end of input, the answer is empty.

    The prompt goes to stderr, so that `--json` output stays one document.
    """
    # A program that reads by lines must get a whole one.
    console(stderr=True).print(printable(question), style="bold", end=" " if sys.stderr.isatty() else "\n")
    return sys.stdin.readline().strip()


def print_json(document: object) -> None:
    import msgspec

    try:
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
        sys.stdout.flush()
    except BrokenPipeError:
        _discard(sys.stdout)


def _discard(stream: IO[str]) -> None:
    """Redirects the stream to the null device.

    A reader that has exited, as `| head` does, must neither stop the work nor change its exit code.
    """
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
