"""Each four-eyes rule refuses, with its own reason, an authorisation that breaks only that rule."""

from datetime import timedelta

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from lastrites.approval.rules import CLOCK_SKEW, STEP_UP_LIFETIME, check_approval, check_step_up, check_terms
from lastrites.approval.signatory import Cast, Signatory
from lastrites.errors import RefusedError
from lastrites.model.approvals import Approval, Authorisation, Request, StepUp, Terms
from lastrites.model.envelope import Envelope
from lastrites.model.scope import BucketScope, DeclaredException, Scope
from lastrites.model.trust import Trust
from lastrites.records import utc_now
from tests.support.damage import oddities

CAST = Cast.throwaway()
LEAD, APPROVER = CAST.lead, CAST.approver
KEY = "arn:aws:kms:us-east-1:111122223333:key/one"
TERMS = Terms("crypto-shred", "acme", "111122223333", (KEY,), Scope(), ("us-east-1",), (), "d" * 64)
SECOND = timedelta(seconds=1)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def signed(lead=LEAD, approver=APPROVER):
    request = lead.request(TERMS)
    return Authorisation(request, approver.approve(request), "nonce", approver.step_up(request, "nonce"))


AUTHORISATION = signed()
NOW = utc_now()


def check(authorisation, trust=CAST.trust, at=None):
    approved = check_approval(authorisation, trust, at or utc_now())
    check_step_up(authorisation, approved, trust, at or utc_now())
    return approved


def refusal(*arguments, **named):
    with pytest.raises(RefusedError) as caught:
        check(*arguments, **named)
    return caught.value.reason


def trust_of(*people):
    return Trust(1, people)


def reworded(envelope, kind, by=APPROVER, **changes):
    return by.sign(replace(kind.claimed_by(envelope), **changes))


def test_a_sound_authorisation_counts():
    approved = check(AUTHORISATION, at=NOW)
    assert approved.request.terms == TERMS
    assert (approved.request.signer, approved.approval.signer) == (LEAD.name, APPROVER.name)


def test_no_approval():
    assert refusal(replace(AUTHORISATION, approval=None)) == "no-approval"


def test_a_request_does_not_pass_for_an_approval():
    assert refusal(replace(AUTHORISATION, approval=AUTHORISATION.request)) == "malformed"


@pytest.mark.parametrize("people", [{"lead": CAST.officer}, {"approver": CAST.officer}])
def test_each_signer_needs_their_role(people):
    assert refusal(signed(**people)) == "missing-role"


@pytest.mark.parametrize("role", ["lead", "approver"])
def test_a_listed_name_with_an_unlisted_key(role):
    assert refusal(signed(**{role: Signatory.throwaway(getattr(CAST, role).name)})) == "bad-signature"


@pytest.mark.parametrize("change", [{"request_id": "apr-other"}, {"request_digest": "0" * 64}])
def test_an_approval_of_another_request(change):
    assert (
        refusal(replace(AUTHORISATION, approval=reworded(AUTHORISATION.approval, Approval, **change)))
        == "other-request"
    )


def test_terms_changed_after_approval_under_the_same_id():
    request = reworded(AUTHORISATION.request, Request, by=LEAD, terms=replace(TERMS, tenant="other"))
    assert refusal(replace(AUTHORISATION, request=request)) == "other-request"


def test_self_approval():
    assert refusal(signed(approver=LEAD), trust_of(LEAD.enrolled_as("lead", "approver"))) == "self-approval"


@pytest.mark.parametrize("use", ["signing", "step-up"])
def test_two_names_with_a_key_in_common(use):
    twin = Signatory(APPROVER.name, {**APPROVER.signers, use: LEAD.signers["signing"]})
    trust = trust_of(LEAD.enrolled_as("lead"), twin.enrolled_as("approver"))
    assert refusal(signed(approver=twin), trust) == "shared-key"


def test_an_approval_ends_at_its_expiry():
    expiry = Request.claimed_by(AUTHORISATION.request).expires_at
    assert check_approval(AUTHORISATION, CAST.trust, expiry - SECOND).request.expires_at == expiry
    assert refusal(AUTHORISATION, at=expiry) == "expired"


def test_an_authorisation_dated_after_its_use():
    assert refusal(AUTHORISATION, at=NOW - CLOCK_SKEW - 60 * SECOND) == "not-yet-signed"


def test_backdating_does_not_revive_a_retired_approver():
    last_week = NOW - timedelta(days=7)
    retired = replace(APPROVER.enrolled_as("approver"), valid_until=last_week.date())
    authorisation = replace(
        AUTHORISATION, approval=reworded(AUTHORISATION.approval, Approval, signed_at=last_week)
    )
    assert refusal(authorisation, trust_of(LEAD.enrolled_as("lead"), retired)) == "signer-expired"


OTHER_TERMS = {
    "action": "destroy",
    "tenant": "acme2",
    "account_id": "444455556666",
    "key_arns": (KEY, KEY + "2"),
    "scope": Scope(buckets=(BucketScope("more"),)),
    "regions": (),
    "exceptions": (DeclaredException("*", "all of it"),),
    "digest": "e" * 64,
    "listing": "f" * 64,
    "shredded_by": "customer",
}


