"""Keeps the tags given to CreateBucket, which moto drops. OpenTofu's AWS provider sets them that way."""

from lastrites.target.sandbox.server.buckets import s3_of
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply
from lastrites.target.sandbox.server.registry import Proceed, corrects


@corrects("s3", "CreateBucket")
def keep_tags(call: ApiCall, proceed: Proceed) -> HttpReply:
    reply = proceed()
    if reply.ok and (tags := call.params.get("CreateBucketConfiguration", {}).get("Tags")):
        s3_of(call).put_bucket_tagging(call.params["Bucket"], {tag["Key"]: tag["Value"] for tag in tags})
    return reply
