"""Where an offboarding stops for a person or a date, and the exact commands that take it on."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lastrites.cli.terminal import ask, echo
from lastrites.errors import UnavailableError, UsageError
from lastrites.records import Record

NextStep = tuple[str, str]  # who, and their command


class Pause(Record):
    format: Literal[1]
    why: str
    then: tuple[NextStep, ...]

    def show(self, style: str = "bold yellow") -> None:
        echo()
        echo(self.why, style=style)
        for who, command in self.then:
            echo(f"{who}:")
            echo(f"  {command}")


class WaitingError(UnavailableError):
    def __init__(self, why: str, *then: NextStep) -> None:
        super().__init__(f"waiting {why}")
        self.why = why
        self.stop = Pause(1, f"WAITING {why}.", then)


@dataclass(frozen=True)
class Invocation:
    """How the command was called, which is how the next one should be."""

    path: Path
    out: Path = Path()
    profile: str | None = None
    key: str | None = None  # the lead's

    def offboard(self, *words: str, sub: str | None = None, signs: bool = False) -> str:
        options = ["--key", self.key or "YOUR_KEY"] if signs else []
        options += ["--out", str(self.out)] if self.out != Path() else []
        return self.command("offboard", *filter(None, [sub]), str(self.path), *words, *options)

    def apply(self, *words: str) -> str:
        return self.offboard("--apply", *words, signs=True)

    def attest(self, step: str, text: str = "WHAT WAS DONE, AND WHERE") -> str:
        return self.offboard(step, text, sub="attest", signs=True)

    def approve(self, key_option: str) -> str:
        """It is run on another machine, so it has none of our paths."""
        words = ("approve", self.path.name, "--trust", "THEIR_TRUST_FILE", key_option, "THEIR_KEY")
        return shlex.join(("lastrites", *words))

    def command(self, *words: str) -> str:
        return shlex.join(("lastrites", *words, *(("--profile", self.profile) if self.profile else ())))

    @property
    def then_apply(self) -> NextStep:
        return "Then the lead", self.apply()


def require_typed(what: str, expected: str, otherwise: str, *, ignoring: str = "") -> None:
    """No option answers this for a person."""
    if not (typed := ask(f"Type {what}:")):
        hint = f"It is read from the terminal, or from standard input. {otherwise}"
        raise UsageError(f"nothing was typed, and it takes {what}", hint=hint)
    if "".join(char for char in typed if char not in ignoring) != expected:
        raise UsageError(f"that is not {what}", hint=otherwise)
