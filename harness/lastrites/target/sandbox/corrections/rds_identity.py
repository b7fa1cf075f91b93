"""Gives each RDS instance a resource id of its own, where moto gives them all the same one."""

import secrets
from typing import Any

from moto.rds.models import DBInstance

_create = DBInstance.__init__


def _create_with_own_id(database: Any, *arguments: Any, **options: Any) -> None:
    _create(database, *arguments, **options)
    database.dbi_resource_id = f"db-{secrets.token_hex(13).upper()}"


DBInstance.__init__ = _create_with_own_id  # type: ignore[assignment, method-assign]
