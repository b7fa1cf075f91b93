"""Pins the account that must own a bucket. A bucket's name is global, and anyone can take a free one."""

from lastrites.errors import UsageError
from lastrites.target.aws import AWS_ERRORS, Aws, error_code

DENIED = ("403", "AccessDenied")  # a reply to HEAD has no body, so its code is its status


class WrongOwnerError(UsageError):
    """A bucket that we would write to is in another account than the config says."""


def require_owner(aws: Aws, bucket: str, account_id: str, table: str, read: str = "head_bucket") -> None:
    """Pins the bucket's owner for all later calls, and raises WrongOwnerError if S3 shows another.

    S3 reports another owner as it does a missing permission, so a `read` that is denied is repeated without
    the pin. Any other trouble is left for the calls that follow. `table` is the bucket's in the config.
    """
    aws.bucket_owners[bucket] = account_id
    if _status(aws, bucket, read) == 403 and _status(aws.unpinned(), bucket, read) in (200, 404):
        raise WrongOwnerError(
            f"s3://{bucket} does not belong to the account {account_id}, so nothing was written to it",
            hint=f"Check `bucket` under `[{table}]`. If it is meant to be in another account, "
            "name that account there as `account_id`.",
        )


def is_denied(error: Exception) -> bool:
    return error_code(error) in DENIED


def _status(aws: Aws, bucket: str, read: str) -> int | None:
    """Returns the HTTP status of a call on the bucket, or None if no reply came."""
    try:
        reply = getattr(aws.client("s3"), read)(Bucket=bucket)
    except AWS_ERRORS as error:
        reply = getattr(error, "response", None) or {}
    status: int | None = reply.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status
