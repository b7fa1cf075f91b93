"""Keeps the controller's state in SQLite: steps done, the plan under review, approvals and audit rows."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import ClassVar, Literal, Protocol, TypeVar

import filelock
import msgspec
from msgspec.structs import replace

from lastrites.errors import RefusedError, UsageError
from lastrites.model.approvals import Authorisation, Request
from lastrites.model.messages import AuditRow, AuditTrail
from lastrites.records import Record, Timestamp

FORMAT = 1
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS facts (tenant TEXT, name TEXT, body BLOB NOT NULL, PRIMARY KEY (tenant, name));
CREATE TABLE IF NOT EXISTS approvals (id TEXT PRIMARY KEY, tenant TEXT, body BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS done (tenant TEXT, step TEXT, approval TEXT, PRIMARY KEY (tenant, step));
CREATE TABLE IF NOT EXISTS audit (seq INTEGER PRIMARY KEY, tenant TEXT, body BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS audit_by_tenant ON audit (tenant);
PRAGMA user_version = {FORMAT};
"""


TABLES = ("facts", "approvals", "done", "audit")


class StoredRecord(Protocol):
    """A record of which the store keeps one for each tenant."""

    STORED_AS: ClassVar[str]  # its key in the `facts` table, which must outlive any renaming of the class


R = TypeVar("R", bound=StoredRecord)


class ApprovalRecord(Record, rename={"authorisation": "papers"}):
    """A request and what became of it. `started` means that its step may or may not have taken effect."""

    authorisation: Authorisation = msgspec.field(name="papers")  # its stored name
    state: Literal["open", "started", "used"] = "open"
    challenged_at: Timestamp | None = None
    earlier_halts: tuple[str, ...] = ()  # those that were over when it was filed; any other voids it


class Store:
    """The controller's database."""

    def __init__(self, path: Path | Literal[":memory:"]) -> None:
        self.on_put: Callable[[], None] = lambda: None
        self.on_approval_started: Callable[[], None] = lambda: None  # raising stops the approved step
        self._db = sqlite3.connect(path, isolation_level=None)
        (found,) = self._db.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise UsageError(f"{path} has format {found}", hint="Use the newer lastrites that wrote it.")
        if found < FORMAT:
            self._db.executescript(SCHEMA)
        self._lock = None if path == ":memory:" else filelock.FileLock(f"{path}.lock", mode=0o600)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Holds the store's lock, or raises RefusedError if another runner has it.

        Without the lock, a second runner would take a step in progress for one that crashed.
        """
        if self._lock is None:
            yield
            return
        try:
            held = self._lock.acquire(blocking=False)
        except filelock.Timeout as error:
            raise RefusedError("busy", "another runner is working on this offboarding") from error
        with held:
            yield

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def put(self, tenant: str, fact: StoredRecord) -> None:
        """Stores a record, in place of the tenant's earlier one of that type."""
        row = (tenant, fact.STORED_AS, msgspec.json.encode(fact))
        self._db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", row)
        self.on_put()

    def get(self, tenant: str, kind: type[R]) -> R | None:
        query = "SELECT body FROM facts WHERE tenant = ? AND name = ?"
        found = self._db.execute(query, (tenant, kind.STORED_AS)).fetchone()
        return msgspec.json.decode(found[0], type=kind) if found else None

    def delete(self, tenant: str, kind: type[StoredRecord]) -> None:
        self._db.execute("DELETE FROM facts WHERE tenant = ? AND name = ?", (tenant, kind.STORED_AS))

    def add_approval(
        self, request_id: str, authorisation: Authorisation, earlier_halts: tuple[str, ...]
    ) -> None:
        """Stores a new request. Filing it again changes nothing, so that cannot make a used approval new."""
        row = (
            request_id,
            Request.claimed_by(authorisation.request).terms.tenant,
            msgspec.json.encode(ApprovalRecord(authorisation, earlier_halts=earlier_halts)),
        )
        self._db.execute("INSERT OR IGNORE INTO approvals VALUES (?, ?, ?)", row)
        if self.approval_record(request_id).authorisation.request.payload != authorisation.request.payload:
            raise RefusedError("other-request", f"another request already has the id {request_id}")

    def approval_record(self, request_id: str | None) -> ApprovalRecord:
        found = self._db.execute("SELECT body FROM approvals WHERE id = ?", (request_id,)).fetchone()
        if found is None:
            raise RefusedError("no-approval", "this step needs the id of an approved request")
        return msgspec.json.decode(found[0], type=ApprovalRecord)

    def update_approval(self, request_id: str, old: ApprovalRecord, new: ApprovalRecord) -> None:
        """Replaces an approval's record, unless it has changed since it was read.

        So two runners cannot both use it.
        """
        row = (msgspec.json.encode(new), request_id, msgspec.json.encode(old))
        if not self._db.execute("UPDATE approvals SET body = ? WHERE id = ? AND body = ?", row).rowcount:
            raise RefusedError("already-used", f"another runner is using approval {request_id}")
        if new.state == "started":
            self.on_approval_started()

    def void_approvals(self, tenant: str) -> None:
        """Marks all the tenant's approvals as used, so that none from before an abort counts after it."""
        for (request_id,) in self._db.execute(
            "SELECT id FROM approvals WHERE tenant = ?", (tenant,)
        ).fetchall():
            approval_record = self.approval_record(request_id)
            self.update_approval(request_id, approval_record, replace(approval_record, state="used"))

    def audit(self, tenant: str, row: AuditRow) -> None:
        self._db.execute("INSERT INTO audit (tenant, body) VALUES (?, ?)", (tenant, msgspec.json.encode(row)))

    def audit_trail(self, tenant: str) -> AuditTrail:
        rows = self._db.execute("SELECT body FROM audit WHERE tenant = ? ORDER BY seq", (tenant,))
        return AuditTrail(tuple(msgspec.json.decode(body, type=AuditRow) for (body,) in rows))

    def steps_done(self, tenant: str) -> dict[str, str | None]:
        """Returns the steps that are done, each with the id of the approval that it used, if any."""
        return dict(self._db.execute("SELECT step, approval FROM done WHERE tenant = ?", (tenant,)))

    def mark_done(self, tenant: str, step: str, request_id: str | None = None) -> None:
        self._db.execute("INSERT OR REPLACE INTO done VALUES (?, ?, ?)", (tenant, step, request_id))

    def mark_undone(self, tenant: str, step: str) -> None:
        self._db.execute("DELETE FROM done WHERE tenant = ? AND step = ?", (tenant, step))


def dump_store(path: Path) -> bytes:
    """Returns the database's rows. The same rows always give the same bytes, which its file does not."""
    with closing(sqlite3.connect(path)) as db:
        found = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        queries = {table: f"SELECT * FROM {table} ORDER BY 1, 2" for table in TABLES if table in found}
        return msgspec.msgpack.encode(
            {table: db.execute(query).fetchall() for table, query in queries.items()}
        )


def restore_store(path: Path, dump: bytes) -> None:
    """Creates a database from what `dump_store` returned."""
    rows = msgspec.msgpack.decode(dump)
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(SCHEMA)
        for table in TABLES:
            db.executemany(f"INSERT INTO {table} VALUES (?, ?, ?)", rows.get(table, ()))
