from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from lastrites.model.observations import (
    Cause,
    Finding,
    InventorySummary,
    KeyStatus,
    Observation,
    ProbeResult,
    Scheduling,
    Trail,
    TrailEvent,
    TransitKeyStatus,
)
from lastrites.model.scope import BucketScope, DeclaredException, Scope
from lastrites.witness.revoked import observation_without_access
from lastrites.witness.verdict import judge, refused_so_far, settles_copies

KEY = "arn:aws:kms:us-east-1:111122223333:key/mrk-1"
REPLICA = "arn:aws:kms:us-west-2:111122223333:key/mrk-1"
CONTROL = "arn:aws:kms:us-east-1:111122223333:key/control"
DAY = datetime(2031, 3, 1, tzinfo=UTC)
EVE = DAY - timedelta(seconds=1)
DUE = DAY + timedelta(days=7)

PENDING = KeyStatus(KEY, "PendingDeletion", deletion_date=DUE)
GONE = KeyStatus(KEY, error="NotFoundException")
TRANSIT = TransitKeyStatus("vault:transit/cell", {"1": "100", "2": "200"}, True, 1)
INVENTORY = InventorySummary((KEY,), Scope((BucketScope("data"),)), ("us-east-1",), (), {"s3": 1}, (), "d")
TRAIL = Trail("event-history", DAY, ())


def probe(kind, error=None, session="warm", key=KEY):
    return ProbeResult(kind + key, kind, "resource", key, session, "error" if error else "read", error)


def event(name, at=DAY, key=KEY, error=None):
    return TrailEvent("id", name, at, key, error=error)


def trail(*events):
    return replace(TRAIL, events=events)


def finding(kind, excepted=None):
    return replace(
        INVENTORY, findings=(Finding(kind, "odd", "arn", "what", "why", "fix", excepted=excepted),)
    )


BASELINE = Observation(
    at=DAY,
    caller="arn:aws:iam::111122223333:role/witness",
    keys=(KeyStatus(KEY, "Enabled"),),
    inventory=INVENTORY,
    probes=(probe("canary"), probe("s3"), probe("rds")),
    controls=(probe("canary", key=CONTROL),),
    sampling="all",
    transit=TRANSIT,
)
SCHEDULING = Scheduling(DAY, (PENDING,))
FAILING = (
    probe("canary", "KMSInvalidStateException"),
    probe("rds", "KMSKeyNotAccessibleFault"),
    probe("s3", "KMS.KMSInvalidStateException"),
    probe("s3", "KMS.DisabledException", "fresh"),
)
BLOCKED = replace(BASELINE, keys=(PENDING,), probes=FAILING, trail=TRAIL)
DESTROYED = replace(
    BLOCKED,
    keys=(GONE,),
    probes=(probe("canary", "AccessDeniedException"),),
    trail=trail(event("DeleteKey", DUE)),
)


def outcome(latest, baseline=BASELINE, scheduling=SCHEDULING):
    judgement = judge(baseline, scheduling, latest)
    return judgement.verdict, {cause.code for cause in judgement.causes}


def test_a_scheduled_key_whose_probes_fail_is_blocked_until_its_date():
    assert outcome(BLOCKED) == ("blocked", set())
    assert judge(BASELINE, SCHEDULING, BLOCKED).undo_until == DUE


def test_a_key_that_cloudtrail_saw_deleted_is_destroyed_even_with_no_vault_at_hand():
    assert outcome(DESTROYED) == outcome(replace(DESTROYED, transit=None)) == ("destroyed", set())


@pytest.mark.parametrize("latest", [BLOCKED, DESTROYED])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"probes": (*FAILING[:3], probe("s3", None, "fresh"))}, "still-reads"),
        ({"probes": (*FAILING[1:], replace(probe("canary"), result="mismatch"))}, "still-reads"),
        ({"inventory": finding("survivor")}, "odd"),
        ({"reversals": (Cause("key-came-back", "as an earlier look saw"),)}, "key-came-back"),
        ({"keys": (KeyStatus(KEY, "Disabled"),)}, "key-came-back"),
        ({"keys": (replace(PENDING, deletion_date=DUE + timedelta(hours=1)),)}, "key-came-back"),
        *(
            ({"trail": trail(event(name))}, "key-came-back")
            for name in ("CancelKeyDeletion", "EnableKey", "ImportKeyMaterial", "ReplicateKey")
        ),
    ],
)
def test_any_sign_of_life_is_recoverable(latest, change, cause):
    assert outcome(replace(latest, **change)) == ("recoverable", {cause})


