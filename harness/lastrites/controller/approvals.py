"""The controller's approval system. It stores signed requests and approvals, and lets each be used once."""

import secrets

from msgspec.structs import replace

from lastrites.approval.rules import (
    STEP_UP_LIFETIME,
    check_approval,
    check_step_up,
    check_terms,
    verify_document,
)
from lastrites.controller.store import Store
from lastrites.errors import RefusedError
from lastrites.model.approvals import Authorisation, Request, Terms
from lastrites.model.envelope import Envelope
from lastrites.model.trust import Trust
from lastrites.records import utc_now


class ApprovalGate:
    """Takes one request through its states: filed, approved, challenged, started, used."""

    def __init__(self, store: Store, trust: Trust, request_id: str | None) -> None:
        self._store = store
        self._trust = trust
        self._record = store.approval_record(request_id)
        self.request = Request.claimed_by(self._record.authorisation.request)
        if self._record.state == "used":
            raise RefusedError("already-used", f"approval {request_id} has been used")

    @staticmethod
    def file(store: Store, trust: Trust, envelope: Envelope, earlier_halts: tuple[str, ...]) -> str:
        """Verifies and stores a lead's request, and returns its id."""
        request = verify_document(envelope, Request, trust, utc_now())
        store.add_approval(request.request_id, Authorisation(envelope), earlier_halts)
        return request.request_id

    @property
    def earlier_halts(self) -> tuple[str, ...]:
        """The halts that were over when the request was filed, for `HaltStore.require_clear`."""
        return self._record.earlier_halts

    @property
    def was_started(self) -> bool:
        return self._record.state == "started"

    def approve(self, approval: Envelope) -> None:
        authorisation = Authorisation(self._record.authorisation.request, approval)
        check_approval(authorisation, self._trust, utc_now())
        self._update(authorisation=authorisation)

    def require_approval_of(self, actual: Terms) -> None:
        """Raises RefusedError unless the request has a valid approval of exactly these terms."""
        check_terms(check_approval(self._record.authorisation, self._trust, utc_now()).request.terms, actual)

    def challenge(self) -> str:
        """Issues and returns a new nonce for the approver to sign."""
        nonce = secrets.token_hex(16)
        self._update(authorisation=replace(self._record.authorisation, nonce=nonce), challenged_at=utc_now())
        return nonce

    def withdraw_challenge(self) -> None:
        self._update(authorisation=replace(self._record.authorisation, nonce=None), challenged_at=None)

    def require_step_up(self, step_up: Envelope | None) -> None:
        """Raises RefusedError unless the step-up answers the open challenge.

        Any answer, right or wrong, uses the challenge up.
        """
        authorisation, challenged_at = (
            replace(self._record.authorisation, step_up=step_up),
            self._record.challenged_at,
        )
        self.withdraw_challenge()
        now = utc_now()
        check_step_up(authorisation, check_approval(authorisation, self._trust, now), self._trust, now)
        if challenged_at is None or now - challenged_at > STEP_UP_LIFETIME:
            raise RefusedError("stale-step-up", "the rescan before the step-up is more than 15 minutes old")

    def start(self) -> None:
        self._update(state="started")

    def finish(self) -> None:
        self._update(state="used")

    def _update(self, **changes: object) -> None:
        approval_record = replace(self._record, **changes)
        self._store.update_approval(self.request.request_id, self._record, approval_record)
        self._record = approval_record
