"""Reads the fake platform's database directly, to check whether a commercial step took effect."""

import sqlite3
from contextlib import closing
from pathlib import Path

# Each gives true only on positive evidence: a tenant with no records has had nothing done to it.
EFFECTS = {
    "offboarding": "SELECT status IN ('offboarding', 'churned') FROM customers WHERE tenant = ?1",
    "terminate": "SELECT status = 'terminated' AND NOT EXISTS (SELECT 1 FROM entitlements WHERE tenant = ?1) "
    "FROM contracts WHERE tenant = ?1",
    "revoke": "SELECT min(status = 'revoked') FROM leases WHERE tenant = ?1",
    "close": "SELECT status = 'destroyed' AND workspace = 'archived' FROM deployments WHERE tenant = ?1",
    "suspend": "SELECT status = 'suspended' AND EXISTS (SELECT 1 FROM members WHERE tenant = ?1) "
    "FROM orgs WHERE tenant = ?1",
    "purge": "SELECT status = 'purged' AND NOT EXISTS (SELECT 1 FROM members WHERE tenant = ?1) "
    "FROM orgs WHERE tenant = ?1",
    "churned": "SELECT status = 'churned' FROM customers WHERE tenant = ?1",
}


def took_effect(records: Path, tenant: str, step: str) -> bool:
    """Returns whether the platform's records show the step as done for the tenant."""
    with closing(sqlite3.connect(f"{records.absolute().as_uri()}?mode=ro", uri=True)) as db:
        return bool(db.execute(EFFECTS[step], (tenant,)).fetchone() == (1,))