@pytest.mark.parametrize(
    "change",
    [
        {"trail": trail(event("CancelKeyDeletion", DAY - timedelta(seconds=1)))},
        {"trail": trail(event("EnableKey", error="KMSInvalidStateException"))},
        {"trail": trail(event("ScheduleKeyDeletion"), event("ScheduleKeyDeletion", EVE, error="Denied"))},
        {"trail": trail(event("ScheduleKeyDeletion", EVE), event("CancelKeyDeletion", EVE))},
        {"inventory": replace(INVENTORY, regions=())},
        {"inventory": finding("note")},
        {"inventory": finding("survivor", excepted="the export")},
        {"transit": replace(TRANSIT, versions={**TRANSIT.versions, "3": "300"})},
    ],
)
def test_what_is_harmless_does_not_spoil_the_verdict(change):
    assert outcome(replace(BLOCKED, **change)) == ("blocked", set())


@pytest.mark.parametrize(
    "code",
    ["AccessDeniedException", "ThrottlingException", "NotFoundException", "KMS.DisabledException", None],
)
def test_only_a_key_state_error_of_the_probes_own_service_counts(code):
    wrong = replace(FAILING[0], error=code)
    assert outcome(replace(BLOCKED, probes=(wrong, *FAILING[1:]))) == ("inconclusive", {"wrong-error"})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"probes": ()}, "probe-missing"),
        ({"probes": FAILING[:3]}, "probe-missing"),
        ({"controls": ()}, "probe-missing"),
        ({"controls": (probe("canary", "AccessDeniedException", key=CONTROL),)}, "control-failed"),
        ({"keys": (KeyStatus(KEY, error="AccessDeniedException"),)}, "key-unchecked"),
        ({"keys": (replace(PENDING, deletion_date=None),)}, "not-scheduled"),
        ({"transit": None}, "transit-unchecked"),
        ({"transit": replace(TRANSIT, error="VaultDown", unreachable=True)}, "transit-unchecked"),
        ({"transit": replace(TRANSIT, error="InvalidPath")}, "transit-lost"),
        ({"transit": replace(TRANSIT, address="vault:transit/other")}, "transit-lost"),
        ({"transit": replace(TRANSIT, decrypts_baseline=False)}, "transit-lost"),
        ({"transit": replace(TRANSIT, min_decryption_version=2)}, "transit-lost"),
        ({"transit": replace(TRANSIT, versions={"1": "999", "2": "200"})}, "transit-lost"),
    ],
)
def test_a_doubt_on_the_day_is_inconclusive(change, cause):
    assert outcome(replace(BLOCKED, **change)) == ("inconclusive", {cause})


@pytest.mark.parametrize("latest", [BLOCKED, DESTROYED])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"keys": ()}, "key-unchecked"),
        ({"inventory": replace(INVENTORY, key_arns=(KEY, REPLICA))}, "key-unchecked"),
        ({"inventory": replace(INVENTORY, key_arns=())}, "scope-changed"),
        ({"inventory": replace(INVENTORY, scope=Scope())}, "scope-changed"),
        ({"inventory": replace(INVENTORY, exceptions=(DeclaredException("arn", "new"),))}, "scope-changed"),
        ({"inventory": finding("unread")}, "unread"),
        ({"inventory": finding("collateral")}, "collateral"),
        ({"caller": "arn:aws:iam::444455556666:role/witness"}, "wrong-account"),
        ({"trail": None}, "trail-unread"),
        ({"trail": replace(TRAIL, error="ThrottlingException")}, "trail-unread"),
    ],
)
def test_a_look_that_misses_something_is_inconclusive(latest, change, cause):
    assert outcome(replace(latest, **change)) == ("inconclusive", {cause})


@pytest.mark.parametrize("latest", [BLOCKED, DESTROYED])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"keys": (KeyStatus(KEY, "Disabled"),)}, "baseline-failed"),
        ({"probes": ()}, "baseline-failed"),
        ({"probes": (probe("canary", "AccessDeniedException"),)}, "baseline-failed"),
        ({"transit": replace(TRANSIT, decrypts_baseline=False)}, "baseline-failed"),
        ({"transit": replace(TRANSIT, versions={})}, "baseline-failed"),
        ({"controls": ()}, "control-failed"),
        *(
            ({"inventory": finding(kind)}, "baseline-findings")
            for kind in ("survivor", "collateral", "unread")
        ),
        ({"inventory": replace(INVENTORY, covered={"s3": 0})}, "empty-scope"),
    ],
)
def test_nothing_is_proved_without_a_good_baseline(latest, change, cause):
    assert outcome(latest, baseline=replace(BASELINE, **change)) == ("inconclusive", {cause})


