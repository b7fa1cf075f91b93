"""Applies a plan that a second person has approved: the destroy, or a change to the workspace."""

import logging
from collections.abc import Sequence

from lastrites.controller.tofu_plan import deleted_by
from lastrites.errors import UsageError
from lastrites.model.approvals import Terms
from lastrites.model.messages import Plan
from lastrites.model.observations import Observation
from lastrites.model.steps import DESTRUCTIVE
from lastrites.model.values import bucket_of
from lastrites.runbook import approvals, retained
from lastrites.runbook.context import Runbook
from lastrites.runbook.dispatch import SignedRequest, attempt_approved, resume
from lastrites.runbook.ledger_view import LedgerView
from lastrites.runbook.results import CONFIRMED, CheckResult, is_unconfirmed, poll
from lastrites.runbook.steps import export
from lastrites.runbook.steps import plan as planning
from lastrites.witness.existence import can_look_up, exists

log = logging.getLogger(__name__)


def run(runbook: Runbook, step: str) -> None:
    view = runbook.view
    intent, outcome = view.last_try(step)
    if intent and (outcome is None or is_unconfirmed(outcome)):
        _check_before_applying(runbook, step, intent.approval_request_id)
        resume(runbook, intent).require_done()
        runbook.approver.withdraw()
        return
    if (request := approvals.open_request(runbook, step)) is None:
        # A plan from an earlier command may be stale, or may be one that was not fit to approve.
        is_fresh = view.seq(DESTRUCTIVE[step]) > max(runbook.last_earlier_row, view.seq("request"))
        request = request_approval(runbook, step) if is_fresh else plan_and_request(runbook, step)
    apply(runbook, step, approvals.fully_signed(runbook, step, request))


def plan_and_request(runbook: Runbook, step: str) -> SignedRequest:
    planning.run(runbook, DESTRUCTIVE[step])
    return request_approval(runbook, step)


def request_approval(runbook: Runbook, step: str) -> SignedRequest:
    """Has the lead review the latest plan, and ask for its approval."""
    plan = latest_plan(runbook.view, DESTRUCTIVE[step])
    runbook.lead.review_plan(plan)
    retained.require_plan_keeps(runbook.tenant, runbook.protected_buckets, plan.changes)
    if step == "destroy":
        _require_all_found(runbook, _deletions(plan))
    return approvals.request_approval(runbook, terms_of(runbook, step, plan), plan)


def apply(runbook: Runbook, step: str, request: SignedRequest) -> None:
    _check_before_applying(runbook, step, request.id)
    export.require_current(runbook)  # last, since a survey can take long
    log.info("Applying the approved %s plan.", step)
    attempt_approved(runbook, step, request).require_done()
    runbook.approver.withdraw()


def check(runbook: Runbook, step: str) -> CheckResult | None:
    """Asks their own services for what the approved plan deletes, and for what is retained."""
    intent, _ = runbook.view.last_try(step)
    planned = _approved_deletions(runbook.view, intent.approval_request_id if intent else None)
    to_delete = sorted(
        filter(can_look_up, {*planned, *runbook.staged_deletions} - {*runbook.tenant.retained})
    )

    def all_gone() -> CheckResult:
        left = next((arn for arn in to_delete if exists(runbook.aws, arn)), None)
        return CheckResult.of(left is None, f"{left} is still there")

    if (found := poll(all_gone, runbook.polling)) != CONFIRMED:
        return found
    for arn in filter(can_look_up, runbook.tenant.retained):
        if not exists(runbook.aws, arn):
            return CheckResult("contradicted", f"{arn} is retained, and is gone")
    return CONFIRMED if to_delete else None


def latest_plan(view: LedgerView, step: str) -> Plan:
    if (plan := view.latest(step, Plan)) is None:
        raise UsageError(f"this step needs a plan, and no `{step}` has given one")
    return plan


def terms_of(runbook: Runbook, step: str, plan: Plan) -> Terms:
    return Terms.of_plan(step, runbook.tenant, plan.digest, plan.listing)


def _check_before_applying(runbook: Runbook, step: str, request_id: str | None) -> None:
    planning.survey(runbook)
    if step == "destroy":  # a change deletes nothing, and may be what takes a resource out of the workspace
        _require_all_found(runbook, _approved_deletions(runbook.view, request_id))


def _require_all_found(runbook: Runbook, deletions: Sequence[str]) -> None:
    """Raises unless what is retained exists, and the survey has seen each bucket that is to go.

    A bucket's replication rule goes with it, and is the only sign of its replicas.
    """
    survey = runbook.view.latest("survey", Observation)
    for arn in runbook.tenant.retained:
        if arn != runbook.tenant.key_arn:
            retained.require_exists(runbook.aws, runbook.tenant, arn, survey.found if survey else ())
    retained.require_state_exists(runbook.aws, runbook.workspace_state)
    known = {*(survey.resources if survey else ()), *runbook.staged_deletions}
    if unseen := [arn for arn in deletions if bucket_of(arn) and arn not in known]:
        raise UsageError(
            f"the plan deletes {', '.join(unseen)}, which the survey did not look at",
            hint="Add it to `scope`, or keep it out of the plan: out of the workspace or, for a destroy by "
            "tag, under `retained`.",
        )


def _approved_deletions(view: LedgerView, request_id: str | None) -> list[str]:
    """Returns the ARNs that the plan behind this request deletes."""
    plan = None
    for row in view.rows:
        if (row.step, row.result) == ("destroy-plan", "done") and not row.person:
            plan = row
        elif plan and (row.step, row.approval_request_id) == ("request", request_id):
            return _deletions(view.load(plan, Plan))
    return []


def _deletions(plan: Plan) -> list[str]:
    return [str(arn) for arn in deleted_by(plan.changes)]
