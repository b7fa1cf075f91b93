"""Gathering evidence across crashes, full disks and days."""

import resource
import signal
import stat
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace

from lastrites.approval.signatory import Signatory
from lastrites.errors import InvalidError, UsageError
from lastrites.evidence import ledger
from lastrites.evidence.run import CaseRecord, Run
from lastrites.evidence.seal import signed
from lastrites.evidence.verify import verify_bundle
from lastrites.records import sha256_hex, utc_now
from tests.support.bundles import (
    ALIVE,
    AWS,
    CAST,
    DESTROYED,
    REAL,
    Shred,
    blocked_bundle,
    resign,
    rows_of,
    statement_of,
)

CONFIRM = REAL | {"command": "confirm"}
WRITER = """
import sys, pathlib
from lastrites.evidence.run import CaseRecord, Run
from lastrites.model.observations import Judgement
run = Run(pathlib.Path(sys.argv[1]))
while True:
    CaseRecord(run, "shred").write("note", "intent", artifact=run.attach("note", Judgement("blocked")))
    print(run.directory, flush=True)
"""


def test_a_killed_run_resumes_and_seals(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", WRITER, tmp_path], stdout=subprocess.PIPE, text=True
    ) as writer:
        try:
            directory = [Path(writer.stdout.readline().strip()) for _ in range(5)][-1]
            with pytest.raises(UsageError, match="another command is writing"):
                Run.resume(directory)
        finally:
            writer.kill()
    shred = Shred(Run.resume(directory))
    assert len(shred.case.rows) >= 5
    assert verify_bundle(shred.play().seal(), CAST.trust).cases["shred"].judgement.verdict == "blocked"


def test_resuming_drops_a_torn_line_and_keeps_all_else(tmp_path):
    first = Shred(Run(tmp_path)).play("terminate", "baseline")
    run = first.case.run
    run.close()
    whole = run.ledger.path.read_bytes()
    run.ledger.path.write_bytes(whole + b'{"seq":3,"pr')
    again = Run.resume(run.directory)
    assert run.ledger.path.read_bytes() == whole
    assert CaseRecord(again, "shred").rows == first.case.rows
    assert (again.id, again.reports, again.blind("name")) == (run.id, run.reports, run.blind("name"))
    assert again.attach("baseline", ALIVE) == "artifacts/0002-baseline.json"


def test_a_broken_chain_is_neither_resumed_nor_cut(tmp_path):
    run = Shred(Run(tmp_path)).play("terminate", "revoke").case.run
    run.close()
    broken = run.ledger.path.read_bytes().replace(b"terminate", b"germinate") + b"torn"
    run.ledger.path.write_bytes(broken)
    with pytest.raises(InvalidError, match="row 1"):
        Run.resume(run.directory)
    assert run.ledger.path.read_bytes() == broken


def test_a_sealed_run_takes_no_more_rows(tmp_path):
    shred = Shred(Run(tmp_path)).play()
    bundle = shred.seal()
    with pytest.raises(UsageError, match="closed"):
        shred.write("note")
    with pytest.raises(UsageError, match="sealed"):
        Run.resume(bundle)


def test_a_full_disk_leaves_no_half_row_or_half_artifact(tmp_path):
    shred = Shred(Run(tmp_path))
    run = shred.case.run
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (run.ledger.path.stat().st_size + 20, limits[1]))
    try:
        for step in (shred.terminate, shred.baseline):
            with pytest.raises(OSError, match="too large"):
                step()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert not list(run.directory.glob("artifacts/*"))
    assert verify_bundle(shred.play().seal(), CAST.trust).statement.predicate.rows == 14


def test_intents_and_their_outcomes_are_synced(tmp_path, monkeypatch):
    run, synced = Run(tmp_path), []
    monkeypatch.setattr(ledger, "sync", lambda path: synced.append(rows_of(path.parent)[-1].seq))
    for step, result in [("note", "done"), ("cleanup", "intent"), ("note", "done"), ("cleanup", "failed")]:
        run.ledger.append(step, result)
    assert synced == [2, 4]


def test_a_row_that_verify_would_refuse_is_not_written(tmp_path):
    run = Run(tmp_path)
    with pytest.raises(UsageError, match="longer than the limit"):
        run.ledger.append("note", "done", detail="x" * 70_000)
    assert len(rows_of(run.directory)) == 1


def continued(bundle, out):
    return Shred(Run.continuing(verify_bundle(bundle, CAST.trust), out))


