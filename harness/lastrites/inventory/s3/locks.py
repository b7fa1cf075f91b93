"""Reads Object Lock: whether a bucket has it, and whether a HEAD would show a version's lock."""

from dataclasses import dataclass
from datetime import UTC, datetime

from lastrites.inventory.calls import Call
from lastrites.inventory.s3.versions import Version
from lastrites.inventory.scan import Scan
from lastrites.target.aws import service_time

CONFIGURATION = Call(
    "s3",
    "GetObjectLockConfiguration",
    absent=("ObjectLockConfigurationNotFoundError",),
    action="s3:GetBucketObjectLockConfiguration",
)
RETENTION = Call("s3", "GetObjectRetention", absent=("NoSuchObjectLockConfiguration",))
LEGAL_HOLD = Call("s3", "GetObjectLegalHold", absent=("NoSuchObjectLockConfiguration",))

EARLIEST = datetime.min.replace(tzinfo=UTC)


def time_if_lockable(scan: Scan, name: str, region: str) -> datetime | None:
    """Returns the time by S3's clock if the bucket has Object Lock, and otherwise None."""
    answer = scan.read.get(CONFIGURATION, region, Bucket=name)
    enabled = answer.get("ObjectLockConfiguration", {}).get("ObjectLockEnabled") == "Enabled"
    return service_time(answer) if enabled else None


def require_lock_permissions(scan: Scan, version: Version, region: str) -> None:
    """Reports a missing permission to read the version's lock. A HEAD would silently leave the lock out."""
    for call in (RETENTION, LEGAL_HOLD):
        with scan.reading(scan.bucket_arn(version.bucket)):
            scan.read.get(call, region, Bucket=version.bucket, Key=version.name, VersionId=version.version_id)


@dataclass
class LockCount:
    """Counts the locked versions among some objects."""

    now: datetime | None  # without it, no retention is taken to have expired
    held: int = 0
    retained: int = 0
    latest: datetime = EARLIEST

    def add(self, version: Version) -> None:
        self.held += version.held
        if version.retain_until:
            until = _date(version.retain_until)
            if self.now is None or until > self.now:
                self.retained += 1
                self.latest = max(self.latest, until)

    def in_words(self) -> tuple[str, ...]:
        held = f"a legal hold on {_versions(self.held)}"
        retained = f"a retention lock on {_versions(self.retained)}, the last until {self.latest.date()}"
        return tuple(words for words, count in ((held, self.held), (retained, self.retained)) if count)


def _date(text: str) -> datetime:
    """Parses a retention date. One that cannot be parsed never expires."""
    try:
        date = datetime.fromisoformat(text)
    except ValueError:
        return datetime.max.replace(tzinfo=UTC)
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def _versions(count: int) -> str:
    return "1 object version" if count == 1 else f"{count:,} object versions"
