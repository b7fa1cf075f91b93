"""The lead's side of an approval: the request goes out through the store, and the answers come back."""

from msgspec.structs import replace

from lastrites.approval.rules import STEP_UP_LIFETIME
from lastrites.cli.terminal import echo
from lastrites.model.approvals import Approval, Authorisation, Request, StepUp, Terms
from lastrites.model.envelope import Envelope
from lastrites.model.messages import Plan
from lastrites.model.observations import InventorySummary
from lastrites.model.rows import Row
from lastrites.offboarding.job import Job
from lastrites.offboarding.shared_store import OpenChallenge, ReviewPackage
from lastrites.offboarding.stops import WaitingError
from lastrites.records import utc_now
from lastrites.runbook.ledger_view import PASSING
from lastrites.text import format_time

# What was approved is no longer what would be done. So too with every reason that starts `other-`.
OUTDATED = ("stale-plan", "swapped-plan", "no-plan", "already-used", "expired", "findings", "no-approval")


def open_request(job: Job, *actions: str) -> Envelope | None:
    """One that the approver can still find in the store, and that has time left."""
    if (row := job.story.open_request()) is None or row.detail not in actions:
        return None
    request = job.load(row, Authorisation).request
    posted = job.exchange.get("dossier", Envelope)
    is_posted = posted is not None and ReviewPackage.claimed_by(posted).request == request
    return request if is_posted and utc_now() < Request.claimed_by(request).expires_at else None


def ask(job: Job, terms: Terms, plan: Plan | None = None, inventory: InventorySummary | None = None) -> None:
    request = job.lead.request(terms)
    job.require_done(job.scribe.request(request))
    about = (Request.claimed_by(request).request_id, job.lead.name, utc_now())
    dates = (job.tenant.window_days, job.config.contract.deletion_deadline)
    job.exchange.put("dossier", job.lead.sign(ReviewPackage(1, *about, request, *dates, plan, inventory)))


def approved(job: Job, envelope: Envelope) -> Authorisation:
    request = Request.claimed_by(envelope)
    if row := job.story.last("approve", after=job.story.seq("request")):
        return job.load(row, Authorisation)
    approval = job.exchange.get("approval", Envelope)
    if approval is None or Approval.claimed_by(approval).request_id != request.request_id:
        raise WaitingError(
            f"for a second person to approve the {request.terms.action}, until {format_time(request.expires_at)}",
            ("The approver, on their own machine", job.called.approve("--key")),
            job.called.then_apply,
        )
    job.require_done(job.scribe.approve(request.request_id, envelope, approval))
    return Authorisation(envelope, approval)


def stepped_up(job: Job, authorisation: Authorisation) -> Authorisation | None:
    """None if the rescan has shown the approval to be out of date."""
    request_id, story = Request.claimed_by(authorisation.request).request_id, job.story
    spent = max(story.seq("request"), story.seq("crypto-shred", result=None))
    row = story.last("challenge", None, after=spent)
    answer = job.exchange.get("step-up", Envelope)
    if not (row and row.digest and utc_now() - row.at < STEP_UP_LIFETIME):
        echo("Scanning again, to compare with what was approved.")
        if not went_through(job, row := job.scribe.challenge(request_id)):
            return None
    if answer and StepUp.claimed_by(answer).nonce == row.digest:
        return replace(authorisation, nonce=row.digest, step_up=answer)
    job.exchange.put("challenge", OpenChallenge(1, request_id, str(row.digest), row.at))
    approver = (
        Approval.claimed_by(authorisation.approval).signer if authorisation.approval else "The approver"
    )
    raise WaitingError(
        f"for the step-up. Both commands must be done by {row.at + STEP_UP_LIFETIME:%H:%M} UTC",
        (f"{approver}, with their second key", job.called.approve("--step-up-key")),
        job.called.then_apply,
    )


def went_through(job: Job, row: Row) -> bool:
    """False after a refusal that going round again will mend."""
    reason = str(row.reason)
    if row.result == "refused" and (reason in (*OUTDATED, *PASSING) or reason.startswith("other-")):
        reply = job.scribe.last_reply
        echo(f"refused   {row.step}: {reply and reply.message}", style="yellow")
        return False
    job.require_done(row)
    if row.step != "challenge":
        job.exchange.withdraw()
    return True
