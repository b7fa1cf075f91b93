"""Lets a version listing go on after the version that its marker names has been deleted."""

from typing import Any

from moto.s3.models import S3Backend

from lastrites.target.sandbox.corrections import s3_listings  # noqa: F401 - its patch goes on first

_list_versions = S3Backend.list_object_versions


def _list_after_deleted_marker(backend: S3Backend, bucket_name: str, **options: Any) -> Any:
    """Goes on from what is left of the marker's key, where moto would give an empty page.

    The deleted version's place among those is not known, so a newer one can be listed twice.
    """
    marker, version_id = options.get("key_marker"), options.get("version_id_marker")
    stored = backend.get_bucket(bucket_name).keys
    if marker and version_id and all(each.version_id != version_id for each in stored.getlist(marker, [])):
        name = max((each for each in stored if each < marker), default=None)
        newest_first = sorted(
            stored.getlist(name or "", []), key=lambda each: each.last_modified, reverse=True
        )
        options |= {"key_marker": name, "version_id_marker": name and newest_first[-1].version_id}
    return _list_versions(backend, bucket_name, **options)


S3Backend.list_object_versions = _list_after_deleted_marker  # type: ignore[assignment, method-assign]
