"""Reads the state of KMS keys."""

from collections.abc import Iterable
from datetime import UTC, datetime

from lastrites.errors import UnavailableError
from lastrites.model.observations import KeyStatus
from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error, error_code, service_time


def caller_and_time(aws: Aws) -> tuple[str, datetime]:
    """Returns the caller's ARN, and the time by AWS's clock."""
    try:
        identity = aws.client("sts").get_caller_identity()
    except AWS_ERRORS as error:
        raise UnavailableError(f"AWS did not say who we are: {describe_aws_error(error)}") from error
    return identity["Arn"], service_time(identity)


def describe_keys(aws: Aws, arns: Iterable[str]) -> tuple[KeyStatus, ...]:
    """Returns each key's status. An AWS error is recorded in the status, not raised."""
    return tuple(_describe_key(aws, arn) for arn in arns)


def _describe_key(aws: Aws, arn: str) -> KeyStatus:
    # Any other Region would answer NotFound, just as if the key were deleted.
    kms = aws.client_for(arn)
    try:
        key = kms.describe_key(KeyId=arn)["KeyMetadata"]
    except AWS_ERRORS as error:
        return KeyStatus(arn, error=error_code(error))
    date = key.get("DeletionDate")
    return KeyStatus(
        arn=arn,
        state=key["KeyState"],
        deletion_date=date and date.astimezone(UTC),
        window_days=key.get("PendingDeletionWindowInDays"),
        origin=key.get("Origin"),
    )
