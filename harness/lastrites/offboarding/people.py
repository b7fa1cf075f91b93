"""The lead at their terminal, and the approver on another machine, as the runbook reaches them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from pathlib import Path

from lastrites.approval.signatory import Signatory
from lastrites.approval.signers import load_signatory
from lastrites.atomic_write import write_atomically
from lastrites.config.offboarding import TenantConfig
from lastrites.errors import UsageError
from lastrites.model.approvals import Approval, Request, StepUp
from lastrites.model.envelope import Envelope
from lastrites.model.impact import Impact
from lastrites.model.messages import Manifest, Plan
from lastrites.model.observations import InventorySummary
from lastrites.model.salted import SaltedText
from lastrites.model.trust import Trust
from lastrites.offboarding.console import (
    Console,
    Line,
    as_inventory,
    describe_changes,
    describe_final_date,
    describe_impact,
    describe_roles,
    require_typed,
)
from lastrites.offboarding.exception_names import names_of
from lastrites.offboarding.shared_store import OpenChallenge, ReviewPackage, SharedStore
from lastrites.records import utc_now
from lastrites.runbook.context import Lead, Reviewed
from lastrites.runbook.customer import instructions

log = logging.getLogger(__name__)

MAX_RECEIPT_BYTES = 1024
INSTRUCTIONS_FILE = "instructions.txt"


@dataclass(frozen=True, kw_only=True)
class TerminalLead:
    console: Console
    tenant: TenantConfig
    trust: Trust
    key: str | None
    clock: Callable[[], datetime]
    folder: Path  # where the receipt's text and the customer's instructions are left
    receipt: Path | None  # the recipient's signature

    @cached_property
    def signatory(self) -> Signatory:
        if self.key is None:
            raise UsageError("the lead has something to sign", hint="Add --key YOUR_KEY.")
        return load_signatory(self.trust, None, "lead", key=self.key)

    def review_plan(self, plan: Plan) -> None:
        self.console.show(*describe_changes(plan.changes))

    def review_impact(self, impact: Impact) -> None:
        self.console.show(*describe_impact(impact))

    def review_baseline(self, inventory: InventorySummary) -> None:
        self.console.show_inventory(as_inventory(inventory))
        self._show_final_date(inventory.key_arns)

    def confirm_shred(self, key_arns: Sequence[str]) -> None:
        tenant, otherwise = self.tenant, "Nothing was shredded."
        act = "ask the customer to schedule" if tenant.shredded_by == "customer" else "schedule"
        keys = "keys" if len(key_arns) > 1 else "key"
        heading = Line(f"About to {act} the deletion of the {keys} of {tenant.name}:", "danger")
        self.console.show(Line(), heading, *(Line(f"  {arn}") for arn in key_arns))
        self._show_final_date(key_arns)
        require_typed(self.console, "the account id", tenant.account_id, otherwise, ignoring=" -")
        require_typed(self.console, "the tenant's name", tenant.name, otherwise)

    def instruct_customer(self, key_arns: Sequence[str], asked_on: date) -> None:
        if not (path := self.folder / INSTRUCTIONS_FILE).exists():
            text = instructions(self.tenant.name, key_arns, self.tenant.window_days, asked_on)
            write_atomically(path, text.encode(), scratch=self.folder)
        log.info("Send %s to the customer.", path)

    def export_receipt(self, manifest: Manifest) -> bytes | None:
        if self.receipt is None:
            (text := self.folder / "receipt.txt").write_bytes(manifest.receipt_text())
            log.info("Send %s to the export's recipient.", text)
            return None
        try:
            with self.receipt.open("rb") as file:
                return file.read(MAX_RECEIPT_BYTES)
        except OSError as error:
            raise UsageError(f"{self.receipt} cannot be read: {error.strerror}") from error

    def _show_final_date(self, key_arns: Sequence[str]) -> None:
        window, deadline = self.tenant.window_days, self.tenant.contract.deletion_deadline
        today = self.clock().date()
        self.console.show(*describe_final_date(today, key_arns, window, deadline))
        self.console.show(*describe_roles(today, key_arns, self.tenant))


@dataclass(frozen=True)
class StoreApprover:
    """Leaves requests in the shared store, and finds there the answers that `lastrites approve` leaves."""

    store: SharedStore
    tenant: TenantConfig
    lead: Lead
    exception_names: Sequence[SaltedText] = ()

    def send(self, request: Envelope, reviewed: Reviewed, impact: Impact | None) -> None:
        lead = self.lead.signatory
        package = ReviewPackage(
            format=1,
            request_id=Request.claimed_by(request).request_id,
            signer=lead.name,
            signed_at=utc_now(),
            request=request,
            window_days=self.tenant.window_days,
            deletion_deadline=self.tenant.contract.deletion_deadline,
            reviewed_plan=reviewed if isinstance(reviewed, Plan) else None,
            reviewed_inventory=reviewed if isinstance(reviewed, InventorySummary) else None,
            impact=impact,
            exception_names=names_of(Request.claimed_by(request).terms.exceptions, self.exception_names),
        )
        self.store.put("dossier", lead.sign(package))

    def has_request(self, request: Envelope) -> bool:
        posted = self.store.get("dossier", Envelope)
        return posted is not None and ReviewPackage.claimed_by(posted).request == request

    def approval(self, request: Envelope) -> Envelope | None:
        answer = self.store.get("approval", Envelope)
        is_ours = answer and Approval.claimed_by(answer).request_id == Request.claimed_by(request).request_id
        return answer if is_ours else None

    def step_up(self, request: Envelope, nonce: str, issued_at: datetime) -> Envelope | None:
        answer = self.store.get("step-up", Envelope)
        if answer and StepUp.claimed_by(answer).nonce == nonce:
            return answer
        self.store.put(
            "challenge", OpenChallenge(1, Request.claimed_by(request).request_id, nonce, issued_at)
        )
        return None

    def withdraw(self) -> None:
        self.store.withdraw_request()
