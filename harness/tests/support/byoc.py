"""Gives an office's tenant the shapes of real ones: more keys, more accounts, the customer's own key."""

import json
import secrets
import shlex

from lastrites.model.values import Arn
from tests.support.people import environment_of
from tests.support.sandbox import new_bucket, new_key

EXTERNAL_ID = "an-external-id-0f3a9c"


def new_account(controls):
    account_id = f"{secrets.randbelow(10**12):012d}"
    return account_id, controls.root_of(account_id)


def new_role(aws, trusted_account_id, external_id=None, name="vendor"):
    statement = {"Effect": "Allow", "Action": "sts:AssumeRole"}
    statement["Principal"] = {"AWS": f"arn:aws:iam::{trusted_account_id}:root"}
    if external_id:
        statement["Condition"] = {"StringEquals": {"sts:ExternalId": external_id}}
    trust = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    return aws.client("iam").create_role(RoleName=name, AssumeRolePolicyDocument=trust)["Role"]["Arn"]


def add_key(office, aws=None):
    """Makes one more key of the tenant's, and names it in the file."""
    key = new_key(aws or office.aws, Tags=[{"TagKey": "tenant", "TagValue": office.name}])
    named = office.tenant["key"]
    office.save(key=[*([named] if isinstance(named, str) else named), key])
    return key


def run_from_our_own_accounts(office, controls):
    """Moves the people and the store to an ops account, and the evidence to a third. Returns the first."""
    (office.ops_id, ops), (_, audit) = new_account(controls), new_account(controls)
    office.env |= environment_of(ops)
    office.store, office.worm = new_bucket(ops), new_bucket(audit, ObjectLockEnabledForBucket=True)
    office.config["evidence"] |= {"bucket": office.worm, "role_arn": new_role(audit, office.ops_id)}
    role = new_role(office.aws, office.ops_id, EXTERNAL_ID)
    office.save(store={"bucket": office.store}, role_arn=role, external_id=EXTERNAL_ID)
    return ops


def add_recovery_account(office, controls):
    """Names a second account of the tenant's in the file, and returns its id and its root."""
    account_id, aws = new_account(controls)
    role = new_role(aws, getattr(office, "ops_id", office.account_id), EXTERNAL_ID)
    office.save(accounts=[{"account_id": account_id, "role_arn": role, "external_id": EXTERNAL_ID}])
    return account_id, aws


def revoke_role(aws):
    aws.client("iam").delete_role(RoleName="vendor")


def customers_commands(text):
    """Returns each `aws kms` command in what lastrites has printed or written."""
    commands = (part.partition("aws kms ")[2] for line in text.splitlines() for part in line.split("&&"))
    return [shlex.split(command) for command in commands if command]


def run_as_customer(controls, commands):
    for operation, _, region, _, key, *window in commands:
        kms = controls.root_of(Arn.parse(key).account_id).client("kms", region)
        days = {"PendingWindowInDays": int(window[1])} if window else {}
        getattr(kms, operation.replace("-", "_"))(KeyId=key, **days)
