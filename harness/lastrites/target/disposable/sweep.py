"""Removes what a run created: only what is both in its journal and still tagged as its own."""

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
    KeyMade,
    Kind,
    State,
)
from lastrites.target.disposable.resources import (
    KEY_NOT_FOUND,
    SHORTEST_WINDOW_DAYS,
    Key,
    Mount,
    Resource,
    named_resource,
    unless_gone,
    vault_place,
)

TROUBLE = (*AWS_ERRORS, VaultError, OSError, LastritesError)


@dataclass(frozen=True)
class Sweep:
    aws: Aws
    vault: VaultAccess | None
    journal: Journal
    keeps: Callable[[CreatedResource], bool]

    def fates(self) -> Iterator[CleanupResult]:
        """Trouble with one thing does not stop the others."""
        things = self.journal.things
        for kind in get_args(Kind):
            settle = self._settle_key if kind == "key" else self._settle
            if kind == "key":
                for region in sorted({thing.place for thing in things if thing.kind == "key"}):
                    yield from self._find_keys(region)
            for thing in (thing for thing in things if thing.kind == kind):
                for name in self._names(thing):
                    yield _fate(kind, name, partial(settle, thing, name))

    def _names(self, thing: CreatedResource) -> list[str]:
        if thing.kind == "key":
            return [arn for arn, made in self.journal.keys.items() if made.serial == thing.name]
        return [thing.name]

    def _find_keys(self, region: str) -> Iterator[CleanupResult]:
        """KMS may have made a key whose answer was lost, or two keys for a call that was sent again."""
        serials = {thing.name for thing in self.journal.things if thing.kind == "key"}
        ours = [{"Key": RUN_TAG, "Values": [self.journal.opening.run_id]}]
        try:
            search = self.aws.client("resourcegroupstaggingapi", region).get_paginator("get_resources")
            for page in search.paginate(TagFilters=ours):
                for hit in page.get("ResourceTagMappingList", ()):
                    arn, serial = hit["ResourceARN"], tags_of(hit["Tags"]).get(SERIAL_TAG)
                    if serial in serials and arn not in self.journal.keys:
                        self.journal.add(KeyMade(serial, arn, service_time(page)))
        except TROUBLE as error:
            yield CleanupResult(
                "key", f"any other in {region}", "left", f"not searched by tag: {describe_aws_error(error)}"
            )

    def _settle_key(self, thing: CreatedResource, arn: str) -> State:
        try:
            return self._settle(thing, arn)
        except ClientError as error:
            if error_code(error) != KEY_NOT_FOUND:
                raise
            with suppress(KeyError):  # an answer with no date shows nothing
                age = service_time(error.response) - self.journal.keys[arn].seen_at
                if age >= timedelta(days=SHORTEST_WINDOW_DAYS):
                    return "gone"
            raise UnavailableError("KMS does not show it yet, and it is too new to be deleted") from error

    def _settle(self, thing: CreatedResource, name: str) -> State:
        resource = self._resource(thing, name)
        if isinstance(resource, Key) and not resource.is_alive():
            return "gone"
        if (tags := resource.tags()) is None:
            return "gone"
        if self.keeps(thing):
            return "kept"
        if tags.get(RUN_TAG) != self.journal.opening.run_id:
            raise UnavailableError(f"it does not carry this run's `{RUN_TAG}` tag, so it was not touched")
        with unless_gone():
            resource.remove()
        return "removed"

    def _resource(self, thing: CreatedResource, name: str) -> Resource:
        if thing.kind == "key":
            return Key(self.aws.client("kms", thing.place), name)
        if thing.kind != "mount":
            return named_resource(self.aws, self.journal.opening.account_id, thing)
        if self.vault is None or vault_place(self.vault) != thing.place:
            raise UnavailableError("it takes the `[vault]` that the drill had, and a token: give --config")
        return Mount(self.vault.client(), name)


def _fate(kind: Kind, name: str, settle: Callable[[], State]) -> CleanupResult:
    try:
        return CleanupResult(kind, name, settle())
    except TROUBLE as error:
        return CleanupResult(
            kind, name, "left", str(error) if isinstance(error, LastritesError) else describe_aws_error(error)
        )
