"""`offboard status`: where an offboarding stands. It changes nothing."""

import logging
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from lastrites.config.offboarding import load_tenant
from lastrites.controller.halt import HaltedError, HaltStore, standing_holders
from lastrites.errors import ExitCode, LastritesError, RefusedError, UnavailableError, UsageError
from lastrites.evidence.folder import parse
from lastrites.evidence.journal import LedgerLines, SupersededError
from lastrites.model.observations import KeyStatus, Observation, Verdict
from lastrites.model.rows import Basis
from lastrites.offboarding.access import Access
from lastrites.offboarding.bundle_chain import is_sealed
from lastrites.offboarding.console import Console
from lastrites.offboarding.invocation import Invocation, Pause
from lastrites.offboarding.resolved_config import find_resolved, require_same_endpoint
from lastrites.offboarding.sealing import LAST_PAUSE, with_evidence_steps
from lastrites.offboarding.session import Session
from lastrites.offboarding.shared_store import Claim, SharedStore
from lastrites.runbook.proof import describe_baseline_keys, have_keys_changed
from lastrites.witness.key_attempts import KeyAttempts, find_attempts

log = logging.getLogger(__name__)


class DoneStep(Struct):
    at: datetime
    basis: Basis | None


class RunFolder(Struct):
    path: str
    sealed: bool


class OffboardingStatus(Struct):
    """The document that `--json` prints."""

    format: Literal[1]
    tenant: str
    account_id: str
    rehearsal: bool
    steps: dict[str, DoneStep | None]
    keys: tuple[KeyStatus, ...]
    halt: str | None
    aborted: bool
    verdict: Verdict | None
    verdict_outdated: bool
    runs: list[RunFolder]
    last_stop: Pause
    key_attempts: KeyAttempts | None  # while a key waits for its deletion
    abort_command: str | None  # if a stranger has tried to use such a key


def status(invocation: Invocation, console: Console) -> tuple[str, OffboardingStatus, ExitCode]:
    """Returns the offboarding's title, its status, and the exit code for that."""
    tenant = load_tenant(invocation.path)
    access = Access(tenant, invocation.profile)
    aws = access.checked_store()
    refusal = access.role_refusal()
    if (resolved := find_resolved(invocation.path, tenant, invocation.out)) is None:
        if claim := SharedStore(aws, tenant).get("claim", Claim):
            raise UsageError(f"this offboarding is kept on {claim.host}, with --out {claim.out}")
        raise UsageError(f"no offboarding of {tenant.name} has begun", hint=f"See: {invocation.offboard()}")
    require_same_endpoint(aws, resolved)
    session = Session(invocation, console, access, resolved)
    _require_not_taken_over(session)
    if refusal and not session.view.keys_destroyed:
        log.warning("The keys were not looked at, since %s. %s", refusal, session.explained(refusal).hint)
    found = _status_of(session)
    if found.verdict == "recoverable" or found.abort_command:
        return session.title, found, ExitCode.FAILED
    finished = session.view.proved and all(found.steps.values()) and found.runs[-1].sealed
    is_in_doubt = found.verdict_outdated or (found.key_attempts and found.key_attempts.gaps)
    code = ExitCode.PASSED if finished and not is_in_doubt else ExitCode.INCONCLUSIVE
    return session.title, found, code


def _require_not_taken_over(session: Session) -> None:
    """Raises if the offboarding has gone on elsewhere, since this machine's status would be out of date."""
    if not (bundles := session.bundles):
        return
    try:
        is_behind = (journal := session.backup.journal).is_ahead_of(LedgerLines.of(bundles[-1]))
    except SupersededError:
        raise
    except LastritesError as error:  # the status needs neither WORM nor the trust file
        log.warning("Could not see whether it has gone on elsewhere: %s.", error)
        return
    if is_behind and journal.last and journal.last.command == "confirm":
        raise UnavailableError(
            f"the run {journal.last.run_id} has gone on from what this machine knows",
            hint=f"To take it in: {session.invocation.apply()}",
        )
    if is_behind:
        raise journal.superseded()


def _status_of(session: Session) -> OffboardingStatus:
    view, aws, tenant = session.view, session.aws, session.tenant
    try:
        holders = standing_holders(
            HaltStore(session.access.store, session.config.store.location, tenant.name).history()
        )
        halt = str(HaltedError(holders)) if holders else None
    except RefusedError as error:
        halt = str(error)
    pause = Pause(1, "The last command did not reach a stop.", (("The lead", session.invocation.apply()),))
    if (saved := session.folder / LAST_PAUSE).exists():
        pause = with_evidence_steps(session, parse(saved.read_bytes(), Pause, str(saved)))
    keys = describe_baseline_keys(aws, view, tenant)
    came_back = view.shredded and any(key.state and not key.is_scheduled for key in keys)
    attempts = _attempts_on_waiting_keys(session, keys)
    rows = {step: view.done(step) for step in session.steps}
    return OffboardingStatus(
        format=1,
        tenant=tenant.name,
        account_id=tenant.account_id,
        rehearsal=not session.resolved.real,
        steps={step: DoneStep(row.at, row.basis) if row else None for step, row in rows.items()},
        keys=keys,
        halt=halt,
        aborted=view.aborted,
        verdict="recoverable" if came_back else view.verdict,
        verdict_outdated=view.shredded and view.verdict == "blocked" and have_keys_changed(aws, view),
        runs=[RunFolder(str(run), is_sealed(run)) for run in session.bundles],
        last_stop=pause,
        key_attempts=attempts,
        abort_command=session.invocation.abort() if attempts and attempts.strangers else None,
    )


def _attempts_on_waiting_keys(session: Session, keys: Sequence[KeyStatus]) -> KeyAttempts | None:
    """Reads the trail for the keys that are scheduled, or that were and cannot be described now."""
    view = session.view
    may_wait = view.shredded and not view.keys_destroyed
    waiting = [k.arn for k in keys if k.is_scheduled or (may_wait and k.error and not k.is_unknown_to_kms)]
    baseline = view.latest("baseline", Observation)  # it found every key enabled
    return find_attempts(session.aws, waiting, baseline.at if baseline else None) if waiting else None
