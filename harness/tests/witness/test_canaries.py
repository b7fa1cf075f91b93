import secrets

import pytest
from msgspec.structs import replace

from lastrites.errors import UnavailableError, UsageError
from lastrites.model.observations import KeyStatus, Observation
from lastrites.model.scope import Scope
from lastrites.model.tenant import Control, Tenant, TransitKey
from lastrites.runbook.canary_contexts import refuse_leaky_context
from lastrites.target.base import Fault
from lastrites.witness.canaries import make_canaries, make_canary
from lastrites.witness.probes import CanaryProbe
from lastrites.witness.recheck import recheck
from lastrites.witness.transit import UNSUITABLE_KEY, describe_transit_key
from tests.support.accounts import new_account_id
from tests.support.game_days import game_day
from tests.support.key_policies import (
    ONLY_VIA_SERVICES,
    SERVICES,
    administered_by,
    allow_only,
    deny,
    set_policy,
    statement,
)
from tests.support.sandbox import new_key, new_session
from tests.witness.test_verdict import BASELINE, BLOCKED, CONTROL, KEY, REPLICA, outcome, probe

PAIR, NAMES = "kms:EncryptionContext:tenant", "kms:EncryptionContextKeys"
ACME = {"tenant": "acme"}
NOT_VIA_SERVICES = {"StringNotEquals": {"kms:ViaService": SERVICES}}


@pytest.fixture
def key(aws):
    return new_key(aws)


def tenant_with(key, control):
    return Tenant("acme", key.split(":")[4], key, Scope(), control)


@pytest.mark.parametrize(
    ("restrict", "condition", "configured", "context"),
    [
        (allow_only, None, {}, {}),
        (allow_only, {"StringEquals": {PAIR: "acme"}}, {}, ACME),
        (allow_only, {"StringEquals": {PAIR: "acme"}}, {"tenant": "for another key"}, ACME),
        (allow_only, {"StringLike": {PAIR: "ac*"}}, ACME, ACME),
        (allow_only, {"ForAnyValue:StringEquals": {NAMES: "app"}}, {}, {"app": "lastrites"}),
        (
            allow_only,
            {"ForAllValues:StringEquals": {NAMES: "tenant"}, "StringLike": {PAIR: "a*"}},
            ACME | {"b": "c"},
            ACME,
        ),
        (allow_only, {"Null": {NAMES: "true"}}, ACME, {}),
        (deny, {"StringNotEquals": {PAIR: ["acme", "acme-2"]}}, {}, ACME),
        (deny, {"Null": {NAMES: "true"}}, {}, {"lastrites": "lastrites"}),
    ],
)
def test_a_canary_gets_a_context_that_its_key_accepts(aws, key, restrict, condition, configured, context):
    restrict(aws, key, condition)
    canary = make_canary(aws, key, configured=configured)
    assert canary.context == make_canary(aws, key, configured=configured, dry_run=True).context == context
    assert CanaryProbe.of(canary).run(aws, str).result == "read"


def test_a_condition_on_decrypt_alone_is_met_too(aws, key):
    deny(aws, key, {"StringNotEquals": {PAIR: "acme"}}, "kms:Decrypt")
    assert make_canary(aws, key).context == make_canary(aws, key, dry_run=True).context == ACME


def test_only_the_statements_about_our_role_count(aws, account_id, key):
    session, role = new_session(aws, account_id)
    theirs = statement("Allow", f"arn:aws:iam::{account_id}:role/app", {"StringEquals": {PAIR: "theirs"}})
    ours = statement("Allow", role, {"StringEquals": {PAIR: "acme"}})
    set_policy(aws, key, administered_by(account_id), theirs, ours)
    assert make_canary(session, key).context == ACME

    set_policy(aws, key, administered_by(account_id), theirs | {"Condition": ONLY_VIA_SERVICES})
    with pytest.raises(UnavailableError, match="does not allow us kms:Encrypt or kms:Decrypt"):
        make_canary(session, key)


@pytest.mark.parametrize(
    ("restrict", "condition"),
    [
        (allow_only, ONLY_VIA_SERVICES),
        (allow_only, {"StringLike": {"kms:ViaService": "ec2.*.amazonaws.com", PAIR: "a*"}}),
        (deny, NOT_VIA_SERVICES),
        (deny, {"Null": {"kms:ViaService": "true"}}),
    ],
)
def test_a_key_that_only_services_may_use_has_no_canary(aws, key, restrict, condition):
    restrict(aws, key, condition)
    assert make_canary(aws, key) is None


def test_any_other_denial_is_an_error_with_its_reason(aws, account_id, key, controls):
    allow_only(aws, key, {"StringLike": {PAIR: "private-*"}})
    with pytest.raises(UnavailableError, match=f"demands an encryption context \\({PAIR}\\)") as caught:
        make_canary(aws, key)
    assert "[tenant.encryption_context]" in caught.value.hint
    assert "private" not in f"{caught.value} {caught.value.hint}"

    # The policy leaves direct use to IAM, so the statement for services is not what stands in the way.
    for_services = statement("Allow", "*", ONLY_VIA_SERVICES)
    set_policy(aws, key, statement("Allow", account_id, action="kms:*"), for_services)
    with controls.fault(Fault("deny", "kms", "Encrypt", account_id=account_id)):
        with pytest.raises(UnavailableError, match="kms:Encrypt was denied, though"):
            make_canary(aws, key)
        unreadable = Fault("deny", "kms", "GetKeyPolicy", account_id=account_id)
        with controls.fault(unreadable), pytest.raises(UnavailableError, match="policy could not be read"):
            make_canary(aws, key)

    deny(aws, key, None, "kms:Encrypt")
    with pytest.raises(UnavailableError, match=r"does not allow us kms:Encrypt$"):
        make_canary(aws, key)


