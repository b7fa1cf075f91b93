"""`offboard --apply --take-over`: brings an offboarding to this machine, from the store and WORM alone."""

import logging
import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from lastrites.approval.attestation import attest
from lastrites.approval.rules import verify_document
from lastrites.approval.signatory import Signatory
from lastrites.approval.signers import keeping_keys_open, load_signatory
from lastrites.approval.trust_file import load_trust
from lastrites.config.offboarding import TenantFile, load_tenant_file
from lastrites.errors import InvalidError, RefusedError, UsageError
from lastrites.evidence.checkpoint import sign_checkpoint
from lastrites.evidence.journal import Entry, Journal
from lastrites.evidence.layout import private_folder
from lastrites.evidence.offboarding_details import TAKE_OVER
from lastrites.evidence.run import HMAC_KEY
from lastrites.evidence.verify import verify_bundle
from lastrites.evidence.worm import Worm
from lastrites.model.approvals import Authorisation, Request
from lastrites.offboarding import bundle_chain
from lastrites.offboarding.access import Access
from lastrites.offboarding.commands.apply import ApplyOptions, apply
from lastrites.offboarding.console import Console
from lastrites.offboarding.invocation import Invocation
from lastrites.offboarding.newest_bundle import fetch_newest
from lastrites.offboarding.opening import LOCK, is_same_place, locked
from lastrites.offboarding.private_copy import PrivateCopy
from lastrites.offboarding.private_files import pinned_config, write_files
from lastrites.offboarding.resolved_config import find_resolved, folder_of, require_same_endpoint
from lastrites.offboarding.sealing import CommandResult
from lastrites.offboarding.session import FIRST_RUN, Session
from lastrites.offboarding.shared_store import Claim, SharedStore
from lastrites.records import utc_now
from lastrites.runbook.ledger_view import APPLIES_A_PLAN

log = logging.getLogger(__name__)


def take_over_and_apply(invocation: Invocation, console: Console, options: ApplyOptions) -> CommandResult:
    with keeping_keys_open():
        take_over(invocation, console)
        return apply(invocation, console, options)


def take_over(invocation: Invocation, console: Console) -> None:
    """Makes this machine the one that keeps the offboarding. It acts on nothing of the tenant's."""
    if invocation.key is None:
        raise UsageError("a lead signs for a take-over", hint="Add --key YOUR_KEY.")
    file = load_tenant_file(invocation.path)
    lead = load_signatory(load_trust(Path(str(file.evidence.trust))), None, "lead", key=invocation.key)
    access = Access(file.tenant, invocation.profile)
    access.checked_store()
    refusal = access.role_refusal()
    with locked(folder_of(file.tenant, invocation.out)):
        session = _kept_here(invocation, console, access) or _restored(invocation, console, access, file)
        # The row would open a run that only the role could seal, and `confirm` needs a sealed one.
        if refusal and not session.view.keys_destroyed:
            refusal.hint = f"Nothing is taken over until that is settled. {refusal.hint}"
            raise session.explained(refusal)
        session.is_revoked = refusal is not None
        _record(session, lead)
        _withdraw_unusable_request(session)
        session.store.put("claim", session.claim)
        session.resolved.save(session.folder)  # last, since no other command goes on here without it
    log.info("done      take-over, by %s. Any other machine is now shut out.", lead.name)


def _kept_here(invocation: Invocation, console: Console, access: Access) -> Session | None:
    """Returns the offboarding in this folder, if that knows all that WORM does. It may know more."""
    if (resolved := find_resolved(invocation.path, access.config, invocation.out)) is None:
        return None
    require_same_endpoint(access.own, resolved)
    session = Session(invocation, console, access, replace(resolved, id=_next_id(resolved.id)))
    try:
        session.catch_up()
    except (UsageError, InvalidError) as error:  # it is out of date, damaged or incomplete
        log.debug("not going on from this folder: %s", error)
        return None
    is_whole = session.bundles and (private_folder(session.bundles[-1]) / HMAC_KEY).exists()
    return session if is_whole else None


