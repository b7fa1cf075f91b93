"""Removes what a run created: only what is both in its journal and still tagged as its own."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import get_args

from botocore.exceptions import ClientError
from hvac.exceptions import VaultError

from lastrites.errors import LastritesError, UnavailableError
from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error, error_code, service_time, tags_of
from lastrites.target.base import VaultAccess
from lastrites.target.disposable.journal import (
    RUN_TAG,
    SERIAL_TAG,
    CleanupResult,
    CreatedResource,
    Journal,
    KeyCreated,
    Kind,
    State,
)
from lastrites.target.disposable.resources import (
    KEY_NOT_FOUND,
    SHORTEST_WINDOW_DAYS,
    Key,
    Mount,
    RemovableResource,
    ignore_not_found,
    named_resource,
    vault_place,
)

log = logging.getLogger(__name__)

CLEANUP_ERRORS = (*AWS_ERRORS, VaultError, OSError, LastritesError)


@dataclass(frozen=True)
class Sweep:
    """One pass over a journal's resources, which removes all but those for which `keeps` is true."""

    aws: Aws
    vault: VaultAccess | None
    journal: Journal
    keeps: Callable[[CreatedResource], bool]

    def run(self) -> Iterator[CleanupResult]:
        """Removes the resources, and yields a result for each. An error with one does not stop the others."""
        resources = self.journal.resources
        for kind in get_args(Kind):
            log.debug("cleaning up each %s", kind)
            clean = self._clean_key if kind == "key" else self._clean
            if kind == "key":
                for region in sorted({entry.place for entry in resources if entry.kind == "key"}):
                    yield from self._find_keys(region)
            for entry in (entry for entry in resources if entry.kind == kind):
                for name in self._names(entry):
                    yield _result_of(kind, name, partial(clean, entry, name))

    def _names(self, entry: CreatedResource) -> list[str]:
        if entry.kind == "key":
            return [arn for arn, made in self.journal.keys.items() if made.serial == entry.name]
        return [entry.name]

    def _find_keys(self, region: str) -> Iterator[CleanupResult]:
        """Adds to the journal any key that has this run's tags. Yields a result only if the search fails.

        KMS may have made a key whose response was lost, or two keys for a call that was retried.
        """
        serials = {entry.name for entry in self.journal.resources if entry.kind == "key"}
        ours = [{"Key": RUN_TAG, "Values": [self.journal.header.run_id]}]
        try:
            search = self.aws.client("resourcegroupstaggingapi", region).get_paginator("get_resources")
            for page in search.paginate(TagFilters=ours):
                for hit in page.get("ResourceTagMappingList", ()):
                    arn, serial = hit["ResourceARN"], tags_of(hit["Tags"]).get(SERIAL_TAG)
                    if serial in serials and arn not in self.journal.keys:
                        self.journal.add(KeyCreated(serial=serial, arn=arn, seen_at=service_time(page)))
        except CLEANUP_ERRORS as error:
            yield CleanupResult(
                kind="key",
                name=f"any other in {region}",
                state="left",
                why=f"not searched by tag: {describe_aws_error(error)}",
            )

    def _clean_key(self, entry: CreatedResource, arn: str) -> State:
        """Cleans up a key. "Not found" counts as gone only once the key is old enough to be deleted."""
        try:
            return self._clean(entry, arn)
        except ClientError as error:
            if error_code(error) != KEY_NOT_FOUND:
                raise
            with suppress(KeyError):  # without the response's date, the key's age is unknown
                age = service_time(error.response) - self.journal.keys[arn].seen_at
                if age >= timedelta(days=SHORTEST_WINDOW_DAYS):
                    return "gone"
            raise UnavailableError("KMS does not show it yet, and it is too new to be deleted") from error

    def _clean(self, entry: CreatedResource, name: str) -> State:
        resource = self._resource(entry, name)
        if isinstance(resource, Key) and not resource.is_alive():
            return "gone"
        if (tags := resource.tags()) is None:
            return "gone"
        if self.keeps(entry):
            return "kept"
        if tags.get(RUN_TAG) != self.journal.header.run_id:
            raise UnavailableError(f"it does not carry this run's `{RUN_TAG}` tag, so it was not touched")
        with ignore_not_found():
            resource.remove()
        return "removed"

    def _resource(self, entry: CreatedResource, name: str) -> RemovableResource:
        if entry.kind == "key":
            return Key(self.aws.client("kms", entry.place), name)
        if entry.kind != "mount":
            return named_resource(self.aws, self.journal.header.account_id, entry)
        if self.vault is None or vault_place(self.vault) != entry.place:
            raise UnavailableError("removing it needs the drill's `[vault]` and a token: give --config")
        return Mount(self.vault.client(), name)


def _result_of(kind: Kind, name: str, clean: Callable[[], State]) -> CleanupResult:
    try:
        return CleanupResult(kind=kind, name=name, state=clean())
    except CLEANUP_ERRORS as error:
        why = str(error) if isinstance(error, LastritesError) else describe_aws_error(error)
        return CleanupResult(kind=kind, name=name, state="left", why=why)
