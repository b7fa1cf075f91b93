"""What `verify` takes, requires and prints."""

import json
import shutil
import tarfile
import zipfile

import pytest
from msgspec.structs import replace

from lastrites.config.evidence import EvidenceConfig
from lastrites.config.schema import load_config
from lastrites.errors import UsageError
from lastrites.evidence.layout import LIMITS
from lastrites.evidence.review import Requirements, review_bundle, review_ledger
from lastrites.evidence.run import Run
from lastrites.evidence.verify import verify_bundle
from lastrites.model.statement import Case
from lastrites.report.certificate import render_certificate
from tests.support.bundles import (
    ALIVE,
    CAST,
    DESTROYED,
    DUE,
    KEY,
    REAL,
    TENANT,
    Shred,
    blocked_bundle,
    cosign,
    trust_file,
)
from tests.support.cli import lastrites


@pytest.fixture
def bundle(tmp_path):
    return blocked_bundle(tmp_path)


def review(address, trust=CAST.trust, **required):
    return review_bundle(str(address), trust, EvidenceConfig(), Requirements(**required))


def complaint(address, **options):
    found = review(address, **options)
    assert found.exit_code == 1
    return found.problems[0].message


def test_the_command_keeps_three_answers_apart_and_loads_no_aws_library(bundle, tmp_path):
    ran = lastrites("verify", bundle, "--trust", trust_file(tmp_path), env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert ran.returncode == 0
    for line in (
        "Bundle     intact: 14 rows, signed by drill-runner",
        "Outcome    passed, in a REHEARSAL",
        f"verdict: blocked, which can be undone until {DUE:%Y-%m-%d}",
        "crypto-shred: requested by offboarding-lead, approved by second-approver",
        "Co-signed  by nobody",
    ):
        assert line in ran.stdout
    assert "lastrites.evidence.verify" in ran.stderr
    assert not [name for name in ("boto", "psycopg", "moto", "pytest") if f" {name}" in ran.stderr]


def test_a_broken_bundle_shows_no_outcome(bundle, tmp_path):
    (bundle / "artifacts/\x1b[2J\nOutcome    passed").touch()
    ran = lastrites("verify", bundle, "--trust", trust_file(tmp_path))
    assert (ran.returncode, ran.stdout) == (1, "Bundle     BROKEN: believe nothing in it\n")
    assert ran.stderr.count("\n") == 1
    assert "\x1b" not in ran.stderr
    document = json.loads(lastrites("verify", bundle, "--trust", trust_file(tmp_path), "--json").stdout)
    assert (document["intact"], document["outcome"], document["exit_code"]) == (False, None, 1)


def test_trust_never_comes_from_beside_the_bundle(bundle):
    trust_file(bundle.parent).rename(f"{bundle}.trust.toml")
    ran = lastrites("verify", bundle)
    assert (ran.returncode, "--trust" in ran.stderr) == (2, True)


@pytest.mark.parametrize(("status", "code"), [("passed", 0), ("failed", 1), ("inconclusive", 3)])
def test_an_intact_bundle_exits_with_its_outcome(tmp_path, status, code):
    found = review(blocked_bundle(tmp_path, status=status))
    assert (found.intact, found.exit_code) == (True, code)


def test_require_real(bundle, tmp_path):
    assert "a rehearsal" in complaint(bundle, real=True)
    assert review(blocked_bundle(tmp_path, **REAL), real=True).exit_code == 0


def test_require_destroyed_needs_a_shred_and_all_of_them_destroyed(bundle, tmp_path):
    def with_cases(*seen):
        run = Run(tmp_path)
        shreds = [Shred(run, f"case {index}").play(verdict={"seen": one}) for index, one in enumerate(seen)]
        cases = [
            Case(shred.case.name, "passed", shred.case.observed, shred.case.observed) for shred in shreds
        ]
        return Shred(run).seal(cases=(*cases, Case("a guard", "passed")))

    assert "with blocked" in complaint(bundle, destroyed=True)
    assert "no shred" in complaint(with_cases(), destroyed=True)
    assert "with recoverable" in complaint(with_cases(ALIVE), destroyed=True)
    assert "with recoverable" in complaint(with_cases(DESTROYED, ALIVE), destroyed=True)
    assert review(with_cases(DESTROYED, DESTROYED), destroyed=True).exit_code == 0


def test_require_cosign_needs_an_acceptance_and_no_rejection(bundle):
    assert "no officer" in complaint(bundle, cosign=True)
    cosign(bundle)
    assert review(bundle, cosign=True).exit_code == 0
    cosign(bundle, decision="rejected", reason="The scope is too narrow.")
    assert review(bundle).exit_code == 0
    assert "rejected it" in complaint(bundle, cosign=True)


def test_a_cosignature_is_for_one_bundle_and_its_reports(bundle, tmp_path):
    folder, other = cosign(bundle), blocked_bundle(tmp_path)
    shutil.copytree(folder.parent, other / "cosignatures")
    assert "for another bundle" in complaint(other)
    (folder / "certificate.html").write_text("<title>Another</title>")
    assert "not the report that the officer signed" in complaint(bundle)
    (folder / "cosignature.dsse.json").unlink()
    assert "cosignature.dsse.json: missing" in complaint(bundle)


def test_the_approver_cannot_be_the_officer(bundle):
    people = tuple(replace(person, roles=(*person.roles, "officer")) for person in CAST.trust.people)
    cosign(bundle, officer=CAST.approver)
    assert "led, approved or ran" in complaint(bundle, trust=replace(CAST.trust, people=people))


def test_a_bare_ledger_is_checked_but_never_passes(bundle):
    ledger = bundle / "ledger.jsonl"
    ran = lastrites("verify", ledger)
    assert (ran.returncode, "14 rows, whose chain holds" in ran.stdout) == (3, True)
    assert review_ledger(ledger, EvidenceConfig(), Requirements(real=True)).exit_code == 1
    ledger.write_bytes(ledger.read_bytes().replace(b"revoke", b"invoke"))
    found = review_ledger(ledger, EvidenceConfig(), Requirements())
    assert (found.exit_code, "(row 2): changed" in found.problems[0].message) == (1, True)


@pytest.mark.parametrize("kind", ["tar", "gztar", "zip"])
@pytest.mark.parametrize("levels_up", [0, 1])
def test_a_packed_bundle_verifies_with_or_without_its_surroundings(bundle, tmp_path, kind, levels_up):
    packed = shutil.make_archive(tmp_path / "sent", kind, bundle.parent if levels_up else bundle)
    assert review(packed).exit_code == 0


def test_an_archive_of_two_bundles_is_ambiguous(bundle, tmp_path):
    blocked_bundle(tmp_path)
    with pytest.raises(UsageError, match="holds 2 bundles"):
        review(shutil.make_archive(tmp_path / "sent", "zip", bundle.parent))


def member(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (member("../outside"), "leaves the bundle"),
        (member("artifacts/../../outside"), "leaves the bundle"),
        (member("ledger.jsonl"), "there twice"),
        (member("ledger.jsonl/below"), "there twice"),
        (member("archive.json", type=tarfile.SYMTYPE, linkname="../outside"), "a link"),
        (member("archive.json", type=tarfile.LNKTYPE, linkname="ledger.jsonl"), "a link"),
        (member("archive.json", type=tarfile.FIFOTYPE), "special file"),
        (member("huge", size=LIMITS.total_bytes), "larger than the limit"),
        (member("n" * 600), "a name longer than the limit"),
        (member("wordy", pax_headers={"comment": "x" * 100_000}), "headers are larger than the limit"),
    ],
)
def test_a_tar_holds_only_plain_files_within_the_limits(bundle, tmp_path, extra, message):
    with tarfile.open(tmp_path / "sent.tar", "w") as archive:
        archive.add(bundle, ".")
        archive.fileobj.write(extra.tobuf())
    assert message in complaint(tmp_path / "sent.tar")


