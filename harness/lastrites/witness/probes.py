"""Attempts to read data under a key. The same probe runs before the shred and after it."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import closing
from typing import Any, ClassVar, Literal

import msgspec
from botocore.exceptions import ClientError
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from lastrites.errors import UnavailableError
from lastrites.model.observations import Canary, ProbeKind, ProbeResult
from lastrites.model.values import Arn
from lastrites.records import Record, sha256_hex
from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error, error_code

CANARY_TEXT = b"lastrites canary"
# Any part of an object needs its data key, so there is no call to download a large one whole.
OBJECT_BYTES_READ = 64 * 1024
SNAPSHOT_COPY_WAIT = {"Delay": 15, "MaxAttempts": 480}


class Probe(Record, tag_field="probe"):
    """It may hold object names and digests, so it is kept in the private folder, never in the bundle."""

    KIND: ClassVar[ProbeKind]

    key_arn: str
    resource: str

    @abstractmethod
    def reads_as_expected(self, aws: Aws) -> bool:
        """False for other bytes than were expected. AWS's errors are raised."""

    def run(
        self, aws: Aws, blind: Callable[[str], str], session: Literal["warm", "fresh"] = "warm"
    ) -> ProbeResult:
        about = (blind(msgspec.json.encode(self).decode()), self.KIND, self.resource, self.key_arn, session)
        try:
            return ProbeResult(*about, "read" if self.reads_as_expected(aws) else "mismatch")
        except AWS_ERRORS as error:
            return ProbeResult(*about, "error", error_code(error))

    def client(self, aws: Aws, service: str) -> Any:
        """S3 and RDS use only keys of their own Region, so the key's Region is the data's."""
        return aws.client(service, Arn.parse(self.key_arn).region)

    def decrypt(self, aws: Aws, ciphertext: bytes) -> bytes:
        return bytes(
            self.client(aws, "kms").decrypt(KeyId=self.key_arn, CiphertextBlob=ciphertext)["Plaintext"]
        )


class CanaryProbe(Probe, tag="canary"):
    KIND = "canary"

    ciphertext: bytes

    @classmethod
    def of(cls, canary: Canary) -> "CanaryProbe":
        return cls(canary.key_arn, canary.key_arn, canary.ciphertext)

    def reads_as_expected(self, aws: Aws) -> bool:
        return self.decrypt(aws, self.ciphertext) == CANARY_TEXT


class EnvelopeProbe(Probe, tag="envelope"):
    """A file sealed with AES-GCM, under a data key that the tenant's key wraps."""

    KIND = "envelope"

    wrapped_key: bytes
    nonce: bytes
    ciphertext: bytes
    sha256: str

    def reads_as_expected(self, aws: Aws) -> bool:
        cipher = AESGCM(self.decrypt(aws, self.wrapped_key))
        try:
            return sha256_hex(cipher.decrypt(self.nonce, self.ciphertext, None)) == self.sha256
        except InvalidTag:
            return False


class ObjectProbe(Probe, tag="s3"):
    """GetObject, since HeadObject answers without the key."""

    KIND = "s3"

    bucket: str
    name: str
    version_id: str | None = None
    sha256: str | None = None  # of what `read` returns; None if that never worked

    @classmethod
    def of(cls, key_arn: str, bucket: str, name: str, version_id: str | None = None) -> "ObjectProbe":
        return cls(key_arn, f"arn:{Arn.parse(key_arn).partition}:s3:::{bucket}", bucket, name, version_id)

    def expecting(self, content: bytes) -> "ObjectProbe":
        return msgspec.structs.replace(self, sha256=sha256_hex(content[:OBJECT_BYTES_READ]))

    def read(self, aws: Aws) -> bytes:
        version = {"VersionId": self.version_id} if self.version_id else {}
        reply = self.client(aws, "s3").get_object(Bucket=self.bucket, Key=self.name, **version)
        with closing(reply["Body"]) as body:
            return bytes(body.read(OBJECT_BYTES_READ))

    def expecting_what_it_holds(self, aws: Aws) -> "ObjectProbe":
        try:
            return self.expecting(self.read(aws))
        except AWS_ERRORS:
            return self  # `run` meets the same error, and records it

    def reads_as_expected(self, aws: Aws) -> bool:
        return sha256_hex(self.read(aws)) == self.sha256


class SnapshotProbe(Probe, tag="rds"):
    """A snapshot cannot be read, but copying it takes its key. The copy is tenant data, so it is removed."""

    KIND = "rds"

    cluster: bool
    copy_name: str  # fixed, so that a copy left by a killed run is removed by the next

    def reads_as_expected(self, aws: Aws) -> bool:
        rds = self.client(aws, "rds")
        noun, field = self._names()
        try:
            getattr(rds, f"copy_{noun}")(
                **{f"Source{field}": self.resource, f"Target{field}": self.copy_name}
            )
            waiter = rds.get_waiter(f"{noun}_available")
            waiter.wait(**{field: self.copy_name}, WaiterConfig=SNAPSHOT_COPY_WAIT)
        finally:
            self.remove_copy(aws)
        return True

    def _names(self) -> tuple[str, str]:
        if self.cluster:
            return "db_cluster_snapshot", "DBClusterSnapshotIdentifier"
        return "db_snapshot", "DBSnapshotIdentifier"

    def remove_copy(self, aws: Aws) -> None:
        noun, field = self._names()
        try:
            getattr(self.client(aws, "rds"), f"delete_{noun}")(**{field: self.copy_name})
        except ClientError as error:
            if error_code(error) not in ("DBSnapshotNotFound", "DBClusterSnapshotNotFoundFault"):
                raise UnavailableError(
                    f"the probe's copy of {self.resource} could not be deleted: {describe_aws_error(error)}",
                    hint=f"Delete the RDS snapshot {self.copy_name}, if it exists.",
                ) from error


AnyProbe = CanaryProbe | EnvelopeProbe | ObjectProbe | SnapshotProbe
