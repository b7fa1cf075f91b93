"""Declares the pytest hooks through which a reporter follows a run."""

from lastrites.plugin.state import RunState, ScenarioState, StepState
from lastrites.target.base import Target


def pytest_lastrites_begin(run_state: RunState, target: Target) -> None:
    """Is called once the target is ready and the ledger is open."""


def pytest_lastrites_scenario(state: ScenarioState) -> None:
    """Is called when a scenario starts (`state.stop` is None), and again when it ends."""


def pytest_lastrites_step(step: StepState) -> None:
    """Is called when a step starts (`step.stop` is None), and again when it ends."""
