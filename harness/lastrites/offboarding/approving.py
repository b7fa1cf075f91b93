"""The approver's side, on their own machine, with their own trust file."""

from pathlib import Path

from lastrites.approval.rules import STEP_UP_LIFETIME, check_approval, opened
from lastrites.approval.signers import load_signatory
from lastrites.approval.trust_file import load_trust
from lastrites.cli.output.offboarding import as_inventory, show_changes, show_final_date, show_inventory
from lastrites.cli.terminal import echo
from lastrites.config.offboarding import TenantConfig, load_tenant
from lastrites.errors import InvalidError, UnavailableError, UsageError
from lastrites.model.approvals import Approval, Authorisation, Request, Terms
from lastrites.model.envelope import Envelope
from lastrites.model.trust import Trust
from lastrites.offboarding.job import connect
from lastrites.offboarding.shared_store import OpenChallenge, ReviewPackage, SharedStore
from lastrites.offboarding.stops import require_typed
from lastrites.records import utc_now
from lastrites.target.aws import Aws
from lastrites.text import format_time
from lastrites.witness.keys import caller_and_time

NOT_SIGNED = "Nothing was signed."


def approve(
    path: Path, trust_file: Path, profile: str | None, *, key: str | None, step_up_key: str | None
) -> None:
    if (key is None) == (step_up_key is None):
        raise UsageError("give --key to approve a request, or --step-up-key to answer its challenge")
    tenant, trust = load_tenant(path), load_trust(trust_file)
    aws = connect(tenant, profile)
    exchange = SharedStore(aws, tenant)
    if (posted := exchange.get("dossier", Envelope)) is None:
        raise UnavailableError(f"no request about {tenant.name} is waiting for approval")
    dossier = opened(posted, ReviewPackage, trust, utc_now())
    request = opened(dossier.request, Request, trust, utc_now())
    if utc_now() >= request.expires_at:
        raise UnavailableError("the request has expired", hint="The lead's next `offboard` makes a new one.")
    _require_about(tenant, request.terms)
    _require_reviewed(dossier, request.terms)
    _show(aws, tenant, dossier, request)
    if key:
        _approve(exchange, dossier, trust, key)
    else:
        _step_up(exchange, dossier, trust, str(step_up_key))
    echo("Signed. The lead can go on.", style="bold green")


def _approve(exchange: SharedStore, dossier: ReviewPackage, trust: Trust, key: str) -> None:
    approver = load_signatory(trust, None, "approver", key=key)
    _ask(dossier, approver.name, "approve")
    approval = approver.approve(dossier.request)
    check_approval(Authorisation(dossier.request, approval), trust, utc_now())
    exchange.put("approval", approval)


def _step_up(exchange: SharedStore, dossier: ReviewPackage, trust: Trust, key: str) -> None:
    challenge, approval = exchange.get("challenge", OpenChallenge), exchange.get("approval", Envelope)
    is_open = challenge is not None and utc_now() - challenge.issued_at < STEP_UP_LIFETIME
    if not (challenge and is_open and approval and challenge.request_id == dossier.request_id):
        hint = "Once the request is approved, the lead's next `offboard` makes one, which lasts 15 minutes."
        raise UnavailableError("no challenge is open", hint=hint)
    check_approval(Authorisation(dossier.request, approval), trust, utc_now())
    approver = load_signatory(trust, Approval.claimed_by(approval).signer, "approver", step_up_key=key)
    _ask(dossier, approver.name, "step up for")
    exchange.put("step-up", approver.step_up(dossier.request, challenge.nonce))


def _ask(dossier: ReviewPackage, approver: str, verb: str) -> None:
    terms = Request.claimed_by(dossier.request).terms
    echo(f"You are about to {verb} this {terms.action}, as {approver}.", style="bold")
    require_typed("the tenant's name", terms.tenant, NOT_SIGNED)


def _require_about(tenant: TenantConfig, terms: Terms) -> None:
    other_key = ":key/" in tenant.key and terms.key_arns[:1] != (tenant.key,)
    if other_key or (terms.tenant, terms.account_id) != (tenant.name, tenant.account_id):
        raise InvalidError(
            "the request is for another tenant, account or key than your file's", hint=NOT_SIGNED
        )


def _require_reviewed(dossier: ReviewPackage, terms: Terms) -> None:
    plan, inventory = dossier.reviewed_plan, dossier.reviewed_inventory
    if terms.action == "crypto-shred" and inventory and not plan:
        shown = (inventory.key_arns, inventory.scope, inventory.regions, inventory.exceptions)
        bound = (terms.key_arns, terms.scope, terms.regions, terms.exceptions)
        matches = shown == bound and as_inventory(inventory).digest == terms.digest
    else:
        listed = plan and (plan.kind, plan.digest, plan.listing)
        matches = not inventory and listed == (terms.action, terms.digest, terms.listing)
    if not matches:
        raise InvalidError("what came for review is not what the request binds", hint=NOT_SIGNED)


def _show(aws: Aws, tenant: TenantConfig, dossier: ReviewPackage, request: Request) -> None:
    terms = request.terms
    echo(f"{request.signer} asks for the {terms.action} of {terms.tenant}.", style="bold")
    echo(f"Account     {terms.account_id}")
    echo(f"Request     {request.request_id}, good for one use until {format_time(request.expires_at)}")
    echo(f"Digest      {terms.digest}")
    for exception in terms.exceptions:
        only = f" ({exception.code} only)" if exception.code else ""
        echo(f"Exception   {exception.resource}{only}: {exception.reason}")
    if dossier.reviewed_plan:
        echo(f"Key         {', '.join(terms.key_arns)} (this plan does not shred it)")
        echo()
        show_changes(tenant, dossier.reviewed_plan.changes)
    if dossier.reviewed_inventory:
        if terms.scope.excluded_regions:
            echo(f"Not scanned {', '.join(terms.scope.excluded_regions)}")
        show_inventory(dossier.reviewed_inventory)
        today = caller_and_time(aws)[1].date()
        show_final_date(today, terms.key_arns, dossier.window_days, dossier.deletion_deadline)
    echo()
