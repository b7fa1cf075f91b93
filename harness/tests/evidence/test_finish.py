"""The end of a run: the secret check, and what each kind of trouble does to the exit code."""

import base64
import html
import json
from urllib.parse import quote

import pytest
from msgspec.structs import replace

from lastrites.errors import InvalidError
from lastrites.evidence import leaks
from lastrites.evidence.finish import finish, publish_throwaway_trust
from lastrites.evidence.leaks import SecretSearch
from lastrites.evidence.run import Run
from lastrites.model.statement import Case
from tests.support.bundles import CAST, REAL, SANDBOX, Shred, statement_of

SECRET = 'hvs.Zoë<"7/+?>~\\q9Lm'
RAW = SECRET.encode()


@pytest.fixture
def shred(tmp_path):
    run = Run(tmp_path)
    run.keep_secret(SECRET)
    run.reports.mkdir(parents=True)
    return Shred(run)


def finished(shred, *arguments, **changes):
    summary = shred.summary(*arguments, **changes)
    return finish(shred.case.run, summary, runner=CAST.runner, trust=CAST.trust, worm=None)


@pytest.mark.parametrize(
    "form",
    [
        RAW,
        RAW.hex().encode(),
        RAW.hex().upper().encode(),
        *(base64.b64encode(b"x" * shift + RAW + b"after") for shift in range(3)),
        *(base64.urlsafe_b64encode(b"x" * shift + RAW + b"after") for shift in range(3)),
        json.dumps(SECRET).encode(),
        json.dumps(SECRET, ensure_ascii=False).encode(),
        html.escape(SECRET).encode(),
        quote(SECRET, safe="").encode(),
        repr(RAW).encode(),
        json.dumps(repr(RAW)).encode(),
    ],
)
def test_a_secret_is_found_however_it_is_written(form):
    assert SecretSearch([RAW]).finds(b"before " + form + b" after")
    assert not SecretSearch([b"another secret"]).finds(form)


def test_a_secret_is_found_across_a_block_boundary(tmp_path):
    (tmp_path / "log").write_bytes(b"." * (leaks.BLOCK_BYTES - 5) + RAW)
    assert SecretSearch([RAW]).leaking_files(tmp_path) == [tmp_path / "log"]


def test_an_empty_or_tiny_secret_does_not_match_everything():
    assert not SecretSearch([b"", b"done", b" " * 20]).finds(b'{"result":"done"}' + b" " * 20)


def in_a_row(shred):
    shred.case.run.ledger.append("note", "done", detail=SECRET)


def in_an_artifact(shred):
    (shred.case.run.directory / "artifacts/trace.txt").write_bytes(RAW)


def in_a_name(shred):
    (shred.case.run.directory / "artifacts" / RAW.hex()).touch()


def in_a_report(shred):
    (shred.case.run.reports / "junit.xml").write_text(html.escape(SECRET), encoding="utf-8")


def in_a_case(shred):
    return {"cases": (*shred.summary().cases, Case(SECRET, "waived"))}


def in_the_backend(shred):
    return {"target": replace(SANDBOX, backend=SECRET)}


@pytest.mark.parametrize(
    "leak", [in_a_row, in_an_artifact, in_a_name, in_a_report, in_a_case, in_the_backend]
)
def test_a_leak_fails_the_run_and_nothing_leaked_is_signed(shred, leak):
    run, search = shred.play().case.run, SecretSearch([RAW])
    done = finished(shred, **leak(shred) or {})
    assert (done.exit_code, done.outcome) == (1, "failed")
    assert done.verified.statement.predicate.outcome == "failed"
    assert search.leaking_files(run.directory) + search.leaking_files(run.reports) == []
    (problem,) = done.problems
    assert "a secret was found" in str(problem)
    assert not search.finds(f"{problem} {problem.hint}".encode())
    (kept,) = run.private.glob("withheld-*/bundle/ledger.jsonl")
    assert b"crypto-shred" in kept.read_bytes()


def test_one_slip_does_not_cost_the_proof(shred):
    run = shred.play().case.run
    assert "withheld" in shred.write("note", detail=f"the token is {SECRET}").detail
    for slip in ({"person": SECRET}, {"seen": Case(SECRET, "passed")}):
        with pytest.raises(InvalidError, match="would hold a secret"):
            shred.write("note", **slip)
    done = finished(shred, cases=(replace(shred.summary().cases[0], reason=SECRET),))
    assert done.verified.cases["shred"].judgement.verdict == "blocked"
    assert SecretSearch([RAW]).leaking_files(run.directory) == []


def test_the_hmac_key_is_a_secret(shred):
    row = shred.write("note", detail=(shred.case.run.private / "hmac.key").read_bytes().hex())
    assert "withheld" in row.detail


@pytest.mark.parametrize(("status", "code"), [("passed", 0), ("failed", 1), ("inconclusive", 3)])
def test_every_outcome_is_sealed_and_gives_its_code(shred, status, code):
    done = finished(shred.play(), status)
    assert (done.exit_code, done.outcome, done.problems) == (code, status, [])
    assert statement_of(done.bundle).predicate.outcome == status


def test_a_pass_that_does_not_verify_is_a_failure(shred):
    done = finished(shred.play(revoke=None))
    assert (done.exit_code, done.verified) == (1, None)


def test_a_real_run_does_not_pass_without_worm(shred):
    done = finished(shred.play(), **REAL)
    assert (done.exit_code, done.outcome) == (3, "inconclusive")
    assert "lastrites archive" in done.problems[0].hint


def test_throwaway_keys_are_published_beside_the_bundle(shred):
    run = shred.case.run
    assert publish_throwaway_trust(run, CAST.trust, CAST.runner).name == f"{run.id}.trust.toml"
    assert "PUBLIC KEY" in run.directory.with_name(f"{run.id}.pub.pem").read_text()
