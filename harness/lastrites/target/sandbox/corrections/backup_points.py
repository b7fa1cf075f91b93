"""Adds recovery points, copies and legal holds, which moto lacks.

A job ends at once, under its vault's key.
"""

import uuid
from collections import defaultdict
from typing import Any

from lastrites.model.values import Arn
from lastrites.target.sandbox.server import keys
from lastrites.target.sandbox.server.backends import empty_until_used
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply, ServiceError
from lastrites.target.sandbox.server.registry import Proceed, corrects

_points: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)  # by the vault's ARN, then their own
_copy_jobs: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
_holds: dict[tuple[str, str], dict[str, list[dict[str, Any]]]] = defaultdict(dict)  # the points, by hold

empty_until_used("backup", ListBackupVaults="BackupVaultList")


@corrects("backup", "StartBackupJob")
def back_up(call: ApiCall, _: Proceed) -> HttpReply:
    point = _store(call, _own_vault(call, "BackupVaultName"), call.params["ResourceArn"])
    return call.reply({"BackupJobId": str(uuid.uuid4()), "RecoveryPointArn": point["RecoveryPointArn"]})


@corrects("backup", "StartCopyJob")
def copy(call: ApiCall, _: Proceed) -> HttpReply:
    source, to = _point(call, "SourceBackupVaultName"), Arn.parse(call.params["DestinationBackupVaultArn"])
    point = _store(
        call, _vault(to.account_id, to.region, to.resource.partition(":")[2]), source["ResourceArn"]
    )
    job = {f"Destination{name}": value for name, value in point.items()}
    job |= {"CopyJobId": str(uuid.uuid4()), "State": "COMPLETED", "ResourceArn": source["ResourceArn"]}
    job |= {"SourceRecoveryPointArn": source["RecoveryPointArn"], "ResourceName": source["ResourceName"]}
    _copy_jobs[call.caller.account_id, call.region].append(job)
    return call.reply(job)


@corrects("backup", "ListCopyJobs")
def list_copy_jobs(call: ApiCall, _: Proceed) -> HttpReply:
    return call.reply({"CopyJobs": _copy_jobs[call.caller.account_id, call.region]})


@corrects("backup", "ListRecoveryPointsByBackupVault")
def list_points(call: ApiCall, _: Proceed) -> HttpReply:
    vault = _own_vault(call, "BackupVaultName")
    return call.reply({"RecoveryPoints": list(_points[vault.backup_vault_arn].values())})


@corrects("backup", "DescribeRecoveryPoint")
def describe_point(call: ApiCall, _: Proceed) -> HttpReply:
    return call.reply(_point(call, "BackupVaultName"))


@corrects("backup", "CreateLegalHold")
def hold(call: ApiCall, _: Proceed) -> HttpReply:
    """Holds the recovery points that the named vaults have now."""
    place, hold_id = (call.caller.account_id, call.region), str(uuid.uuid4())
    vaults = [_vault(*place, name) for name in call.params["RecoveryPointSelection"]["VaultNames"]]
    _holds[place][hold_id] = [point for each in vaults for point in _points[each.backup_vault_arn].values()]
    return call.reply({"LegalHoldId": hold_id, "Status": "ACTIVE"})


@corrects("backup", "ListLegalHolds")
def list_holds(call: ApiCall, _: Proceed) -> HttpReply:
    holds = _holds[call.caller.account_id, call.region]
    return call.reply({"LegalHolds": [{"LegalHoldId": each, "Status": "ACTIVE"} for each in holds]})


@corrects("backup", "ListRecoveryPointsByLegalHold")
def list_held_points(call: ApiCall, _: Proceed) -> HttpReply:
    holds = _holds[call.caller.account_id, call.region]
    return call.reply({"RecoveryPoints": holds.get(call.params["LegalHoldId"], [])})


@corrects("backup", "DeleteRecoveryPoint")
def delete_point(call: ApiCall, _: Proceed) -> HttpReply:
    point = _point(call, "BackupVaultName")
    del _points[point["BackupVaultArn"]][point["RecoveryPointArn"]]
    return call.reply()


def _store(call: ApiCall, vault: Any, resource_arn: str) -> dict[str, Any]:
    place = Arn.parse(vault.backup_vault_arn)
    point = {
        "RecoveryPointArn": str(place._replace(resource=f"recovery-point:{uuid.uuid4()}")),
        "BackupVaultName": vault.backup_vault_name,
        "BackupVaultArn": vault.backup_vault_arn,
        "ResourceArn": resource_arn,
        "ResourceName": resource_arn.replace("/", ":").rpartition(":")[2],
        "EncryptionKeyArn": vault.encryption_key_arn or keys.find(call, "alias/aws/backup", place.region).arn,
        "IsEncrypted": True,
        "Status": "COMPLETED",
    }
    _points[vault.backup_vault_arn][point["RecoveryPointArn"]] = point
    return point


def _point(call: ApiCall, vault_parameter: str) -> dict[str, Any]:
    points = _points[_own_vault(call, vault_parameter).backup_vault_arn]
    if call.params["RecoveryPointArn"] not in points:
        raise ServiceError("ResourceNotFoundException", "There is no such recovery point.")
    return points[call.params["RecoveryPointArn"]]


def _own_vault(call: ApiCall, parameter: str) -> Any:
    return _vault(call.caller.account_id, call.region, call.params[parameter])


def _vault(account_id: str, region: str, name: str) -> Any:
    from moto.backup.models import backup_backends

    if not (vault := backup_backends[account_id][region].vaults.get(name)):
        raise ServiceError("ResourceNotFoundException", "There is no such backup vault.")
    return vault
