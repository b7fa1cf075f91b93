"""Whether a bucket, database, snapshot or secret is still there, asked of its own service."""

from botocore.exceptions import ClientError

from lastrites.model.values import Arn
from lastrites.target.aws import Aws, error_code

GONE = ("404", "NoSuchBucket", "DBInstanceNotFound", "DBSnapshotNotFound", "ResourceNotFoundException")


def exists(aws: Aws, resource: str) -> bool:
    """Any answer but a plain yes or no is raised."""
    arn = Arn.parse(resource)
    kind, _, name = arn.resource.partition(":")
    try:
        if arn.service == "s3":
            aws.client("s3").head_bucket(Bucket=arn.resource)
        elif arn.service == "secretsmanager":
            aws.client("secretsmanager", arn.region).describe_secret(SecretId=resource)
        elif kind == "db":
            aws.client("rds", arn.region).describe_db_instances(DBInstanceIdentifier=name)
        else:
            aws.client("rds", arn.region).describe_db_snapshots(DBSnapshotIdentifier=name)
    except ClientError as error:
        if error_code(error) in GONE:
            return False
        raise
    return True
