"""A sealed bundle that is altered afterwards, by someone without the runner's key."""

import os
from datetime import date, timedelta

import msgspec
import pytest
from msgspec.structs import replace

from lastrites.approval.signatory import Cast, Signatory
from lastrites.errors import InvalidError, UsageError
from lastrites.evidence import folder, layout, verify
from lastrites.evidence.seal import signed
from lastrites.evidence.statement_rules import check_outcome
from lastrites.evidence.verify import verify_bundle
from lastrites.model.envelope import Envelope
from lastrites.model.trust import Trust
from lastrites.records import utc_now
from tests.support.bundles import (
    ALIVE,
    BLOCKED,
    CAST,
    DUE,
    blocked_bundle,
    rechain,
    resign,
    rows_of,
    statement_of,
)


@pytest.fixture
def bundle(tmp_path):
    return blocked_bundle(tmp_path)


def refusal(bundle, trust=CAST.trust):
    with pytest.raises(InvalidError) as caught:
        verify_bundle(bundle, trust)
    return str(caught.value)


def trust_with(runner):
    return Trust(1, (*(person for person in CAST.trust.people if person.name != runner.name), runner))


def test_a_sound_bundle_gives_its_facts(bundle):
    verified = verify_bundle(bundle, CAST.trust)
    facts = verified.cases["shred"]
    assert (facts.baseline, facts.latest) == (ALIVE, BLOCKED)
    assert (facts.judgement.verdict, facts.judgement.undo_until) == ("blocked", DUE)
    assert facts.approved["crypto-shred"].approval.signer == "second-approver"
    assert (facts.stated, facts.unverified_approvals) == ((), ())
    assert verified.involved == {"offboarding-lead", "second-approver", "drill-runner"}
    assert verified.rows() == rows_of(bundle)
    assert verified.rows("shred") == rows_of(bundle)[1:]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda old: [*old[:2], old[2].replace(b"larkspur", b"foxglove"), *old[3:]],
            "line 3 (row 2): changed",
        ),
        (
            lambda old: [*old[:-1], old[-1].replace(b"blocked", b"destroyed")],
            "line 14 (row 13): not the signed",
        ),
        (lambda old: old[:4] + old[5:], "line 5 (row 4): `seq` is 5"),
        (lambda old: [*old[:2], old[3], old[2], *old[4:]], "line 3 (row 2): `seq` is 3"),
        (lambda old: [*old[:3], *old[2:]], "line 4 (row 3): `seq` is 2"),
        (lambda old: old[:-2], "ends after 12 rows, but 14 were signed"),
        (lambda old: [*old[:-1], old[-1][:-1]], "line 14 (row 13): cut short"),
        (lambda old: [*old, b"\n"], "line 15 (row 14): not a valid Row"),
        (lambda old: [line[:-1] + b"\r\n" for line in old], "line 1 (row 0): its line ending"),
        (lambda old: [*old[:2], b"[" * 60_000 + b"\n"], "line 3 (row 2): not a valid Row"),
        (lambda old: [*old[:2], b" " * 70_000 + old[2], *old[3:]], "line 3 (row 2): longer than the limit"),
        (lambda old: [b" " * 10_000_000], "line 1 (row 0): longer than the limit"),
        (lambda old: [], "holds no rows"),
    ],
)
def test_an_edit_of_the_ledger_is_placed(bundle, edit, message):
    ledger = bundle / "ledger.jsonl"
    ledger.write_bytes(b"".join(edit(ledger.read_bytes().splitlines(keepends=True))))
    assert message in refusal(bundle)


def test_a_rechained_ledger_does_not_end_in_the_signed_head(bundle):
    rows = rows_of(bundle)
    rechain(bundle, [rows[0], replace(rows[1], tenant="foxglove"), *rows[2:]])
    assert "re-chained" in refusal(bundle)
    rechain(bundle, [*rows, rows[1]])
    assert "has 15 rows, but only 14 were signed" in refusal(bundle)


def test_a_changed_missing_or_extra_artifact_is_named(bundle):
    (bundle / "artifacts/notes.txt").write_text("signed, though no row names it")
    resign(bundle)
    (bundle / "artifacts/notes.txt").write_text("changed")
    assert refusal(bundle) == "artifacts/notes.txt: not the file that was signed"
    (bundle / "artifacts/notes.txt").unlink()
    assert refusal(bundle) == "artifacts/notes.txt: missing"


@pytest.mark.parametrize("name", ["artifacts/more.json", "certificate.html", "cosignatures/loose.html"])
def test_an_extra_file_is_named(bundle, name):
    (bundle / name).parent.mkdir(exist_ok=True)
    (bundle / name).write_text("{}")
    assert refusal(bundle).startswith(f"{name}: an extra file")


def test_a_file_that_changes_after_the_check_is_not_handed_out(bundle):
    verified = verify_bundle(bundle, CAST.trust)
    name = verified.cases["shred"].done["probe"].artifact
    (bundle / name).write_text("{}")
    rechain(bundle, rows_of(bundle)[:3])
    with pytest.raises(InvalidError, match="not the file that was signed"):
        verified.read(name)
    with pytest.raises(InvalidError, match="ends after 3 rows"):
        verified.rows()


def test_an_unsealed_run_does_not_verify(bundle):
    (bundle / "bundle.dsse.json").unlink()
    assert refusal(bundle) == "bundle.dsse.json: missing"


