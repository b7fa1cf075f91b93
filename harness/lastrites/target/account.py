"""An account that boto3's usual credentials reach: is it the one that was meant, and is it really AWS?"""

import os
from collections.abc import Sequence

from lastrites.errors import UnavailableError, UsageError
from lastrites.model.statement import TargetSummary
from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error


def require_account(aws: Aws, account_id: str) -> None:
    try:
        found = aws.client("sts").get_caller_identity()["Account"]
    except AWS_ERRORS as error:
        raise UnavailableError(
            f"AWS did not say whose credentials these are: {describe_aws_error(error)}"
        ) from error
    if found != account_id:
        raise UsageError(
            f"these credentials belong to account {found}, not to {account_id}",
            hint="Nothing was written. Use the credentials or the profile of the right account.",
        )


def is_aws_itself(aws: Aws) -> bool:
    """A host name cannot tell, since anyone can rent one under amazonaws.com. So any override is not AWS."""
    profile = aws.session._session.get_scoped_config()
    overridden = any(name.startswith("AWS_ENDPOINT_URL") and value for name, value in os.environ.items())
    return not (aws.endpoint_url or overridden or "endpoint_url" in profile or "services" in profile)


def target_summary(aws: Aws, account_id: str, regions: Sequence[str]) -> TargetSummary:
    backend = "AWS" if is_aws_itself(aws) else "an endpoint that is not AWS's own"
    return TargetSummary("account", backend, account_id, tuple(regions))
