"""Makes AssumeRole evaluate the role's trust policy. The caller's own policies are not evaluated."""

from fnmatch import fnmatchcase
from typing import Any

import msgspec

from lastrites.model.key_policy import as_list
from lastrites.target.sandbox.corrections.iam_trust import find_entity, trust_statements
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply, ServiceError
from lastrites.target.sandbox.server.key_policy import effects
from lastrites.target.sandbox.server.registry import Proceed, control, corrects

_suspended: set[str] = set()


@control("sts/suspend")
def suspend(account_id: str, suspended: bool = True) -> None:
    (_suspended.add if suspended else _suspended.discard)(account_id)


@corrects("sts", "AssumeRole")
def evaluate_trust(call: ApiCall, proceed: Proceed) -> HttpReply:
    arn = call.params["RoleArn"]
    role = find_entity(arn) if ":role/" in arn else None
    if role is None or _suspended & {role.account_id, call.caller.account_id} or not _trusts(role, call):
        # One answer for every cause, so that nobody can learn which roles exist.
        message = f"User: {call.caller.arn} is not authorized to perform: sts:AssumeRole on resource: {arn}"
        raise ServiceError("AccessDenied", message, 403)
    return proceed()


def _trusts(role: Any, call: ApiCall) -> bool:
    given = {f"sts:{name.lower()}": call.params.get(name) for name in ("ExternalId", "RoleSessionName")}
    facts = {key: value for key, value in given.items() if value}
    statements = trust_statements(msgspec.json.decode(role.assume_role_policy_document))
    # Principals and conditions are read as in a key policy. Only the action is matched here.
    relevant = [statement | {"Action": "*"} for statement in statements if _covers_assuming(statement)]
    policy = msgspec.json.encode({"Statement": relevant}).decode()
    return set(effects(policy, call.caller, call.operation, facts)) == {"Allow"}


def _covers_assuming(statement: dict[str, Any]) -> bool:
    actions = as_list(statement.get("Action", []))
    return any(fnmatchcase("sts:assumerole", action.lower()) for action in actions)
