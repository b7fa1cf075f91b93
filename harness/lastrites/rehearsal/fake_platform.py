"""Simulates a platform's commercial records in SQLite: contracts, leases, deployments and organisations."""

import sqlite3
from functools import partial
from pathlib import Path

from lastrites.controller.dependencies import Action
from lastrites.errors import RefusedError

SCHEMA = """
PRAGMA synchronous = OFF;  -- rehearsal records end with their run
CREATE TABLE IF NOT EXISTS customers (tenant TEXT PRIMARY KEY, status TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS contracts (tenant TEXT PRIMARY KEY, status TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS entitlements (tenant TEXT NOT NULL, feature TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS leases (id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, status TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS deployments (tenant TEXT PRIMARY KEY, status TEXT NOT NULL, workspace TEXT);
CREATE TABLE IF NOT EXISTS orgs (tenant TEXT PRIMARY KEY, status TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS members (tenant TEXT NOT NULL, name TEXT NOT NULL);
"""


def _set(table: str, status: str) -> str:
    return f"UPDATE {table} SET status = '{status}' WHERE tenant = ?1"


ENTITLE = "INSERT INTO entitlements VALUES (?1, 'search'), (?1, 'reports')"
DISENTITLE = "DELETE FROM entitlements WHERE tenant = ?1"
ONBOARD = (
    *(f"INSERT INTO {table} VALUES (?1, 'active')" for table in ("customers", "contracts", "orgs")),
    "INSERT INTO deployments VALUES (?1, 'running', 'active')",
    "INSERT INTO members VALUES (?1, 'administrator'), (?1, 'analyst')",
    ENTITLE,
)
STEPS = {
    "offboarding": (_set("customers", "offboarding"),),
    "terminate": (_set("contracts", "terminated"), DISENTITLE),
    "revoke": (_set("leases", "revoked"),),
    "close": ("UPDATE deployments SET status = 'destroyed', workspace = 'archived' WHERE tenant = ?1",),
    "suspend": (_set("orgs", "suspended"),),
    "purge": (_set("orgs", "purged"), "DELETE FROM members WHERE tenant = ?1"),
    "churned": (_set("customers", "churned"),),
}
UNDO = {
    "offboarding": (_set("customers", "active"),),
    "terminate": (_set("contracts", "active"), DISENTITLE, ENTITLE),
    "revoke": (_set("leases", "active"),),
    "suspend": (_set("orgs", "active") + " AND status = 'suspended'",),
}


class FakePlatform:
    """Gives the controller its commercial steps, in `steps`, and their compensations, in `undo_steps`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._db = sqlite3.connect(path)
        self._db.executescript(SCHEMA)
        self.steps: dict[str, Action] = {step: partial(self._change, sql) for step, sql in STEPS.items()}
        self.undo_steps: dict[str, Action] = {step: partial(self._change, sql) for step, sql in UNDO.items()}

    def close(self) -> None:
        self._db.close()

    def onboard(self, tenant: str) -> None:
        """Creates an active customer with two leases."""
        self._change(ONBOARD, tenant)
        self.issue_lease(tenant)
        self.issue_lease(tenant)

    def issue_lease(self, tenant: str) -> None:
        """Adds a lease. Raises unless the tenant has an active contract."""
        with self._db:
            issued = self._db.execute(
                "INSERT INTO leases (tenant, status) "
                "SELECT tenant, 'active' FROM contracts WHERE tenant = ? AND status = 'active'",
                (tenant,),
            )
        if not issued.rowcount:
            raise RefusedError("no-contract", f"{tenant} has no active contract")

    def sign_in(self, tenant: str) -> None:
        """Raises unless the tenant's organisation is active and has a member."""
        query = "SELECT 1 FROM orgs JOIN members USING (tenant) WHERE tenant = ? AND status = 'active'"
        if not self._db.execute(query, (tenant,)).fetchone():
            raise RefusedError("org-not-active", f"nobody of {tenant} can sign in")

    def _change(self, statements: tuple[str, ...], tenant: str) -> None:
        with self._db:
            for statement in statements:
                self._db.execute(statement, (tenant,))
