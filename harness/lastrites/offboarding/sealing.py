"""Ends a command's work on an offboarding: seals the run if there is something to show, and says so."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from lastrites.atomic_write import write_atomically
from lastrites.cli.terminal import OUTCOME_STYLES, echo
from lastrites.errors import InvalidError, LastritesError, Outcome, UsageError
from lastrites.evidence.cosignature import ENVELOPE_NAME
from lastrites.evidence.finish import RunSummary, finish
from lastrites.evidence.layout import COSIGNATURES, RECEIPT
from lastrites.evidence.replication import BundleReplicator
from lastrites.evidence.verify import unauthenticated_contents
from lastrites.model.statement import Case
from lastrites.offboarding.bundle_chain import is_sealed
from lastrites.offboarding.job import Job
from lastrites.offboarding.steps.shredding import renew_verdict
from lastrites.offboarding.stops import Pause, WaitingError
from lastrites.target.account import target_summary

LAST_STOP = "last-stop.json"


@contextmanager
def sealed_after(job: Job, copies: BundleReplicator) -> Iterator[None]:
    """A run stays open while it waits for people, but never once there is a shred, an abort or a failure.

    Trouble with the copies of a bundle is left in `copies`.
    """
    try:
        yield
    except (WaitingError, UsageError):
        _seal_if_due(job, copies)
        raise
    except BaseException as error:
        # The first error is the one to tell, and an unsealed run can be resumed.
        with copies.noting_problems():
            at_best: Outcome = "failed" if isinstance(error, InvalidError) else "inconclusive"
            _seal_open_run(job, copies, at_best, interrupted=isinstance(error, KeyboardInterrupt))
        raise
    _seal_if_due(job, copies)


def archive_stragglers(job: Job, copies: BundleReplicator) -> None:
    """Those that a crash or an outage kept out of WORM."""
    for bundle in job.line:
        if is_sealed(bundle) and not (bundle / RECEIPT).exists():
            copies.send(unauthenticated_contents(bundle), job.worm, None)


def remember_stop(job: Job, stop: Pause) -> None:
    write_atomically(job.folder / LAST_STOP, msgspec.json.encode(stop), scratch=job.folder)


def with_evidence_steps(job: Job, stop: Pause) -> Pause:
    """Worked out each time that a stop is shown, since others take these steps meanwhile."""
    if not (job.story.proved and is_sealed(bundle := job.line[-1])):
        return stop
    called, steps = job.called, list(stop.then)
    if not _is_cosigned(job, bundle):
        cosign = "lastrites cosign THEIR_COPY_OF_THE_BUNDLE --trust THEIR_TRUST_FILE --key THEIR_KEY"
        archived = shlex.join(("--config", called.path.name))  # so that the signature reaches WORM
        steps.append(("The security officer, to read and co-sign the report", f"{cosign} {archived}"))
    else:
        address = f"s3://{job.worm.bucket}/{job.worm.prefix_of(bundle.name)}"
        options = ("--trust", str(job.evidence.trust), "--config", str(called.path), "--require-cosign")
        verify = shlex.join(("lastrites", "verify", address, *options))
        steps.append(("A co-signature is stored. Anyone, to check it and see the decision", verify))
    if job.story.verdict == "blocked":
        confirm = called.command("confirm", str(bundle), "--config", str(called.path))
        steps.append(("The lead, once KMS has deleted the key", confirm))
    return Pause(1, stop.why, tuple(steps))


def _is_cosigned(job: Job, bundle: Path) -> bool:
    """The officer signs a copy of their own, so it is the archive that knows."""
    with suppress(LastritesError):
        stored = job.worm.histories(f"{job.worm.prefix_of(bundle.name)}{COSIGNATURES}/")
        return any(key.endswith(f"/{ENVELOPE_NAME}") for key in stored)
    return False


def _seal_if_due(job: Job, copies: BundleReplicator) -> None:
    if (job.story.shredded or job.story.aborted) and not is_sealed(job.line[-1]):
        with copies.noting_problems():
            renew_verdict(job)  # even a command that was refused can have added rows
        _seal_open_run(job, copies, "passed")


def _seal_open_run(
    job: Job, copies: BundleReplicator, at_best: Outcome, *, interrupted: bool = False
) -> None:
    if not (line := job.line) or is_sealed(line[-1]):
        return
    outcome, reason = _standing(job, at_best)
    reason = f"interrupted, and {reason}" if interrupted else reason
    observed = job.case.observed
    case = Case(
        job.case_name, outcome, "destroyed" if observed == "destroyed" else "blocked", observed, reason
    )
    target = target_summary(job.aws, job.tenant.account_id, [job.config.region])
    finished = finish(
        job.case.run,
        RunSummary("offboard", target, outcome, [case], rehearsal=not job.pinned.real),
        runner=job.runner,
        trust=job.trust,
        worm=job.worm,
        mirror=job.mirror,
    )
    copies.problems += finished.problems
    echo()
    what = reason or f"the shred is {observed}"
    echo(
        f"Sealed    {outcome}{'' if job.pinned.real else ' (rehearsal)'}: {what}",
        style=OUTCOME_STYLES[outcome],
    )
    echo(f"Evidence  {finished.bundle}")
    echo(f"Archived  {finished.receipt.describe() if finished.receipt else 'no'}")


def _standing(job: Job, at_best: Outcome) -> tuple[Outcome, str | None]:
    """The reason is in our own words, since an error's can name paths of this machine."""
    story = job.story
    if story.aborted:
        return "failed" if story.verdict == "recoverable" else "inconclusive", "the offboarding was aborted"
    if story.verdict == "recoverable":
        return "failed", "the data is recoverable"
    if story.proved and job.has_judged and at_best == "passed":
        return "passed", None
    looked_back = story.last("post-checks", None, after=story.seq("crypto-shred"))
    if looked_back and looked_back.reason == "problems":
        return "failed", "the post-action checks found problems"
    last = story.rows[-1] if story.rows else None
    if story.shredded and story.verdict == "inconclusive":
        where = "the verdict is inconclusive"
    elif last and last.reason and last.result in ("failed", "refused"):
        where = f"`{last.step}` {last.result}: {last.reason}"
    elif last and last.result == "intent":
        where = f"it stopped during `{last.step}`"
    else:
        where = f"it stopped after `{last.step if last else 'begin'}`"
    return "failed" if at_best == "failed" else "inconclusive", where