def test_an_earlier_canary_is_kept_while_the_policy_accepts_it(aws, key):
    tenant = tenant_with(key, Control(new_key(aws)))
    earlier = make_canaries(aws, tenant, [key])
    assert make_canaries(aws, tenant, [key], earlier)[0] == earlier[0]
    allow_only(aws, key, {"StringEquals": {PAIR: "acme"}})
    assert make_canaries(aws, tenant, [key], earlier)[0].context == ACME


def test_a_control_key_that_only_services_may_use_needs_an_object(aws, key):
    allow_only(aws, control := new_key(aws), ONLY_VIA_SERVICES)
    with pytest.raises(UnavailableError, match=r"control key .* kms:ViaService"):
        make_canaries(aws, tenant_with(key, Control(control)), [key])
    (only,) = make_canaries(aws, tenant_with(key, Control(control, "bucket", "object")), [key])
    assert only.key_arn == key


@pytest.mark.parametrize(
    ("value", "leak"),
    [
        ("arn:aws:s3:::bucket/people/name.csv", "an object's address"),
        ("hvs." + "a" * 24, "a key or a token"),
        ("id-of-the-customer", "an external id"),
    ],
)
def test_a_context_that_must_not_reach_worm_is_refused(value, leak):
    refuse_leaky_context({"aws:s3:arn": "arn:aws:s3:::bucket"}, "it", [None, "id-of-the-customer"])
    with pytest.raises(UsageError, match=f"^it holds {leak}$"):
        refuse_leaky_context({"name": value}, "it", [None, "id-of-the-customer"])


def test_the_verdict_excuses_only_a_listed_key_from_its_probes():
    baseline, latest = replace(BASELINE, format=2), replace(BLOCKED, format=2)
    listed = replace(baseline, service_only_keys=(KEY,), probes=())
    assert outcome(replace(latest, probes=()), listed) == ("blocked", set())
    for unlisted in (replace(listed, service_only_keys=()), replace(listed, format=None)):
        assert "baseline-failed" in outcome(replace(latest, probes=()), unlisted)[1]
    two_keys = replace(
        listed,
        inventory=replace(listed.inventory, key_arns=(KEY, REPLICA)),
        keys=(KeyStatus(KEY, "Enabled"), KeyStatus(REPLICA, "Enabled")),
    )
    assert "baseline-failed" in outcome(replace(latest, probes=()), two_keys)[1]

    def after(error, **changes):
        probes = (probe("s3", error), probe("s3", error, "fresh"))
        return outcome(replace(latest, probes=probes), replace(listed, probes=(probe("s3"),), **changes))

    assert after("NoSuchKey") == ("blocked", set())
    assert after("NoSuchKey", service_only_keys=()) == ("inconclusive", {"wrong-error"})
    assert after("AccessDenied") == ("inconclusive", {"wrong-error"})
    assert after(None) == ("recoverable", {"still-reads"})


def test_the_officer_checks_keys_with_and_without_canaries_in_two_accounts(aws, key, controls):
    other = controls.root_of(other_id := new_account_id())
    far = new_key(other)
    allow_only(aws, key, {"StringEquals": {PAIR: "acme"}})
    allow_only(other, far, ONLY_VIA_SERVICES)
    both = aws.fresh()
    both.accounts = {other_id: other}
    canaries = make_canaries(both, tenant_with(key, Control(new_key(aws))), [key, far])
    inventory = replace(BASELINE.inventory, key_arns=(key, far))
    baseline = replace(BASELINE, inventory=inventory, canaries=canaries, service_only_keys=(far,))

    aws.client("kms").schedule_key_deletion(KeyId=key)
    assert recheck(both, baseline).contradicts
    other.client("kms").schedule_key_deletion(KeyId=far)
    assert recheck(both, baseline).confirms
    assert not recheck(aws, baseline).confirms
    assert not recheck(both, replace(baseline, service_only_keys=())).confirms
    seen = recheck(both, replace(baseline, canaries=canaries[:1]))
    assert (seen.confirms, seen.without_canary) == (True, (far, CONTROL))


@pytest.mark.parametrize("options", [{"derived": True}, {"derived": True, "convergent_encryption": True}])
def test_a_derived_transit_key_works_and_its_replacement_is_noticed(target, options):
    vault, key = target.vault.client(), TransitKey(f"transit-{secrets.token_hex(4)}", "cell")
    transit, place = vault.secrets.transit, {"mount_point": key.mount}
    vault.sys.enable_secrets_engine("transit", path=key.mount)
    transit.create_key("cell", **place, **options)
    before, ciphertext = describe_transit_key(vault, key, None)
    assert (before.decrypts_baseline, list(before.versions)) == (True, ["1"])
    transit.rotate_key("cell", **place)
    assert describe_transit_key(vault, key, ciphertext)[0].decrypts_baseline

    transit.update_key_configuration("cell", deletion_allowed=True, **place)
    transit.delete_key("cell", **place)
    transit.create_key("cell", **place, **options)
    assert not describe_transit_key(vault, key, ciphertext)[0].decrypts_baseline
    transit.create_key("signer", key_type="ed25519", **place)
    assert describe_transit_key(vault, replace(key, name="signer"), None)[0].error == UNSUITABLE_KEY


def test_a_baseline_whose_context_names_an_object_is_not_recorded(target, tmp_path):
    day = game_day(target, tmp_path)
    deny(day.aws, day.staged.key_arn, {"StringNotEquals": {PAIR: "s3://bucket/a/name.csv"}}, "kms:Encrypt")
    with pytest.raises(UsageError, match="holds an object's address"):
        day.verifier.take_baseline()
    assert day.verifier.latest("baseline", Observation) is None
