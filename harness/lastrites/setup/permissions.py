"""Asks IAM and Vault what the credentials may do, without doing any of it."""

from collections.abc import Iterator
from typing import Any

from lastrites.model.values import Arn
from lastrites.setup.policies import LENDING_POLICY, VAULT_POLICY, Statement, drill_statements
from lastrites.target.aws import Aws, paged

SAMPLE = "doctor"


def missing_actions(aws: Aws, caller: Arn) -> list[str]:
    """Lists the actions that the drills need and IAM's simulator does not allow to the caller.

    An account's root needs no policy, and the simulator does not take it.
    """
    if caller.resource == "root":
        return []
    iam, principal = aws.client("iam"), str(caller)
    if caller.resource.startswith("assumed-role/"):  # which leaves out the role's path
        principal = iam.get_role(RoleName=caller.resource.split("/")[1])["Role"]["Arn"]
    statements = drill_statements(caller.account_id, aws.region)
    return sorted(
        {
            action
            for each in statements
            for action in each["Action"]
            if not any(_allows(iam, principal, action, resource, each) for resource in each["Resource"])
        }
    )


def _allows(iam: Any, principal: str, action: str, resource: str, statement: Statement) -> bool:
    """Returns whether the simulator allows the action on the resource.

    It asks about one action at a time, since IAM refuses a batch whose actions need different context keys.
    """
    results = paged(
        iam,
        "simulate_principal_policy",
        "EvaluationResults",
        PolicySourceArn=principal,
        ActionNames=[action],
        ResourceArns=[resource if resource == "*" else resource.replace("*", SAMPLE)],
        ContextEntries=[
            {"ContextKeyName": name, "ContextKeyValues": [value], "ContextKeyType": "string"}
            for test in statement.get("Condition", {}).values()
            for name, value in test.items()
        ],
    )
    return {result["EvalDecision"] for result in results} == {"allowed"}


def missing_capabilities(vault: Any, *, lends: bool) -> Iterator[str]:
    """Yields each Vault capability that the token lacks. `lends` adds those for a team's own controller."""
    for pattern, needed in {**VAULT_POLICY, **(LENDING_POLICY if lends else {})}.items():
        path = pattern.replace("*", SAMPLE if pattern.startswith("sys/") else f"{SAMPLE}/keys/{SAMPLE}")
        granted = vault.sys.get_capabilities([path])["data"][path]
        yield from (
            f"{each} on {pattern}" for each in needed if each not in granted and "root" not in granted
        )
