"""Makes the Tagging API Regional for buckets, and go on listing a resource that has lost all its tags."""

from collections.abc import Iterator
from typing import Any

from moto.core.resource_tagging import iter_taggable_backends
from moto.resourcegroupstaggingapi.models import ResourceGroupsTaggingAPIBackend
from moto.s3.models import S3Backend

from lastrites.target.sandbox.server.calls import current_call

_all_buckets = S3Backend.iter_tagged_resources
_tagged_now = ResourceGroupsTaggingAPIBackend._get_resources_generator
_once_listed: set[str] = set()


def _buckets_in_region(backend: S3Backend) -> Iterator[Any]:
    here = {bucket.arn for bucket in backend.buckets.values() if bucket.region_name == current_call().region}
    return iter([resource for resource in _all_buckets(backend) if resource.arn in here])


def _tagged_now_or_before(backend: ResourceGroupsTaggingAPIBackend, **filters: Any) -> Iterator[Any]:
    """Adds those of the ARNs asked for that were listed earlier, and still exist with no tag."""
    for resource in _tagged_now(backend, **filters):
        _once_listed.add(resource.arn)
        yield resource
    if wanted := _once_listed.intersection(filters.get("resource_arn_list") or ()):
        for service in iter_taggable_backends(backend.account_id, backend.region_name):
            yield from (
                each for each in service.iter_tagged_resources() if each.arn in wanted and not each.tags
            )


ResourceGroupsTaggingAPIBackend._get_resources_generator = _tagged_now_or_before  # type: ignore[assignment, method-assign]
S3Backend.iter_tagged_resources = _buckets_in_region  # type: ignore[assignment, method-assign]
