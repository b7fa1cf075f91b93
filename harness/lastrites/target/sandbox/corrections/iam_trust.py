"""Binds a trust policy to principals that exist, and not to later ones of the same name."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from moto.iam.models import iam_backends

from lastrites.model.key_policy import as_list
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply, ServiceError
from lastrites.target.sandbox.server.registry import Proceed, corrects

_ENTITY = re.compile(r"arn:aws:iam::([0-9]{12}):(role|user)/.+")
_ACCOUNT = re.compile(r"\*|[0-9]{12}|arn:aws:iam::[0-9]{12}:root|arn:aws:sts::[0-9]{12}:[^*]+")


def find_entity(arn: str) -> Any:
    """Returns moto's role or user with that ARN, or None."""
    named = _ENTITY.fullmatch(arn)
    if not named:
        return None
    backend = iam_backends[named[1]]["aws"]
    entities: Any = backend.roles if named[2] == "role" else backend.users
    return next((entity for entity in entities.values() if entity.arn == arn), None)


def trust_statements(document: Any) -> list[dict[str, Any]]:
    return as_list(document["Statement"])


def _principal_lists(document: Any) -> Iterator[list[str]]:
    """Yields each statement's list of AWS principals. Changing a list changes the document."""
    for statement in trust_statements(document):
        principal = statement.get("Principal")
        if isinstance(principal, dict) and "AWS" in principal:
            if isinstance(principal["AWS"], str):
                principal["AWS"] = [principal["AWS"]]
            yield principal["AWS"]


@corrects("iam", "CreateRole", "UpdateAssumeRolePolicy")
def refuse_unknown_principals(call: ApiCall, proceed: Proceed) -> HttpReply:
    text = call.params.get("AssumeRolePolicyDocument") or call.params.get("PolicyDocument") or ""
    try:
        named = [name for names in _principal_lists(msgspec.json.decode(text)) for name in names]
    except (msgspec.DecodeError, KeyError, TypeError, AttributeError) as error:
        raise ServiceError("MalformedPolicyDocument", "This is not a trust policy.") from error
    for name in named:
        if not _ACCOUNT.fullmatch(name) and not find_entity(name):
            raise ServiceError("MalformedPolicyDocument", f"Invalid principal in policy: {name}")
    return proceed()


@corrects("iam", "DeleteRole", "DeleteUser")
def replace_deleted_principal(call: ApiCall, proceed: Proceed) -> HttpReply:
    """Replaces a deleted principal's ARN with its unique id in every trust policy, as IAM does."""
    backend = iam_backends[call.caller.account_id]["aws"]
    is_role = call.operation == "DeleteRole"
    gone: Any = (
        backend.get_role(call.params["RoleName"]) if is_role else backend.get_user(call.params["UserName"])
    )
    reply = proceed()
    if reply.ok:
        for account in iam_backends.values():
            for role in account["aws"].roles.values():
                if gone.name in role.assume_role_policy_document:
                    _replace_principal(role, gone.arn, gone.id)
    return reply


def _replace_principal(role: Any, arn: str, unique_id: str) -> None:
    document = msgspec.json.decode(role.assume_role_policy_document)
    for names in _principal_lists(document):
        if arn in names:
            names[:] = [unique_id if name == arn else name for name in names]
            role.assume_role_policy_document = msgspec.json.encode(document).decode()
