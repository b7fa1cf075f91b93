"""Key policies with conditions."""

import json

from botocore.config import Config

from lastrites.target.aws import Aws

USE = ["kms:Encrypt", "kms:Decrypt", "kms:GenerateDataKey*", "kms:ReEncrypt*"]
SERVICES = ["s3.us-east-1.amazonaws.com", "rds.us-east-1.amazonaws.com"]
ONLY_VIA_SERVICES = {"StringEquals": {"kms:ViaService": SERVICES}}


def statement(effect, principal, condition=None, action=USE):
    said = {"Effect": effect, "Principal": {"AWS": principal}, "Action": action, "Resource": "*"}
    return said | ({"Condition": condition} if condition else {})


def administered_by(account_id):
    """The account may do everything with the key but use it."""
    return {"Effect": "Allow", "Principal": {"AWS": account_id}, "NotAction": USE, "Resource": "*"}


def set_policy(aws, key, *statements):
    policy = json.dumps({"Version": "2012-10-17", "Statement": statements})
    aws.client_for(key).put_key_policy(KeyId=key, Policy=policy)


def allow_only(aws, key, condition):
    account_id = key.split(":")[4]
    set_policy(aws, key, administered_by(account_id), statement("Allow", account_id, condition))


def deny(aws, key, condition, action=USE):
    everything = statement("Allow", key.split(":")[4], action="kms:*")
    set_policy(aws, key, everything, statement("Deny", "*", condition, action))


def workload(aws, role=None, session_name="app"):
    """A program other than lastrites, with the same credentials or in a session of its own."""
    keys = aws.keys
    if role:
        granted = aws.client("sts").assume_role(RoleArn=role, RoleSessionName=session_name)["Credentials"]
        keys = {
            "aws_access_key_id": granted["AccessKeyId"],
            "aws_secret_access_key": granted["SecretAccessKey"],
            "aws_session_token": granted["SessionToken"],
        }
    config = aws.config.merge(Config(user_agent_extra="workload"))
    return Aws(aws.session, endpoint_url=aws.endpoint_url, config=config, keys=keys)
