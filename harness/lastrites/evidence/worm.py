"""An Object Lock bucket. A lock protects one version, so everything here goes by version id."""

import base64
import hashlib
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import IO, Any

from lastrites.config.evidence import WormConfig
from lastrites.errors import InvalidError, UnavailableError, UsageError
from lastrites.evidence.layout import MIB
from lastrites.evidence.receipt import Locked
from lastrites.target.aws import AWS_ERRORS, Aws, create_bucket, describe_aws_error, error_code, service_time


@dataclass
class History:
    """All that a bucket holds under one name."""

    versions: list[dict[str, Any]] = field(default_factory=list)  # newest first, as S3 lists them
    delete_markers: int = 0

    @property
    def original(self) -> dict[str, Any]:
        return self.versions[-1]


class Worm:
    def __init__(self, config: WormConfig, aws: Aws | None = None, *, sandbox: bool = False) -> None:
        """With no `aws`, it signs in as the config says, when first used."""
        self.config = config
        self.bucket = config.bucket or ""
        self.sandbox = sandbox
        self._aws = aws

    @classmethod
    def configured(cls, config: WormConfig) -> "Worm | None":
        return cls(config) if config.bucket else None

    @classmethod
    def in_sandbox(cls, aws: Aws) -> "Worm":
        """Makes the sandbox's locked bucket."""
        worm = cls(
            WormConfig(f"sandbox-evidence-{secrets.token_hex(4)}", retention_days=365), aws, sandbox=True
        )
        with worm.reaching():
            create_bucket(aws.client("s3"), worm.bucket, ObjectLockEnabledForBucket=True)
        return worm

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except AWS_ERRORS as error:
            raise UnavailableError(
                f"s3://{self.bucket} could not be used: {describe_aws_error(error)}"
            ) from error

    def _client(self, service: str, region: str | None = None) -> Any:
        if self._aws is None:
            config = self.config
            aws = Aws.ambient(profile=config.profile, region=config.region)
            aws.endpoint_url = config.endpoint_url
            self._aws = aws.assume(config.role_arn) if config.role_arn else aws
        return self._aws.client(service, region)

    def check(self, tenant_keys: Collection[str] = ()) -> datetime:
        """Refuses a bucket that would not keep evidence. Returns the time by its clock."""
        with self.reaching():
            reply = self._setting("get_object_lock_configuration", "ObjectLockConfigurationNotFoundError")
            lock = reply.get("ObjectLockConfiguration", {})
            if lock.get("ObjectLockEnabled") != "Enabled":
                raise self._refusal("has no Object Lock", "Use a bucket with Object Lock enabled.")
            if lock.get("Rule", {}).get("DefaultRetention", {}).get("Mode") == "GOVERNANCE":
                hint = "Set its default retention to COMPLIANCE, or remove the default."
                raise self._refusal("is in GOVERNANCE mode, which can be bypassed", hint)
            if {_key_id(arn) for arn in tenant_keys} & set(self._default_keys()):
                hint = "The shred would destroy its own evidence. Use a bucket under another key."
                raise self._refusal("is encrypted under the tenant's key", hint)
            return service_time(reply)

    def is_owned_by(self, account_id: str) -> bool:
        """S3 denies a call that expects another owner. So ask only once `check` has been let in."""
        with self.reaching():
            asked = {"ExpectedBucketOwner": account_id}
            return bool(self._setting("get_object_lock_configuration", "AccessDenied", **asked))

    def _refusal(self, problem: str, hint: str) -> UsageError:
        return UsageError(f"s3://{self.bucket} {problem}", hint=hint)

    def _setting(self, operation: str, absent: str, **parameters: str) -> dict[str, Any]:
        try:
            return dict(getattr(self._client("s3"), operation)(Bucket=self.bucket, **parameters))
        except AWS_ERRORS as error:
            if error_code(error) != absent:
                raise
            return {}

    def _default_keys(self) -> Iterator[str]:
        reply = self._setting("get_bucket_encryption", "ServerSideEncryptionConfigurationNotFoundError")
        for rule in reply.get("ServerSideEncryptionConfiguration", {}).get("Rules", ()):
            key = rule.get("ApplyServerSideEncryptionByDefault", {}).get("KMSMasterKeyID", "")
            if "alias/" in key and "alias/aws/" not in key:
                region = key.split(":")[3] if key.startswith("arn:") else None
                key = self._client("kms", region).describe_key(KeyId=key)["KeyMetadata"]["Arn"]
            yield _key_id(key)

    def prefix_of(self, run_id: str) -> str:
        return f"{self.config.prefix}{run_id}/"

    def histories(self, prefix: str) -> dict[str, History]:
        found: dict[str, History] = defaultdict(History)
        with self.reaching():
            listing = self._client("s3").get_paginator("list_object_versions")
            for page in listing.paginate(Bucket=self.bucket, Prefix=prefix):
                for version in page.get("Versions", ()):
                    found[version["Key"]].versions.append(version)
                for marker in page.get("DeleteMarkers", ()):
                    found[marker["Key"]].delete_markers += 1
        return dict(found)

    def put(self, key: str, content: IO[bytes], digest: str, now: datetime) -> Locked:
        until = now + timedelta(days=self.config.retention_days or 0)
        with self.reaching():
            reply = self._client("s3").put_object(
                Bucket=self.bucket,
                Key=key,
                Body=content,
                ChecksumSHA256=base64.b64encode(bytes.fromhex(digest)).decode(),
                ObjectLockMode="COMPLIANCE",
                ObjectLockRetainUntilDate=until,
            )
        if not reply.get("VersionId"):
            raise InvalidError(f"s3://{self.bucket}/{key} was given no version id, so it is not locked")
        locked = self.get(key, reply["VersionId"])
        if locked.sha256 != digest or locked.retain_until < until:
            raise InvalidError(f"s3://{self.bucket}/{key} did not read back as it was written and locked")
        return locked

    def get(self, key: str, version_id: str, into: IO[bytes] | None = None) -> Locked:
        """Reads a version and its lock. GetObject silently omits the lock from those who may not see it."""
        version = {"Key": key, "VersionId": version_id}
        with self.reaching():
            reply = self._setting("get_object_retention", "NoSuchObjectLockConfiguration", **version)
            retention = reply.get("Retention", {})
            if retention.get("Mode") != "COMPLIANCE":
                raise InvalidError(f"s3://{self.bucket}/{key} is not locked in COMPLIANCE mode")
            digest = self.digest(key, version_id, into)
        return Locked(
            key=key,
            version_id=version_id,
            sha256=digest,
            mode="COMPLIANCE",
            retain_until=retention["RetainUntilDate"],
        )

    def digest(self, key: str, version_id: str, into: IO[bytes] | None = None) -> str:
        digest = hashlib.sha256()
        with self.reaching():
            reply = self._client("s3").get_object(Bucket=self.bucket, Key=key, VersionId=version_id)
            for chunk in reply["Body"].iter_chunks(MIB):
                digest.update(chunk)
                if into:
                    into.write(chunk)
        return digest.hexdigest()

    def what_hides(self, original: Locked, history: History) -> str | None:
        """A retried upload can leave a second version with the same bytes, which hides nothing."""
        where = f"s3://{self.bucket}/{original.key}"
        if history.delete_markers:
            return f"{where}: a delete marker was put over the original, version {original.version_id}"
        for newer in history.versions[:-1]:
            same_size = newer["Size"] == history.original["Size"]
            if not same_size or self.digest(original.key, newer["VersionId"]) != original.sha256:
                return f"{where}: a newer version hides the original, version {original.version_id}"
        return None


def _key_id(key: str) -> str:
    """Replicas of a multi-Region key share it, and are shredded together."""
    return key.rpartition("/")[2]
