"""Seeded damage to everything that verify reads: it may refuse, but never crashes or accepts a change."""

import io
import shutil
from contextlib import contextmanager

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lastrites.cli.output.review import print_review
from lastrites.config.evidence import EvidenceConfig
from lastrites.errors import InvalidError
from lastrites.evidence import chain
from lastrites.evidence.chain import Chain
from lastrites.evidence.receipt import Locked, Receipt
from lastrites.evidence.review import Requirements, review_bundle
from lastrites.evidence.run import Run
from lastrites.evidence.verify import verify_bundle
from lastrites.model.steps import REQUIRED_ROWS
from lastrites.records import utc_now
from tests.support.bundles import CAST, DESTROYED, REAL, Shred, blocked_bundle, cosign, resign, rows_of
from tests.support.damage import POSITIONS, SPLICES, oddities, spliced


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    out = tmp_path_factory.mktemp("fuzz")
    confirm = Shred(Run.continuing(verify_bundle(blocked_bundle(out, **REAL), CAST.trust), out))
    confirm.verdict(DESTROYED)
    sealed = confirm.seal(**REAL | {"command": "confirm"})
    cosign(sealed)
    return sealed


@pytest.fixture(scope="module")
def plain_bundle(tmp_path_factory):
    return blocked_bundle(tmp_path_factory.mktemp("fuzz"), **REAL)


def files_of(bundle):
    return sorted(path for path in bundle.rglob("*") if path.is_file())


@contextmanager
def restored(*paths):
    saved = {path: path.read_bytes() for path in paths}
    try:
        yield
    finally:
        for path, content in saved.items():
            path.write_bytes(content)


def head_of(ledger):
    found = Chain()
    assert sum(map(len, found.read(io.BytesIO(ledger)))) == ledger.count(b"\n")
    return found.head


def review(address):
    return review_bundle(str(address), CAST.trust, EvidenceConfig(), Requirements())


@settings(max_examples=300)
@given(choice=POSITIONS, splices=SPLICES)
def test_no_altered_file_verifies(bundle, choice, splices):
    files = [*files_of(bundle), *[bundle / "ledger.jsonl", bundle / "bundle.dsse.json"] * 8]
    path, sound = files[choice % len(files)], review(bundle)
    original = path.read_bytes()
    with restored(path):
        path.write_bytes(spliced(original, splices))
        if (found := review(bundle)).exit_code != 1 and path.read_bytes() != original:
            # Only the unsigned wrapping of an outer envelope can be written another way.
            assert path.name in ("bundle.dsse.json", "cosignature.dsse.json")
            assert found == sound


def test_no_single_flipped_bit_of_the_envelope_changes_what_is_believed(plain_bundle):
    path, sound = plain_bundle / "bundle.dsse.json", review(plain_bundle)
    original = path.read_bytes()
    with restored(path):
        for at in [*range(0, len(original), 23), *range(len(original) - 150, len(original))]:
            path.write_bytes(spliced(original, [(at, 1, bytes([original[at] ^ 1]))]))
            found = review(plain_bundle)
            assert found.intact is False or found == sound


@settings(max_examples=300)
@given(splices=SPLICES, block=st.integers(1, 5000))
def test_a_damaged_ledger_never_has_the_true_head(plain_bundle, splices, block):
    original = (plain_bundle / "ledger.jsonl").read_bytes()
    damaged = spliced(original, splices)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chain, "BLOCK_BYTES", block)
        head = head_of(original)
        try:
            assert (head_of(damaged) == head) == (damaged == original)
        except InvalidError:
            assert damaged != original


@pytest.fixture(scope="module", params=["tar", "gztar", "zip"])
def packed(request, plain_bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    return folder / shutil.make_archive(folder / "sent", request.param, plain_bundle)


@settings(max_examples=120)
@given(edits=st.lists(st.tuples(POSITIONS, st.binary(min_size=1, max_size=4)), min_size=1, max_size=3))
def test_a_damaged_archive_is_refused_or_holds_the_same_bundle(plain_bundle, packed, edits):
    with restored(packed):
        packed.write_bytes(spliced(packed.read_bytes(), [(at, len(new), new) for at, new in edits]))
        found = review(packed)
    assert found.intact is False or found == review(plain_bundle)


@pytest.fixture(scope="module")
def odd_artifacts(plain_bundle):
    return [
        (path, odd) for path in files_of(plain_bundle / "artifacts") for odd in oddities(path.read_bytes())
    ]


@settings(max_examples=200)
@given(choice=POSITIONS)
def test_a_signed_artifact_with_an_odd_value_does_not_crash(plain_bundle, odd_artifacts, choice):
    path, odd = odd_artifacts[choice % len(odd_artifacts)]
    with restored(*files_of(plain_bundle)):
        path.write_bytes(odd)
        resign(plain_bundle)
        print_review(found := review(plain_bundle))
    assert found.exit_code in (0, 1)


def test_an_odd_receipt_is_refused_or_changes_nothing_that_is_believed(plain_bundle, tmp_path):
    bundle = shutil.copytree(plain_bundle, tmp_path / plain_bundle.name)
    locked = Locked("run/bundle.tar", "version", "0" * 64, "COMPLIANCE", utc_now())
    sound, believed = msgspec.json.encode(Receipt(1, "worm", "run/", False, (locked,))), review(bundle).cases
    codes = set()
    for content in (*oddities(sound), b"", b"[" * 50_000):
        (bundle / "archive.json").write_bytes(content)
        print_review(found := review(bundle))
        assert found.exit_code == 1 or (found.cases == believed and "not compared" in found.copies[0])
        codes.add(found.exit_code)
    assert codes == {0, 1}


@settings(max_examples=200)
@given(data=st.data())
def test_signed_rows_in_any_order_verify_only_with_every_step_in_place(plain_bundle, data):
    begin, *rows = rows_of(plain_bundle)
    sound = [(row.step, row.result) for row in rows]
    for _ in range(data.draw(st.integers(1, 3))):
        moved = rows.pop(data.draw(st.integers(0, len(rows) - 1)))
        for _ in range(data.draw(st.integers(0, 2))):
            rows.insert(data.draw(st.integers(0, len(rows))), moved)
    with restored(*files_of(plain_bundle)):
        resign(plain_bundle, [begin, *rows])
        found = review(plain_bundle)
    if found.intact:
        for order in (REQUIRED_ROWS, ("baseline", "crypto-shred", "probe", "verdict")):
            done = (row.step for row in rows if row.result == "done")
            assert all(step in done for step in order)
        assert {(row.step, row.result) for row in rows} == set(sound)
