"""Surveys the tenant, and has the controller plan the destroy or a change to the workspace."""

import logging

from lastrites.runbook import gating
from lastrites.runbook.context import Runbook
from lastrites.runbook.dispatch import attempt
from lastrites.runbook.results import WaitingError
from lastrites.runbook.steps import export

log = logging.getLogger(__name__)


def run(runbook: Runbook, step: str) -> None:
    export.require_current(runbook)
    survey(runbook)
    if not runbook.can_destroy:
        gating.require_allowed(runbook, "destroy")
        raise WaitingError.for_statement("destroy", "for the tenant's infrastructure to be destroyed")
    lead = runbook.lead.signatory.name  # so that a missing key shows before the slow part
    log.info("Planning the %s, for %s to request.", step.removesuffix("-plan"), lead)
    attempt(runbook, step).require_done()


def survey(runbook: Runbook) -> None:
    """Takes an inventory before a plan is made or applied, since a deletion can hide a copy."""
    log.info("Taking the inventory, and saving a canary under the key.")
    runbook.verifier().survey(runbook.staged_probes)
    log.info("done      survey")
