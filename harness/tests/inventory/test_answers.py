"""Answers that AWS documents and the sandbox never gives, checked against the models and then played back."""

import pytest
from botocore.validate import validate_parameters

from lastrites.model.scope import Scope
from tests.support.inventory import Intercepted, blocking

FAR = "arn:aws:{}:eu-west-1:210987654321:{}"


def codes(tenant, **answers):
    """Each answer is given in the key's Region. A function decides by the request's parameters."""

    def answer(service, region, operation, parameters, proceed):
        if operation not in answers or region != tenant.key.region:
            return proceed(parameters)
        given = answers[operation](parameters) if callable(answers[operation]) else answers[operation]
        model = tenant.client(service).meta.service_model.operation_model(operation)
        validate_parameters(given, model.output_shape)
        return given | {"ResponseMetadata": {}}

    scope = Scope(name_prefixes=(tenant.name_prefix,))
    return {code for code, _ in blocking(tenant.inventory(scope, aws=Intercepted(tenant.aws, answer)))}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, set()),
        ({"DBInstanceStatus": "stopping"}, {"cached-data-key"}),
        ({"StorageEncryptionType": "sse-rds", "StorageEncrypted": False}, {"aws-key"}),
        ({"ReadReplicaDBInstanceIdentifiers": [FAR.format("rds", "db:replica")]}, {"unseen-copy"}),
    ],
)
def test_a_stopped_database(tenant, fields, expected):
    instance = {
        "DBInstanceIdentifier": tenant.own_name(),
        "DBInstanceArn": FAR.format("rds", "db:one"),
        "DBInstanceStatus": "stopped",
        "StorageEncrypted": True,
        "KmsKeyId": tenant.key_arn,
    }
    assert codes(tenant, DescribeDBInstances={"DBInstances": [instance | fields]}) == expected


def test_the_snapshots_of_aws_backup_are_asked_for(tenant):
    snapshot = {
        "DBSnapshotIdentifier": "awsbackup:job-1",
        "DBSnapshotArn": FAR.format("rds", "snapshot:awsbackup:job-1"),
        "DBInstanceIdentifier": tenant.own_name(),
        "SnapshotType": "awsbackup",
        "Status": "available",
        "Encrypted": False,
    }

    def snapshots(asked):
        return {"DBSnapshots": [snapshot] if asked.get("SnapshotType") == "awsbackup" else []}

    assert codes(tenant, DescribeDBSnapshots=snapshots) == {"unencrypted"}


@pytest.mark.parametrize(
    ("fields", "shares", "expected"),
    [
        ({}, [], set()),
        ({}, [{"Group": "all"}], {"shared"}),
        ({"AssociatedKmsKeys": [{"KmsKeyId": FAR.format("kms", "key/other")}]}, [], {"other-key"}),
    ],
)
def test_an_ebs_snapshot_under_the_key(tenant, fields, shares, expected):
    tags = [{"Key": "Name", "Value": tenant.own_name()}]
    snapshot = {"SnapshotId": "snap-1", "Encrypted": True, "KmsKeyId": tenant.key_arn, "Tags": tags}
    answers = {
        "DescribeSnapshots": {"Snapshots": [snapshot | fields]},
        "DescribeSnapshotAttribute": {"CreateVolumePermissions": shares},
    }
    assert codes(tenant, **answers) == expected


@pytest.mark.parametrize(
    "fields",
    [
        {"CrossAccountReplicas": [{"ReplicaSecretARN": FAR.format("secretsmanager", "secret:theirs")}]},
        {"CrossAccountPrimary": {"PrimarySecretARN": FAR.format("secretsmanager", "secret:theirs")}},
        {"PrimaryRegion": "eu-west-1"},
    ],
)
def test_a_secret_with_a_twin_out_of_sight(tenant, fields):
    secret = {"Name": tenant.own_name(), "SecretString": "1", "KmsKeyId": tenant.key_arn}
    tenant.client("secretsmanager").create_secret(**secret)
    assert codes(tenant, DescribeSecret=fields) == {"unseen-copy"}


@pytest.mark.parametrize(
    "replica",
    [
        {"RegionName": "eu-west-1"},
        {"RegionName": "us-east-1", "ReplicaArn": FAR.format("dynamodb", "table/t")},
    ],
)
def test_a_global_table_with_a_replica_out_of_sight(tenant, replica):
    table = {
        "TableName": (name := tenant.own_name()),
        "TableArn": str(tenant.key._replace(service="dynamodb", resource=f"table/{name}")),
        "SSEDescription": {"KMSMasterKeyArn": tenant.key_arn},
        "Replicas": [replica],
    }
    assert codes(tenant, ListTables={"TableNames": [name]}, DescribeTable={"Table": table}) == {"unseen-copy"}
