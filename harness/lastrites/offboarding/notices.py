"""`on_wait`: runs the tenant's program once for each new wait, and for each bundle to co-sign."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import msgspec

from lastrites.atomic_write import write_atomically
from lastrites.config.offboarding import TenantConfig
from lastrites.errors import LastritesError
from lastrites.evidence.signed_text import leak_in
from lastrites.offboarding.access import Access
from lastrites.offboarding.console import Console
from lastrites.offboarding.invocation import Invocation, Pause
from lastrites.offboarding.resolved_config import find_resolved
from lastrites.offboarding.sealing import with_evidence_steps
from lastrites.offboarding.session import Session
from lastrites.records import Record, Timestamp, digest_of
from lastrites.runbook.results import WaitingError, WaitKind

log = logging.getLogger(__name__)

ANNOUNCED = "announced.json"
WITHHELD = "[withheld: see `lastrites offboard status`]"
NoticeKind = Literal[WaitKind, "cosign"]
NEEDED: dict[NoticeKind, str] = {
    "approval": "approver",
    "step-up": "approver",
    "halt": "holder",
    "customer": "customer",
    "receipt": "recipient",
    "cosign": "officer",
}


class NextCommand(Record):
    who: str
    command: str


class Notice(Record):
    """What `on_wait` reads on its standard input."""

    format: Literal[1]
    tenant: str
    account_id: str
    rehearsal: bool
    kind: NoticeKind
    needs: str
    why: str
    until: Timestamp | None
    then: tuple[NextCommand, ...]


def announce(session: Session, waiting: WaitingError | None, pause: Pause | None) -> None:
    """Tells `on_wait` what is new since the last pause. Whatever goes wrong is only a warning."""
    if session.config.on_wait and pause:
        notices = dict(_notices(session, waiting, pause))
        _send_new(session, notices, still_open=list(notices))


def announce_confirmation(invocation: Invocation, tenant: TenantConfig, console: Console) -> None:
    """Tells `on_wait` of the bundle that `confirm` has sealed, if the offboarding is on this machine."""
    try:
        if tenant.on_wait and (resolved := find_resolved(invocation.path, tenant, invocation.out)):
            session = Session(invocation, console, Access(tenant, invocation.profile), resolved)
            notices = dict(_notices(session, None, with_evidence_steps(session, Pause(1, "", ()))))
            if session.config.on_wait:
                _send_new(session, notices, still_open=[*_announced(session), *notices])
    except LastritesError as error:
        log.warning("The officer has not been told, since %s.", error)


def _send_new(session: Session, notices: dict[str, Notice], still_open: list[str]) -> None:
    known = _announced(session)
    for notice in (notice for name, notice in notices.items() if name not in known):
        try:
            session.commands.notify(msgspec.json.encode(notice) + b"\n")
        except (LastritesError, OSError) as error:
            hint = getattr(error, "hint", None) or ""
            log.warning("The %s may not have been told, since %s. %s", notice.needs, error, hint)
    with suppress(OSError):  # at worst, someone is told twice
        write_atomically(session.folder / ANNOUNCED, msgspec.json.encode(still_open), scratch=session.folder)


def _announced(session: Session) -> list[str]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((session.folder / ANNOUNCED).read_bytes(), type=list[str])
    return []


def _notices(session: Session, waiting: WaitingError | None, pause: Pause) -> Iterator[tuple[str, Notice]]:
    """Yields each notice, with a name that stays the same as long as its wait does."""
    if waiting:
        own = session.invocation.pause_for(waiting)
        yield digest_of([waiting.kind, waiting.about]), _notice(session, waiting.kind, own, waiting.until)
    if cosign := tuple(each for each in pause.then if each[1].startswith("lastrites cosign ")):
        bundle = session.bundles[-1].name
        why = f"The bundle {bundle}, in which the shred is {session.view.verdict}, needs a co-signature."
        yield bundle, _notice(session, "cosign", Pause(1, why, cosign), None)


def _notice(session: Session, kind: NoticeKind, pause: Pause, until: Timestamp | None) -> Notice:
    external_ids = [role.external_id for role in session.config.roles]

    def checked(text: str) -> str:
        """A wait can quote what people typed, such as the name on a halt."""
        return WITHHELD if leak_in(text, external_ids) else text

    return Notice(
        format=1,
        tenant=session.tenant.name,
        account_id=session.tenant.account_id,
        rehearsal=not session.resolved.real,
        kind=kind,
        needs=NEEDED.get(kind, "lead"),
        why=checked(pause.why),
        until=until,
        then=tuple(NextCommand(checked(who), checked(command)) for who, command in pause.then),
    )
