"""Adds EBS snapshot locks, which moto lacks. A locked snapshot cannot be deleted."""

from collections import defaultdict
from datetime import timedelta
from typing import Any

from lastrites.target.sandbox.server.calls import ApiCall, HttpReply, ServiceError
from lastrites.target.sandbox.server.registry import Proceed, corrects
from lastrites.target.sandbox.server.state import clock, without_zone

_locks: dict[tuple[str, str], dict[str, dict[str, Any]]] = defaultdict(dict)  # by account and Region


@corrects("ec2", "LockSnapshot")
def lock(call: ApiCall, _: Proceed) -> HttpReply:
    name, date = call.params["SnapshotId"], call.params.get("ExpirationDate")
    until = without_zone(date) if date else clock.now() + timedelta(days=call.params["LockDuration"])
    made = {"SnapshotId": name, "LockState": call.params["LockMode"], "LockExpiresOn": until}
    _locks[call.caller.account_id, call.region][name] = made
    return call.reply(made)


@corrects("ec2", "DescribeLockedSnapshots")
def describe(call: ApiCall, _: Proceed) -> HttpReply:
    return call.reply({"Snapshots": _current(call)})


@corrects("ec2", "DeleteSnapshot")
def refuse_if_locked(call: ApiCall, proceed: Proceed) -> HttpReply:
    locked = [each["SnapshotId"] for each in _current(call) if each["LockState"] != "expired"]
    if call.params["SnapshotId"] in locked:
        raise ServiceError("SnapshotLocked", "The snapshot is locked.")
    return proceed()


def _current(call: ApiCall) -> list[dict[str, Any]]:
    return [
        each if each["LockExpiresOn"] > clock.now() else each | {"LockState": "expired"}
        for each in _locks[call.caller.account_id, call.region].values()
    ]
