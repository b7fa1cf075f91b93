"""Corrects EBS: a snapshot inherits its key, a copy has no volume id, and the Recycle Bin keeps deletions."""

from collections import defaultdict
from copy import copy
from typing import Any

from lastrites.target.sandbox.server import keys
from lastrites.target.sandbox.server.backends import backend_in_use, empty_until_used
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply
from lastrites.target.sandbox.server.registry import Proceed, corrects

# By account, Region and resource type: the tags of each Recycle Bin rule, and what the rules have kept.
rules: dict[tuple[str, str, str], list[dict[str, str]]] = defaultdict(list)
_binned: dict[tuple[str, str, str], list[dict[str, Any]]] = defaultdict(list)

empty_until_used("ec2", DescribeVolumes="Volumes", DescribeSnapshots="Snapshots")


@corrects("ec2", "CreateVolume")
def create_volume(call: ApiCall, proceed: Proceed) -> HttpReply:
    named, reply = _named_key(call), proceed()
    if reply.ok:
        volume, source = (
            _newest(call, "volumes"),
            _resources(call, "snapshots").get(call.params.get("SnapshotId")),
        )
        volume.kms_key_id = named or (source and source.kms_key_id) or volume.kms_key_id
    return reply


@corrects("ec2", "CreateSnapshot", "CreateSnapshots")
def inherit_volume_key(call: ApiCall, proceed: Proceed) -> HttpReply:
    before, reply = set(_resources(call, "snapshots")), proceed()
    for name, snapshot in _resources(call, "snapshots").items():
        if name not in before:
            snapshot.kms_key_id = snapshot.volume.kms_key_id
    return reply


@corrects("ec2", "CopySnapshot")
def copy_snapshot(call: ApiCall, proceed: Proceed) -> HttpReply:
    named, reply = _named_key(call), proceed()
    if reply.ok:
        made, region = _newest(call, "snapshots"), call.params["SourceRegion"]
        source = _resources(call, "snapshots", region)[call.params["SourceSnapshotId"]]
        made.volume = copy(made.volume)
        made.volume.id = "vol-ffffffff"
        if made.encrypted and not named:
            default = source.kms_key_id if region == call.region else "alias/aws/ebs"
            named = keys.use_for(call, default or "alias/aws/ebs", "CreateGrant").arn
        made.kms_key_id = named
    return reply


@corrects("ec2", "DeleteSnapshot", "DeleteVolume")
def move_to_recycle_bin(call: ApiCall, proceed: Proceed) -> HttpReply:
    kind = call.operation.removeprefix("Delete")
    deleted, reply = _resources(call, f"{kind.lower()}s").get(call.params[f"{kind}Id"]), proceed()
    if not reply.ok:
        return reply
    tags = {tag["key"]: tag["value"] for tag in deleted.get_tags()}
    if any(not rule or rule.items() & tags.items() for rule in rules[_place(call, kind)]):
        names = {"SnapshotId": deleted.snapshot_id, "VolumeId": deleted.volume_id}
        _binned[_place(call, kind)].append(names | {"Description": getattr(deleted, "description", None)})
    return reply


@corrects("ec2", "ListSnapshotsInRecycleBin", "ListVolumesInRecycleBin")
def list_recycle_bin(call: ApiCall, _: Proceed) -> HttpReply:
    kind = "Snapshot" if "Snapshots" in call.operation else "Volume"
    return call.reply({f"{kind}s": _binned[_place(call, kind)]})


def _place(call: ApiCall, kind: str) -> tuple[str, str, str]:
    return call.caller.account_id, call.region, f"EBS_{kind.upper()}"


def _named_key(call: ApiCall) -> str | None:
    named = call.params.get("KmsKeyId")
    return keys.use_for(call, named, "CreateGrant").arn if named else None


def _resources(call: ApiCall, collection: str, region: str | None = None) -> Any:
    return getattr(backend_in_use(call, region=region), collection, {})


def _newest(call: ApiCall, collection: str) -> Any:
    return next(reversed(_resources(call, collection).values()))
