"""The checks that come before any work on an offboarding, and the start of a new one."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from lastrites.cli.terminal import echo
from lastrites.config.offboarding import TenantFile, load_tenant_file
from lastrites.errors import InvalidError, UsageError
from lastrites.offboarding.job import Job, alone_in, connect
from lastrites.offboarding.resolved_config import amended, find_pinned, folder_of, pin, require_same_endpoint
from lastrites.offboarding.shared_store import Claim
from lastrites.offboarding.stops import Invocation
from lastrites.records import digest_of, sha256_hex
from lastrites.target.account import require_account
from lastrites.target.vault import vault_for
from lastrites.text import format_time

# The verdict compares these with the baseline's.
FIXED_BY_A_SHRED = frozenset({"scope", "exceptions", "control", "transit", "export", "window_days"})


@contextmanager
def opened(called: Invocation, *, accept_changes: bool = False) -> Iterator[Job]:
    file = load_tenant_file(called.path)
    aws = connect(file.tenant, called.profile)
    require_account(aws, file.tenant.account_id)
    vault = vault_for(file.vault) if file.tenant.transit else None
    file.evidence.database_url()
    with alone_in(folder_of(file.tenant, called.out)):
        if pinned := find_pinned(called.path, file.tenant, called.out):
            require_same_endpoint(aws, pinned)
            job = Job(called, aws, pinned)
            _require_claim(job)
            job = _as_now_described(job, file, accept=accept_changes)
        else:
            job = _begin(Job(called, aws, pin(aws, called.path, file)))
        job.vault = vault
        echo(job.title, style="bold")
        yield job


def require_evidence_can_be_kept(job: Job) -> None:
    job.runner  # noqa: B018 - opening the key is the check
    job.worm.check([job.tenant.key_arn])


def collect_memos(job: Job) -> None:
    """Notes and halts, from whichever machine they were made on."""
    recorded = {row.digest for row in job.story.rows}
    for name in job.exchange.memo_names():
        if (digest := sha256_hex(name.encode())) in recorded:
            continue
        try:
            memo = job.exchange.memo(name)
        except InvalidError as error:
            echo(f"Passed over: {error}", style="yellow")
            continue
        if memo:
            detail = f"{memo.text} (written {format_time(memo.at)})"
            person = job.case.run.screened(memo.person)  # refusing the row would stop every later command
            row = job.write(memo.step, basis="stated", person=person, detail=detail, digest=digest)
            echo(f"recorded  {memo.step}: {row.detail}")


def _begin(job: Job) -> Job:
    if standing := job.exchange.get("claim", Claim):
        raise _claimed(job, standing)
    require_evidence_can_be_kept(job)
    job.pinned.save(job.folder)
    _require_claim(job)
    return job


def _require_claim(job: Job) -> None:
    ours = Claim(1, job.pinned.id, job.pinned.key_arns, socket.gethostname(), str(job.called.out.resolve()))
    if (standing := job.exchange.claim(ours)).id != ours.id:
        raise _claimed(job, standing)


def _claimed(job: Job, claim: Claim) -> UsageError:
    return UsageError(
        f"the offboarding of {job.tenant.name} has already begun, on {claim.host} with --out {claim.out}",
        hint=f"Go on there. If that folder is lost, delete {job.exchange.address('claim')} to start anew.",
    )


def _as_now_described(job: Job, file: TenantFile, *, accept: bool) -> Job:
    now, changed = amended(job.aws, job.pinned, file)
    if not changed:
        return job
    story = job.story
    intent, outcome = story.last_try("crypto-shred")
    refused = outcome and outcome.result == "refused"
    begun = intent and intent.approval_request_id and not (refused or story.aborted)
    fixed = FIXED_BY_A_SHRED if begun else {"export"} if story.last("destroy", None) else set()
    if too_late := sorted(fixed.intersection(changed)):
        raise UsageError(f"it is too late to change `{too_late[0]}`", hint="Put it back as it was.")
    if not accept:
        raise UsageError(
            f"{job.called.path} has changed since the last command: {', '.join(changed)}",
            hint=f"To record that, which ends any open approval: {job.called.apply('--accept-changes')}",
        )
    later = Job(job.called, job.aws, now)
    require_evidence_can_be_kept(later)
    later.write("amend", detail=", ".join(changed), digest=later.case.run.blind(digest_of(now.tenant)))
    now.save(later.folder)
    echo(f"recorded  changes to {', '.join(changed)}")
    return later
