"""Empties and deletes a bucket. Its errors can reach the evidence, so they never name an object."""

import re
from collections import Counter
from typing import Any

from botocore.exceptions import ClientError

from lastrites.errors import UnavailableError
from lastrites.target.aws import error_code

Version = dict[str, str]

# DeleteObjects names objects in XML 1.0, which has no way to write these. DeleteObject names one in its URL.
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
TRANSIENT = ("InternalError", "ServiceUnavailable", "SlowDown")
IF_DENIED = (
    "S3 denies the deletion of a version that has a legal hold or a retention period, or that a policy "
    "protects. Have the hold lifted, wait for the period to end, or allow s3:DeleteObjectVersion."
)


def delete_bucket(s3: Any, name: str, owner: str) -> None:
    """Deletes every version and delete marker, and then the bucket, if the account `owner` has it.

    Raises UnavailableError after the first page with a version that S3 keeps, and ClientError if a call about
    the whole bucket fails. It never bypasses a retention period.
    """
    bucket = {"Bucket": name, "ExpectedBucketOwner": owner}
    listed: list[Version] = []
    # Deletion stays one page behind, so that no page is asked for by a version that has gone.
    for page in s3.get_paginator("list_object_versions").paginate(**bucket):
        _delete_versions(s3, bucket, listed)
        found = (*page.get("Versions", ()), *page.get("DeleteMarkers", ()))
        listed = [{"Key": each["Key"], "VersionId": each["VersionId"]} for each in found]
    _delete_versions(s3, bucket, listed)
    s3.delete_bucket(**bucket)


def _delete_versions(s3: Any, bucket: dict[str, str], versions: list[Version]) -> None:
    one_by_one = {each["Key"] for each in versions if NOT_IN_XML.search(each["Key"])}
    errors = []
    if batch := [each for each in versions if each["Key"] not in one_by_one]:
        # It answers 200 even if it deleted nothing, so botocore neither raises nor tries again.
        errors = s3.delete_objects(**bucket, Delete={"Objects": batch, "Quiet": True}).get("Errors", [])
    one_by_one |= {each["Key"] for each in errors if each["Code"] in TRANSIENT}
    failures = Counter(each["Code"] for each in errors if each["Key"] not in one_by_one)
    for version in (each for each in versions if each["Key"] in one_by_one):
        try:
            s3.delete_object(**bucket, **version)
        except ClientError as error:
            if error_code(error) == "NoSuchBucket":
                raise
            failures[error_code(error)] += 1
    if failures:
        raise UnavailableError(
            f"s3://{bucket['Bucket']} could not be emptied: S3 kept at least {failures.total()} of its "
            f"object versions ({', '.join(sorted(failures))})",
            hint=IF_DENIED if "AccessDenied" in failures else "Try again in a few minutes.",
        )
