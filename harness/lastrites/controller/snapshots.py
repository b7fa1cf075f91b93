"""Looks up RDS snapshots, and holds the controller's table of RDS API names."""

from typing import Any, NamedTuple

from lastrites.model.values import Arn
from lastrites.target.aws import Aws, paged


class RdsKind(NamedTuple):
    """How the RDS API spells one kind of resource."""

    noun: str  # in parameters, replies and error codes: `{noun}Identifier`, `{noun}s`, `{noun}Arn`
    operation: str  # in calls and waiters: `describe_{operation}s`, `copy_{operation}`


# By the resource type in an ARN. The witness has a table of its own, since it shares no code with a subject.
RDS_KINDS = {
    "db": RdsKind("DBInstance", "db_instance"),
    "cluster": RdsKind("DBCluster", "db_cluster"),
    "snapshot": RdsKind("DBSnapshot", "db_snapshot"),
    "cluster-snapshot": RdsKind("DBClusterSnapshot", "db_cluster_snapshot"),
}
NO_SUCH_SNAPSHOT = ("DBSnapshotNotFound", "DBClusterSnapshotNotFoundFault")


def is_automated(arn: Arn) -> bool:
    """Returns whether the ARN is an automated snapshot's. Only RDS can put a colon in a snapshot's name."""
    return arn.service == "rds" and arn.resource.startswith(("snapshot:rds:", "cluster-snapshot:rds:"))


def describe_snapshot(aws: Aws, arn: str) -> Any:
    snapshot = Arn.parse(arn)
    kind, _, name = snapshot.resource.partition(":")
    noun, operation = RDS_KINDS[kind]
    describe = getattr(aws.client_for(arn), f"describe_{operation}s")
    (found,) = describe(**{f"{noun}Identifier": name})[f"{noun}s"]
    return found


def database_of(aws: Aws, arn: str) -> str | None:
    """Returns the ARN of the snapshot's database, or None if its instance is gone.

    An instance is found by its resource id, since a name can be changed or used again.
    """
    snapshot, place = describe_snapshot(aws, arn), Arn.parse(arn)
    if place.resource.startswith("cluster-"):
        return str(place._replace(resource=f"cluster:{snapshot['DBClusterIdentifier']}"))
    by_id = [{"Name": "dbi-resource-id", "Values": [snapshot["DbiResourceId"]]}]
    found = paged(aws.client_for(arn), "describe_db_instances", "DBInstances", Filters=by_id)
    return next((each["DBInstanceArn"] for each in found), None)
