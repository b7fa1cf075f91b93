"""What RDS leaves behind: automated backups, their replicas, exports, and the sources of copies."""

from collections import defaultdict
from typing import Any

from lastrites.model.values import Arn
from lastrites.target.sandbox.server import keys
from lastrites.target.sandbox.server.calls import ApiCall, Reply, ServiceError
from lastrites.target.sandbox.server.in_use import backend_in_use, empty_until_used
from lastrites.target.sandbox.server.registry import Proceed, corrects

# By account and Region, then by ARN: the backups that outlived their database, and those replicated here.
_kept: dict[tuple[str, str], dict[str, dict[str, Any]]] = defaultdict(dict)

empty_until_used(
    "rds",
    DescribeDBInstances="DBInstances",
    DescribeDBClusters="DBClusters",
    DescribeDBSnapshots="DBSnapshots",
    DescribeDBClusterSnapshots="DBClusterSnapshots",
    DescribeExportTasks="ExportTasks",
)


@corrects("rds", "DescribeDBInstanceAutomatedBackups", "DescribeDBClusterAutomatedBackups")
def describe_backups(call: ApiCall, _: Proceed) -> Reply:
    of = _subject(call)
    databases = _databases(call, of).values()
    active = [_backup(call, of, each, "active") for each in databases if _is_backed_up(each)]
    found = [
        each
        for each in (*active, *_kept[call.caller.account_id, call.region].values())
        if f"{of}Arn" in each and all(each[name] == call.params[name] for name in call.params.keys() & each)
    ]
    return call.reply({f"{of}AutomatedBackups": found})


@corrects("rds", "DeleteDBInstance", "DeleteDBCluster")
def retain_backups(call: ApiCall, proceed: Proceed) -> Reply:
    of = _subject(call)
    database = _databases(call, of).get(call.params[f"{of}Identifier"].lower())
    reply = proceed()
    if reply.ok and call.params.get("DeleteAutomatedBackups") is False and _is_backed_up(database):
        _keep(call, of, _backup(call, of, database, "retained"))
    return reply


@corrects("rds", "StartDBInstanceAutomatedBackupsReplication")
def replicate_backups(call: ApiCall, _: Proceed) -> Reply:
    source = Arn.parse(call.params["SourceDBInstanceArn"])
    database = _databases(call, "DBInstance", source.region).get(source.resource.removeprefix("db:"))
    if not database:
        raise ServiceError("DBInstanceNotFound", "There is no such source instance.", 404)
    backup = _backup(call, "DBInstance", database, "replicating")
    if database.storage_encrypted:
        backup["KmsKeyId"] = keys.use_for(call, call.params.get("KmsKeyId", ""), "CreateGrant").arn
    return call.reply({"DBInstanceAutomatedBackup": _keep(call, "DBInstance", backup)})


@corrects("rds", "DeleteDBInstanceAutomatedBackup", "DeleteDBClusterAutomatedBackup")
def delete_backup(call: ApiCall, _: Proceed) -> Reply:
    of, kept = _subject(call), _kept[call.caller.account_id, call.region]
    for arn, each in kept.items():
        if call.params and call.params.items() <= each.items():
            return call.reply({f"{of}AutomatedBackup": kept.pop(arn)})
    code = "DBInstanceAutomatedBackupNotFound" if of == "DBInstance" else f"{of}AutomatedBackupNotFoundFault"
    raise ServiceError(code, "There is no such retained backup.", 404)


@corrects("rds", "CopyDBSnapshot")
def name_the_source(call: ApiCall, proceed: Proceed) -> Reply:
    """RDS does so only for a copy from another Region."""
    reply, source = proceed(), call.params["SourceDBSnapshotIdentifier"]
    if reply.ok and source.startswith("arn:") and (region := Arn.parse(source).region) != call.region:
        copy = backend_in_use(call).database_snapshots[call.params["TargetDBSnapshotIdentifier"]]
        copy.source_region, copy.source_db_snapshot_identifier = region, source
    return reply


@corrects("rds", "StartExportTask")
def write_the_files(call: ApiCall, proceed: Proceed) -> Reply:
    from lastrites.target.sandbox.server.exports import write_export

    reply, name = proceed(), call.params["ExportTaskIdentifier"]
    if reply.ok:
        task = backend_in_use(call).export_tasks[name]
        write_export(call, task.s3_bucket, task.s3_prefix, f"{name}/export_info_{name}.json", task.kms_key_id)
    return reply


def _subject(call: ApiCall) -> str:
    return "DBCluster" if "DBCluster" in call.operation else "DBInstance"


def _databases(call: ApiCall, of: str, region: str | None = None) -> Any:
    return getattr(backend_in_use(call, region=region), "clusters" if of == "DBCluster" else "databases", {})


def _is_backed_up(database: Any) -> bool:
    in_a_cluster = database.resource_type == "db" and database.db_cluster_identifier
    return bool(database.backup_retention_period) and not in_a_cluster


def _backup(call: ApiCall, of: str, database: Any, status: str) -> dict[str, Any]:
    cluster, source = of == "DBCluster", Arn.parse(database.arn)
    resource_id = database.db_cluster_resource_id if cluster else database.dbi_resource_id
    name = f"cluster-auto-backup:cab-{resource_id}" if cluster else f"auto-backup:ab-{resource_id}"
    return {
        f"{of}AutomatedBackupsArn": str(source._replace(region=call.region, resource=name.lower())),
        f"{of}Arn": database.arn,
        f"{of}Identifier": source.resource.partition(":")[2],
        "DbClusterResourceId" if cluster else "DbiResourceId": resource_id,
        "StorageEncrypted" if cluster else "Encrypted": bool(database.storage_encrypted),
        "KmsKeyId": database.kms_key_id if database.storage_encrypted else None,
        "Region": source.region,
        "Status": status,
    }


def _keep(call: ApiCall, of: str, backup: dict[str, Any]) -> dict[str, Any]:
    _kept[call.caller.account_id, call.region][backup[f"{of}AutomatedBackupsArn"]] = backup
    return backup