def test_only_a_listed_runner_may_sign(bundle):
    assert "not made with a signing key of 'drill-runner'" in refusal(bundle, Cast.throwaway().trust)
    resign(bundle, signer=Signatory.throwaway("stranger"), runner="stranger")
    assert "'stranger' is not in the trust file" in refusal(bundle)
    resign(bundle, signer=CAST.lead, runner=CAST.lead.name)
    assert "does not have the runner role" in refusal(bundle)


def test_a_key_counts_as_of_the_sealing(tmp_path):
    bundle = blocked_bundle(tmp_path)
    resign(
        bundle, rows_of(bundle)[:1], cases=(), outcome="inconclusive", sealed_at=utc_now().replace(2024, 6, 1)
    )
    old, new = CAST.runner.enrolled_as("runner"), Signatory.throwaway("drill-runner").enrolled_as("runner")

    def rotated_on(day):
        return trust_with(replace(old, keys=(new.keys[0], replace(old.keys[0], valid_until=day))))

    assert verify_bundle(bundle, rotated_on(date(2024, 6, 1))).statement.predicate.rows == 1
    assert "was not valid on 2024-06-01" in refusal(bundle, rotated_on(date(2024, 5, 31)))


def test_a_bundle_cannot_be_dated_ahead_to_when_its_key_is_valid(bundle):
    resign(bundle, sealed_at=utc_now() + timedelta(days=2))
    assert "sealed in the future" in refusal(bundle)


@pytest.mark.parametrize("name", ["ledger.jsonl", "artifacts"])
def test_a_link_is_not_followed(bundle, tmp_path, name):
    (bundle / name).rename(tmp_path / name)
    (bundle / name).symlink_to(tmp_path / name)
    assert refusal(bundle).startswith(f"{name}: a link")


def test_a_pipe_is_not_opened(bundle):
    os.mkfifo(bundle / "archive.json")
    assert "special file" in refusal(bundle)


def test_a_row_cannot_name_a_file_outside(bundle):
    rows = rows_of(bundle)
    resign(bundle, [*rows, replace(rows[0], step="note", artifact="../../outside.json")])
    assert "its artifact, '../../outside.json', was not signed" in refusal(bundle)


def test_sizes_and_nesting_have_limits(bundle, monkeypatch):
    os.truncate(bundle / "bundle.dsse.json", layout.LIMITS.envelope_bytes + 1)
    assert "bundle.dsse.json: larger than the limit" in refusal(bundle)
    os.truncate(bundle / "ledger.jsonl", layout.LIMITS.total_bytes + 1)
    assert "the bundle is larger than the limit" in refusal(bundle)
    os.truncate(bundle / "ledger.jsonl", 0)
    (bundle / "artifacts/a/b/c/d/e/f/g/h").mkdir(parents=True)
    assert "nested deeper than the limit" in refusal(bundle)
    monkeypatch.setattr(folder, "LIMITS", layout.Limits(files=3))
    assert "more than the limit of 3 files" in refusal(bundle)


def test_a_runners_signature_on_another_kind_of_document_does_not_count(bundle):
    envelope = Envelope.sign(
        "text/plain", msgspec.json.encode(statement_of(bundle)), CAST.runner.signers["signing"]
    )
    (bundle / "bundle.dsse.json").write_bytes(msgspec.json.encode(envelope))
    assert "its payload type is not" in refusal(bundle)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda subjects: (*subjects, subjects[0]), "listed twice"),
        (lambda subjects: subjects[:-1], "not the ledger and artifacts"),
        (
            lambda subjects: (*subjects, replace(subjects[0], name="/etc/hosts")),
            "not the ledger and artifacts",
        ),
        (lambda subjects: (*subjects, replace(subjects[0], name="artifacts/../ledger.jsonl")), "missing"),
        (
            lambda subjects: (*subjects[:-1], replace(subjects[0], name="ledger.jsonl")),
            "not the file that was",
        ),
    ],
)
def test_the_subjects_are_the_ledger_and_the_artifacts_once_each(bundle, edit, message):
    statement = statement_of(bundle)
    forged = replace(statement, subject=edit(statement.subject))
    (bundle / "bundle.dsse.json").write_bytes(signed(forged, CAST.runner))
    assert message in refusal(bundle)


def test_a_ledger_starts_by_giving_its_format(bundle):
    resign(bundle, rows_of(bundle)[1:])
    assert "starts with a `begin` row" in refusal(bundle)


def test_what_is_kept_in_memory_has_a_limit(bundle, monkeypatch):
    monkeypatch.setattr(verify, "LIMITS", layout.Limits(approvals=1))
    assert "over the limit of 1 approvals" in refusal(bundle)
    monkeypatch.setattr(verify, "LIMITS", layout.Limits(files=1))
    begin = rows_of(bundle)[0]
    resign(bundle, [begin, *[replace(begin, step="link")] * 2])
    assert "more links than" in refusal(bundle)


def test_a_folder_of_bundles_is_not_taken_for_one(bundle):
    with pytest.raises(UsageError, match="is not a bundle"):
        refusal(bundle.parent)
    (emptied := bundle.parent / "emptied").mkdir()
    assert "is not a bundle" in refusal(emptied)


def test_a_run_that_was_under_way_cannot_be_signed_as_a_pass(tmp_path):
    signed = verify_bundle(blocked_bundle(tmp_path), CAST.trust).statement.predicate

    with pytest.raises(InvalidError, match="neither passed nor failed"):
        check_outcome(replace(signed, under_way=True))
