"""Implements SimulatePrincipalPolicy, which moto lacks. It reads policies, but not their conditions.

Both inline and attached policies count.
"""

import json
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from moto.iam.models import iam_backends

from lastrites.model.key_policy import as_list
from lastrites.model.values import Arn
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply, ServiceError
from lastrites.target.sandbox.server.key_policy import statements
from lastrites.target.sandbox.server.registry import Proceed, corrects


@corrects("iam", "SimulatePrincipalPolicy")
def simulate(call: ApiCall, _: Proceed) -> HttpReply:
    held = list(_statements_of(call.params["PolicySourceArn"]))
    results = [
        {"EvalActionName": action, "EvalResourceName": on, "EvalDecision": _decision(held, action, on)}
        for action in call.params["ActionNames"]
        for on in call.params.get("ResourceArns") or ["*"]
    ]
    return call.reply({"EvaluationResults": results, "IsTruncated": False})


def _statements_of(principal_arn: str) -> Iterator[dict[str, Any]]:
    arn = Arn.parse(principal_arn)
    backend = iam_backends[arn.account_id][arn.partition]
    principals: list[Any] = [*backend.roles.values(), *backend.users.values()]
    if (principal := next((each for each in principals if each.arn == principal_arn), None)) is None:
        raise ServiceError("NoSuchEntity", "No such user or role.", 404)
    attached = (policy.document for policy in principal.managed_policies.values())
    for document in (*principal.policies.values(), *attached):
        yield from statements(document if isinstance(document, str) else json.dumps(document))


def _decision(held: list[dict[str, Any]], action: str, resource: str) -> str:
    effects = {
        each["Effect"]
        for each in held
        if _matches(action, each.get("Action", [])) and _matches(resource, each.get("Resource", []))
    }
    return "explicitDeny" if "Deny" in effects else "allowed" if effects else "implicitDeny"


def _matches(value: str, patterns: str | list[str]) -> bool:
    return any(fnmatchcase(value, each) for each in as_list(patterns))
