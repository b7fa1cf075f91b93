"""Sends HEADs with the fast libcurl client where that is safe, and otherwise with boto3's `head_object`.

The fast client depends on botocore's private names. A bucket falls back on boto3 when:
1. its `RequestTemplate` cannot be built, or does not reproduce boto3's request; or
2. the fast client has had no success there, and boto3 gets a different answer to the same request.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

from botocore import exceptions

from lastrites.inventory.calls import AwsReader, ReadError
from lastrites.inventory.s3.botocore_internals import IncompatibleError
from lastrites.inventory.s3.head_client import TRANSIENT_ERRORS, Answer, CurlHeadClient
from lastrites.inventory.s3.request_template import HEAD, RequestTemplate
from lastrites.inventory.s3.shards import ListedVersion

log = logging.getLogger(__name__)

BOTO3_THREADS = 32  # the size of a client's connection pool
BOTO3_BATCH = 128
# These say that the server is busy or the version is gone, not that our request was wrong.
UNSUSPICIOUS = TRANSIENT_ERRORS - {"NoAnswer"} | {"404"}


class HeadSender:
    """Chooses a client for each bucket, and sends its HEADs. It is not thread-safe."""

    def __init__(self, read: AwsReader) -> None:
        self._read = read
        self._curl = CurlHeadClient()
        self._templates: dict[tuple[str, str], RequestTemplate | None] = {}  # None means boto3
        self._working: set[tuple[str, str]] = set()  # where the fast client has had a success

    def head_all(self, bucket: str, region: str, entries: Sequence[ListedVersion]) -> list[Answer]:
        """Returns an answer for each of the entries, in order."""
        if (bucket, region) not in self._templates:
            self._templates[bucket, region] = _template_or_none(self._read, bucket, region)
        if template := self._templates[bucket, region]:
            answers = self._curl.head_all(template, entries)
            if self._is_credible(bucket, region, entries, answers):
                return answers
            _warn_once("its requests failed, and boto3 got a different answer")
            self._templates[bucket, region] = None
        return _head_all_with_boto3(self._read, bucket, region, entries)

    def _is_credible(
        self, bucket: str, region: str, entries: Sequence[ListedVersion], answers: Sequence[Answer]
    ) -> bool:
        """Returns whether the fast client has ever succeeded in this bucket, or boto3 fails the same way."""
        if any(isinstance(answer, dict) for answer in answers):
            self._working.add((bucket, region))
        if (bucket, region) in self._working or answers[0] in UNSUSPICIOUS:
            return True
        return _head_with_boto3(self._read, bucket, region, entries[0]) == answers[0]


def _template_or_none(read: AwsReader, bucket: str, region: str) -> RequestTemplate | None:
    try:
        return RequestTemplate(read, bucket, region)
    except (IncompatibleError, ReadError) as error:
        _warn_once(str(error))
    except Exception as error:  # a changed private name can fail in any way, and its text could quote a key
        _warn_once(f"this version of botocore is not compatible with it: {type(error).__name__}")
    return None


@cache
def _warn_once(reason: str) -> None:
    log.warning("The fast HEAD client is off (%s). Objects are read with boto3, which is slower.", reason)


def _head_all_with_boto3(
    read: AwsReader, bucket: str, region: str, entries: Sequence[ListedVersion]
) -> list[Answer]:
    """Sends the HEADs in batches, and gives up on the rest if a whole batch runs out of retries."""
    answers: list[Answer] = []
    head = partial(_head_with_boto3, read, bucket, region)
    with ThreadPoolExecutor(BOTO3_THREADS) as pool:
        for start in range(0, len(entries), BOTO3_BATCH):
            answers += (batch := list(pool.map(head, entries[start : start + BOTO3_BATCH])))
            if all(isinstance(answer, str) and answer in TRANSIENT_ERRORS for answer in batch):
                return answers + [batch[0]] * (len(entries) - len(answers))
    return answers


def _head_with_boto3(read: AwsReader, bucket: str, region: str, entry: ListedVersion) -> Answer:
    """Sends one HEAD, and returns its answer in the fast client's form."""
    try:
        response = read.get(HEAD, region, Bucket=bucket, Key=entry.name, VersionId=entry.version_id)
    except ReadError as error:
        cause = error.__cause__
        if isinstance(cause, exceptions.ClientError):
            return str(cause.response.get("ResponseMetadata", {}).get("HTTPStatusCode", error.code))
        lost = isinstance(cause, exceptions.ConnectionError | exceptions.HTTPClientError)
        return "NoAnswer" if lost and error.code != "TlsFailed" else error.code
    metadata = response["ResponseMetadata"]
    if metadata["HTTPStatusCode"] != 200:
        return str(metadata["HTTPStatusCode"])
    headers = ((name.lower(), value) for name, value in metadata["HTTPHeaders"].items())
    return {name.removeprefix("x-amz-"): value for name, value in headers if name.startswith("x-amz-")}
