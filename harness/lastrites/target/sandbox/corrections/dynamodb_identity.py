"""Gives each DynamoDB table a `TableId`, which moto lacks, and names it in the table's backups."""

from typing import Any
from uuid import uuid4

from lastrites.target.sandbox.server.backends import backend_in_use
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply
from lastrites.target.sandbox.server.registry import Proceed, corrects


@corrects("dynamodb", "DescribeTable")
def describe_table(call: ApiCall, proceed: Proceed) -> HttpReply:
    if not (reply := proceed()).ok:
        return reply
    table = backend_in_use(call).get_table(call.params["TableName"])
    return call.reply({"Table": table.describe(base_key="Table")["Table"] | {"TableId": _id_of(table)}})


@corrects("dynamodb", "ListBackups")
def list_backups(call: ApiCall, proceed: Proceed) -> HttpReply:
    if not (backend := backend_in_use(call)):
        return proceed()
    backups = backend.list_backups(call.params.get("TableName"))
    return call.reply(
        {"BackupSummaries": [each.summary | {"TableId": _id_of(each.table)} for each in backups]}
    )


@corrects("dynamodb", "CreateBackup")
def fix_id_before_backup(call: ApiCall, proceed: Proceed) -> HttpReply:
    """Gives the table its id first, since a backup keeps a copy of the table."""
    if table := getattr(backend_in_use(call), "tables", {}).get(call.params["TableName"]):
        _id_of(table)
    return proceed()


def _id_of(table: Any) -> str:
    return str(vars(table).setdefault("table_id", str(uuid4())))
