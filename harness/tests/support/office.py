"""A tenant in the sandbox, and the people who offboard it, each in a home folder of their own."""

import secrets
import shlex
from datetime import timedelta

import tomlkit
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lastrites.approval.trust_file import write_trust
from lastrites.evidence.verify import verify_bundle
from lastrites.model.steps import COMMERCIAL
from lastrites.model.trust import Person, PersonKey, Trust
from lastrites.tools import CACHE_VARIABLE, cache_dir
from lastrites.witness.keys import caller_and_time
from tests.support.people import environment_of
from tests.support.sandbox import new_bucket, new_key

PASSPHRASE = "a passphrase for tests"
PASSPHRASES = ("LASTRITES_PASSPHRASE", "LASTRITES_STEP_UP_PASSPHRASE", "LASTRITES_RUNNER_PASSPHRASE")
APPLY = ("offboard", "acme.toml", "--apply", "--key", "lead.key")
APPROVE = ("approve", "acme.toml", "--trust", "trust.toml")
WAITING = 3


def step_in_a_file(step):
    """The user's own system is a file with a line for each time that a step was run."""
    commands = {
        "run": ["sh", "-c", 'echo "$LASTRITES_STEP" >> system.txt'],
        "check": ["grep", "-qsx", step, "system.txt"],
    }
    undo = ["sh", "-c", 'grep -vx "$LASTRITES_STEP" system.txt > rest.txt; mv rest.txt system.txt']
    return commands if step in ("close", "purge", "churned") else commands | {"undo": undo}


