"""The halt store: an S3 object per tenant, so that anyone with access can stop a saga from any machine."""

from lastrites.errors import RefusedError
from lastrites.model.tenant import Location
from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error, error_code

DENIED_OR_MISSING = ("AccessDenied", "NoSuchBucket")  # any other error has its own hint


class HaltStore:
    """Sets, lifts and checks one tenant's halt."""

    def __init__(self, aws: Aws, location: Location, tenant: str) -> None:
        self._s3 = aws.client("s3")
        self._address = {"Bucket": location.bucket, "Key": f"{location.prefix}halts/{tenant}"}

    def halt(self) -> None:
        self._s3.put_object(**self._address, Body=b"")

    def lift(self) -> None:
        self._s3.delete_object(**self._address)

    def require_clear(self) -> None:
        """Raises RefusedError if the tenant is halted, or if the store cannot be read.

        It uses GetObject, because HeadObject's bare 404 cannot tell a missing halt from a missing bucket.
        """
        try:
            self._s3.get_object(**self._address)["Body"].close()
        except AWS_ERRORS as error:
            if error_code(error) == "NoSuchKey":
                return
            needs = f"It needs s3:GetObject and s3:ListBucket on {self._address['Bucket']}."
            raise RefusedError(
                "halt-unreadable",
                f"the halt store could not be read ({describe_aws_error(error)}), which counts as halted",
                hint=needs if error_code(error) in DENIED_OR_MISSING else None,
            ) from error
        raise RefusedError("halted", "the offboarding is halted")
