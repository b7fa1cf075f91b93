"""Scans AWS Backup: recovery points, which are often under the vault's key, and copies in other accounts."""

from collections.abc import Iterator
from typing import Any

from lastrites.inventory.calls import Call
from lastrites.inventory.resources import AWS_KEY, Resource
from lastrites.inventory.scan import Scan, Service
from lastrites.model.values import Arn

VAULTS = Call("backup", "ListBackupVaults", "BackupVaultList")
POINTS = Call("backup", "ListRecoveryPointsByBackupVault", "RecoveryPoints")
COPY_JOBS = Call("backup", "ListCopyJobs", "CopyJobs")


def recovery_points(scan: Scan, region: str) -> Iterator[Resource]:
    """Yields each vault, followed by its recovery points."""
    for vault in scan.read.each(VAULTS, region):
        name, arn = vault["BackupVaultName"], vault["BackupVaultArn"]
        yield Resource(arn, "backup vault", region, keys=None, names=(name,), tags=_tags(scan, arn))
        with scan.reading(arn):
            for each in scan.read.each(POINTS, region, BackupVaultName=name):
                yield Resource(
                    each["RecoveryPointArn"],
                    "recovery point",
                    region,
                    _keys(each),
                    names=(each.get("ResourceName"),),
                    tags=_tags(scan, each["RecoveryPointArn"]),
                    made_from=(each.get("ResourceArn"), each.get("ParentRecoveryPointArn"), arn),
                )


def copies_in_other_accounts(scan: Scan, region: str) -> Iterator[Resource]:
    """Yields the copies sent to other accounts. Only their jobs show them, while AWS Backup lists those."""
    for each in scan.read.each(COPY_JOBS, region):
        vault = Arn.parse(each["DestinationBackupVaultArn"])
        if vault.account_id != scan.key.account_id and each["State"] != "FAILED":
            yield Resource(
                each.get("DestinationRecoveryPointArn") or str(vault),
                f"copy of a recovery point, in account {vault.account_id},",
                vault.region,
                (each.get("DestinationEncryptionKeyArn") or "the destination vault's key",),
                names=(each.get("ResourceName"),),
                made_from=(each.get("ResourceArn"), each.get("SourceRecoveryPointArn")),
            )


def _tags(scan: Scan, arn: str) -> dict[str, str]:
    """Returns the scope's tags if the Tagging API listed this ARN. AWS Backup lists no tags."""
    return scan.scope.tags if arn in scan.tagged else {}


def _keys(point: dict[str, Any]) -> tuple[str, ...] | None:
    if point.get("IsParent"):
        return None  # it only groups others
    if point.get("EncryptionKeyArn"):
        return (point["EncryptionKeyArn"],)
    return (AWS_KEY,) if point.get("IsEncrypted") else ()


SERVICE = Service(
    types=("backup:backup-vault", "backup:recovery-point"),
    listings=(recovery_points, copies_in_other_accounts),
)
