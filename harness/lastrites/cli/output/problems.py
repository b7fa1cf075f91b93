"""Prints the errors that a command collected while it carried on."""

from collections.abc import Iterable

from lastrites.cli.terminal import echo_error
from lastrites.errors import LastritesError


def print_problems(problems: Iterable[LastritesError]) -> None:
    """Prints each error, with its hint, on stderr."""
    for problem in problems:
        echo_error(problem, problem.hint)