def _restored(invocation: Invocation, console: Console, access: Access, file: TenantFile) -> Session:
    """Checks what WORM and the store hold against each other and the trust file, and writes it here."""
    tenant, store = file.tenant, SharedStore(access.store, file.tenant)
    worm, trust = Worm(access.evidence(file.evidence)), load_trust(Path(str(file.evidence.trust)))
    worm.check()
    journal = Journal.newest_of(worm, trust, tenant.account_id, tenant.name)
    if journal is None or (last := journal.last) is None:
        raise _nothing_to_take(invocation, file, store)
    files = PrivateCopy(store, journal, last.key_arns).download(last.private)
    resolved = pinned_config(files, invocation.path, file)
    if (resolved.tenant.name, resolved.tenant.account_id) != (tenant.name, tenant.account_id):
        raise InvalidError(f"the journal of {tenant.name} in s3://{worm.bucket} is another tenant's")
    require_same_endpoint(access.own, resolved)
    if not is_same_place(place := resolved.file.evidence, file.evidence):
        moved = f"this offboarding's evidence has moved to s3://{place.bucket}/{place.prefix}"
        raise UsageError(moved, hint=f"Name that under `[evidence]` in {invocation.path}.")
    session = Session(invocation, console, access, replace(resolved, id=_next_id(resolved.id)))
    session.require_evidence_can_be_kept()
    with TemporaryDirectory(prefix=".take-over-", dir=session.folder.parent) as scratch:
        bundle = _newest_bundle(session, journal, last, Path(scratch))
        _set_aside(session, bundle.name)
        bundle = bundle.rename(session.folder.with_name(bundle.name))
    write_files(files, bundle, session.folder)
    bundle_chain.point(session.folder / FIRST_RUN, bundle)
    session.catch_up()
    return session


def _newest_bundle(session: Session, journal: Journal, last: Entry, scratch: Path) -> Path:
    """Returns a sealed bundle with every row: the archived one, or else a checkpoint of the journal."""
    if archived := fetch_newest(journal, last.run_id, scratch):
        return archived.folder.root.rename(scratch / archived.statement.predicate.run_id)
    journal.replay(run := scratch / "run")
    rehearsal = not session.resolved.real
    bundle = sign_checkpoint(
        run, last.run_id, last.command, session.target, session.runner, rehearsal=rehearsal
    )
    verify_bundle(bundle, session.trust)
    return bundle


def _set_aside(session: Session, run_id: str) -> None:
    """Moves what this folder has of the offboarding out of the way. Nothing is deleted."""
    evidence = session.folder.parent
    runs = {evidence / run_id}
    with suppress(UsageError):  # one of them is missing
        runs.update(run for run in session.bundles if run.parent == evidence)
    own = [path for path in session.folder.iterdir() if path.name != LOCK]
    aside = evidence / f"superseded-{utc_now():%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"
    # The offboarding's own files go first, so that no pointer is left that leads to a run that has gone.
    for path in (*own, *runs, *map(private_folder, runs)):
        if path.exists():
            aside.mkdir(mode=0o700, exist_ok=True)
            (place := aside / path.relative_to(evidence)).parent.mkdir(mode=0o700, exist_ok=True)
            shutil.move(path, place)
    if aside.exists():
        log.info("What this machine had of the offboarding is now in %s.", aside)


def _record(session: Session, lead: Signatory) -> None:
    """Writes the signed row. Its place in the journal is what shuts the other machines out."""
    case = session.case
    head = case.run.ledger.head
    statement = attest(
        lead, session.tenant, TAKE_OVER, f"I take this offboarding over, at the ledger's head {head}."
    )
    case.write(
        TAKE_OVER,
        basis="stated",
        tenant=session.tenant.name,
        person=lead.name,
        digest=head,
        artifact=case.run.attach("statement", statement),
    )
    session.backup.save()
    session.close()


def _withdraw_unusable_request(session: Session) -> None:
    """Spares the approver a request whose plan file was left behind, or whose lead has been retired."""
    if (row := session.view.open_request()) is None:
        return
    try:
        request = session.view.load(row, Authorisation).request
        verify_document(request, Request, session.trust.for_new_acts(), utc_now())
    except RefusedError:
        session.store.withdraw_request()
    if session.config.workspace and row.detail in APPLIES_A_PLAN:
        session.store.withdraw_request()


def _next_id(claimed: str) -> str:
    """Returns a new id for the claim. Release 0.1.0 knows no journal, and is shut out by that."""
    return f"{claimed.partition('.')[0]}.{secrets.token_hex(8)}"


def _nothing_to_take(invocation: Invocation, file: TenantFile, store: SharedStore) -> UsageError:
    if (claim := store.get("claim", Claim)) is None:
        return UsageError(
            f"no offboarding of {file.tenant.name} has begun", hint=f"To begin: {invocation.apply()}"
        )
    return UsageError(
        f"s3://{file.evidence.bucket}/{file.evidence.prefix} has no journal of this offboarding",
        hint=f"Check `[evidence]`. If release 0.1.0 began it, run `--apply` once on {claim.host} "
        f"with this one. If that machine is lost, delete {store.address('claim')} to start anew.",
    )
