"""The four-eyes rules. No I/O: the controller applies them before it acts, and `verify` again afterwards.

An approval counts only if:
1. a lead signed the request, and an approver signed for exactly that request;
2. they are two people, with no key in common;
3. it is used between its signing and its expiry, which are at most a week apart;
4. its terms are those of what is about to be done.
A step-up counts only if:
5. that approver signed the nonce just issued for that request;
6. with a second key, and only minutes ago.

Signers are judged as of the moment of use, since a signer can write any date into a document. That an
approval is used only once takes memory, so it is left to the caller.
"""

from datetime import datetime, timedelta
from typing import NamedTuple, TypeVar

from lastrites.errors import RefusedError
from lastrites.model.approvals import Approval, Authorisation, Document, Request, StepUp, Terms
from lastrites.model.envelope import Envelope, fingerprint
from lastrites.model.trust import Trust
from lastrites.records import sha256_hex

LONGEST_LIFETIME = timedelta(days=7)
STEP_UP_LIFETIME = timedelta(minutes=15)
CLOCK_SKEW = timedelta(minutes=5)

D = TypeVar("D", bound=Document)


class Approved(NamedTuple):
    """A request and its approval, both verified."""

    request: Request
    approval: Approval


def verify_document(envelope: Envelope, kind: type[D], trust: Trust, at: datetime) -> D:
    """Returns the envelope's document, and raises RefusedError unless its signer held its role at `at`."""
    document = kind.claimed_by(envelope)
    trust.authenticate(envelope, name=document.signer, role=kind.ROLE, at=at, use=kind.KEY_USE)
    if document.signed_at > at + CLOCK_SKEW:
        raise RefusedError("not-yet-signed", f"{document.signer!r} dated a signature after its use")
    return document


def check_approval(authorisation: Authorisation, trust: Trust, at: datetime) -> Approved:
    """Raises RefusedError unless rules 1 to 3 hold at `at`, and returns the verified documents."""
    # 1
    request = verify_document(authorisation.request, Request, trust, at)
    if authorisation.approval is None:
        raise RefusedError("no-approval", f"nobody has approved request {request.request_id}")
    approval = verify_document(authorisation.approval, Approval, trust, at)
    request_digest = sha256_hex(authorisation.request.payload)
    if (approval.request_id, approval.request_digest) != (request.request_id, request_digest):
        raise RefusedError("other-request", "the approval was signed for another request")
    # 2
    if approval.signer == request.signer:
        raise RefusedError("self-approval", f"{request.signer!r} both requested and approved")
    if trust.person(approval.signer).shares_a_key_with(trust.person(request.signer)):
        raise RefusedError("shared-key", f"{request.signer!r} and {approval.signer!r} share a key")
    # 3
    if at >= request.expires_at:
        raise RefusedError("expired", f"the approval expired at {request.expires_at.isoformat()}")
    if request.expires_at - request.signed_at > LONGEST_LIFETIME:
        raise RefusedError("too-long", f"an approval may last at most {LONGEST_LIFETIME.days} days")
    return Approved(request, approval)


def check_terms(approved: Terms, actual: Terms) -> None:
    """Raises RefusedError, naming the first field that differs, unless rule 4 holds."""
    # 4
    for field in Terms.__struct_fields__:
        if getattr(approved, field) != getattr(actual, field):
            name = field.replace("_", "-")
            raise RefusedError(f"other-{name}", f"the approval does not match what would be done: {name}")


def check_step_up(authorisation: Authorisation, approved: Approved, trust: Trust, at: datetime) -> None:
    """Raises RefusedError unless rules 5 and 6 hold at `at`."""
    # 5
    if authorisation.step_up is None:
        raise RefusedError("no-step-up", "the approver has not stepped up")
    try:
        step_up = verify_document(authorisation.step_up, StepUp, trust, at)
    except RefusedError as error:
        raise RefusedError("wrong-step-up", f"the step-up does not count: {error}") from error
    approval = approved.approval
    if step_up.signer != approval.signer:
        raise RefusedError("wrong-step-up", f"the step-up is not by the approver, {approval.signer!r}")
    answered = (step_up.request_id, step_up.request_digest, step_up.nonce)
    if answered != (approval.request_id, approval.request_digest, authorisation.nonce):
        raise RefusedError("stale-step-up", "the step-up answers another challenge than the open one")
    # 6
    second = trust.authenticate(
        authorisation.step_up, name=step_up.signer, role="approver", at=at, use="step-up"
    )
    everyday = (key for key in trust.person(step_up.signer).keys if key.use == "signing")
    if fingerprint(second.material()) in {fingerprint(key.material()) for key in everyday}:
        raise RefusedError("wrong-step-up", "the step-up key is also the approver's signing key")
    if at - step_up.signed_at > STEP_UP_LIFETIME:
        raise RefusedError("stale-step-up", "the step-up is more than 15 minutes old")
