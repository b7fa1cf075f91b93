"""Each numbered rule of a co-signature."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from lastrites.approval.signatory import Cast, Signatory
from lastrites.errors import RefusedError
from lastrites.evidence.cosignature import Cosignature, check_cosignature, sign_cosignature
from lastrites.model.observations import KeyStatus
from lastrites.model.trust import Trust
from lastrites.records import utc_now

CAST = Cast.throwaway()
NOW = utc_now()
REPORTS = {"certificate.html": "c" * 64, "allure-report.html": "a" * 64}
CLAIM = Cosignature(1, "run", "b" * 64, CAST.officer.name, NOW, "accepted", "reviewed")
FACTS = {
    "bundle_digest": "b" * 64,
    "report_digests": REPORTS,
    "involved": {CAST.lead.name, CAST.approver.name, CAST.runner.name},
    "sealed_at": NOW,
    "trust": CAST.trust,
}


def signed(by=CAST.officer, reports=REPORTS, **changes):
    return sign_cosignature(replace(CLAIM, signer=by.name, **changes), reports, by.signers["signing"])


def refusal(envelope, **facts):
    with pytest.raises(RefusedError) as caught:
        check_cosignature(envelope, **{**FACTS, **facts})
    return caught.value.reason


def trust_with(person):
    return Trust(1, (person, *(other for other in CAST.trust.people if other.name != person.name)))


def test_a_sound_one_is_returned():
    assert check_cosignature(signed(), **FACTS) == CLAIM


def test_only_an_officer_with_their_own_key():
    assert refusal(signed(CAST.lead), involved=()) == "missing-role"
    assert refusal(signed(Signatory.throwaway(CAST.officer.name))) == "bad-signature"


def test_a_rejection_cannot_be_edited_into_an_acceptance():
    envelope = signed(decision="rejected", reason="no")
    assert (
        refusal(replace(envelope, payload=envelope.payload.replace(b"rejected", b"accepted")))
        == "bad-signature"
    )


def test_a_retired_officer_cannot_sign_or_backdate():
    last_week = NOW - timedelta(days=7)
    trust = trust_with(replace(CAST.officer.enrolled_as("officer"), valid_until=last_week.date()))
    assert refusal(signed(), trust=trust) == "signer-expired"
    assert refusal(signed(signed_at=last_week), trust=trust) == "backdated"


@pytest.mark.parametrize("role", ["lead", "approver", "runner"])
def test_the_officer_is_a_third_person(role):
    person = getattr(CAST, role)
    assert (
        refusal(signed(person), trust=trust_with(person.enrolled_as(role, "officer"))) == "officer-involved"
    )
    twin = Signatory("another-name", person.signers)
    assert refusal(signed(twin), trust=trust_with(twin.enrolled_as("officer"))) == "shared-key"


def test_moved_from_another_bundle():
    assert refusal(signed(), bundle_digest="0" * 64) == "other-bundle"


@pytest.mark.parametrize(
    "stored", [{**REPORTS, "certificate.html": "0" * 64}, {**REPORTS, "extra.html": "0" * 64}, {}]
)
def test_over_other_reports(stored):
    assert refusal(signed(), report_digests=stored) == "other-report"


def test_over_no_report_at_all():
    assert refusal(signed(reports={}), report_digests={}) == "malformed"


@pytest.mark.parametrize(
    "changes",
    [
        {"decision": "rejected", "reason": " "},
        {"basis": "witnessed"},
        {"basis": "witnessed", "keys": (KeyStatus("arn"),)},
    ],
)
def test_a_claim_with_nothing_behind_it(changes):
    assert refusal(signed(**changes)) == "malformed"


@pytest.mark.parametrize(
    "change", [{"payload": b"{}"}, {"payload": b"[" * 100_000}, {"payload_type": "other"}]
)
def test_something_else_in_the_envelope(change):
    assert refusal(replace(signed(), **change)) == "malformed"


def test_an_officer_cannot_date_ahead_to_when_their_key_is_valid():
    next_week = NOW + timedelta(days=7)
    trust = trust_with(replace(CAST.officer.enrolled_as("officer"), valid_from=next_week.date()))
    assert refusal(signed(signed_at=next_week), trust=trust) == "not-yet-signed"
