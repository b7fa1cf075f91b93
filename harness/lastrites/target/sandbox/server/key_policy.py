"""Evaluates a KMS key policy. Identity policies are not evaluated, so a key's own account needs no Allow."""

import operator
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from lastrites.target.sandbox.server.calls import ServiceError
from lastrites.target.sandbox.server.identity import Caller


def _numeric(compare: Callable[[float, float], bool]) -> Callable[[str, str], bool]:
    return lambda actual, wanted: compare(float(actual), float(wanted))


COMPARISONS: dict[str, Callable[[str, str], bool]] = {
    "StringEquals": operator.eq,
    "StringLike": fnmatchcase,
    "ArnEquals": fnmatchcase,
    "ArnLike": fnmatchcase,
    "Bool": lambda actual, wanted: actual == wanted.lower(),
    "NumericEquals": _numeric(operator.eq),
    "NumericLessThan": _numeric(operator.lt),
    "NumericLessThanEquals": _numeric(operator.le),
    "NumericGreaterThan": _numeric(operator.gt),
    "NumericGreaterThanEquals": _numeric(operator.ge),
}


def statements(policy: str) -> list[dict[str, Any]]:
    """Parses a policy into its statements, or raises MalformedPolicyDocumentException."""
    try:
        document = msgspec.json.decode(policy, type=dict[str, Any])
        return msgspec.convert(as_list(document.get("Statement")), list[dict[str, Any]])
    except msgspec.MsgspecError as error:
        raise ServiceError("MalformedPolicyDocumentException", f"Not a key policy: {error}") from error


def effects(policy: str, caller: Caller, operation: str, facts: Mapping[str, str]) -> Iterator[str]:
    """Yields the Effect of each statement that applies. `facts` holds condition keys, in lower case."""
    known = {
        "aws:principalarn": caller.principal_arn,
        "aws:principalaccount": caller.account_id,
        "kms:calleraccount": caller.account_id,
        "aws:securetransport": "true",
        **facts,
    }

    def is_action(actions: Any) -> bool:
        return any(fnmatchcase(f"kms:{operation}".lower(), action.lower()) for action in as_list(actions))

    for statement in statements(policy):
        if _covers(statement, "Action", is_action) and names_caller(statement, caller):
            conditions = statement.get("Condition", {}).items()
            if all(
                _condition_holds(test, known.get(key.lower()), on[key])
                for test, on in conditions
                for key in on
            ):
                yield statement.get("Effect", "")


def names_caller(statement: dict[str, Any], caller: Caller) -> bool:
    """Returns whether the statement's Principal or NotPrincipal covers the caller."""
    known_as = {
        "*",
        caller.account_id,
        f"arn:aws:iam::{caller.account_id}:root",
        caller.arn,
        caller.principal_arn,
    }

    def is_caller(principal: Any) -> bool:
        return not known_as.isdisjoint(
            as_list(principal.get("AWS") if isinstance(principal, dict) else principal)
        )

    return _covers(statement, "Principal", is_caller)


def as_list(value: Any) -> list[Any]:
    """Wraps a single value in a list, since a policy may give one item wherever it takes a list."""
    return value if isinstance(value, list) else [value]


def _covers(statement: dict[str, Any], element: str, matches: Callable[[Any], bool]) -> bool:
    if element in statement:
        return matches(statement[element])
    return f"Not{element}" in statement and not matches(statement[f"Not{element}"])


def _condition_holds(test: str, actual: str | None, wanted: Any) -> bool:
    if test == "Null":
        return str(actual is None).lower() in (str(value).lower() for value in as_list(wanted))
    compare = COMPARISONS.get(test.removesuffix("IfExists").replace("Not", ""))
    if not compare:
        raise NotImplementedError(f"the condition operator {test}")
    if actual is None:
        return "Not" in test or test.endswith("IfExists")
    return any(compare(actual, str(value)) for value in as_list(wanted)) != ("Not" in test)
