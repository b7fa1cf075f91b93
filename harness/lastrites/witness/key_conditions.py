"""Reads from a key's policy what a canary needs. No I/O.

The policy only suggests an encryption context, and KMS decides. A condition that cannot be evaluated here,
such as one on the network, is taken to go in our favour.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product

from lastrites.model import key_policy
from lastrites.model.key_policy import (
    CONTEXT_KEYS,
    CONTEXT_PAIR,
    VIA_SERVICE,
    Condition,
    Principal,
    Statement,
)
from lastrites.model.values import Arn

CANARY_OPERATIONS = ("Encrypt", "Decrypt")
FILLER = "lastrites"  # where a policy demands a pair, and leaves its value or even its name to us
MAX_CONTEXTS_WEIGHED = 2000
NOT_LITERAL = re.compile(r"[*?]|\$\{")


class KeyConditions:
    """What one key's policy says about one caller's use of it."""

    def __init__(self, key_arn: str, policy: str, caller_arn: str) -> None:
        """Raises ValueError if the policy cannot be parsed."""
        self._region = Arn.parse(key_arn).region
        self._caller = _principal(caller_arn, policy)
        self._statements = [
            statement
            for statement in key_policy.parse_statements(policy)
            if key_policy.names_caller(statement, self._caller)
            and any(key_policy.names_action(statement, operation) for operation in CANARY_OPERATIONS)
        ]
        self._conditions = [c for each in self._statements for c in key_policy.conditions_of(each)]

    @property
    def condition_keys(self) -> list[str]:
        return sorted({condition.key for condition in self._conditions})

    @property
    def context_keys(self) -> list[str]:
        """Returns the condition keys that are about the encryption context."""
        return [key for key in self.condition_keys if _is_about_context(key)]

    def allows(self, operation: str, context: Mapping[str, str] | None = None) -> bool:
        """Returns whether a direct call may be allowed: with this context, or with None for some context."""
        return bool(self._allowing(operation, context))

    @property
    def is_service_only(self) -> bool:
        """Returns whether a canary is ruled out only because a service would have to make the call."""
        named = (
            value for each in self._conditions if each.key.lower() == VIA_SERVICE for value in each.values
        )
        services = {*named, *(f"{name}.{self._region}.amazonaws.com" for name in ("s3", "rds"))}
        through_a_service = [
            operation
            for operation in CANARY_OPERATIONS
            if any(self._allowing(operation, None, service) for service in services)
        ]
        return "Decrypt" in through_a_service and not all(map(self.allows, through_a_service))

    def contexts(self, configured: Mapping[str, str]) -> list[dict[str, str]]:
        """Returns the contexts that the policy may accept, of its own literals and the configured pairs.

        Those that meet the most statements come first: a statement for the whole account leaves it to IAM.
        """
        options = {name: [value] for name, value in configured.items()}
        for name, value in sorted(self._demanded_pairs(), key=lambda pair: pair[1] == FILLER):
            options[name] = list(dict.fromkeys([*options.get(name, ()), value]))
        choices = product(*([*values, None] for values in options.values()))
        weighed: list[tuple[int, int, int, dict[str, str]]] = []
        for values in islice(choices, MAX_CONTEXTS_WEIGHED):
            context = {name: value for name, value in zip(options, values, strict=True) if value is not None}
            if all(met := [self._allowing(operation, context) for operation in CANARY_OPERATIONS]):
                weighed.append((-sum(met), len(context), len(weighed), context))
        return [context for *_, context in sorted(weighed)]

    def _demanded_pairs(self) -> Iterator[tuple[str, str]]:
        for statement in self._statements:
            is_deny = statement.get("Effect") == "Deny"
            for condition in key_policy.conditions_of(statement):
                is_wanted = condition.test != "Null" and condition.is_negated == is_deny
                literals = [
                    value for value in condition.values if is_wanted and not NOT_LITERAL.search(value)
                ]
                if condition.key.lower() == CONTEXT_KEYS:
                    yield from ((name, FILLER) for name in literals or [FILLER])
                elif condition.key.lower().startswith(CONTEXT_PAIR):
                    name = condition.key[len(CONTEXT_PAIR) :]
                    yield from ((name, value) for value in (*literals, FILLER))

    def _allowing(self, operation: str, context: Mapping[str, str] | None, service: str | None = None) -> int:
        """Counts the statements that may allow the call, and returns 0 if one is sure to deny it."""
        facts = key_policy.request_facts(self._caller, context, service)

        def holds(condition: Condition) -> bool | None:
            is_known = (
                context is not None if _is_about_context(condition.key) else condition.key.lower() in facts
            )
            if not is_known or any("${" in value for value in condition.values):
                return None
            try:
                return condition.holds(facts)
            except (NotImplementedError, ValueError):
                return None

        def answers(effect: str) -> Iterator[Sequence[bool | None]]:
            for statement in self._about(operation, effect):
                yield [holds(condition) for condition in key_policy.conditions_of(statement)]

        return 0 if any(map(all, answers("Deny"))) else sum(False not in each for each in answers("Allow"))

    def _about(self, operation: str, effect: str) -> Iterator[Statement]:
        return (
            s for s in self._statements if s.get("Effect") == effect and key_policy.names_action(s, operation)
        )


def _is_about_context(key: str) -> bool:
    return key.lower() == CONTEXT_KEYS or key.lower().startswith(CONTEXT_PAIR)


def _principal(caller_arn: str, policy: str) -> Principal:
    """Returns the caller as the policy names it. A session's ARN lacks its role's path."""
    caller = Arn.parse(caller_arn)
    if not caller.resource.startswith("assumed-role/"):
        return Principal(caller.account_id, caller_arn, caller_arn)
    roles, name = f"arn:{caller.partition}:iam::{caller.account_id}:role/", caller.resource.split("/")[1]
    named = re.search(rf'"({re.escape(roles)}([^"]*/)?{re.escape(name)})"', policy)
    return Principal(caller.account_id, caller_arn, named[1] if named else roles + name)
