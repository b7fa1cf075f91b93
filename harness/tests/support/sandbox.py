"""Short ways to make things in the sandbox, and to say how a call must fail."""

import json
import secrets
from contextlib import contextmanager

import pytest
from botocore.exceptions import ClientError

from lastrites.target.aws import create_bucket, error_code


@contextmanager
def refused(code, status=None):
    with pytest.raises(ClientError) as caught:
        yield
    assert error_code(caught.value) == code, caught.value
    assert status in (None, caught.value.response["ResponseMetadata"]["HTTPStatusCode"])


def new_key(aws, region=None, **options):
    return aws.client("kms", region).create_key(**options)["KeyMetadata"]["Arn"]


def new_bucket(aws, region="us-east-1", **options):
    name = f"test-{secrets.token_hex(6)}"
    create_bucket(aws.client("s3", region), name, **options)
    return name


def new_session(aws, account_id):
    """Credentials of a new role, and its ARN."""
    trust = (
        '{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", '
        f'"Principal": {{"AWS": "arn:aws:iam::{account_id}:root"}}}}]}}'
    )
    role = aws.client("iam").create_role(RoleName=f"r{secrets.token_hex(4)}", AssumeRolePolicyDocument=trust)
    return aws.assume(role["Role"]["Arn"]), role["Role"]["Arn"]


def open_to(owner, bucket, account_id):
    """Lets another account use the bucket, and returns its name."""
    resources = [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"]
    principal = {"AWS": f"arn:aws:iam::{account_id}:root"}
    statement = {"Effect": "Allow", "Principal": principal, "Action": "s3:*", "Resource": resources}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    owner.client("s3").put_bucket_policy(Bucket=bucket, Policy=policy)
    return bucket