def test_private_files_are_private_also_in_a_continuation(tmp_path):
    first = Shred(Run(tmp_path)).play()
    first.case.run.write_private("names.txt", b"readable")
    second = continued(first.seal(), tmp_path)
    for private in (first.case.run.private, second.case.run.private):
        assert stat.S_IMODE(private.stat().st_mode) == 0o700
        assert {stat.S_IMODE(path.stat().st_mode) for path in private.iterdir()} == {0o600}
    assert (second.case.run.private / "names.txt").read_bytes() == b"readable"
    assert second.case.run.blind("name") == first.case.run.blind("name")


def test_confirm_continues_an_offboarding_and_leaves_it_as_it_was(tmp_path):
    first = blocked_bundle(tmp_path, **REAL)
    second = continued(first, tmp_path).play("verdict").seal(**CONFIRM)
    third = continued(second, tmp_path / "elsewhere")
    third.verdict(DESTROYED)
    verified = verify_bundle(third.seal(**CONFIRM), CAST.trust)
    assert [earlier.run_id for earlier in verified.earlier] == [first.name, second.name]
    assert verified.cases["shred"].judgement.verdict == "destroyed"
    assert verify_bundle(first, CAST.trust).cases["shred"].judgement.verdict == "blocked"


def test_a_run_goes_on_without_its_private_folder_only_if_asked(tmp_path):
    bundle = blocked_bundle(tmp_path)
    Path(f"{bundle}.private").rename(tmp_path / "gone")
    with pytest.raises(UsageError, match="private"):
        continued(bundle, tmp_path)
    run = Run.continuing(verify_bundle(bundle, CAST.trust), tmp_path, need_private=False)
    assert verify_bundle(Shred(run).seal(), CAST.trust).earlier[0].run_id == bundle.name


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (REAL | {"rehearsal": True}, CONFIRM, "was a rehearsal"),
        (REAL | {"rehearsal": True}, REAL, "was a rehearsal"),
        (REAL, CONFIRM | {"target": replace(AWS, account_id="109876543210")}, "another account"),
    ],
)
def test_a_continuation_cannot_change_what_kind_of_run_it_was(tmp_path, first, second, message):
    earlier = Shred(Run(tmp_path)).play("terminate").seal("inconclusive", **first)
    with pytest.raises(InvalidError, match=message):
        verify_bundle(continued(earlier, tmp_path).seal("inconclusive", **second), CAST.trust)


@pytest.fixture
def linked(tmp_path):
    first = Shred(Run(tmp_path)).play()
    (first.case.run.directory / "artifacts/notes.txt").write_text("as it was")
    return first.seal(**REAL), continued(first.case.run.directory, tmp_path).seal(**CONFIRM)


def test_a_continuation_cannot_rewrite_earlier_rows(linked):
    rows = rows_of(linked[1])
    resign(linked[1], [rows[0], replace(rows[1], detail="added later"), *rows[2:]])
    with pytest.raises(InvalidError, match="does not end where this row begins"):
        verify_bundle(linked[1], CAST.trust)


def test_a_continuation_cannot_rewrite_earlier_artifacts(linked):
    (linked[1] / "artifacts/notes.txt").write_text("changed")
    resign(linked[1])
    with pytest.raises(InvalidError, match=r"had another artifacts/notes\.txt"):
        verify_bundle(linked[1], CAST.trust)


def test_the_linked_bundle_must_be_signed_and_the_one_named(linked):
    first, second = linked
    *rows, link = rows_of(second)
    resign(second, [*rows, replace(link, artifact=None)])
    with pytest.raises(InvalidError, match="is not named"):
        verify_bundle(second, CAST.trust)
    resign(second, [*rows, replace(link, digest=sha256_hex(b"another"))])
    with pytest.raises(InvalidError, match="not the one with this row's digest"):
        verify_bundle(second, CAST.trust)
    (second / link.artifact).write_bytes(signed(statement_of(first), Signatory.throwaway("drill-runner")))
    resign(second, [*rows, link])
    with pytest.raises(InvalidError, match="the linked bundle: the signature was not made"):
        verify_bundle(second, CAST.trust)


def test_a_continuation_is_not_dated_before_what_it_continues(tmp_path):
    second = continued(Shred(Run(tmp_path)).seal(), tmp_path).seal()
    resign(second, sealed_at=utc_now() - timedelta(days=1))
    with pytest.raises(InvalidError, match="dated before the run that it continues"):
        verify_bundle(second, CAST.trust)


def test_a_ledger_that_changed_after_it_was_verified_is_not_continued(tmp_path):
    verified = verify_bundle(bundle := blocked_bundle(tmp_path), CAST.trust)
    resign(bundle, rows_of(bundle)[:3])
    with pytest.raises(InvalidError, match="changed after it was verified"):
        Run.continuing(verified, tmp_path)
