"""Runs a team's own program so that it finds the drill's target, and none of the user's settings.

1. Its environment is built from nothing, and its HOME and working folder are new and empty each time.
2. What it prints is kept only in the run's private folder.
3. Unless its first run is seen at the target, it is never started again.
"""

import hashlib
import logging
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from lastrites.config.program import REFERENCE
from lastrites.config.reaper import COMMANDS
from lastrites.config.schema import Config
from lastrites.errors import InvalidError, UnavailableError, UsageError
from lastrites.subject.process import MAX_OUTPUT_BYTES, ProcessFailure, ProcessResult, run_once

log = logging.getLogger(__name__)

KINDS = ("controller", "reaper")
INHERITED = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ")
# Some SDKs find the home folder without HOME.
ISOLATION = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "VAULT_CONFIG_PATH": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
}
LOGGED_BYTES = 64 * 1024  # of each stream, each time


def log_of(kind: str, private: Path) -> Path:
    """Returns the path of the file that keeps what a controller or a reaper printed."""
    return private / f"{kind}.log"


class Program:
    """Runs the commands of one controller or reaper. `env` holds the variables from the config."""

    def __init__(self, kind: str, env: Mapping[str, str], seconds: float, private: Path) -> None:
        self.kind = kind
        self.log = log_of(kind, private)
        self._env = env
        self._seconds = seconds
        self._disabled = False

    def run(self, arguments: Sequence[str], given: Mapping[str, str], stdin: bytes) -> ProcessResult:
        """Runs one command with the `given` variables, which its arguments and `env` may refer to."""
        self.require_enabled()  # 3

        def filled(text: str) -> str:
            return REFERENCE.sub(lambda reference: given.get(reference["name"], ""), text)

        # 1. Not under the private folder: tools look for settings in the folders above their own.
        with tempfile.TemporaryDirectory(prefix="lastrites-home-", ignore_cleanup_errors=True) as home:
            environment = {
                **{name: os.environ[name] for name in INHERITED if name in os.environ},
                **{name: filled(value) for name, value in self._env.items()},
                **given,
                **ISOLATION,
                "HOME": home,
            }
            result = run_once(list(map(filled, arguments)), environment, Path(home), stdin, self._seconds)
        how_it_ended = result.failure or f"exit code {result.exit_code}"
        log.debug("ran the %s: %s", self.kind, how_it_ended)
        self.write_log(f"== sent {stdin.decode()}\n-- {how_it_ended}")
        for name, printed in (("stdout", result.stdout), ("stderr", result.stderr)):
            if printed:
                self.write_log(f"-- {name}\n{printed[-LOGGED_BYTES:].decode(errors='replace').rstrip()}")
        return result

    def write_log(self, text: str) -> None:
        with self.log.open("a", encoding="utf-8") as file:  # 2
            file.write(f"{text}\n")

    def begin(self, scenario: str) -> None:
        """Starts a scenario's section of the log. Raises if the program has been disabled."""
        self.require_enabled()
        self.write_log(f"\n#### {scenario}")

    def explain(self, failure: ProcessFailure) -> str:
        """Returns a phrase that completes "the program ..." for this failure."""
        return {
            "not-started": "could not be started",
            "timed-out": f"was killed at its time limit of {self._seconds:g} seconds",
            "too-much-output": f"was killed for printing more than {MAX_OUTPUT_BYTES // 2**20} MiB",
            "crashed": "crashed",
        }[failure]

    def error_message(self, what: str) -> str:
        """Returns a message that says what the program did, and where its log is."""
        return f"the {self.kind} {what}: see {self.log.name} in the run's private folder"

    def disable(self, why: str) -> InvalidError:
        """Keeps the program from being run again, and returns the error to raise."""
        self._disabled = True
        return InvalidError(self.error_message(f"was not seen at the target, and is not run again. It {why}"))

    def require_enabled(self) -> None:
        if self._disabled:
            raise UnavailableError(f"not run, since the {self.kind} was not seen at the target")


def require_programs(config: Config) -> None:
    """Raises unless each configured command can be run and, in an account, a controller has its role."""
    commands = {f"reaper.{name}": getattr(config.reaper, name) for name in COMMANDS}
    for key, arguments in {"controller.run": config.controller.run, **commands}.items():
        section = config.controller if key == "controller.run" else config.reaper
        if arguments and not shutil.which(arguments[0], path=section.env.get("PATH")):
            raise UsageError(
                f"`{key}`: {arguments[0]!r} is not a program that can be run",
                hint="Give one on PATH, or an executable file by its path from the config's folder. "
                "Each argument is an item of its own.",
            )
    if config.controller.run and config.target.kind == "account" and not config.controller.role_arn:
        raise UsageError(
            "in an account, your controller needs a role of its own: it never gets your credentials",
            hint="Give `role_arn` under [controller].",
        )


def describe(kind: str, *commands: Sequence[str]) -> str:
    """Returns a subject's name for the evidence, from the names and digests of its files.

    Other arguments are left out, because they can hold secrets.
    """
    words = [word for command in commands for word in command[1:] if Path(word).is_absolute()]
    programs = [shutil.which(command[0]) or command[0] for command in commands if command]
    files = dict.fromkeys(Path(word) for word in (*programs, *words) if os.path.isfile(word))  # noqa: PTH113
    return f"the {kind} {' '.join(map(_with_digest, files)) or 'of the config'}"


def _with_digest(path: Path) -> str:
    with path.open("rb") as file:
        return f"{path.name} (sha256:{hashlib.file_digest(file, 'sha256').hexdigest()[:12]})"