def test_a_scope_that_the_destroy_emptied_is_not_an_empty_scope():
    baseline = replace(BASELINE, inventory=replace(INVENTORY, covered={}), deleted={"s3": 4})
    assert outcome(BLOCKED, baseline=baseline) == ("blocked", set())


def test_a_key_that_is_only_disabled_is_not_blocked():
    disabled = (KeyStatus(KEY, "Disabled"),)
    result = outcome(replace(BLOCKED, keys=disabled), scheduling=Scheduling(DAY, disabled))
    assert result == ("inconclusive", {"not-scheduled"})


@pytest.mark.parametrize("scheduling", [None, Scheduling(DAY, (KeyStatus(KEY, error="Throttling"),))])
def test_a_deletion_that_nobody_saw_scheduled_is_not_ours(scheduling):
    seen = replace(BLOCKED, trail=trail(event("ScheduleKeyDeletion")))
    assert outcome(seen, scheduling=scheduling) == ("inconclusive", {"not-scheduled"})
    assert outcome(DESTROYED, scheduling=scheduling)[0] == "inconclusive"


def test_a_tenant_needs_no_transit_key():
    assert outcome(replace(BLOCKED, transit=None), replace(BASELINE, transit=None)) == ("blocked", set())


def test_a_deletion_that_was_scheduled_before_the_shred_is_not_ours():
    early = trail(event("ScheduleKeyDeletion", EVE))
    assert outcome(replace(BLOCKED, trail=early)) == ("inconclusive", {"scheduled-earlier"})


@pytest.mark.parametrize("scope", [Scope(tags={"tenant": "acme"}), Scope(name_prefixes=("acme-",))])
def test_a_region_that_was_switched_off_may_hide_a_survivor(scope):
    wide = replace(INVENTORY, scope=scope)
    baseline = replace(BASELINE, inventory=replace(wide, regions=("af-south-1", "us-east-1")))
    assert outcome(replace(DESTROYED, inventory=wide), baseline) == ("inconclusive", {"scope-changed"})


def test_supplied_files_do_not_vouch_for_a_key_that_went_days_late():
    late = trail(event("DeleteKey", DUE + timedelta(days=3)))
    assert outcome(replace(DESTROYED, trail=late)) == ("destroyed", set())
    supplied = replace(DESTROYED, trail=replace(late, source="supplied"))
    assert outcome(supplied) == ("inconclusive", {"deleted-late"})
    on_time = replace(DESTROYED, trail=replace(DESTROYED.trail, source="supplied"))
    assert outcome(on_time) == ("destroyed", set())


def _after_revocation(last_seen, *supplied):
    supplied = [replace(each, id=str(number)) for number, each in enumerate(supplied)]
    return observation_without_access(SCHEDULING, replace(last_seen, format=2), supplied, DUE)


def test_files_that_show_two_schedulings_must_show_the_cancellation_between():
    events = event("ScheduleKeyDeletion"), event("DeleteKey", DUE)
    assert outcome(_after_revocation(BLOCKED, *events)) == ("destroyed", set())
    again = event("ScheduleKeyDeletion", DAY + timedelta(hours=5))
    assert outcome(_after_revocation(BLOCKED, *events, again)) == ("inconclusive", {"trail-incomplete"})


def test_revoking_the_role_does_not_hide_data_that_still_read():
    reads = replace(BLOCKED, probes=(*FAILING[:2], probe("s3")))
    latest = _after_revocation(reads, event("ScheduleKeyDeletion"), event("DeleteKey", DUE))
    assert outcome(latest) == ("recoverable", {"still-reads"})


@pytest.mark.parametrize(("asked_at", "verdict"), [(DAY, "destroyed"), (None, "inconclusive")])
def test_files_can_show_the_scheduling_of_a_key_found_gone_only_if_it_was_the_customers(asked_at, verdict):
    events = event("ScheduleKeyDeletion"), event("DeleteKey", DUE)
    latest = replace(DESTROYED, format=2, trail=Trail("supplied", DAY, events))
    assert outcome(latest, scheduling=Scheduling(DUE if asked_at else DAY, (GONE,), asked_at))[0] == verdict


