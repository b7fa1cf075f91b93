"""The kinds of resource that a run may create: how to look at one, and how to remove it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from botocore.exceptions import ClientError

from lastrites.errors import UnavailableError
from lastrites.target.aws import Aws, error_code, paged, tags_of
from lastrites.target.base import VaultAccess
from lastrites.target.disposable.journal import CLEANED_TAG, RUN_TAG, CreatedResource

SHORTEST_WINDOW_DAYS = 7
PENDING = ("PendingDeletion", "PendingReplicaDeletion")
RDS_SECONDS = 3600  # it takes many minutes over anything
GONE = ("404", "NoSuchBucket", "DBInstanceNotFound", "DBSnapshotNotFound")
KEY_NOT_FOUND = "NotFoundException"


class Resource(Protocol):
    def tags(self) -> dict[str, str] | None:
        """None if there is no such thing. Any other error is raised."""

    def remove(self) -> None: ...


@contextmanager
def unless_gone() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if error_code(error) not in GONE:
            raise


def wait_until(condition: Callable[[], object], what: str, seconds: float) -> None:
    deadline, pause = time.monotonic() + seconds, 0.1
    while not condition():
        if time.monotonic() > deadline:
            hint = "`patience_seconds` under `[target]` sets how long."
            raise UnavailableError(f"waited {seconds:g} seconds for {what}", hint=hint)
        time.sleep(pause)
        pause = min(2 * pause, 5)


@dataclass(frozen=True)
class Bucket:
    s3: Any
    name: str
    owner: str

    @property
    def _ours(self) -> dict[str, str]:
        """Once a name is free, anyone can take it."""
        return {"Bucket": self.name, "ExpectedBucketOwner": self.owner}

    def tags(self) -> dict[str, str] | None:
        with unless_gone():
            try:
                return tags_of(self.s3.get_bucket_tagging(**self._ours)["TagSet"])
            except ClientError as error:
                if error_code(error) != "NoSuchTagSet":
                    raise
                return {}
        return None

    def remove(self) -> None:
        for page in self.s3.get_paginator("list_object_versions").paginate(**self._ours):
            versions = (*page.get("Versions", ()), *page.get("DeleteMarkers", ()))
            if doomed := [{"Key": each["Key"], "VersionId": each["VersionId"]} for each in versions]:
                self.s3.delete_objects(**self._ours, Delete={"Objects": doomed, "Quiet": True})
        self.s3.delete_bucket(**self._ours)


@dataclass(frozen=True)
class Database:
    rds: Any
    name: str

    def _described(self) -> Any:
        return self.rds.describe_db_instances(DBInstanceIdentifier=self.name)["DBInstances"][0]

    def tags(self) -> dict[str, str] | None:
        with unless_gone():
            return tags_of(self._described().get("TagList", ()))
        return None

    def remove(self) -> None:
        """boto3's waiter gives up on `creating`, which is what one still says just after a Ctrl-C."""
        named = {"DBInstanceIdentifier": self.name}
        if self._described()["DBInstanceStatus"] != "deleting":
            self.rds.delete_db_instance(**named, SkipFinalSnapshot=True, DeleteAutomatedBackups=True)
        wait_until(lambda: self.tags() is None, "a database to go", RDS_SECONDS)


@dataclass(frozen=True)
class Snapshot:
    rds: Any
    name: str

    def _described(self) -> Any:
        return self.rds.describe_db_snapshots(DBSnapshotIdentifier=self.name)["DBSnapshots"][0]

    def tags(self) -> dict[str, str] | None:
        with unless_gone():
            return tags_of(self._described().get("TagList", ()))
        return None

    def remove(self) -> None:
        """RDS refuses to delete one that is being made, or is being deleted already."""
        unfinished = ("creating", "copying", "pending")
        wait_until(lambda: self._described()["Status"] not in unfinished, "a snapshot to end", RDS_SECONDS)
        if self._described()["Status"] != "deleting":
            self.rds.delete_db_snapshot(DBSnapshotIdentifier=self.name)


@dataclass(frozen=True)
class Key:
    """KEY_NOT_FOUND is raised, since KMS says that of a new key as well as of a deleted one."""

    kms: Any
    arn: str

    def is_alive(self) -> bool:
        return self.kms.describe_key(KeyId=self.arn)["KeyMetadata"]["KeyState"] not in PENDING

    def is_ready(self) -> bool:
        """A tag can take minutes to count for authorisation. The drills' policy makes this read show when."""
        try:
            return self.is_alive() and RUN_TAG in self.tags()
        except ClientError as error:
            if not error_code(error).startswith(("AccessDenied", KEY_NOT_FOUND)):
                raise
            return False

    def tags(self) -> dict[str, str]:
        listed = paged(self.kms, "list_resource_tags", "Tags", KeyId=self.arn)
        return {tag["TagKey"]: tag["TagValue"] for tag in listed}

    def remove(self) -> None:
        """Tagged first, so that `confirm` cannot take this for the shred."""
        self.kms.tag_resource(KeyId=self.arn, Tags=[{"TagKey": CLEANED_TAG, "TagValue": "true"}])
        self.kms.schedule_key_deletion(KeyId=self.arn, PendingWindowInDays=SHORTEST_WINDOW_DAYS)


@dataclass(frozen=True)
class Mount:
    """Vault has no tags, so a mount's description stands for one."""

    vault: Any
    name: str

    @staticmethod
    def description(run_id: str) -> str:
        return f"{RUN_TAG}={run_id}"

    def tags(self) -> dict[str, str] | None:
        found = self.vault.sys.list_mounted_secrets_engines()["data"].get(f"{self.name}/")
        if found is None:
            return None
        name, _, value = found["description"].partition("=")
        return {name: value}

    def remove(self) -> None:
        self.vault.sys.disable_secrets_engine(self.name)


def vault_place(vault: VaultAccess) -> str:
    return "/".join(filter(None, (vault.address, vault.client().adapter.namespace)))


def named_resource(aws: Aws, account_id: str, thing: CreatedResource) -> Resource:
    """A bucket, a database or a snapshot."""
    if thing.kind == "bucket":
        return Bucket(aws.client("s3", thing.place), thing.name, account_id)
    return (Database if thing.kind == "database" else Snapshot)(aws.client("rds", thing.place), thing.name)
