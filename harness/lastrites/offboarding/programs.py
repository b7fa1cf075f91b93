"""Runs the commands that a tenant's file gives for its commercial steps. Their output stays private."""

import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from lastrites.config.offboarding import TenantConfig
from lastrites.controller.dependencies import Action
from lastrites.errors import UnavailableError
from lastrites.model.steps import COMMERCIAL
from lastrites.records import utc_now
from lastrites.runbook.context import CommercialStep

Part = Literal["run", "check", "undo"]
CREDENTIAL_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def environment_for_programs(profile: str | None) -> dict[str, str]:
    """Returns our environment without passphrases, or keys that would outrank the checked profile."""
    withheld = ("LASTRITES_", *(CREDENTIAL_VARIABLES if profile else ()))
    kept = {name: value for name, value in os.environ.items() if not name.startswith(withheld)}
    return kept | ({"AWS_PROFILE": profile} if profile else {})


@dataclass(frozen=True)
class Commands:
    tenant: TenantConfig
    directory: Path
    log: Path
    environment: Mapping[str, str]

    def commercial_steps(self) -> dict[str, CommercialStep]:
        configured = {step: self.tenant.step(step) for step in COMMERCIAL}
        return {
            step: CommercialStep(
                bool(how.run), partial(self.holds, step) if how.check else None, repr(how.check)
            )
            for step, how in configured.items()
        }

    def action(self, step: str) -> Action | None:
        """Returns the call with which the controller runs this step, if it has a command."""
        return (lambda _tenant: self.perform(step, "run")) if self.tenant.step(step).run else None

    def holds(self, step: str) -> bool:
        return self._exit_code(step, "check") == 0

    def perform(self, step: str, part: Part) -> None:
        if code := self._exit_code(step, part):
            raise self._failure(step, part, f"exited with {code}")

    def _exit_code(self, step: str, part: Part) -> int:
        configured = self.tenant.step(step)
        about = {"TENANT": self.tenant.name, "ACCOUNT_ID": self.tenant.account_id, "STEP": step}
        with self.log.open("ab", buffering=0) as log:
            log.write(f"\n== {utc_now():%FT%TZ} {step} {part}\n".encode())
            try:
                process = subprocess.Popen(
                    getattr(configured, part),
                    cwd=self.directory,
                    env={**self.environment, **{f"LASTRITES_{name}": value for name, value in about.items()}},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                program = getattr(configured, part)[0]
                raise UnavailableError(
                    f"the `{part}` command of {step} could not be started in {self.directory}: "
                    f"{program}: {error.strerror}",
                    hint="Make it executable: `chmod +x`." if isinstance(error, PermissionError) else None,
                ) from error
        try:
            code = process.wait(configured.minutes * 60)
        except subprocess.TimeoutExpired as error:
            raise self._failure(step, part, f"was stopped after {configured.minutes:g} minutes") from error
        finally:
            _stop(process)
        if code < 0:
            raise self._failure(step, part, f"was ended by signal {-code}")
        return code

    def _failure(self, step: str, part: Part, what: str) -> UnavailableError:
        return UnavailableError(
            f"the `{part}` command of {step} {what}", hint=f"Its output is in {self.log}."
        )


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