class Office:
    def __init__(self, zygote, aws, account_id, folder):
        self.zygote, self.aws, self.account_id, self.folder = zygote, aws, account_id, folder
        self.s3, self.kms = aws.client("s3"), aws.client("kms")
        self.name = f"acme-{secrets.token_hex(3)}"
        self.home = folder / "lead"
        self.env = environment_of(aws) | dict.fromkeys(PASSPHRASES, PASSPHRASE)
        self.mishap = None
        self.minutes_later = 0
        self.as_aws = False
        self.typed = f"{account_id}\n{self.name}\n"
        self.today = caller_and_time(aws)[1].date()
        self._enrol()
        self._stage()
        self.save()

    def _enrol(self):
        def key(home, name, use="signing"):
            return PersonKey(_quick_key(self.folder / home / f"{name}.key"), use)

        second = (key("approver", "approver"), key("approver", "second", "step-up"))
        self.trust = Trust(
            1,
            (
                Person("offboarding-lead", ("lead",), (key("lead", "lead"),)),
                Person("offboarding-runner", ("runner",), (key("lead", "runner"),)),
                Person("second-approver", ("approver",), second),
                Person("security-officer", ("officer",), (key("officer", "officer"),)),
            ),
        )
        for home in ("lead", "approver", "officer"):
            write_trust(self.folder / home / "trust.toml", self.trust)

    def _stage(self):
        self.key = new_key(self.aws, Tags=[{"TagKey": "tenant", "TagValue": self.name}])
        self.control_key = new_key(self.aws)
        self.data, self.scratch, self.store = self.tagged_bucket(), self.tagged_bucket(), new_bucket(self.aws)
        self.worm = new_bucket(self.aws, ObjectLockEnabledForBucket=True)
        self.put(self.data, "customers.csv", self.key)
        self.put(self.scratch, "cache.bin", self.key)
        days = {"notified_on": -60, "end_date": -30, "export_until": -10, "deletion_deadline": -3}
        self.tenant = {
            "name": self.name,
            "account_id": self.account_id,
            "region": "us-east-1",
            "key": self.key,
            "window_days": 7,
            "destroy_by_tag": True,
            "retained": [f"arn:aws:s3:::{self.data}"],
            "store": {"bucket": self.store},
            "contract": {name: self.today + timedelta(days=offset) for name, offset in days.items()},
            "scope": {"buckets": [{"name": self.data}, {"name": self.scratch}]},
            "control": {"key": self.control_key},
            "probing": {"deadline_seconds": 2, "interval_seconds": 0.001},
            "steps": {step: step_in_a_file(step) for step in COMMERCIAL},
        }
        evidence = {
            "bucket": self.worm,
            "retention_days": 30,
            "trust": "trust.toml",
            "runner_key": "runner.key",
        }
        self.config = {"tenant": self.tenant, "evidence": evidence}

    def tagged_bucket(self):
        bucket = new_bucket(self.aws)
        self.tag(bucket, teardown="approved")
        return bucket

    def tag(self, bucket, **more):
        tags = [{"Key": key, "Value": value} for key, value in {"tenant": self.name, **more}.items()]
        self.s3.put_bucket_tagging(Bucket=bucket, Tagging={"TagSet": tags})

    def put(self, bucket, name, key):
        self.s3.put_object(
            Bucket=bucket, Key=name, Body=b"rows", ServerSideEncryption="aws:kms", SSEKMSKeyId=key
        )

    def save(self, **changes):
        """Everyone gets a copy of the tenant's file. `None` takes a setting out."""
        self.tenant.update(changes)
        for name in [name for name, value in changes.items() if value is None]:
            del self.tenant[name]
        for home in ("lead", "approver", "officer"):
            (self.folder / home / "acme.toml").write_text(tomlkit.dumps(self.config))

    def command(self, who, *arguments, input="", env=None):
        home = self.folder / who
        env = self.env | {"HOME": home, CACHE_VARIABLE: cache_dir(), "COLUMNS": "400"} | (env or {})
        mishap = self.mishap if who == "lead" else None
        how = {"env": env, "cwd": home, "input": input, "mishap": mishap, "minutes_later": self.minutes_later}
        return {"arguments": arguments, "as_aws": self.as_aws, **how}

    def run(self, who, *arguments, expect=None, **options):
        (ended,) = self.zygote.run(self.command(who, *arguments, **options))
        assert expect in (None, ended.code), ended.text
        return ended

    def lead(self, *arguments, **options):
        return self.run("lead", *arguments, **options)

    def apply(self, *more, **options):
        return self.lead(*APPLY, *more, **({"input": self.typed} | options))

    def approve(self, **options):
        return self.run("approver", *APPROVE, "--key", "approver.key", **({"input": self.name} | options))

    def step_up(self, **options):
        return self.run(
            "approver", *APPROVE, "--step-up-key", "second.key", **({"input": self.name} | options)
        )

    def answer(self, ended):
        """Has the approver do what the lead's last command asked. False if it asked nothing of them."""
        asked = printed_command(ended, "lastrites approve")
        if asked:
            (self.step_up if "--step-up-key" in asked else self.approve)(expect=0)
        return bool(asked)

    def go_on(self, *first, until="no such text"):
        ended = self.apply(*first)
        while until not in ended.text and self.answer(ended):
            ended = self.apply()
        return ended

    def state_the_teardown(self):
        self.save(steps={step: step_in_a_file(step) for step in ("purge", "churned")})
        self.s3.delete_object(Bucket=self.scratch, Key="cache.bin")
        self.s3.delete_bucket(Bucket=self.scratch)
        self.save(scope={"buckets": [{"name": self.data}]})
        self.lead(
            "offboard", "attest", "acme.toml", "teardown", "See ticket 7.", "--key", "lead.key", expect=0
        )

    def reach_the_shred(self):
        """The lead's next command does it."""
        self.state_the_teardown()
        self.answer(self.go_on(until="for the step-up"))

    @property
    def key_state(self):
        return self.kms.describe_key(KeyId=self.key)["KeyMetadata"]["KeyState"]

    @property
    def system(self):
        path = self.home / "system.txt"
        return path.read_text().split() if path.exists() else []

    def runs(self):
        ledgers = (self.home / "evidence").glob("*/ledger.jsonl")
        return [path.parent for path in sorted(ledgers, key=lambda path: path.stat().st_size)]

    def bundle(self):
        """The newest, once it is seen that every run is sealed, archived, and part of that one's line."""
        runs = self.runs()
        newest = verify_bundle(runs[-1], self.trust)
        assert [run.run_id for run in newest.earlier] == [run.name for run in runs[:-1]]
        assert all((run / "archive.json").exists() for run in runs)
        return newest

    def rows(self, step, result="done"):
        return [row for row in self.bundle().rows() if (row.step, row.result) == (step, result)]

    def schedulings(self):
        wanted = [{"AttributeKey": "EventName", "AttributeValue": "ScheduleKeyDeletion"}]
        return len(self.aws.client("cloudtrail").lookup_events(LookupAttributes=wanted)["Events"])


def printed_command(ended, start):
    lines = [line.strip() for line in ended.text.splitlines() if line.startswith(f"  {start}")]
    return shlex.split(lines[0])[1:] if lines else None


def _quick_key(path):
    """A key file whose passphrase is quick to try."""
    key, layout = ec.generate_private_key(ec.SECP256R1()), serialization.PrivateFormat.OpenSSH
    locked = layout.encryption_builder().kdf_rounds(1).build(PASSPHRASE.encode())
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(key.private_bytes(serialization.Encoding.PEM, layout, locked))
    public = serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_key().public_bytes(serialization.Encoding.PEM, public).decode()


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
