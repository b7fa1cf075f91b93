"""`archive.json`: where a bundle's locked copies are. Nobody signs it, so only the bucket can confirm it."""

from typing import Literal

from lastrites.evidence.folder import Folder, parse
from lastrites.evidence.layout import LIMITS, RECEIPT
from lastrites.records import Record, Timestamp, utc_now

SANDBOX_ENDED = "the sandbox's WORM bucket, which ends with its sandbox"


class Locked(Record):
    """One object version in WORM storage, and its lock."""

    key: str
    version_id: str
    sha256: str
    mode: Literal["COMPLIANCE"]
    retain_until: Timestamp


class Receipt(Record):
    """Where a bundle and its co-signatures are archived."""

    format: Literal[1]
    bucket: str
    prefix: str  # of this run's objects
    sandbox: bool
    objects: tuple[Locked, ...]  # the bundle first, then the files of its co-signatures

    @property
    def address(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}"

    @property
    def has_lapsed(self) -> bool:
        """Returns whether the lock on any of the objects has expired."""
        return any(locked.retain_until < utc_now() for locked in self.objects)

    def describe(self) -> str:
        if self.sandbox or not self.objects:
            return SANDBOX_ENDED if self.sandbox else self.address
        until = min(locked.retain_until for locked in self.objects)
        lock = "whose lock lapsed on" if self.has_lapsed else "locked in COMPLIANCE mode until"
        return f"{self.address}, {lock} {until:%Y-%m-%d}"


def read_receipt(folder: Folder) -> Receipt | None:
    if RECEIPT not in folder.sizes:
        return None
    return parse(folder.read(RECEIPT, LIMITS.record_bytes), Receipt, RECEIPT)
