"""Opens an offboarding for one command: its lock, its claim, its journal, and any edits to its file."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import filelock

from lastrites.config.evidence import WormConfig
from lastrites.config.offboarding import TenantFile, load_tenant, load_tenant_file
from lastrites.errors import LastritesError, UnavailableError, UsageError
from lastrites.evidence.journal import Journal
from lastrites.offboarding.access import Access
from lastrites.offboarding.console import Console, Line
from lastrites.offboarding.invocation import Invocation
from lastrites.offboarding.resolved_config import (
    amended,
    find_resolved,
    folder_of,
    require_same_endpoint,
    resolve,
    with_checked_exceptions,
)
from lastrites.offboarding.session import Session
from lastrites.offboarding.shared_store import Claim
from lastrites.records import digest_of
from lastrites.runbook.customer import days_of_access
from lastrites.runbook.ledger_view import amendment_detail
from lastrites.target.vault import vault_for

log = logging.getLogger(__name__)

LOCK = "lock"
# The verdict compares these with the baseline's.
FIXED_BY_A_SHRED = frozenset(
    {"scope", "control", "transit", "export", "window_days", "shredded_by", "accounts"}
)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other commands out of an offboarding's folder."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / LOCK, mode=0o600).acquire(blocking=False)
    except filelock.Timeout as error:
        hint = "Wait for it to end, or stop it: nothing is lost by that."
        raise UnavailableError("another command is running on this offboarding", hint=hint) from error
    with held:
        yield


@contextmanager
def open_session(
    invocation: Invocation, console: Console, *, accept_changes: bool = False
) -> Iterator[Session]:
    """Opens the offboarding that the tenant's file describes, and begins it if it is new."""
    file = load_tenant_file(invocation.path)
    access = Access(file.tenant, invocation.profile)
    access.checked_store()
    refusal = access.role_refusal()
    vault = vault_for(file.vault) if file.tenant.transit else None
    file.evidence.database_url()
    with locked(folder_of(file.tenant, invocation.out)):
        if resolved := find_resolved(invocation.path, file.tenant, invocation.out):
            require_same_endpoint(access.own, resolved)
            session = Session(invocation, console, access, resolved, vault)
            _catch_up(session, file)
            if refusal and not session.view.keys_destroyed:
                raise session.explained(refusal)
            _require_claim(session)
            if (checked := with_checked_exceptions(resolved, file, session.view)) != resolved:
                checked.save(session.folder)
                session = Session(invocation, console, access, checked, vault)
            session = _with_edits(session, file, accept=accept_changes, is_revoked=refusal is not None)
            session.is_revoked = refusal is not None
        elif refusal:
            raise refusal
        else:
            resolved = resolve(access.tenant, invocation.path, file)
            session = Session(invocation, console, access, resolved, vault)
            _begin(session)
        console.show(Line(session.title, "heading"))
        with closing(session):
            session.backup.begin()
            yield session


def begin_journal(invocation: Invocation, console: Console) -> None:
    """Makes an offboarding that 0.1.0 began in this folder fit for a take-over, or warns that it is not."""
    try:
        tenant = load_tenant(invocation.path)
        if (resolved := find_resolved(invocation.path, tenant, invocation.out)) is None:
            return
        session = Session(invocation, console, Access(tenant, invocation.profile), resolved)
        with locked(session.folder):
            if session.bundles and session.backup.journal.last is None:
                session.access.checked_store()
                _require_claim(session)
                session.backup.save()
    except LastritesError as error:
        log.warning("Another machine may not be able to take this offboarding over yet: %s.", error)


def is_same_place(one: WormConfig, other: WormConfig) -> bool:
    return (one.bucket, one.prefix) == (other.bucket, other.prefix)


def _catch_up(session: Session, file: TenantFile) -> None:
    try:
        session.catch_up()
    except UnavailableError:
        if session.evidence == file.evidence:  # otherwise the edit may be what makes the bucket usable
            raise


def _begin(session: Session) -> None:
    if claim := session.store.get("claim", Claim):
        raise _already_begun(session, claim)
    session.require_evidence_can_be_kept()
    # Anyone who can halt can delete the claim, and a new start would forget the register.
    tenant = session.tenant
    journal = Journal.newest_of(session.worm, session.trust, tenant.account_id, tenant.name)
    if journal and journal.last and set(journal.last.key_arns) & set(session.resolved.key_arns):
        raise _already_begun(session, None)
    _warn_of_short_retention(session)
    session.resolved.save(session.folder)
    _require_claim(session)
    session.case  # noqa: B018 - with a run in the journal, it can be taken over from the start


def _warn_of_short_retention(session: Session) -> None:
    tenant, kept = session.config, session.evidence.retention_days or 0
    until_deadline = max((tenant.contract.deletion_deadline - session.now().date()).days, 0)
    if kept < (needed := until_deadline + days_of_access(session.resolved.key_arns, tenant.window_days)):
        log.warning(
            "`retention_days` is %d, and this offboarding may take %d days. A take-over needs its first "
            "rows, which can be deleted once their lock has ended.",
            kept,
            needed,
        )


def _require_claim(session: Session) -> None:
    ours = session.claim
    if (first := session.store.claim(ours)).id == ours.id:
        return
    # After a take-over only the end of the id differs, and the journal has said who keeps the offboarding.
    if first.id.partition(".")[0] != ours.id.partition(".")[0] or not session.has_caught_up:
        raise _already_begun(session, first)
    session.store.put("claim", ours)


def _already_begun(session: Session, claim: Claim | None) -> UsageError:
    where = f"on {claim.host} with --out {claim.out}" if claim else "as its journal in WORM shows"
    return UsageError(
        f"the offboarding of {session.tenant.name} has already begun, {where}",
        hint=f"Go on there. If that folder is lost: {session.invocation.apply('--take-over')}",
    )


def _with_edits(session: Session, file: TenantFile, *, accept: bool, is_revoked: bool) -> Session:
    """Returns a session for the file as it now is, and records what has changed in it."""
    resolved, changed = amended(session.aws, session.resolved, file)
    if not changed:
        return session
    view, invocation = session.view, session.invocation
    intent, outcome = view.last_try("crypto-shred")
    refused = outcome and outcome.result == "refused"
    begun = intent and intent.approval_request_id and not (refused or view.aborted)
    fixed = FIXED_BY_A_SHRED if begun else {"export"} if view.last("destroy", None) else set()
    if is_revoked:  # an exception is applied by a scan
        fixed |= {"exceptions"}
    if too_late := sorted(fixed.intersection(changed)):
        raise UsageError(f"it is too late to change `{too_late[0]}`", hint="Put it back as it was.")
    if not accept:
        raise UsageError(
            f"{invocation.path} has changed since the last command: {', '.join(changed)}",
            hint=f"To record that, which ends any open approval: {invocation.apply('--accept-changes')}",
        )
    edited = Session(invocation, session.console, session.access, resolved, session.vault)
    edited.require_evidence_can_be_kept()
    edited.catch_up()
    if not is_same_place(session.evidence, edited.evidence):
        session.resolved = resolved  # so that the old journal sends a take-over to the new one
        with session.backup.postponing_errors():
            session.backup.save()
    digest = edited.case.run.blind(digest_of(resolved.tenant))
    edited.case.write("amend", tenant=resolved.tenant.name, detail=amendment_detail(changed), digest=digest)
    resolved.save(edited.folder)
    log.info("recorded  changes to %s", ", ".join(changed))
    return edited
