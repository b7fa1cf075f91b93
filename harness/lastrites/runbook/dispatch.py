"""Finds a step's module, and tries a step once: the controller acts, and the witness checks.

Nothing here looks at whether the step is due or approved. That is how drills try a controller's guards.
"""

from functools import partial
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from lastrites.model.approvals import Authorisation
from lastrites.model.messages import RunStep
from lastrites.model.rows import Row
from lastrites.model.steps import STEPS
from lastrites.runbook.context import Runbook
from lastrites.runbook.results import Check, CheckResult, StepResult, run_check


class SignedRequest(NamedTuple):
    """A request for approval, with the signatures that it has gathered so far."""

    id: str  # as the controller knows it
    authorisation: Authorisation


def run_step(runbook: Runbook, step: str) -> None:
    """Takes the step through its whole procedure. Raises unless it ends up done."""
    _module_of(step).run(runbook, step)


def attempt(
    runbook: Runbook,
    step: str,
    *,
    compensation: str | None = None,
    receipt: bytes | None = None,
    in_effect: bool = False,
    resume: bool = False,
) -> StepResult:
    """Tries a step with no approval. The options are those of `RunStep`."""
    message = RunStep(
        runbook.tenant.name,
        step,
        compensation=compensation,
        receipt=receipt,
        in_effect=in_effect,
        resume=resume,
    )
    return runbook.controller.run_step(message, _check_of(runbook, step))


def attempt_approved(
    runbook: Runbook, step: str, request: SignedRequest | None, *, key: str | None = None
) -> StepResult:
    """Tries a step that needs an approval, with whatever signatures `request` has."""
    request_id, authorisation = request or (None, None)
    step_up = authorisation.step_up if authorisation else None
    message = RunStep(runbook.tenant.name, step, approval_request_id=request_id, key=key, step_up=step_up)
    return runbook.controller.run_approved_step(message, authorisation, _check_of(runbook, step))


def resume(runbook: Runbook, intent: Row) -> StepResult:
    """Completes or checks again an approved step that was begun earlier."""
    return runbook.controller.resume(intent, _check_of(runbook, intent.step))


def check_now(runbook: Runbook, step: str) -> CheckResult | None:
    """Runs the step's check once, without asking anything of the controller."""
    check = _check_of(runbook.without_waiting(), step)
    return run_check(check) if check else None


def _check_of(runbook: Runbook, step: str) -> Check | None:
    return partial(_module_of(step).check, runbook, step) if STEPS[step].check else None


def _module_of(step: str) -> ModuleType:
    return import_module(f"{__package__}.steps.{STEPS[step].module}")
