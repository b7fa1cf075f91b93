"""Scans DynamoDB: tables with their replicas, backups and exports."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from lastrites.inventory.calls import Call
from lastrites.inventory.codes import finding
from lastrites.inventory.resources import AWS_KEY, Resource, source_ids
from lastrites.inventory.scan import Scan, Service
from lastrites.inventory.services.exports import describe_export, has_no_files
from lastrites.model.register import Item
from lastrites.model.values import Arn
from lastrites.target.aws import tags_of

TABLES = Call("dynamodb", "ListTables", "TableNames")
TABLE = Call("dynamodb", "DescribeTable", absent=("ResourceNotFoundException",))
TAGS = Call("dynamodb", "ListTagsOfResource", "Tags", per_second=10)
BACKUPS = Call("dynamodb", "ListBackups", "BackupSummaries", per_second=5)
BACKUP = Call("dynamodb", "DescribeBackup", absent=("BackupNotFoundException",), per_second=10)
EXPORTS = Call("dynamodb", "ListExports", "ExportSummaries")
EXPORT = Call("dynamodb", "DescribeExport", absent=("ExportNotFoundException",))


def tables(scan: Scan, region: str) -> Iterator[Resource]:
    for name in scan.read.each(TABLES, region):
        with scan.reading(scan.arn("dynamodb", region, f"table/{name}")):
            if answer := scan.read.get(TABLE, region, TableName=name):
                yield _table(scan, region, answer["Table"])


def _table(scan: Scan, region: str, table: dict[str, Any]) -> Resource:
    arn, name, restored = table["TableArn"], table["TableName"], table.get("RestoreSummary", {})
    replicas = {
        each.get("ReplicaArn") or scan.arn("dynamodb", each["RegionName"], f"table/{name}")
        for each in table.get("Replicas", ())
    }
    resource = Resource(
        arn,
        "DynamoDB table",
        region,
        _keys(table),
        id=table.get("TableId"),
        names=(name,),
        made_from=(restored.get("SourceTableArn"), restored.get("SourceBackupArn")),
        copies=tuple(sorted(replicas - {arn})),
        findings_if_under_key=(finding("table-key-cache", arn, "This DynamoDB table is under the key."),),
        deletion_protected=bool(table.get("DeletionProtectionEnabled")),
        being_deleted=table.get("TableStatus") == "DELETING",
    )
    if arn in scan.tagged:
        return _with_tags(scan, resource)
    return (
        replace(resource, tags_unread=True, describe=partial(_with_tags, scan))
        if any(scan.ours)
        else resource
    )


def _with_tags(scan: Scan, table: Resource) -> Resource:
    tags = tags_of(scan.read.each(TAGS, table.region, ResourceArn=table.arn))
    return replace(table, tags=tags, tags_unread=False)


def backups(scan: Scan, region: str) -> Iterator[Resource]:
    for each in scan.read.each(BACKUPS, region, BackupType="ALL"):
        arn = each["BackupArn"]
        table = arn.partition("/backup/")[0]
        if each.get("BackupStatus") == "DELETED" or each.get("BackupType") == "AWS_BACKUP":
            continue  # the latter are read as recovery points
        with scan.reading(arn):
            if answer := scan.read.get(BACKUP, region, BackupArn=arn):
                yield Resource(
                    arn,
                    "DynamoDB backup",
                    region,
                    _keys(answer["BackupDescription"].get("SourceTableFeatureDetails", {})),
                    names=(each.get("BackupName"), each.get("TableName")),
                    made_from=(table,),
                    source_ids=source_ids(table, each.get("TableId")),
                )


def exports(scan: Scan, region: str) -> Iterator[Resource]:
    for each in scan.read.each(EXPORTS, region):
        arn = each["ExportArn"]
        with scan.reading(arn):
            if answer := scan.read.get(EXPORT, region, ExportArn=arn):
                yield _export(scan, region, answer["ExportDescription"])


def _export(scan: Scan, region: str, export: dict[str, Any]) -> Resource:
    table, _, export_id = export["ExportArn"].partition("/export/")
    shared = f"{export.get('S3Prefix', '').rstrip('/')}/AWSDynamoDB/".lstrip("/")
    # An incremental export has only its manifests to itself. Its data lies among that of the others.
    incremental = export.get("ExportType") == "INCREMENTAL_EXPORT"
    folders = (f"{shared}{export_id}/", *([shared] if incremental else []))
    ended = export["ExportStatus"] != "IN_PROGRESS"
    return Resource(
        export["ExportArn"],
        "DynamoDB export",
        region,
        (export.get("S3SseKmsKeyId") or AWS_KEY,),
        names=(table.partition("/")[2],),
        made_from=(table,),
        source_ids=source_ids(table, export.get("TableId")),
        describe=partial(describe_export, scan, export["S3Bucket"], folders, ended=ended),
    )


def _keys(described: dict[str, Any]) -> tuple[str, ...]:
    return (described.get("SSEDescription", {}).get("KMSMasterKeyArn") or AWS_KEY,)


def _table_is_gone(scan: Scan, item: Item, arn: Arn) -> bool:
    answer = scan.read.get(TABLE, arn.region, TableName=arn.resource.removeprefix("table/"))
    return not answer or item.id not in (item.arn, answer["Table"].get("TableId", item.id))


def _backup_is_gone(scan: Scan, item: Item, arn: Arn) -> bool:
    answer = scan.read.get(BACKUP, arn.region, BackupArn=item.arn)
    return not answer or answer["BackupDescription"]["BackupDetails"]["BackupStatus"] == "DELETED"


def _export_is_gone(scan: Scan, item: Item, arn: Arn) -> bool:
    """Returns whether the export's files are gone. They outlive its record, so a missing one says nothing."""
    answer = scan.read.get(EXPORT, arn.region, ExportArn=item.arn)
    return bool(answer) and has_no_files(_export(scan, arn.region, answer["ExportDescription"]))


SERVICE = Service(
    types=("dynamodb:table",),
    listings=(tables, backups, exports),
    lookups={
        "dynamodb:table": _table_is_gone,
        "dynamodb:backup": _backup_is_gone,
        "dynamodb:export": _export_is_gone,
    },
)
