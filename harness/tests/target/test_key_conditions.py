import json
from base64 import b64encode

import pytest
from botocore.exceptions import ClientError

from lastrites.target.aws import error_code
from tests.support.key_policies import ONLY_VIA_SERVICES, allow_only, deny
from tests.support.sandbox import refused

PAIR, NAMES = "kms:EncryptionContext:tenant", "kms:EncryptionContextKeys"
CONTEXTS = {
    "none": {},
    "acme": {"tenant": "acme"},
    "other": {"tenant": "other"},
    "capital": {"Tenant": "acme"},
    "more": {"tenant": "acme", "app": "x"},
}


def may_decrypt(kms, key, context):
    with pytest.raises(ClientError) as caught:
        kms.decrypt(KeyId=key, EncryptionContext=context, DryRun=True, DryRunModifiers=["IGNORE_CIPHERTEXT"])
    return {"DryRunOperationException": True, "AccessDeniedException": False}[error_code(caught.value)]


@pytest.mark.parametrize(
    ("restrict", "condition", "accepted"),
    [
        (allow_only, {"StringEquals": {PAIR: "acme"}}, "acme capital more"),
        (allow_only, {"StringLike": {PAIR: "o*"}}, "other"),
        (allow_only, {"StringEqualsIfExists": {PAIR: "other"}}, "none other"),
        (allow_only, {"ForAnyValue:StringEquals": {NAMES: "tenant"}}, "acme other more"),
        (allow_only, {"ForAllValues:StringEquals": {NAMES: "tenant"}}, "none acme other"),
        (deny, {"StringNotEquals": {PAIR: "acme"}}, "acme capital more"),
        (deny, {"Null": {NAMES: True}}, "acme other capital more"),
        (deny, {"ForAnyValue:StringNotEquals": {NAMES: "tenant"}}, "none acme other"),
    ],
)
def test_conditions_on_the_encryption_context(aws, kms, key, restrict, condition, accepted):
    restrict(aws, key, condition)
    assert [name for name, context in CONTEXTS.items() if may_decrypt(kms, key, context)] == accepted.split()


def new_database(aws, key, name):
    aws.client("rds").create_db_instance(
        DBInstanceIdentifier=name,
        DBInstanceClass="db.t3.micro",
        Engine="postgres",
        StorageEncrypted=True,
        KmsKeyId=key,
    )


def test_via_service_lets_only_the_named_services_use_the_key(aws, kms, key, bucket):
    s3, under_key = aws.client("s3"), {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": key}
    allow_only(aws, key, ONLY_VIA_SERVICES)
    s3.put_object(Bucket=bucket, Key="a", Body=b"rows", **under_key)
    new_database(aws, key, "first")
    assert not may_decrypt(kms, key, {})

    deny(aws, key, {"StringNotEquals": {"kms:ViaService": "s3.us-east-1.amazonaws.com"}})
    assert s3.get_object(Bucket=bucket, Key="a")["Body"].read() == b"rows"
    assert not may_decrypt(kms, key, {})
    with refused("KMSKeyNotAccessibleFault"):
        new_database(aws, key, "second")


def test_s3_and_rds_pass_their_contexts_to_the_policy(aws, key, bucket):
    s3, under_key = aws.client("s3"), {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": key}
    allow_only(aws, key, {"StringEquals": {PAIR: "acme"}})
    with refused("AccessDenied"):
        s3.put_object(Bucket=bucket, Key="a", **under_key)
    context = b64encode(json.dumps(CONTEXTS["acme"]).encode()).decode()
    s3.put_object(Bucket=bucket, Key="a", Body=b"rows", SSEKMSEncryptionContext=context, **under_key)
    assert s3.get_object(Bucket=bucket, Key="a")["Body"].read() == b"rows"

    allow_only(aws, key, {"StringEquals": {"kms:EncryptionContext:aws:s3:arn": f"arn:aws:s3:::{bucket}"}})
    s3.put_object(Bucket=bucket, Key="b", BucketKeyEnabled=True, **under_key)
    with refused("AccessDenied"):
        s3.get_object(Bucket=bucket, Key="a")

    allow_only(aws, key, {"ForAnyValue:StringEquals": {NAMES: "aws:rds:db-id"}})
    new_database(aws, key, "first")
