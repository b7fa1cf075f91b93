"""Makes the Tagging API list only the buckets in the Region that is asked, since it is Regional."""

from collections.abc import Iterator
from typing import Any

from moto.s3.models import S3Backend

from lastrites.target.sandbox.server.calls import current_call

_all_buckets = S3Backend.iter_tagged_resources


def _buckets_in_region(backend: S3Backend) -> Iterator[Any]:
    here = {bucket.arn for bucket in backend.buckets.values() if bucket.region_name == current_call().region}
    return iter([resource for resource in _all_buckets(backend) if resource.arn in here])


S3Backend.iter_tagged_resources = _buckets_in_region  # type: ignore[assignment, method-assign]
