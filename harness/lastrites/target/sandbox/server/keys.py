"""Finding a KMS key and deciding whether it may be used. KMS asks, and so do the services built on it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from moto.kms.models import kms_backends

from lastrites.model.values import Arn
from lastrites.target.sandbox.server import key_policy, trail
from lastrites.target.sandbox.server.calls import ApiCall, ServiceError
from lastrites.target.sandbox.server.registry import load_corrections
from lastrites.target.sandbox.server.state import clock

Key = Any  # moto's record of a key, which the corrections extend

# Each key's changes of state that have yet to spread: until when, and what is seen until then.
_lagging: dict[str, list[tuple[datetime, str]]] = {}


def keys_in(account_id: str, region: str) -> dict[str, Key]:
    return kms_backends[account_id][region].keys


def find(call: ApiCall, reference: str, region: str | None = None) -> Key:
    """By id, alias, or the ARN of either. An alias is looked up in the caller's account."""
    account_id, region, name = call.caller.account_id, region or call.region, reference
    if reference.startswith("arn:"):
        arn = Arn(*[*reference.split(":", 5), *[""] * 5][1:6])
        if arn.service != "kms" or arn.region != region:
            raise ServiceError("NotFoundException", f"Invalid arn {arn.region}")
        account_id, name = arn.account_id, arn.resource.removeprefix("key/")
    key = _by_alias(account_id, region, name) if name.startswith("alias/") else None
    if key := key or keys_in(account_id, region).get(name):
        return key
    if account_id != call.caller.account_id:
        raise unknown_or_denied()
    raise ServiceError("NotFoundException", f"'{reference}' does not exist")


def unknown_or_denied() -> ServiceError:
    """AWS does not say which, so a deleted key looks just like a missing permission."""
    return ServiceError("AccessDeniedException", "The key does not exist here, or you may not use it.")


def authorize(call: ApiCall, key: Key, operation: str, facts: Mapping[str, str] | None = None) -> None:
    found = set(key_policy.effects(key.policy, call.caller, operation, facts or {}))
    if "Deny" in found or (key.account_id != call.caller.account_id and "Allow" not in found):
        raise unknown_or_denied()


def set_state(key: Key, state: str) -> None:
    if clock.propagation_delay:
        _lagging.setdefault(key.arn, []).append((clock.now() + clock.propagation_delay, key.key_state))
    else:
        _lagging.pop(key.arn, None)
    key.key_state = state
    key.enabled = state == "Enabled"


def require_usable(key: Key) -> None:
    now = clock.now()
    state = next((old for until, old in _lagging.get(key.arn, ()) if now < until), key.key_state)
    if state == "Disabled":
        raise ServiceError("DisabledException", f"{key.arn} is disabled.")
    if state != "Enabled":
        raise invalid_state(key, state)


def invalid_state(key: Key, state: str | None = None) -> ServiceError:
    return ServiceError("KMSInvalidStateException", f"{key.arn} is in the state {state or key.key_state}.")


def resource(key: Key) -> dict[str, str]:
    return {"accountId": key.account_id, "type": "AWS::KMS::Key", "ARN": key.arn}


def log_by_aws(key: Key, name: str, time: datetime) -> None:
    """An event with no caller and no request: only `resources` names the key."""
    fields = {
        "eventType": "AwsServiceEvent",
        "userIdentity": {"accountId": key.account_id, "invokedBy": "AWS Internal"},
        "sourceIPAddress": "AWS Internal",
        "userAgent": "AWS Internal",
        "resources": [resource(key)],
    }
    trail.log(key.account_id, key.region, "kms", name, time, **fields)


def use_for(call: ApiCall, reference: str, operation: str, region: str | None = None) -> Key:
    """Another service uses the key on its caller's behalf, which CloudTrail records as a KMS call."""
    source = f"{call.service}.amazonaws.com"
    logged: dict[str, Any] = {
        "userIdentity": trail.user_identity(call.caller) | {"invokedBy": source},
        "sourceIPAddress": source,
        "userAgent": source,
        "awsRegion": (region := region or call.region),
    }
    load_corrections("kms")
    try:
        key = find(call, reference, region)
        logged["resources"] = [resource(key)]
        authorize(call, key, operation, {"kms:viaservice": f"{call.service}.{region}.amazonaws.com"})
        require_usable(key)
    except ServiceError as error:
        trail.log_for(call, "kms", operation, error.code, logged)
        raise
    trail.log_for(call, "kms", operation, None, logged)
    return key


def _by_alias(account_id: str, region: str, alias: str) -> Key | None:
    backend = kms_backends[account_id][region]
    key = next((key for key in backend.keys.values() if alias in key.aliases), None)
    if not key and alias.startswith("alias/aws/"):  # AWS makes its own keys on first use
        key = backend.create_key(
            None, "ENCRYPT_DECRYPT", "SYMMETRIC_DEFAULT", f"Default key for {alias}", None
        )
        key.key_manager = "AWS"
        backend.create_alias(key.id, alias)
    return key
