"""Writes `data/0.1.0`, by running release 0.1.0 against its own sandbox.

    .venv/bin/python -m tests.release.generate

It is here to show where the data came from. Never run it to make a test pass: users still hold the old files.

Files are stored as 0.1.0 wrote them, except that:
- the lead's folder, in `pinned.json`, becomes `/home/lead`;
- the co-signed Allure report is compressed;
- people's private keys and empty lock files are left out.

Each `*.expected.json` is what a command of 0.1.0 printed about the data beside it.
"""

import lzma
import os
import shutil
import sys
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.release import stages
from tests.release.install import REPOSITORY, install, started
from tests.release.stored import DATA, HOME, SCANNED_BUCKET, STOPS

ACCOUNT_ID = "111122223333"
TRUST = ("--trust", "trust.toml")


def store(source, name):
    """Copies a file or a folder into the data."""
    (DATA / name).parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, DATA / name, ignore=shutil.ignore_patterns("lock", "*.lock"))
    else:
        shutil.copyfile(source, DATA / name)


def store_bundle(release, bundle, trust, name):
    store(bundle, f"{name}/bundle")
    store(trust, f"{name}/trust.toml")
    printed = release.lastrites("verify", "bundle", *TRUST, "--json", cwd=DATA / name, expect=0)
    (DATA / name / "verify.expected.json").write_text(printed)


def store_drill(release, folder):
    release.lastrites("drill", "crypto-shred", cwd=folder, expect=0)
    (ledger,) = folder.glob("evidence/*/ledger.jsonl")
    store_bundle(release, ledger.parent, ledger.parent.with_suffix(".trust.toml"), "drill")


def store_offboarding(office, stop):
    getattr(stages, stop)(office)
    name = f"offboardings/{stop}"
    for each in ("evidence", "acme.toml", "trust.toml"):
        store(office.home / each, f"{name}/{each}")
    status = office.lead("offboard", "status", "acme.toml", "--json", expect=stages.WAITING).text
    (DATA / name / "status.expected.json").write_text(status.replace(str(office.home), HOME))
    (pinned,) = (DATA / name).glob("evidence/*/pinned.json")
    pinned.write_text(pinned.read_text().replace(str(office.home), HOME))


def store_destroyed(release, office, controls):
    """Stores a co-signed `destroyed` bundle, and a trust file in which keys and roles have since ended."""
    stages.blocked(office)
    controls.advance(timedelta(days=9))
    office.lead("confirm", office.runs()[-1], "--config", "acme.toml", expect=0)
    office.apply(expect=0)
    bundle = office.runs()[-1]
    cosign = ("cosign", bundle, *TRUST, "--config", "acme.toml", "--key", "officer.key", "--witness")
    office.run("officer", *cosign, input="accept\n", expect=0)

    office.lead("keys", "retire", "security-officer", *TRUST, expect=0)
    office.lead("keys", "retire", "second-approver", "--role", "approver", *TRUST, expect=0)
    office.lead("keys", "make", "former.key", expect=0)
    former = ("former-lead", "--role", "lead", "--public-key", "former.key.pub")
    days = ("--first-day", "2020-01-01", "--last-day", "2020-12-31")
    office.lead("keys", "enrol", *former, *days, *TRUST, expect=0)

    store_bundle(release, bundle, office.home / "trust.toml", "destroyed")
    listed = office.lead("keys", "list", *TRUST, "--json", expect=0).text
    (DATA / "destroyed/keys.expected.json").write_text(listed)
    (report,) = DATA.glob("destroyed/bundle/cosignatures/*/allure-report.html")
    report.with_suffix(".html.xz").write_bytes(lzma.compress(report.read_bytes(), preset=9))
    report.unlink()


def generate(release, harness, scratch):
    # These come from the release too, which is now first on the path.
    from lastrites.config.schema import Config
    from lastrites.target.sandbox import Sandbox
    from tests.support.front import fronted
    from tests.support.office import Office
    from tests.support.people import environment_of

    def new_folder(name):
        (scratch / name).mkdir()
        return scratch / name

    for schema in ("subject.schema.json", "evidence.schema.json"):
        store(harness.parent / "docs" / schema, schema)
    store_drill(release, new_folder("drill"))
    with Sandbox(Config()) as sandbox:
        controls = sandbox.target().controls
        aws = controls.root_of(ACCOUNT_ID)

        scan, folder = stages.Scan(aws, SCANNED_BUCKET), new_folder("scan")
        with fronted(aws, scan.proxy) as proxied:
            scan.interrupt(release, folder, environment_of(proxied))
        store(folder / "scan.sqlite", "scan.sqlite")

        stages.disposable_account(aws, ACCOUNT_ID, folder := new_folder("cleanup"))
        stages.killed_drill(release, folder, environment_of(aws))
        store(folder / "evidence", "cleanup/evidence")

        for stop in STOPS:
            store_offboarding(Office(release, aws, ACCOUNT_ID, new_folder(stop)), stop)
        store_destroyed(release, Office(release, aws, ACCOUNT_ID, new_folder("destroyed")), controls)


def main():
    if DATA.exists():
        sys.exit(f"{DATA} exists, and is not to be written again")
    for name in list(os.environ):
        if name.startswith(("AWS_", "VAULT_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull
    )
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary).resolve()
        harness = install(scratch / "release")
        sys.path.insert(0, str(harness))
        os.environ["PYTHONPATH"] = str(harness)
        with started(harness) as release:
            generate(release, harness, scratch)
    for file in filter(Path.is_file, DATA.rglob("*")):
        for path in (scratch, REPOSITORY, Path.home() / ".cache", sys.prefix):
            assert os.fsencode(path) not in file.read_bytes(), f"{file} holds {path}"


if __name__ == "__main__":
    main()