@pytest.mark.parametrize(
    ("seen", "cause"),
    [
        (TRAIL, "no-delete-event"),
        (trail(event("ScheduleKeyDeletion", DUE)), "no-delete-event"),
        (trail(event("DeleteKey", DUE - timedelta(seconds=1))), "no-delete-event"),
        (trail(event("DeleteKey", DUE, key=CONTROL)), "no-delete-event"),
        (trail(event("DeleteKey", DUE, error="InternalFailure")), "no-delete-event"),
        (replace(DESTROYED.trail, covers_from=DAY + timedelta(seconds=1)), "trail-too-short"),
    ],
)
def test_not_found_alone_is_not_destroyed(seen, cause):
    assert outcome(replace(DESTROYED, trail=seen)) == ("inconclusive", {cause})


class TestMultiRegion:
    inventory = replace(INVENTORY, key_arns=(KEY, REPLICA))
    baseline = replace(BASELINE, inventory=inventory, keys=(*BASELINE.keys, KeyStatus(REPLICA, "Enabled")))
    waiting = KeyStatus(KEY, "PendingReplicaDeletion", window_days=7)
    scheduling = Scheduling(DAY, (waiting, replace(PENDING, arn=REPLICA)))

    def judged(self, latest, **change):
        return judge(self.baseline, self.scheduling, replace(latest, inventory=self.inventory, **change))

    def test_the_primarys_window_follows_its_replicas(self):
        judgement = self.judged(BLOCKED, keys=self.scheduling.keys)
        assert (judgement.verdict, judgement.undo_until) == ("blocked", DUE + timedelta(days=7))

    def test_a_primary_that_waits_for_a_replica_that_nobody_saw_is_not_blocked(self):
        alone = (self.waiting,)
        result = outcome(replace(BLOCKED, keys=alone), scheduling=Scheduling(DAY, alone))
        assert result == ("inconclusive", {"not-scheduled"})

    def test_between_the_two_windows_it_is_still_blocked(self):
        keys = (replace(PENDING, deletion_date=DUE + timedelta(days=7)), replace(GONE, arn=REPLICA))
        probes = (*FAILING, probe("canary", "AccessDeniedException", key=REPLICA))
        deleted = trail(event("DeleteKey", DUE, key=REPLICA))
        assert self.judged(BLOCKED, keys=keys, probes=probes, trail=deleted).verdict == "blocked"
        assert self.judged(BLOCKED, keys=keys, probes=probes).verdict == "inconclusive"

    def test_destroyed_takes_the_deletion_of_each(self):
        keys = (GONE, replace(GONE, arn=REPLICA))
        replica, primary = event("DeleteKey", DUE, key=REPLICA), event("DeleteKey", DUE + timedelta(days=7))
        assert self.judged(DESTROYED, keys=keys, trail=trail(replica, primary)).verdict == "destroyed"
        assert self.judged(DESTROYED, keys=keys, trail=trail(primary)).verdict == "inconclusive"


@pytest.mark.parametrize(("kind", "error"), [("s3", "NoSuchVersion"), ("rds", "DBSnapshotNotFound")])
def test_what_has_expired_is_no_doubt_only_if_the_key_was_seen_to_block_it(kind, error):
    probes = tuple(replace(each, error=error) if each.kind == kind else each for each in FAILING)
    expired = replace(BLOCKED, probes=probes, refused=refused_so_far(BLOCKED))
    assert (
        outcome(expired) == outcome(replace(expired, refused=refused_so_far(expired))) == ("blocked", set())
    )

    read_since = replace(expired, probes=(probe(kind),))
    denied = tuple(replace(each, error="AccessDenied") if each.kind == kind else each for each in FAILING)
    for change in ({"refused": ()}, {"refused": refused_so_far(read_since)}, {"probes": denied}):
        assert outcome(replace(expired, **change)) == ("inconclusive", {"wrong-error"})
    assert "wrong-error" in outcome(replace(expired, probes=probes[1:]))[1], "with no canary"


def test_only_a_whole_look_at_a_blocked_key_settles_its_copies():
    assert settles_copies(BLOCKED)
    assert not settles_copies(replace(BLOCKED, probes=(*FAILING[:3], probe("s3", None, "fresh"))))
    for code in ("replicated", "unread"):
        found = (Finding("survivor", code, "arn", "what", "why", "fix"),)
        assert not settles_copies(replace(BLOCKED, inventory=replace(INVENTORY, findings=found)))
        assert not settles_copies(replace(BLOCKED, hidden=found))
