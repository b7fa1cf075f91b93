"""Lets HeadObject take a version id where versioning is suspended, and `null` where it was never on."""

from lastrites.target.sandbox.server.buckets import bucket_of
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply
from lastrites.target.sandbox.server.registry import Proceed, corrects


@corrects("s3", "HeadObject")
def head_by_version(call: ApiCall, proceed: Proceed) -> HttpReply:
    version_id = call.http.args.get("versionId")
    if version_id is None:
        return proceed()
    bucket = bucket_of(call)
    status = bucket.versioning_status
    if version_id == "null" or status == "Suspended":
        bucket.versioning_status = "Enabled"  # moto refuses otherwise; no other call runs meanwhile
    try:
        return proceed()
    finally:
        bucket.versioning_status = status
