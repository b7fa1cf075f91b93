"""Finds the ARNs of all that goes with a resource, since the register's gate knows data only by ARN.

No I/O. The Rego gate refuses a deletion whose data cannot be named here.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from lastrites.model.tenant import Tenant
from lastrites.model.values import Arn

# The types that the inventory scans, and whose ARN has another name than `arn`.
ARN_ATTRIBUTES = {
    "aws_db_cluster_snapshot": "db_cluster_snapshot_arn",
    "aws_db_snapshot": "db_snapshot_arn",
    "aws_db_snapshot_copy": "db_snapshot_arn",
    "aws_docdb_cluster_snapshot": "db_cluster_snapshot_arn",
    "aws_neptune_cluster_snapshot": "db_cluster_snapshot_arn",
    "aws_rds_cluster_snapshot_copy": "db_cluster_snapshot_arn",
    "awscc_backup_backup_vault": "backup_vault_arn",
    "awscc_rds_db_cluster": "db_cluster_arn",
    "awscc_rds_db_instance": "db_instance_arn",
    "awscc_secretsmanager_secret": "id",
    "AWS::Backup::BackupVault": "BackupVaultArn",
    "AWS::RDS::DBCluster": "DBClusterArn",
    "AWS::RDS::DBInstance": "DBInstanceArn",
    "AWS::SecretsManager::Secret": "id",
}
# Their `arn` is that of what they point to, as the Rego gate's `pointer_types` also says.
POINTER_TYPES = ("aws_cloudwatch_event_target", "aws_lakeformation_resource")
VOLUMES_WITHOUT_ARN = ("awscc_ec2_volume", "AWS::EC2::Volume")
REGION_OF_ZONE = re.compile(r"[a-z]{2,4}(-[a-z]+)+-[0-9]+")

Attributes = Mapping[str, Any]


def own_arn(kind: str, attributes: Attributes, tenant: Tenant) -> str:
    """Returns a resource's ARN, or an empty string."""
    if kind in POINTER_TYPES:
        return ""
    if kind in VOLUMES_WITHOUT_ARN and attributes.get("id"):
        return str(_place(attributes, tenant)._replace(resource=f"volume/{attributes['id']}"))
    names = (ARN_ATTRIBUTES.get(kind, "arn"), "arn", "Arn")
    return str(next(filter(None, map(attributes.get, names)), ""))


def arns_deleted_with(kind: str, attributes: Attributes, tenant: Tenant) -> list[str]:
    """Lists the volumes, snapshots and replicas that AWS or the provider deletes along with a resource."""
    own = own_arn(kind, attributes, tenant)
    place = Arn.parse(own) if re.match(r"arn:([^:]*:){4}", own) else _place(attributes, tenant)
    found = []
    for device in _blocks(attributes, "root_block_device", "ebs_block_device"):
        if device.get("volume_id") and device.get("delete_on_termination") is not False:
            found.append(place._replace(resource=f"volume/{device['volume_id']}"))
        if device.get("snapshot_id") and attributes.get("manage_ebs_snapshots"):
            found.append(place._replace(resource=f"snapshot/{device['snapshot_id']}"))
    if place.service in ("dynamodb", "secretsmanager"):
        for replica in _blocks(attributes, "replica", "replicas", "replica_regions"):
            region = replica.get("region_name") or replica.get("region")
            found.append(place._replace(region=region or place.region))
    return sorted(set(map(str, found)) - {own})


def _blocks(attributes: Attributes, *names: str) -> Iterator[Attributes]:
    """Yields the nested blocks with these names, which Cloud Control spells in CamelCase."""
    wanted = {name.replace("_", "") for name in names}
    for name, blocks in attributes.items():
        if name.replace("_", "").lower() in wanted and isinstance(blocks, list):
            for block in blocks:
                if isinstance(block, dict):
                    yield {key.lower(): value for key, value in block.items()}


def _place(attributes: Attributes, tenant: Tenant) -> Arn:
    """Returns where an EC2 resource with no ARN is. Its id is unique, so an unknown account is left empty."""
    home = Arn.parse(tenant.key_arn)
    zone = REGION_OF_ZONE.match(
        str(attributes.get("availability_zone") or attributes.get("AvailabilityZone"))
    )
    account_id = tenant.account_id if len(tenant.account_ids) == 1 else ""
    return Arn(home.partition, "ec2", zone[0] if zone else home.region, account_id, "")
