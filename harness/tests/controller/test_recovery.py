"""A crash before each write that the controller makes, to its store or to AWS, and after each."""

import sqlite3
from contextlib import closing, contextmanager
from itertools import count

import pytest

from lastrites.controller.approvals import ApprovalGate
from lastrites.controller.store import Store
from lastrites.errors import UsageError
from lastrites.model.messages import Audit, Halt, Undo
from tests.support.saga import CAST, Bench, buckets, key_states, new_tenant, refusal, replicate, tagged_bucket

WRITES = ("put", "update_approval", "mark_done", "mark_undone", "delete", "audit")
CALLS = ("ScheduleKeyDeletion", "CancelKeyDeletion", "EnableKey", "DeleteBucket")


class Crash(BaseException):
    pass


@contextmanager
def crashing(bench, point):
    """Yields a list that is left empty if the work ended before that point."""
    passed, crashed = count(), []

    def maybe_crash(**_):
        if crashed or next(passed) == point:
            crashed.append(True)
            raise Crash

    def wrapped(write):
        return lambda *arguments: (maybe_crash(), write(*arguments), maybe_crash())[1]

    clients = [bench.aws.client("kms", "eu-west-1"), bench.aws.client("kms"), bench.aws.client("s3")]
    hooks = [(client.meta.events, f"after-call.*.{call}") for client in clients for call in CALLS]
    with pytest.MonkeyPatch.context() as patch:
        for name in WRITES:
            patch.setattr(bench.dependencies.store, name, wrapped(getattr(bench.dependencies.store, name)))
        for events, name in hooks:
            events.register(name, maybe_crash)
        try:
            yield crashed
        except Crash:
            pass
        finally:
            for events, name in hooks:
                events.unregister(name, maybe_crash)


def replicated_bench(aws, account_id):
    bench = Bench(aws, new_tenant(aws, account_id, MultiRegion=True))
    bench.key_arns += (replicate(aws, bench.tenant.key_arn, "eu-west-1"),)
    return bench


def times_done(bench, step):
    return sum((row.step, row.status) == (step, "done") for row in bench.send(Audit).audit.rows)


def test_a_shred_ends_done_once_wherever_it_crashed(aws, account_id, controls):
    for point in count():
        bench = replicated_bench(aws, account_id)
        bench.reach("crypto-shred")
        authorisation = bench.approved_shred()
        with controls.recording() as calls:
            with crashing(bench, point) as crashed:
                bench.step("crypto-shred", *authorisation)
            reply = bench.step("crypto-shred", *authorisation, resume=True)
            if reply.reason == "stale-step-up":
                assert key_states(aws, bench.key_arns) == ["Enabled"] * 2
                reply = bench.step("crypto-shred", *bench.approved_shred(authorisation[0]))
        assert reply.status == "done", (point, reply)
        assert key_states(aws, bench.key_arns) == ["PendingReplicaDeletion", "PendingDeletion"]
        assert sum(call.operation == "ScheduleKeyDeletion" for call in calls) == 2
        assert times_done(bench, "crypto-shred") == 1
        assert bench.step("crypto-shred", *authorisation).reason == "already-used"
        if not crashed:
            break
    assert point > 10


def test_a_destroy_ends_done_once_wherever_it_crashed(aws, account_id):
    for point in count():
        bench = Bench(aws, new_tenant(aws, account_id))
        to_delete = {tagged_bucket(aws, bench.tenant.name) for _ in range(2)}
        bench.reach("destroy-plan")
        approval = bench.approved_destroy()
        with crashing(bench, point) as crashed:
            bench.step("destroy", approval)
        assert bench.step("destroy", approval, resume=True).status == "done", point
        assert not to_delete & buckets(aws)
        assert times_done(bench, "destroy") == 1
        assert bench.step("destroy", approval).reason == "already-used"
        if not crashed:
            break
    assert point > 8


def test_calling_off_a_shred_can_be_repeated_wherever_it_crashed(aws, account_id):
    for point in count():
        bench = replicated_bench(aws, account_id)
        bench.reach("purge")
        with crashing(bench, point) as crashed:
            bench.send(Undo, "crypto-shred")
        if "crypto-shred" in bench.progress.undoable:
            assert bench.send(Undo, "crypto-shred").status == "done"
        assert key_states(aws, bench.key_arns) == ["Enabled"] * 2, point
        assert bench.next_step == "crypto-shred"
        if not crashed:
            break
    assert point > 8


def test_a_finished_shred_is_reported_through_a_halt_but_not_after_an_undo(bench):
    bench.reach("crypto-shred")
    authorisation = bench.approved_shred()
    bench.step("crypto-shred", *authorisation)
    bench.send(Halt)
    assert bench.step("crypto-shred", *authorisation, resume=True).status == "done"
    bench.send(Undo, "crypto-shred")
    bench.send(Halt, lift=True)
    assert bench.step("crypto-shred", *authorisation, resume=True).reason == "already-used"
    assert key_states(bench.aws, bench.key_arns) == ["Enabled"]


def test_a_second_runner_is_refused_but_can_halt(aws, tenant, tmp_path):
    with closing(Store(tmp_path / "saga")) as first, closing(Store(tmp_path / "saga")) as second:
        bench = Bench(aws, tenant, second)
        with first.exclusively():
            assert bench.step("offboarding").reason == "busy"
            assert bench.send(Halt).status == "done"
        assert bench.step("offboarding").reason == "halted"


def test_of_two_gates_on_one_approval_only_one_can_start(bench):
    request_id = bench.approved(bench.shred_terms())
    first, second = (ApprovalGate(bench.dependencies.store, CAST.trust, request_id) for _ in range(2))
    first.start()
    with refusal("already-used"):
        second.start()


def test_a_store_from_a_newer_release_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "saga")) as newer:
        newer.execute("PRAGMA user_version = 2")
    with pytest.raises(UsageError, match="format 2"):
        Store(tmp_path / "saga")
