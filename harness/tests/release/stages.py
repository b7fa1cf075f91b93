"""Has 0.1.0 begin a job in the sandbox and leave it unfinished. The tests and `generate.py` share these.

Each offboarding function takes an `Office` whose zygote is the release.
"""

import signal
from datetime import timedelta

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

WAITING = 3
RECIPIENT = ec.generate_private_key(ec.SECP256R1())
PAGE = 3  # versions in a page of a scan's listing
UNENCRYPTED = "0-unencrypted"
OBJECTS = (UNENCRYPTED, *(f"{number}-encrypted" for number in range(1, 8)))

ACCOUNT_CONFIG = """
[target]
kind = "account"
account_id = "{account_id}"
regions = ["us-east-1"]
patience_seconds = 12
"""
KILLED_DRILL = {
    "killed.toml": '[drills.own.killed]\nfeatures = ["killed.feature"]\nsteps = ["killed.py"]\n',
    "killed.feature": "Feature: Killed\n  Scenario: Killed\n    When it is killed\n    Then it is over\n",
    "killed.py": """
import os, secrets, signal
from pytest_bdd import then, when

@when("it is killed")
def _(target):
    target.aws.client("kms").create_key()
    target.aws.client("s3").create_bucket(Bucket=f"left-{secrets.token_hex(6)}")
    os.kill(os.getpid(), signal.SIGKILL)

@then("it is over")
def _():
    pass
""",
}


def exported(office):
    """The export is done, and waits for the recipient's signature."""
    public = RECIPIENT.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    (office.home / "recipient.pub").write_bytes(public)
    office.s3.create_bucket(Bucket=(bucket := f"export-for-{office.name}"))
    office.save(export={"bucket": bucket, "key": office.control_key, "recipient_key": "recipient.pub"})
    office.apply(expect=WAITING)


def hand_in_receipt(office):
    """Signs the export's receipt as its recipient, and goes on to the request for the destroy."""
    (text,) = office.home.rglob("receipt.txt")
    (office.home / "receipt.sig").write_bytes(RECIPIENT.sign(text.read_bytes(), ec.ECDSA(hashes.SHA256())))
    office.apply("--receipt", "receipt.sig", expect=WAITING)


def before_destroy(office):
    """The export is signed for, and the destroy is planned and waits for its approval."""
    exported(office)
    hand_in_receipt(office)


def destroy_approved(office):
    office.apply(expect=WAITING)
    office.approve(expect=0)


def killed_after_destroy(office):
    """The controller has recorded the destroy, and the ledger has only its intent."""
    destroy_approved(office)
    _kill_after(office, "step destroy")


def at_step_up(office):
    """The shred is approved, and its challenge waits for an answer."""
    destroy_approved(office)
    office.apply(expect=WAITING)
    office.approve(expect=0)
    office.apply(expect=WAITING)


def stepped_up(office):
    at_step_up(office)
    office.step_up(expect=0)


def killed_after_scheduling(office):
    """KMS has scheduled the deletion, and neither the controller nor the ledger has the outcome."""
    stepped_up(office)
    _kill_after(office, "call ScheduleKeyDeletion")


def killed_after_controller(office):
    """The controller has recorded the shred, and the ledger has only its intent."""
    stepped_up(office)
    _kill_after(office, "step crypto-shred")


def blocked(office):
    """The shred is sealed as `blocked`, and the purge waits for a deadline that is 7 days away."""
    office.save(contract=office.tenant["contract"] | {"deletion_deadline": office.today + timedelta(days=7)})
    stepped_up(office)
    office.apply(expect=WAITING)


def _kill_after(office, place):
    (diary := office.folder / "kills.txt").touch()
    office.mishap = {"kind": "after", "diary": diary, "only": f"{place} <"}
    office.apply(expect=-signal.SIGKILL)
    office.mishap = None


class Scan:
    """A bucket to scan, and a proxy for the sandbox that shortens its listings and can refuse them."""

    def __init__(self, aws, bucket, objects=OBJECTS):
        self.key = aws.client("kms").create_key()["KeyMetadata"]["Arn"]
        self.arguments = ("inventory", "--key", self.key, "--bucket", bucket, "--checkpoint", "scan.sqlite")
        self.first_page_only = True
        self.read = []
        s3 = aws.client("s3")
        s3.create_bucket(Bucket=bucket)
        for name in objects:
            under_key = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": self.key}
            s3.put_object(Bucket=bucket, Key=name, Body=b"rows", **({} if name == UNENCRYPTED else under_key))

    def proxy(self, request):
        if request.is_head:
            self.read.append(request.name)
        request.target = request.target.replace("max-keys=1000", f"max-keys={PAGE}")
        reply = request.forward()
        if self.first_page_only and request.is_listing and request.query.get("key-marker"):
            reply.status, reply.body = 403, b"<Error><Code>AccessDenied</Code></Error>"
        return reply

    def interrupt(self, release, folder, env):
        """Leaves a checkpoint that holds the first page. Later scans can list every page."""
        release.lastrites(*self.arguments, cwd=folder, env=env, expect=1)
        self.first_page_only = False
        self.read.clear()


def disposable_account(aws, account_id, folder):
    """Marks the account as disposable, and writes a `lastrites.toml` for it."""
    mark = {"Name": "/lastrites/disposable", "Value": f"account {account_id} is disposable"}
    aws.client("ssm").put_parameter(Type="String", Overwrite=True, **mark)
    (folder / "lastrites.toml").write_text(ACCOUNT_CONFIG.format(account_id=account_id))


def killed_drill(release, folder, env):
    """Kills a drill in a disposable account once it has made a key and a bucket."""
    for name, text in KILLED_DRILL.items():
        before = (folder / "lastrites.toml").read_text() if name.endswith(".toml") else ""
        (folder / name).write_text(before + text)
    drill = ("drill", "killed", "--unattended", "--config", "killed.toml")
    release.lastrites(*drill, cwd=folder, env=env, expect=-signal.SIGKILL)