def test_a_zip_holds_no_absolute_path_or_link(tmp_path):
    link = zipfile.ZipInfo("ledger.jsonl")
    link.external_attr = 0o120777 << 16
    for entry, message in ((str(tmp_path / "outside"), "leaves the bundle"), (link, "a link")):
        with zipfile.ZipFile(tmp_path / "sent.zip", "w") as archive:
            archive.writestr(entry, "text")
        assert message in complaint(tmp_path / "sent.zip")
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ('bucket = "evidence"', "needs `retention_days`"),
        ("retention_days = 30", "needs `bucket`"),
        ('bucket = "evidence"\nretention_days = 0', "evidence.retention_days"),
        ('bucket = "s3://evidence"\nretention_days = 1', "the bucket's name alone"),
        ('postgres_url = "a"\npostgres_url_env = "B"', "not both"),
        ('runner_key = "a"\nrunner_signer = "hv:b"', "not both"),
        ('runner_key = "hv:runner"', "is not a file"),
    ],
)
def test_a_doubtful_evidence_section_is_refused(tmp_path, section, message):
    (tmp_path / "lastrites.toml").write_text(f"[evidence]\n{section}\n")
    with pytest.raises(UsageError, match=message):
        load_config(tmp_path / "lastrites.toml")


@pytest.mark.parametrize("typed", ["audit/2027", "/audit/2027/"])
def test_a_prefix_is_a_folder_however_it_is_typed(tmp_path, typed):
    (tmp_path / "lastrites.toml").write_text(f'[evidence]\nprefix = "{typed}"\n')
    assert load_config(tmp_path / "lastrites.toml").evidence.prefix == "audit/2027/"


