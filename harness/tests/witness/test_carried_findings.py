from datetime import UTC, datetime
from functools import reduce

import pytest
from msgspec.structs import replace

from lastrites.inventory.codes import finding
from lastrites.model.observations import InventorySummary, Observation
from lastrites.model.scope import BucketScope, DeclaredException, Scope
from lastrites.witness.carried_findings import blocking_a_destroy, with_carried_findings

SOURCE, REPLICA = "arn:aws:s3:::source", "arn:aws:s3:::replica"
SNAPSHOT = "arn:aws:rds:us-east-1:111122223333:snapshot:final"
COPY = "arn:aws:rds:eu-west-1:111122223333:db:reader"
LISTING = "arn:aws:rds:us-east-1:111122223333:listing/DescribeDBSnapshots"
WIDER = {"resources": (SOURCE, SNAPSHOT, REPLICA), "buckets": ("source", "replica")}
TAGGED = Scope(tags={"tenant": "acme"})


def part_of(bucket, prefix):
    return Scope((BucketScope(bucket, (prefix,)),))


def observation(*found, scope=Scope(), exceptions=(), versions="all", **more):  # noqa: B008
    findings = tuple(finding(code, resource, "What.") for code, resource in found)
    ends = tuple((resource, "acme/") for code, resource in found if code == "replication-rule")
    replicated = {SOURCE: versions} if versions else {}
    inventory = InventorySummary((), scope, ("eu-west-1",), exceptions, {}, findings, "d", ends, replicated)
    seen = Observation(datetime(2031, 3, 1, tzinfo=UTC), "witness", (), inventory, (), (), "")
    return replace(seen, **({"resources": (SOURCE, SNAPSHOT), "buckets": ("source",)} | more))


def blocking(seen):
    return [(found.code, found.resource) for found in seen.hidden if found.blocks]


@pytest.mark.parametrize(
    "code",
    ["replication-rule", "replicated", "shared", "unseen-copy", "possible-copy", "unread", "missing-bucket"],
)
def test_a_sign_of_a_copy_or_a_gap_in_the_scan_stops_a_destroy_unless_it_is_declared(code):
    inventory = observation((code, SOURCE)).inventory
    assert blocking_a_destroy(inventory) == [*inventory.findings]
    assert not blocking_a_destroy(
        replace(inventory, findings=(replace(inventory.findings[0], excepted="known"),))
    )


@pytest.mark.parametrize("code", ["cached-data-key", "unencrypted", "aws-key", "other-key", "unsupported"])
def test_what_a_deletion_settles_neither_stops_it_nor_outlasts_it(code):
    before = observation((code, SOURCE))
    assert not blocking_a_destroy(before.inventory)
    assert not with_carried_findings(observation(gone=(SOURCE,)), before, destroyed=True).hidden


@pytest.mark.parametrize(
    ("found", "now", "stays"),
    [
        (("shared", SNAPSHOT), observation(), True),
        (("unseen-copy", COPY), observation(), True),
        (("unseen-copy", COPY), observation(resources=(COPY,)), False),
        (("unseen-copy", COPY), observation(resources=(COPY,), gone=(COPY,), scope=TAGGED), False),
        (("unseen-copy", COPY), observation(resources=(COPY,), gone=(COPY,)), True),
        (("possible-copy", COPY), observation(gone=(SOURCE,)), False),
        (("possible-copy", COPY), observation(gone=(SNAPSHOT,)), True),
        (("replicated", SOURCE), observation(**WIDER), False),
        (("replicated", SOURCE), observation(("unread", SOURCE), **WIDER), True),
        (("replicated", SOURCE), observation(**WIDER, versions="fewer"), True),
        (("replicated", SOURCE), observation(scope=part_of("source", "a/"), versions="fewer"), True),
        (("replication-rule", REPLICA), observation(), True),
        (("replication-rule", REPLICA), observation(**WIDER, gone=(SOURCE,)), False),
        (("replication-rule", REPLICA), observation(**WIDER, gone=(SOURCE, REPLICA)), False),
        (("replication-rule", REPLICA), observation(**WIDER, scope=part_of("replica", "acme/")), False),
        (("replication-rule", REPLICA), observation(**WIDER, scope=part_of("replica", "acme/logs/")), True),
        (("unread", LISTING), observation(), False),
    ],
)
def test_a_finding_that_stops_showing_stays_unless_it_was_seen_to_be_resolved(found, now, stays):
    assert blocking(with_carried_findings(now, observation(found), destroyed=False)) == [found] * stays


def in_turn(first, *later):
    return reduce(lambda before, now: with_carried_findings(now, before, destroyed=False), later, first)


def excepted(seen, *reasons):
    findings = (replace(f, excepted=why) for f, why in zip(seen.inventory.findings, reasons, strict=True))
    return replace(seen, inventory=replace(seen.inventory, findings=tuple(findings)))


def test_a_carried_finding_comes_back_when_its_copy_leaves_the_scope():
    rule = ("replication-rule", REPLICA)
    resolved = in_turn(observation(rule), observation(**WIDER), observation(**WIDER, gone=(SOURCE,)))
    assert (blocking(resolved), blocking(in_turn(resolved, observation(gone=(SOURCE,))))) == ([], [rule])


def test_an_excepted_finding_does_not_stand_in_for_an_undeclared_one():
    found, logos = ("replicated", SOURCE), (DeclaredException(f"{SOURCE}/public/*", "logos", "replicated"),)
    both = excepted(observation(found, found, exceptions=logos), None, "logos")
    one_expired = excepted(observation(found, exceptions=logos, versions="fewer"), "logos")
    assert blocking(in_turn(both, one_expired)) == [found]
    assert not blocking(in_turn(observation(found), excepted(observation(found, exceptions=logos), "logos")))


@pytest.mark.parametrize(
    ("found", "resource"), [(("shared", SNAPSHOT), SNAPSHOT), (("replicated", SOURCE), f"{SOURCE}/public/*")]
)
def test_a_withdrawn_exception_does_not_live_on_in_anothers_reason(found, resource):
    own, other = DeclaredException(resource, "Ticket 7"), DeclaredException(REPLICA, "Ticket 7")
    declared = excepted(observation(found, exceptions=(other, own)), "Ticket 7")
    kept = in_turn(declared, observation(exceptions=(own,), versions=None))
    withdrawn = in_turn(kept, observation(exceptions=(other,), versions=None))
    assert (blocking(kept), blocking(withdrawn)) == ([], [found])


def test_what_was_unread_before_a_destroy_keeps_blocking_until_it_is_declared():
    unread = ("unread", LISTING)
    still_unread = with_carried_findings(observation(unread), observation(unread), destroyed=True)
    read_at_last = with_carried_findings(observation(), still_unread, destroyed=False)
    assert blocking(read_at_last) == [unread]

    declared = observation(exceptions=(DeclaredException(LISTING, "the tenant had no database", "unread"),))
    assert not blocking(with_carried_findings(declared, read_at_last, destroyed=False))
