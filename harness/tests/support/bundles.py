"""Builds sealed bundles with no sandbox, and forges them as a runner with a valid key could."""

from datetime import timedelta

import msgspec
from msgspec.structs import replace

from lastrites.approval.signatory import Cast
from lastrites.approval.trust_file import write_trust
from lastrites.evidence.chain import GENESIS
from lastrites.evidence.cosignature import ENVELOPE_NAME, REPORT_NAMES, Cosignature, sign_cosignature
from lastrites.evidence.run import CaseRecord, Run
from lastrites.evidence.seal import RunSummary, seal, signed
from lastrites.evidence.verify import unauthenticated_contents
from lastrites.model.approvals import Authorisation, Request, Terms
from lastrites.model.envelope import Envelope
from lastrites.model.observations import (
    InventorySummary,
    KeyStatus,
    Observation,
    ProbeResult,
    Scheduling,
    Trail,
    TrailEvent,
)
from lastrites.model.rows import Row
from lastrites.model.scope import BucketScope, Scope
from lastrites.model.statement import Case, Digest, Statement, Subject, TargetSummary
from lastrites.records import sha256_hex, utc_now
from lastrites.witness.verdict import judge

CAST = Cast.throwaway()
TENANT = "larkspur"
ACCOUNT = "210987654321"
KEY = f"arn:aws:kms:eu-west-1:{ACCOUNT}:key/5b1f0c1e-7d52-4c0b-9a55-0d6f3e8a2c41"
CONTROL_KEY = f"arn:aws:kms:eu-west-1:{ACCOUNT}:key/c0a7e2d4-11aa-4f6e-8b3c-92e45d7f0b18"
SANDBOX = TargetSummary("sandbox", "a test", ACCOUNT, ("eu-west-1",))
AWS = TargetSummary("account", "AWS", ACCOUNT, ("eu-west-1",))
BEGAN = utc_now().replace(microsecond=0)
DUE = BEGAN + timedelta(days=7)
PLAN_DIGEST = sha256_hex(b"plan")
INVENTORY = InventorySummary(
    (KEY,),
    Scope((BucketScope("larkspur-data"),)),
    ("eu-west-1",),
    (),
    {"s3": 1},
    (),
    sha256_hex(b"inventory"),
)


def observation(key, *, error=None, events=(), inventory=INVENTORY):
    probe = ProbeResult("p", "canary", KEY, KEY, "warm", "error" if error else "read", error)
    control = ProbeResult("c", "canary", CONTROL_KEY, CONTROL_KEY, "warm", "read")
    caller = f"arn:aws:iam::{ACCOUNT}:role/witness"
    trail = Trail("event-history", BEGAN - timedelta(days=1), events)
    seen = Observation(BEGAN, caller, (key,), inventory, (probe,), (control,), "all of it", trail=trail)
    return replace(seen, format=2)


PENDING = KeyStatus(KEY, "PendingDeletion", deletion_date=DUE)
ALIVE = observation(KeyStatus(KEY, "Enabled"))
BLOCKED = observation(PENDING, error="KMSInvalidStateException")
DENIED = observation(PENDING, error="AccessDeniedException")
DESTROYED = observation(
    KeyStatus(KEY, error="NotFoundException"),
    error="NotFoundException",
    events=(TrailEvent("e1", "DeleteKey", DUE, KEY),),
)
SCHEDULING = Scheduling(BEGAN, (PENDING,))


def authorisation_for(action, *, cast=CAST, approver=None, **changed_terms):
    reach = (INVENTORY.key_arns, INVENTORY.scope, INVENTORY.regions, INVENTORY.exceptions)
    digest = PLAN_DIGEST if action == "destroy" else INVENTORY.digest
    request = cast.lead.request(replace(Terms(action, TENANT, ACCOUNT, *reach, digest), **changed_terms))
    approver = approver or cast.approver
    authorisation = Authorisation(request, approver.approve(request))
    if action == "destroy":
        return authorisation
    return replace(authorisation, nonce="n-1", step_up=approver.step_up(request, "n-1"))


