"""The journal has one winner for each entry, and gives back only what a trusted runner signed."""

import shutil
from datetime import timedelta

import msgspec
import pytest
from msgspec.structs import replace

from lastrites.approval.signatory import Signatory
from lastrites.errors import InvalidError
from lastrites.evidence.journal import Journal, LedgerLines, RunState, StoredEntry, SupersededError
from lastrites.evidence.ledger import Ledger
from lastrites.evidence.run import Run
from lastrites.evidence.worm import Worm
from lastrites.model.scope import DeclaredException
from tests.support.bundles import CAST
from tests.support.office import files_in

STATE = RunState("offboard", (), {})


class Written:
    """A run with one entry in its journal."""

    def __init__(self, aws, out):
        self.s3, self.worm, self.run = aws.client("s3"), Worm.in_sandbox(aws), Run(out)
        self.add(self.journal(), self.run.directory, "first")

    def journal(self):
        return Journal(self.worm, CAST.trust, "111122223333", "acme", self.run.id)

    def add(self, journal, folder, step, runner=CAST.runner):
        Ledger(folder / "ledger.jsonl").append(step, "done")
        journal.append(LedgerLines.of(folder), runner, STATE)

    def place(self, number):
        return {
            "Bucket": self.worm.bucket,
            "Key": f"lastrites/journals/{self.journal().name}/{number:06d}.json",
        }


@pytest.fixture
def written(aws, tmp_path):
    return Written(aws, tmp_path)


@pytest.mark.parametrize("hidden", [False, True])
def test_of_two_runs_that_go_on_from_one_entry_only_the_first_is_kept(written, tmp_path, hidden):
    winner, loser = written.run.directory, shutil.copytree(written.run.directory, tmp_path / "copy")
    late = written.journal()
    assert not late.is_ahead_of(LedgerLines.of(loser))
    written.run.attach("finding", DeclaredException("arn:aws:s3:::kept", "a reason"))
    written.add(written.journal(), winner, "ours")
    if hidden:
        written.s3.delete_object(**written.place(1))

    with pytest.raises(SupersededError):
        written.add(late, loser, "theirs")

    written.journal().replay(tmp_path / "again")
    assert sorted(files_in(tmp_path / "again").values()) == sorted(files_in(winner).values())


def test_an_entry_whose_answer_was_lost_is_no_rival(written):
    unanswered = written.journal()
    assert unanswered.last.number == 0
    written.add(written.journal(), written.run.directory, "landed")

    written.add(unanswered, written.run.directory, "next")

    assert (written.journal().last.number, written.journal().last.rows) == (2, 4)


def test_an_entry_by_a_stranger_is_not_used(written, tmp_path):
    written.add(written.journal(), written.run.directory, "forged", Signatory.throwaway(CAST.runner.name))

    with pytest.raises(SupersededError, match="cannot be trusted"):
        written.journal().replay(tmp_path / "again")


def test_an_entry_that_is_moved_or_changed_is_not_used(written, tmp_path):
    first = written.s3.get_object(**written.place(0))["Body"].read()
    written.worm.put_first(written.place(1)["Key"], first, written.worm.check())
    with pytest.raises(InvalidError, match="signed for another place"):
        written.journal().replay(tmp_path / "moved")

    written.worm = Worm.in_sandbox(written.worm.principal())
    changed = replace(
        msgspec.json.decode(first, type=StoredEntry), artifacts={"artifacts/0001-a.json": b"{}"}
    )
    written.worm.put_first(written.place(0)["Key"], msgspec.json.encode(changed), written.worm.check())
    with pytest.raises(InvalidError, match="does not hold what was signed"):
        written.journal().replay(tmp_path / "changed")


def test_the_last_entry_is_found_when_older_ones_have_expired(written, controls, tmp_path):
    written.add(written.journal(), written.run.directory, "second")
    stale = shutil.copytree(written.run.directory, tmp_path / "stale")
    written.add(written.journal(), written.run.directory, "third")
    controls.advance(timedelta(days=366))
    (oldest,) = written.worm.originals(written.place(0)["Key"]).values()
    written.s3.delete_object(**written.place(0), VersionId=oldest)

    assert written.journal().is_ahead_of(LedgerLines.of(stale))
    written.add(written.journal(), written.run.directory, "fourth")
    with pytest.raises(InvalidError, match=r"000000\.json is missing"):
        written.journal().replay(tmp_path / "again")
