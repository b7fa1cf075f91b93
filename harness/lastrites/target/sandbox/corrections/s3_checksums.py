"""Refuses an upload that does not match its Content-MD5 or checksum. moto stores it unchecked."""

import hashlib
import zlib
from base64 import b64encode
from collections.abc import Callable

from lastrites.target.sandbox.server.calls import ApiCall, HttpReply, ServiceError
from lastrites.target.sandbox.server.registry import Proceed, corrects

DIGESTS: dict[str, Callable[[bytes], bytes]] = {
    "content-md5": lambda body: hashlib.md5(body, usedforsecurity=False).digest(),
    "x-amz-checksum-crc32": lambda body: zlib.crc32(body).to_bytes(4),
    "x-amz-checksum-sha1": lambda body: hashlib.sha1(body, usedforsecurity=False).digest(),
    "x-amz-checksum-sha256": lambda body: hashlib.sha256(body).digest(),
}


@corrects("s3", "PutObject", "UploadPart")
def check_content(call: ApiCall, proceed: Proceed) -> HttpReply:
    headers = call.http.headers
    if headers.get("x-amz-content-sha256", "").startswith("STREAMING"):
        return proceed()
    for name, digest in DIGESTS.items():
        if name not in headers:
            continue
        if headers[name] != b64encode(digest(call.http.get_data())).decode():
            raise ServiceError("BadDigest", f"The content does not match its {name}.")
        if name != "content-md5":  # moto keeps a checksum only if this header names it
            call.http.environ["HTTP_X_AMZ_SDK_CHECKSUM_ALGORITHM"] = name.rpartition("-")[2].upper()
    return proceed()