class Shred:
    """Writes one case's rows. Each method is a step that a test can leave out or vary."""

    STEPS = ("terminate", "revoke", "plan", "destroy", "baseline", "shred", "scheduling", "verdict")

    def __init__(self, run, name="shred", cast=CAST):
        self.case = CaseRecord(run, name)
        self.cast = cast

    def play(self, *steps, **variations):
        """Runs the steps. `shred={...}` passes arguments to that step, and `shred=None` leaves it out."""
        for step in steps or self.STEPS:
            if (arguments := variations.get(step, {})) is not None:
                getattr(self, step)(**arguments)
        return self

    def write(self, step, result="done", seen=None, **fields):
        artifact = self.case.run.attach(step, seen) if seen else None
        defaults = {"tenant": TENANT, "basis": "observed", "artifact": artifact}
        return self.case.write(step, result, **defaults | fields)

    def terminate(self, **fields):
        self.write("terminate", **fields)

    def revoke(self, **fields):
        self.write("revoke", **fields)

    def plan(self, digest=PLAN_DIGEST):
        self.write("destroy-plan", digest=digest)

    def destroy(self, authorisation=None, **options):
        authorisation = authorisation or authorisation_for("destroy", cast=self.cast)
        self.destructive("destroy", authorisation, **{"digest": PLAN_DIGEST} | options)

    def baseline(self, seen=ALIVE):
        self.write("baseline", seen=seen)

    def shred(self, authorisation=None, **options):
        authorisation = authorisation or authorisation_for("crypto-shred", cast=self.cast)
        self.destructive(
            "crypto-shred", authorisation, **{"digest": INVENTORY.digest, "key_arn": KEY} | options
        )

    def destructive(self, step, authorisation, *, approver=None, results=("intent", "done"), **fields):
        request_id = Request.claimed_by(authorisation.request).request_id
        person = approver or self.cast.approver.name
        self.write("approve", basis="stated", approval_request_id=request_id, person=person)
        for result in results:
            seen = None if fields.get("basis") == "stated" else authorisation
            self.write(step, result, seen, **{"approval_request_id": request_id} | fields)

    def scheduling(self):
        self.write("scheduling", seen=SCHEDULING)

    def verdict(self, seen=BLOCKED, claimed=None):
        """`claimed` is a judgement to record in place of the true one."""
        self.write("probe", seen=seen)
        judgement = claimed or judge(ALIVE, SCHEDULING, seen)
        self.write("verdict", seen=judgement, verdict=judgement.verdict)

    def summary(self, status="passed", expected=None, **changes):
        case = Case(self.case.name, status, expected, self.case.observed)
        return RunSummary("drill", SANDBOX, status, (case,))._replace(**changes)

    def seal(self, *arguments, **changes):
        seal(self.case.run, self.summary(*arguments, **changes), self.cast.runner)
        return self.case.run.directory


REAL = {"command": "offboard", "target": AWS, "rehearsal": False}


def blocked_bundle(out, **changes):
    return Shred(Run(out)).play().seal(**changes)


def trust_file(folder, trust=CAST.trust):
    write_trust(folder / "trust.toml", trust)
    return folder / "trust.toml"


def statement_of(bundle):
    envelope = msgspec.json.decode((bundle / "bundle.dsse.json").read_bytes(), type=Envelope)
    return msgspec.json.decode(envelope.payload, type=Statement)


def rows_of(bundle):
    return msgspec.json.Decoder(Row).decode_lines((bundle / "ledger.jsonl").read_bytes())


def rechain(bundle, rows):
    """Writes these rows as a ledger whose chain holds, and returns its head."""
    head, lines = GENESIS, []
    for seq, row in enumerate(rows):
        lines.append(msgspec.json.encode(replace(row, seq=seq, prev=head)))
        head = sha256_hex(lines[-1])
    (bundle / "ledger.jsonl").write_bytes(b"".join(line + b"\n" for line in lines))
    return head


def resign(bundle, rows=None, *, signer=CAST.runner, **changes):
    """Signs the bundle as it now is, with these rows and changes to the predicate."""
    rows = rows or rows_of(bundle)
    statement = statement_of(bundle)
    predicate = replace(statement.predicate, **{"rows": len(rows), "head": rechain(bundle, rows)} | changes)
    files = [bundle / "ledger.jsonl", *(path for path in bundle.glob("artifacts/**/*") if path.is_file())]
    subjects = tuple(
        Subject(path.relative_to(bundle).as_posix(), Digest(sha256_hex(path.read_bytes()))) for path in files
    )
    forged = replace(statement, subject=subjects, predicate=predicate)
    (bundle / "bundle.dsse.json").write_bytes(signed(forged, signer))


def cosign(bundle, *, officer=CAST.officer, decision="accepted", reason=None):
    """Returns the co-signature's folder."""
    folder = bundle / "cosignatures" / decision
    folder.mkdir(parents=True)
    for name in REPORT_NAMES:
        (folder / name).write_text(f"<title>{name}</title>")
    digest = unauthenticated_contents(bundle).digest
    claim = Cosignature(1, bundle.name, digest, officer.name, utc_now(), decision, "reviewed", reason)
    digests = {name: sha256_hex((folder / name).read_bytes()) for name in REPORT_NAMES}
    envelope = sign_cosignature(claim, digests, officer.signers["signing"])
    (folder / ENVELOPE_NAME).write_bytes(msgspec.json.encode(envelope))
    return folder
