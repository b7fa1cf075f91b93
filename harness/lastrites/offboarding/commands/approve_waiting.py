"""`approve --wait`: waits for each request and challenge, and has the approver review and sign it."""

from collections.abc import Collection
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from lastrites.approval.rules import STEP_UP_LIFETIME, check_approval
from lastrites.approval.signers import keeping_keys_open, load_signatory
from lastrites.approval.trust_file import load_trust
from lastrites.config.offboarding import load_tenant
from lastrites.controller.halt import HaltStore, standing_holders
from lastrites.errors import RefusedError, UnavailableError, UsageError
from lastrites.model.approvals import Authorisation, Request, StepUp
from lastrites.model.envelope import Envelope
from lastrites.offboarding.access import Access
from lastrites.offboarding.commands.approve import approve
from lastrites.offboarding.console import Console, Line
from lastrites.offboarding.halts import read_halts
from lastrites.offboarding.polling import poll_until
from lastrites.offboarding.shared_store import OpenChallenge, ReviewPackage, SharedStore
from lastrites.records import utc_now
from lastrites.text import format_time

Asked = Literal["request", "challenge"]


class Due(NamedTuple):
    asked: Asked
    action: str


def approve_when_asked(
    path: Path,
    trust_file: Path,
    profile: str | None,
    console: Console,
    wait: timedelta,
    *,
    key: str | None,
    step_up_key: str | None,
) -> None:
    """Signs once with one key. With both, it signs each request in turn, and ends with the step-up."""
    given: dict[Asked, str | None] = {"request": key, "challenge": step_up_key}
    if not (wanted := [asked for asked in given if given[asked]]):
        raise UsageError("give --key to approve requests, --step-up-key to answer a challenge, or both")
    tenant, trust = load_tenant(path), load_trust(trust_file)
    aws = Access(tenant, profile).checked_store()
    halts = HaltStore(aws, tenant.store.location, tenant.name)
    look = partial(_find_due, SharedStore(aws, tenant), halts, trust_file, wanted)
    what = " or ".join(wanted)
    with keeping_keys_open():
        if key:  # so that a wrong key or passphrase shows before the wait
            load_signatory(trust, None, "approver", key=key)
        while True:
            deadline = utc_now() + wait
            console.show(Line(f"Waiting for a {what} about {tenant.name}, until {format_time(deadline)}."))
            if (due := poll_until(deadline, look)) is None:
                holders = ", ".join(standing_holders(read_halts(halts)))
                halted = f"A halt stands, held by {holders}. " if holders else ""
                raise UnavailableError(
                    f"no {what} came in time", hint=f"{halted}Run it again to wait longer."
                )
            if due.asked == "challenge":
                approve(path, trust_file, profile, console, key=None, step_up_key=step_up_key)
                return
            approve(path, trust_file, profile, console, key=key, step_up_key=None)
            if not step_up_key or due.action == "exceptions":  # they may be signed after the shred
                return


def _find_due(
    store: SharedStore, halts: HaltStore, trust_file: Path, wanted: Collection[Asked]
) -> Due | None:
    """Returns what seems to need a signature. Nothing is believed yet: `approve` checks all of it."""
    if (posted := store.get("dossier", Envelope)) is None:
        return None
    envelope = ReviewPackage.claimed_by(posted).request
    request = Request.claimed_by(envelope)
    if utc_now() >= request.expires_at:
        return None
    try:
        trust = load_trust(trust_file).for_new_acts()
        check_approval(Authorisation(envelope, store.get("approval", Envelope)), trust, utc_now())
        asked: Asked | None = "challenge" if _is_unanswered(store, request) else None
    except RefusedError:
        asked = "request"
    if asked is None or asked not in wanted or standing_holders(read_halts(halts)):
        return None
    return Due(asked, request.terms.action)


def _is_unanswered(store: SharedStore, request: Request) -> bool:
    challenge = store.get("challenge", OpenChallenge)
    if not (challenge and challenge.request_id == request.request_id):
        return False
    answer = store.get("step-up", Envelope)
    is_answered = answer is not None and StepUp.claimed_by(answer).nonce == challenge.nonce
    return not is_answered and utc_now() - challenge.issued_at < STEP_UP_LIFETIME