def test_the_runners_key_file_is_relative_to_the_config(tmp_path):
    (tmp_path / "lastrites.toml").write_text('[evidence]\nrunner_key = "keys/runner.pem"\n')
    assert load_config(tmp_path / "lastrites.toml").evidence.runner_key == str(tmp_path / "keys/runner.pem")


def test_a_zip_whose_compression_could_hide_a_bomb_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "sent.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("ledger.jsonl", "text")
    assert "other than Deflate" in complaint(tmp_path / "sent.zip")


def test_a_zip_with_a_password_is_not_called_broken(tmp_path):
    with zipfile.ZipFile(tmp_path / "sent.zip", "w") as archive:
        archive.writestr("ledger.jsonl", "text")
        archive.getinfo("ledger.jsonl").flag_bits |= 1
    with pytest.raises(UsageError, match="has a password"):
        review(tmp_path / "sent.zip")


def test_a_mistyped_path_is_bad_usage_and_not_a_broken_bundle(tmp_path):
    with pytest.raises(UsageError, match="no such folder or file"):
        review(tmp_path / "typo")
    with pytest.raises(UsageError, match="not a bundle's folder"):
        verify_bundle(tmp_path / "typo", CAST.trust)
    with pytest.raises(UsageError, match="is not a run"):
        Run.resume(tmp_path / "typo")


def test_what_a_desktop_leaves_in_a_folder_is_no_part_of_the_bundle(bundle):
    for folder in (bundle, bundle / "artifacts", bundle / "cosignatures", cosign(bundle)):
        for name in (".DS_Store", "._ledger.jsonl", "Thumbs.db", "desktop.ini"):
            (folder / name).write_bytes(b"litter")
    assert review(f"{bundle}/", cosign=True).exit_code == 0
    (bundle / "artifacts/.hidden").touch()
    assert "an extra file" in complaint(bundle)


@pytest.mark.parametrize("slash", ["/", "\\"])
@pytest.mark.parametrize("top", ["", "run/"])
def test_a_zip_made_on_a_desktop_verifies(bundle, tmp_path, slash, top):
    with zipfile.ZipFile(tmp_path / "run.zip", "w") as archive:
        for path in bundle.rglob("*"):
            name = top + path.relative_to(bundle).as_posix() + "/" * path.is_dir()
            archive.writestr(name.replace("/", slash), b"" if path.is_dir() else path.read_bytes())
        archive.writestr(f"__MACOSX/{top}._ledger.jsonl", b"litter")
    assert review(tmp_path / "run.zip").exit_code == 0


def test_continuing_a_rejected_bundle_does_not_lose_the_rejection(bundle, tmp_path):
    cosign(bundle, decision="rejected", reason="The scope is too narrow.")
    for _ in range(2):
        bundle = Shred(Run.continuing(verify_bundle(bundle, CAST.trust), tmp_path)).seal()
    told = f"{CAST.officer.name}: The scope is too narrow."
    assert f"REJECTED by {told}" in lastrites("verify", bundle, "--trust", trust_file(tmp_path)).stdout
    verified = verify_bundle(bundle, CAST.trust)
    assert f"rejected by {told}" in render_certificate(verified)


def test_the_tenant_and_key_shown_are_those_approved_whatever_the_case_is_called(tmp_path):
    bundle = Shred(Run(tmp_path), "Offboarding of another").play().seal(**REAL)
    printed = lastrites("verify", bundle, "--trust", trust_file(tmp_path)).stdout
    assert f"tenant: {TENANT} key: {KEY}" in " ".join(printed.split())
