"""`verify` against a naive chain check, on one large ledger.

The naive check parses each row with `json`, dumps it with sorted keys and hashes it. The rows are a mix of
a run's steps, most of which verify must follow through their case's rules. Real ledgers have 25 to about
1,400 rows. This one is long only so that start-up time does not hide the cost of a row.
"""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import msgspec

from benchmarks import table
from benchmarks.timing import LASTRITES, Bench, in_turn, timed
from lastrites.approval.signatory import Cast
from lastrites.evidence.finish import publish_throwaway_trust
from lastrites.evidence.run import Run
from lastrites.evidence.seal import RunSummary, seal
from lastrites.model.observations import KeyStatus
from lastrites.model.rows import Row
from lastrites.model.statement import Case, TargetSummary
from lastrites.records import sha256_hex, utc_now

NAIVE = """
import hashlib, json, sys
for line in open(sys.argv[1], "rb"):
    hashlib.sha256(json.dumps(json.loads(line), sort_keys=True).encode()).hexdigest()
"""
ROWS = 1_000_000
ACCOUNT = "210987654321"
KEY = f"arn:aws:kms:eu-west-1:{ACCOUNT}:key/5b1f0c1e-7d52-4c0b-9a55-0d6f3e8a2c41"
CASES = [f"case {number}" for number in range(100)]


def mix_of_steps(run: Run, cast: Cast) -> list[dict[str, Any]]:
    artifact = run.attach("seen", KeyStatus(KEY, "Enabled"))
    seen = {"result": "done", "basis": "observed"}
    of_the_key = {**seen, "key_arn": KEY, "artifact": artifact}
    return [
        *({"step": step, **seen} for step in ("terminate", "revoke", "suspend")),
        {"step": "export", "result": "intent"},
        {"step": "destroy-plan", **seen, "digest": sha256_hex(b"plan"), "artifact": artifact},
        {"step": "note", "result": "done", "person": cast.lead.name, "detail": "Waiting for the customer."},
        *({"step": step, **of_the_key} for step in ("baseline", "glance", "scheduling", "probe")),
    ]


def make_bundle(out: Path, rows: int) -> tuple[Path, Path]:
    run, cast = Run(out), Cast.throwaway()
    head, steps = run.ledger.head, cycle(mix_of_steps(run, cast))
    with run.ledger.path.open("ab") as file:
        for seq in range(1, rows):
            case = CASES[seq * len(CASES) // rows]
            line = msgspec.json.encode(Row(seq, head, utc_now(), case=case, tenant="larkspur", **next(steps)))
            file.write(line + b"\n")
            head = sha256_hex(line)
    run.close()
    run = Run.resume(run.directory)
    target = TargetSummary("sandbox", "a benchmark", ACCOUNT, ("eu-west-1",))
    seal(run, RunSummary("drill", target, "passed", [Case(name, "passed") for name in CASES]), cast.runner)
    return run.directory, publish_throwaway_trust(run, cast.trust, cast.runner)


def rows(bench: Bench) -> Iterator[table.Row]:
    bundles = [make_bundle(bench.folder, size) for size in (ROWS, ROWS // 10)]
    whole, tenth = (
        partial(timed, LASTRITES, "verify", bundle, "--trust", trust) for bundle, trust in bundles
    )
    naive = partial(timed, sys.executable, "-c", NAIVE, bundles[0][0] / "ledger.jsonl")
    ours, theirs = in_turn(3, whole, naive)
    peer = "`json` and SHA-256 for each row"
    yield table.by_time(f"`verify` of {ROWS:,} rows", ours, peer, theirs.seconds, at_most=1)
    yield table.by_growth(f"`verify` of {ROWS:,} rows", ours, *in_turn(3, tenth))
