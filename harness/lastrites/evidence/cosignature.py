"""The officer's co-signature: an in-toto Statement over a bundle and the two reports that they read.

It counts only if:
1. an officer signed it, with a key that was valid that day, between the sealing and now;
2. they took no other part in the run, and share no key with anyone who did;
3. it is for this bundle;
4. the reports stored beside it are exactly those that it names;
5. a rejection gives its reason, and "witnessed" carries what the officer saw.
"""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Literal

import msgspec

from lastrites.approval.rules import CLOCK_SKEW
from lastrites.errors import RefusedError
from lastrites.model.envelope import Envelope
from lastrites.model.observations import KeyStatus, ProbeResult
from lastrites.model.statement import PAYLOAD_TYPE, Digest, Subject
from lastrites.model.trust import Trust
from lastrites.records import Record, Timestamp, utc_now

if TYPE_CHECKING:
    from securesystemslib.signer import Signer

ENVELOPE_NAME = "cosignature.dsse.json"
CERTIFICATE_NAME = "certificate.html"
ALLURE_NAME = "allure-report.html"
REPORT_NAMES = (CERTIFICATE_NAME, ALLURE_NAME)


class Cosignature(Record):
    """An officer's decision on one bundle."""

    format: Literal[1]
    run_id: str
    bundle_digest: str  # SHA-256 of the payload of bundle.dsse.json
    signer: str
    signed_at: Timestamp
    decision: Literal["accepted", "rejected"]
    basis: Literal["witnessed", "reviewed"]
    reason: str | None = None
    # What the officer saw with credentials of their own.
    caller: str | None = None
    keys: tuple[KeyStatus, ...] = ()
    probes: tuple[ProbeResult, ...] = ()


class CosignStatement(Record, rename={"type": "_type", "predicate_type": "predicateType"}):
    type: Literal["https://in-toto.io/Statement/v1"]
    subject: tuple[Subject, ...]
    predicate_type: Literal["urn:lastrites:cosignature:v1"]
    predicate: Cosignature


def sign_cosignature(
    cosignature: Cosignature, report_digests: Mapping[str, str], signer: "Signer"
) -> Envelope:
    """Returns the signed envelope of a statement that binds the decision to these reports."""
    statement = CosignStatement(
        type="https://in-toto.io/Statement/v1",
        subject=tuple(Subject(name, Digest(digest)) for name, digest in report_digests.items()),
        predicate_type="urn:lastrites:cosignature:v1",
        predicate=cosignature,
    )
    return Envelope.sign(PAYLOAD_TYPE, msgspec.json.encode(statement), signer)


def check_cosignature(
    envelope: Envelope,
    *,
    bundle_digest: str,
    report_digests: Mapping[str, str],
    involved: Collection[str],
    sealed_at: datetime,
    trust: Trust,
) -> Cosignature:
    """Returns the co-signature, or raises RefusedError if it breaks one of this module's rules.

    `report_digests` covers every file beside the envelope. `involved` names who led, approved or ran.
    """
    statement = _claimed_by(envelope)
    claim = statement.predicate
    # 1
    trust.authenticate(envelope, name=claim.signer, role="officer", at=claim.signed_at)
    if sealed_at - claim.signed_at > CLOCK_SKEW:
        raise RefusedError("backdated", "the co-signature is dated before the bundle was sealed")
    if claim.signed_at - utc_now() > CLOCK_SKEW:
        raise RefusedError("not-yet-signed", "the co-signature is dated in the future")
    # 2
    check_independence(claim.signer, involved, trust)
    # 3
    if claim.bundle_digest != bundle_digest:
        raise RefusedError("other-bundle", f"the co-signature is for another bundle, of run {claim.run_id!r}")
    # 4
    _check_reports(statement.subject, report_digests)
    # 5
    if claim.decision == "rejected" and not (claim.reason or "").strip():
        raise RefusedError("malformed", "the rejection gives no reason")
    if claim.basis == "witnessed" and not (claim.keys and claim.probes):
        raise RefusedError("malformed", "the co-signature says witnessed, but records no key state or probe")
    return claim


def check_independence(officer: str, involved: Collection[str], trust: Trust) -> None:
    """Raises RefusedError if the officer took part in the run, or shares a key with someone who did."""
    hint = "The officer must be a third person: not the lead, the approver or the runner."
    if officer in involved:
        raise RefusedError("officer-involved", f"{officer!r} led, approved or ran this run", hint=hint)
    for other in trust.people:
        if other.name in involved and other.shares_a_key_with(trust.person(officer)):
            raise RefusedError("shared-key", f"{officer!r} and {other.name!r} share a key", hint=hint)


def _claimed_by(envelope: Envelope) -> CosignStatement:
    if envelope.payload_type != PAYLOAD_TYPE:
        raise RefusedError("malformed", f"expected {PAYLOAD_TYPE}, got {envelope.payload_type!r}")
    try:
        return msgspec.json.decode(envelope.payload, type=CosignStatement)
    except (ValueError, RecursionError) as error:
        raise RefusedError("malformed", f"not a valid co-signature: {error}") from error


def _check_reports(subjects: tuple[Subject, ...], stored: Mapping[str, str]) -> None:
    if sorted(subject.name for subject in subjects) != sorted(REPORT_NAMES):
        raise RefusedError("malformed", f"a co-signature must cover exactly {' and '.join(REPORT_NAMES)}")
    signed = {subject.name: subject.digest.sha256 for subject in subjects}
    for name in sorted(signed.keys() | stored.keys()):
        if signed.get(name) != stored.get(name):
            problem = "is not the report that the officer signed" if name in stored else "is missing"
            raise RefusedError("other-report", f"{name!r} {problem}")
