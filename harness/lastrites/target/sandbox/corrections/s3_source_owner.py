"""Checks a copy's `ExpectedSourceBucketOwner`, which moto ignores."""

from urllib.parse import unquote

from moto.s3.models import s3_backends

from lastrites.target.sandbox.server.calls import ApiCall, HttpReply, ServiceError
from lastrites.target.sandbox.server.registry import Proceed, corrects


@corrects("s3", "CopyObject", "UploadPartCopy")
def check_source_owner(call: ApiCall, proceed: Proceed) -> HttpReply:
    name = unquote(call.http.headers.get("x-amz-copy-source", "")).lstrip("/").partition("/")[0]
    if name in s3_backends.bucket_accounts:
        _, owner = s3_backends.bucket_accounts[name]
        if call.http.headers.get("x-amz-source-expected-bucket-owner", owner) != owner:
            raise ServiceError("AccessDenied", "Access Denied", 403)
    return proceed()
