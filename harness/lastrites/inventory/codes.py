"""Each kind of finding: whether it blocks, why it matters and what to do."""

from typing import NamedTuple

from lastrites.model.observations import Finding, FindingKind


class Meaning(NamedTuple):
    kind: FindingKind
    why: str
    fix: str


_MOVE_IT = "Delete it, or re-encrypt it under the tenant's key and delete the original."
_NOTHING = "Nothing."

CODES = {
    "other-key": Meaning("survivor", "The shred leaves that key working.", _MOVE_IT),
    "aws-key": Meaning("survivor", "AWS holds that key, and nobody can delete it.", _MOVE_IT),
    "sse-c": Meaning("survivor", "Whoever kept the customer-provided key can still read it.", _MOVE_IT),
    "unencrypted": Meaning("survivor", "It needs no key to be read.", _MOVE_IT),
    "recycle-bin": Meaning(
        "survivor",
        "It can be restored, and the Recycle Bin does not say which key it is under.",
        "Wait until it expires, or restore it, exempt it from the retention rule and delete it.",
    ),
    "unfinished-upload": Meaning(
        "survivor",
        "Its parts stay until it is aborted, and S3 does not say which key they are under.",
        "Abort the upload, or complete it.",
    ),
    "replicated": Meaning(
        "survivor",
        "The other copy has a key of its own, and stays when this one is deleted.",
        "Add the other bucket to the scope, or see that the copy is deleted and declare an exception.",
    ),
    "replication-rule": Meaning(
        "survivor",
        "Replicas have a key of their own, and stay when their source is deleted.",
        "Add the destination to the scope, so that its objects are checked too.",
    ),
    "shared": Meaning(
        "survivor",
        "Another account may have copied it under its own key, and no API lists such copies.",
        "Have that account confirm that it holds no copy, then stop sharing it.",
    ),
    "cached-data-key": Meaning(
        "survivor",
        "It holds its data key in memory, and goes on serving data after the shred.",
        "Detach, stop or delete it before the shred.",
    ),
    "imported-material": Meaning(
        "survivor",
        "A copy of the material exists outside KMS, and can be imported again until the key is deleted.",
        "Destroy every outside copy, and declare an exception that says so.",
    ),
    "custom-key-store": Meaning(
        "survivor",
        "Deleting the KMS key leaves the material in the external manager, or in the cluster's backups.",
        "Arrange for it to be destroyed there, and declare an exception that says so.",
    ),
    "undeletable-key": Meaning(
        "survivor", "An AWS managed key cannot be deleted.", "Move the data under a customer managed key."
    ),
    "not-the-tenants": Meaning(
        "collateral",
        "The shred would make it unreadable too.",
        "Move it to another key or, if it is the tenant's, add it to the scope.",
    ),
    "protected": Meaning(
        "collateral",
        "It has to outlive the shred, which would make it unreadable.",
        "Write it again under a key that stays, and delete the old versions.",
    ),
    "unread": Meaning(
        "unread",
        "What could not be read may hold a survivor.",
        "Grant the permission if it was denied, or exclude a Region that is barred. Then run again.",
    ),
    "key-unread": Meaning(
        "unread",
        "Its replicas, origin and state are unknown.",
        "Check the key's ARN, the account of your credentials, and kms:DescribeKey.",
    ),
    "wrong-account": Meaning(
        "unread",
        "Listings cover the caller's account alone.",
        "Run again with credentials of the account that owns the key.",
    ),
    "missing-bucket": Meaning(
        "unread", "A mistyped name would leave the real bucket unchecked.", "Correct it or take it out."
    ),
    "empty-scope": Meaning(
        "unread",
        "Finding nothing proves nothing about the tenant.",
        "Name the tenant's buckets, tags or name prefixes, and check their spelling.",
    ),
    "unsupported": Meaning(
        "unread",
        "It may hold the tenant's data under any key, or may already be deleted.",
        "Check it yourself, then delete it or declare an exception.",
    ),
    "unseen-copy": Meaning(
        "unread",
        "It lies in another account or in a Region that was not read, so its key is unknown.",
        "Scan its Region, or check it yourself and declare an exception.",
    ),
    "possible-copy": Meaning(
        "unread",
        "EBS does not record where a copy came from, so it may hold the tenant's data.",
        "Look up its CopySnapshot event in CloudTrail, then tag it as the tenant's or as someone else's.",
    ),
    "key-state": Meaning("note", "Nothing can be decrypted with it in this state.", _NOTHING),
    "sibling": Meaning(
        "note", "It decrypts whatever this key does.", "Shred it together with the key, as `offboard` does."
    ),
    "other-tenant-key": Meaning(
        "note", "The shred leaves it working.", "If it protects the tenant's data, shred it as well."
    ),
    "grants": Meaning("note", "They lose the key with the shred.", "Check that each works for the tenant."),
    "key-policy": Meaning(
        "note",
        "They lose the key with the shred. An account stands for all whom its IAM policies allow.",
        "Check that each works for the tenant.",
    ),
    "recent-users": Meaning(
        "note", "They may keep data under this key elsewhere.", "Check that each works for the tenant."
    ),
    "incomplete": Meaning(
        "note",
        "KMS keeps no record of what a key has encrypted.",
        "Ask the key's users what else they keep under it.",
    ),
    "bucket-key": Meaning(
        "note",
        "S3 caches a bucket's key for each session, so reads can outlast the shred for a while.",
        "Nothing: the probes use both a warmed and a fresh session.",
    ),
    "archived": Meaning("note", "They die with the key, but cannot be read as a probe.", _NOTHING),
    "table-key-cache": Meaning(
        "note",
        "DynamoDB caches a table's key for about five minutes, so reads can outlast the shred by that long.",
        "Nothing, or delete the table first.",
    ),
    "partly-searched": Meaning(
        "note",
        "Objects further on may be under the key, and would die with it.",
        "Run `inventory --bucket` on the whole bucket to see the key of each.",
    ),
    "resumed": Meaning(
        "note",
        "What has been written since among the names that were already read is not seen.",
        "Run it again from the start if anything may have written to the buckets since.",
    ),
    "under-key": Meaning(
        "note", "With no scope, nothing says whose it is.", "If it is the tenant's, add it to the scope."
    ),
    "matches-nothing": Meaning("note", "If it is mistyped, that data goes unchecked.", "Check its spelling."),
    "gone": Meaning("note", "There is nothing left of it to check.", _NOTHING),
    "holds-no-data": Meaning("note", "It stores no data, so it was not looked up.", _NOTHING),
    "not-scanned": Meaning(
        "note", "Copies there would not be found.", "Widen the scope if the tenant may have data there."
    ),
    "unused-exception": Meaning("note", "It may be mistyped, or no longer needed.", "Correct or remove it."),
}


def finding(code: str, resource: str, what: str, *, count: int = 1, objects: tuple[str, ...] = ()) -> Finding:
    kind, why, fix = CODES[code]
    return Finding(kind, code, resource, what, why, fix, count, objects)
