"""Puts the contract's dates on record."""

from lastrites.runbook.context import Runbook
from lastrites.runbook.dispatch import attempt


def run(runbook: Runbook, step: str) -> None:
    attempt(runbook, step).require_done()