@pytest.mark.parametrize("field", Terms.__struct_fields__)
def test_every_term_is_bound(field):
    check_terms(TERMS, replace(TERMS))
    with pytest.raises(RefusedError) as caught:
        check_terms(TERMS, replace(TERMS, **{field: OTHER_TERMS[field]}))
    assert caught.value.reason == "other-" + field.replace("_", "-")


def test_no_step_up():
    assert refusal(replace(AUTHORISATION, step_up=None)) == "no-step-up"


@pytest.mark.parametrize("nonce", ["another", None])
def test_a_step_up_for_another_nonce(nonce):
    assert refusal(replace(AUTHORISATION, nonce=nonce), at=NOW) == "stale-step-up"


@pytest.mark.parametrize("change", [{"request_id": "apr-other"}, {"request_digest": "0" * 64}])
def test_a_step_up_for_another_request(change):
    authorisation = replace(AUTHORISATION, step_up=reworded(AUTHORISATION.step_up, StepUp, **change))
    assert refusal(authorisation, at=NOW) == "stale-step-up"


def test_a_step_up_goes_stale():
    limit = StepUp.claimed_by(AUTHORISATION.step_up).signed_at + STEP_UP_LIFETIME
    check(AUTHORISATION, at=limit)
    assert refusal(AUTHORISATION, at=limit + SECOND) == "stale-step-up"


def test_a_step_up_by_another_approver():
    other = Signatory.throwaway("third-approver")
    trust = trust_of(*CAST.trust.people, other.enrolled_as("approver"))
    authorisation = replace(AUTHORISATION, step_up=other.step_up(AUTHORISATION.request, "nonce"))
    assert refusal(authorisation, trust) == "wrong-step-up"


@pytest.mark.parametrize("enrolled_for_both", [False, True])
def test_a_step_up_with_the_everyday_key(enrolled_for_both):
    lazy = Signatory(APPROVER.name, dict.fromkeys(APPROVER.signers, APPROVER.signers["signing"]))
    listed = lazy if enrolled_for_both else APPROVER
    trust = trust_of(LEAD.enrolled_as("lead"), listed.enrolled_as("approver"))
    assert refusal(signed(approver=lazy), trust) == "wrong-step-up"


@seeded
@given(st.sampled_from(["request", "approval", "step_up"]), st.integers(min_value=0), st.binary(max_size=3))
def test_no_edit_of_a_payload_is_accepted(document, place, edit):
    envelope = getattr(AUTHORISATION, document)
    at = place % len(envelope.payload)
    payload = envelope.payload[:at] + edit + envelope.payload[at + 1 :]
    if payload != envelope.payload:
        assert refusal(replace(AUTHORISATION, **{document: replace(envelope, payload=payload)}), at=NOW)


EDGE_DATES = st.sampled_from(
    ["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2027-01-01T00:00:00"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | EDGE_DATES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


@seeded
@given(st.sampled_from([("request", LEAD, Request), ("approval", APPROVER, Approval)]), st.data(), JSON)
def test_a_well_signed_odd_document_is_refused_without_a_crash(document, data, value):
    name, person, kind = document
    fields = msgspec.json.decode(getattr(AUTHORISATION, name).payload)
    field = data.draw(st.sampled_from([*fields, "extra"]))
    payload = msgspec.json.encode({**fields, field: value})
    authorisation = replace(
        AUTHORISATION, **{name: Envelope.sign(kind.PAYLOAD_TYPE, payload, person.signers["signing"])}
    )
    if value != fields.get(field, ...) and (name, field) != ("approval", "signed_at"):
        assert refusal(authorisation, at=NOW)


def test_a_well_signed_odd_step_up_is_refused():
    for odd in oddities(AUTHORISATION.step_up.payload):
        step_up = Envelope.sign(StepUp.PAYLOAD_TYPE, odd, APPROVER.signers["step-up"])
        assert refusal(replace(AUTHORISATION, step_up=step_up), at=NOW) in ("wrong-step-up", "stale-step-up")


def test_well_signed_and_approved_odd_terms_allow_nothing():
    scope = Scope((BucketScope("shared", ("acme/",)),), {"tenant": "acme"}, ("acme-",), ("ap-east-1",))
    terms = replace(TERMS, scope=scope, exceptions=(DeclaredException(KEY, "why", "code"),), listing="f" * 64)
    sound, payload = msgspec.json.encode(terms), LEAD.request(terms).payload
    for odd in oddities(sound):
        request = Envelope.sign(Request.PAYLOAD_TYPE, payload.replace(sound, odd), LEAD.signers["signing"])
        with pytest.raises(
            RefusedError, check=lambda error: error.reason.startswith(("malformed", "other-"))
        ):
            check_terms(
                check_approval(
                    Authorisation(request, APPROVER.approve(request)), CAST.trust, utc_now()
                ).request.terms,
                terms,
            )


@pytest.mark.parametrize(
    "payload", [b"", b"\xff", b"[" * 100_000, b'{"terms":' * 100_000, b'{"signer":"\\ud800"}']
)
def test_unreadable_payloads(payload):
    assert (
        refusal(replace(AUTHORISATION, request=replace(AUTHORISATION.request, payload=payload)))
        == "malformed"
    )


def test_an_approval_cannot_be_left_open_for_long():
    request = LEAD.request(TERMS, timedelta(days=7) + SECOND)
    assert refusal(Authorisation(request, APPROVER.approve(request))) == "too-long"
