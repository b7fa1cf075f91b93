"""`offboard status`: where an offboarding stands. It changes nothing."""

from typing import Any

from lastrites.cli.terminal import echo, print_json
from lastrites.config.offboarding import load_tenant
from lastrites.controller.halt import HaltStore
from lastrites.errors import ExitCode, RefusedError, UsageError
from lastrites.evidence.folder import parse
from lastrites.offboarding.bundle_chain import is_sealed
from lastrites.offboarding.job import Job, connect
from lastrites.offboarding.resolved_config import find_pinned, require_same_endpoint
from lastrites.offboarding.sealing import LAST_STOP, with_evidence_steps
from lastrites.offboarding.shared_store import Claim, SharedStore
from lastrites.offboarding.steps.shredding import have_keys_changed, keys_now
from lastrites.offboarding.stops import Invocation, Pause
from lastrites.target.account import require_account
from lastrites.text import format_time


def status(called: Invocation, *, as_json: bool) -> ExitCode:
    tenant = load_tenant(called.path)
    aws = connect(tenant, called.profile)
    require_account(aws, tenant.account_id)
    if (pinned := find_pinned(called.path, tenant, called.out)) is None:
        if claim := SharedStore(aws, tenant).get("claim", Claim):
            raise UsageError(f"this offboarding is kept on {claim.host}, with --out {claim.out}")
        raise UsageError(f"no offboarding of {tenant.name} has begun", hint=f"See: {called.offboard()}")
    require_same_endpoint(aws, pinned)
    job = Job(called, aws, pinned)
    facts = _facts(job)
    if as_json:
        print_json(facts)
    else:
        echo(job.title, style="bold")
        _print(facts)
    if facts["verdict"] == "recoverable":
        return ExitCode.FAILED
    finished = job.story.proved and not job.steps_left() and is_sealed(job.line[-1])
    return ExitCode.PASSED if finished and not facts["verdict_outdated"] else ExitCode.INCONCLUSIVE


def _facts(job: Job) -> dict[str, Any]:
    story, left, keys, saved = job.story, job.steps_left(), keys_now(job), job.folder / LAST_STOP
    try:
        HaltStore(job.aws, job.config.store.location, job.tenant.name).require_clear()
        halt = None
    except RefusedError as error:
        halt = str(error)
    came_back = story.shredded and any(key.state and not key.is_scheduled for key in keys)
    stop = Pause(1, "The last command did not reach a stop.", (("The lead", job.called.apply()),))
    if saved.exists():
        stop = with_evidence_steps(job, parse(saved.read_bytes(), Pause, str(saved)))
    rows = {step: None if step in left else story.done(step) for step in job.steps}
    return {
        "format": 1,
        "tenant": job.tenant.name,
        "account_id": job.tenant.account_id,
        "rehearsal": not job.pinned.real,
        "steps": {step: row and {"at": row.at, "basis": row.basis} for step, row in rows.items()},
        "keys": keys,
        "halt": halt,
        "aborted": story.aborted,
        "verdict": "recoverable" if came_back else story.verdict,
        "verdict_outdated": story.shredded and story.verdict == "blocked" and have_keys_changed(job),
        "runs": [{"path": str(run), "sealed": is_sealed(run)} for run in job.line],
        "last_stop": stop,
    }


def _print(facts: dict[str, Any]) -> None:
    for step, done in facts["steps"].items():
        echo(f"  {step:16}" + (f"{format_time(done['at'])}, {done['basis']}" if done else "to do"))
    for key in facts["keys"]:
        until = f" until {format_time(key.deletion_date)}" if key.deletion_date else ""
        state = "not known to KMS" if key.is_unknown_to_kms else key.state or key.error
        echo(f"Key       {key.arn}: {state}{until}")
    echo(f"Verdict   {facts['verdict'] or 'none yet'}{' (aborted)' if facts['aborted'] else ''}")
    if facts["verdict_outdated"]:
        echo("          The key is not as it was then. `confirm`, or `offboard --apply`, judges it again.")
    if facts["halt"]:
        echo(f"Halt      {facts['halt']}", style="bold yellow")
    for run in facts["runs"]:
        echo(f"Evidence  {run['path']}{'' if run['sealed'] else ' (open)'}")
    echo()
    echo("Where the last `offboard` stopped:")
    facts["last_stop"].show("bold")
