"""The credentials of whoever runs the command."""

from botocore.exceptions import BotoCoreError, NoCredentialsError

from lastrites.error_hints import describe_error
from lastrites.errors import UnavailableError
from lastrites.target.aws import Aws


def connect(profile: str | None, region: str | None) -> Aws:
    """Having none is said here once, and not by each call that follows."""
    aws = Aws.ambient(profile=profile, region=region)
    try:
        if aws.session.get_credentials() is None:
            raise NoCredentialsError
    except BotoCoreError as error:
        raise UnavailableError(describe_error(error)) from error
    return aws
