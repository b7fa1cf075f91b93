"""Issues the credentials of a team's controller: an AWS session and a Vault token, both for this run only."""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from lastrites.errors import UnavailableError, UsageError
from lastrites.evidence.run import Run
from lastrites.model.values import Arn
from lastrites.target.account import is_aws_itself
from lastrites.target.aws import AWS_ERRORS, describe_aws_error
from lastrites.target.base import Target, VaultAccess
from lastrites.target.disposable.journal import RUN_TAG
from lastrites.witness.keys import caller_and_time

SESSION_SECONDS = 3600  # the most that one role may ask of another
RENEWED_AFTER_SECONDS = 1200
KEY_DELETIONS = ("kms:ScheduleKeyDeletion", "kms:DisableKey", "kms:DeleteImportedKeyMaterial")
DELETIONS = ("s3:DeleteBucket", "rds:DeleteDBInstance", "rds:DeleteDBSnapshot", "rds:DeleteDBCluster*")


class RoleSessions:
    """Assumes the controller's role, and renews the session before it expires."""

    def __init__(self, target: Target, run: Run, role_arn: str | None) -> None:
        """Uses `role_arn` in an account. In the sandbox it ignores that, and creates a role."""
        self._target = target
        self._run = run
        self._role_arn = _sandbox_role(target) if target.kind == "sandbox" else str(role_arn)
        if Arn.parse(self._role_arn).account_id != target.account_id:
            raise UsageError(f"`controller.role_arn` is not in the drill's account, {target.account_id}")
        self._latest: tuple[float, dict[str, str]] | None = None

    def variables(self) -> dict[str, str]:
        """Returns the `AWS_*` variables of a current session."""
        if self._latest is None or time.time() - self._latest[0] > RENEWED_AFTER_SECONDS:
            self._latest = (time.time(), self._assume_role())
        return self._latest[1]

    def _assume_role(self) -> dict[str, str]:
        aws = self._target.aws
        try:
            granted = aws.client("sts").assume_role(
                RoleArn=self._role_arn,
                RoleSessionName=f"lastrites-{self._run.id}",
                DurationSeconds=SESSION_SECONDS,
                Policy=session_policy(Arn.parse(self._role_arn), self._run.id),
            )["Credentials"]
        except AWS_ERRORS as error:
            raise UnavailableError(
                f"{self._role_arn} could not be assumed: {describe_aws_error(error)}"
            ) from error
        self._run.keep_secret(granted["SecretAccessKey"])
        self._run.keep_secret(granted["SessionToken"])
        return {
            "AWS_ACCESS_KEY_ID": granted["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": granted["SecretAccessKey"],
            "AWS_SESSION_TOKEN": granted["SessionToken"],
            "AWS_REGION": aws.region,
            "AWS_DEFAULT_REGION": aws.region,
            # The target's endpoint may come from a variable or a profile, and the program gets neither.
            **({} if is_aws_itself(aws) else {"AWS_ENDPOINT_URL": aws.client("kms").meta.endpoint_url}),
        }


def session_policy(role: Arn, run_id: str) -> str:
    """Returns a policy that denies roles in other accounts, and deleting what no drill created."""
    own_roles = [f"arn:{role.partition}:iam::{role.account_id}:role/*"]
    tenants = [
        f"arn:{role.partition}:{place}:rehearsal-*" for place in ("s3::", "rds:*:*:db", "rds:*:*:snapshot")
    ]
    not_ours = {"StringNotEquals": {f"aws:ResourceTag/{RUN_TAG}": run_id}}
    statements = [
        {"Effect": "Allow", "Action": "*", "Resource": "*"},
        {"Effect": "Deny", "Action": "sts:AssumeRole", "NotResource": own_roles},
        {"Effect": "Deny", "Action": DELETIONS, "NotResource": tenants},
        {"Effect": "Deny", "Action": KEY_DELETIONS, "Resource": "*", "Condition": not_ours},
    ]
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def _sandbox_role(target: Target) -> str:
    trusted = {"AWS": caller_and_time(target.aws)[0]}
    statement = {"Effect": "Allow", "Principal": trusted, "Action": "sts:AssumeRole"}
    role = target.aws.client("iam").create_role(
        RoleName=_new_name(),
        AssumeRolePolicyDocument=json.dumps({"Version": "2012-10-17", "Statement": [statement]}),
    )
    return str(role["Role"]["Arn"])


@contextmanager
def vault_variables(vault: VaultAccess, mount: str, run: Run) -> Iterator[dict[str, str]]:
    """Yields the `VAULT_*` variables of a token for one mount, and revokes it afterwards.

    The token may do anything in that mount, so that a key which survives was spared by the controller and not
    by Vault.
    """
    client, policy = vault.client(), _new_name()
    rules = {"path": {f"{mount}/*": {"capabilities": ["create", "read", "update", "delete", "list"]}}}
    with ExitStack() as undo:
        client.sys.create_or_update_acl_policy(policy, json.dumps(rules))
        undo.callback(client.sys.delete_acl_policy, policy)
        granted = client.auth.token.create(
            policies=[policy], no_default_policy=True, renewable=False, ttl="4h"
        )["auth"]
        undo.callback(client.auth.token.revoke_accessor, granted["accessor"])
        run.keep_secret(granted["client_token"])
        namespace = {"VAULT_NAMESPACE": client.adapter.namespace} if client.adapter.namespace else {}
        yield {"VAULT_ADDR": vault.address, "VAULT_TOKEN": granted["client_token"], **namespace}


def _new_name() -> str:
    return f"lastrites-subject-{secrets.token_hex(6)}"
