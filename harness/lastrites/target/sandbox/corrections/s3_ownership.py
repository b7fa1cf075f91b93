"""Closes a bucket to other accounts unless its policy names them. moto opens it to all."""

from moto.s3.models import s3_backends

from lastrites.target.sandbox.server import key_policy
from lastrites.target.sandbox.server.buckets import bucket_of
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply, ServiceError
from lastrites.target.sandbox.server.registry import Proceed, corrects


@corrects("s3")
def check_owner(call: ApiCall, proceed: Proceed) -> HttpReply:
    name = call.path_parameters.get("Bucket")
    if call.operation != "CreateBucket" and name in s3_backends.bucket_accounts:
        _, owner = s3_backends.bucket_accounts[name]
        expected = call.http.headers.get("x-amz-expected-bucket-owner", owner)
        if expected != owner or (call.caller.account_id != owner and not _policy_allows_caller(call)):
            raise ServiceError("AccessDenied", "Access Denied", 403)
    return proceed()


def _policy_allows_caller(call: ApiCall) -> bool:
    policy = bucket_of(call).policy
    statements = key_policy.statements(policy) if policy else []
    return any(
        one.get("Effect") == "Allow" and key_policy.names_caller(one, call.caller) for one in statements
    )
