"""A ledger of many blocks is verified in flat memory, and a change anywhere in it is found."""

import random
import shutil
import tracemalloc

import pytest
from msgspec.structs import replace

from lastrites.errors import InvalidError
from lastrites.evidence import chain
from lastrites.evidence.run import Run
from lastrites.evidence.verify import verify_bundle
from tests.support.bundles import CAST, Shred, blocked_bundle, resign, rows_of

NOTES = 40
NOTES_IN_A_BLOCK = 8


@pytest.fixture(scope="module")
def long_bundle(tmp_path_factory):
    """A shred that begins in the first block and ends in the sixth."""
    shred = Shred(Run(tmp_path_factory.mktemp("long"))).play("terminate", "revoke")
    for _ in range(NOTES):
        shred.write("note", detail="x" * (chain.BLOCK_BYTES // NOTES_IN_A_BLOCK))
    return shred.play(terminate=None, revoke=None).seal()


@pytest.fixture
def bundle(long_bundle, tmp_path):
    return shutil.copytree(long_bundle, tmp_path / "copy")


def answer(bundle):
    try:
        found = verify_bundle(bundle, CAST.trust)
    except InvalidError as error:
        return str(error)
    return found.cases, found.involved


def test_a_case_is_followed_across_blocks(bundle):
    assert verify_bundle(bundle, CAST.trust).cases["shred"].judgement.verdict == "blocked"


def test_a_change_to_any_row_is_found_and_located(bundle):
    ledger = bundle / "ledger.jsonl"
    lines = ledger.read_bytes().splitlines(keepends=True)
    for seq, line in enumerate(lines):
        ledger.write_bytes(b"".join([*lines[:seq], line.replace(b"{", b"{ ", 1), *lines[seq + 1 :]]))
        assert f"(row {seq}): {'not the signed head' if line is lines[-1] else 'changed'}" in answer(bundle)


def test_the_loss_of_any_row_is_found(bundle):
    ledger = bundle / "ledger.jsonl"
    lines = ledger.read_bytes().splitlines(keepends=True)
    for seq, line in enumerate(lines):
        ledger.write_bytes(b"".join([*lines[:seq], *lines[seq + 1 :]]))
        assert (f"ends after {seq} rows" if line is lines[-1] else f"(row {seq}): `seq`") in answer(bundle)


@pytest.mark.parametrize("change", [{"case": "other"}, {"artifact": "none"}, {"verdict": "destroyed"}])
def test_the_rules_apply_to_a_row_in_a_later_block(bundle, change):
    rows = rows_of(bundle)
    resign(bundle, [*rows[:30], replace(rows[30], **change), *rows[31:]])
    assert "(row 30)" in answer(bundle)


def test_the_answer_does_not_depend_on_where_blocks_end(tmp_path, monkeypatch):
    bundle, chance, accepted = blocked_bundle(tmp_path), random.Random(4), []
    begin, *sound = rows_of(bundle)
    for _ in range(150):
        rows = [*chance.choices(sound[:3], k=chance.randrange(16)), *sound[3:]]
        for extra in chance.choices(sound, k=chance.randrange(3)):
            result = chance.choice(["done", "done", "failed"])
            rows.insert(chance.randrange(len(rows) + 1), replace(extra, result=result))
        resign(bundle, [begin, *rows])
        in_one_block = answer(bundle)
        with monkeypatch.context() as patch:
            patch.setattr(chain, "BLOCK_BYTES", 1500)
            assert answer(bundle) == in_one_block
        accepted.append(not isinstance(in_one_block, str))
    assert 20 < sum(accepted) < 130


def test_ten_times_the_rows_take_no_more_memory(tmp_path):
    bundle = blocked_bundle(tmp_path)
    begin, *rows = rows_of(bundle)

    def peak_bytes(repeats):
        resign(bundle, [begin, *rows[:3] * repeats, *rows])
        tracemalloc.start()
        try:
            verify_bundle(bundle, CAST.trust)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few, many = peak_bytes(1_000), peak_bytes(10_000)
    assert many < 1.25 * few
