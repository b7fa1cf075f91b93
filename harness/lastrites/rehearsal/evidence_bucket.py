"""Checks the WORM bucket of a run in a disposable account.

The bucket must outlast that account, and the user must accept the retention, which cannot be undone.
"""

from datetime import datetime, timedelta

from lastrites.config.evidence import WormConfig
from lastrites.errors import UsageError
from lastrites.evidence.worm import Worm
from lastrites.target.disposable.admission import NOTHING_WRITTEN
from lastrites.text import pluralise

NO_ACCOUNT = "000000000000"


def check_bucket(worm: Worm, account_id: str) -> datetime:
    """Raises unless the bucket is usable and in another account. Returns the time by the bucket's clock."""
    config = worm.config
    hint = "Closing an account removes even locked objects. `lastrites init` writes a module for the bucket."
    if not (config.profile or config.role_arn):
        raise UsageError(
            f"s3://{worm.bucket} belongs in another account: give `profile` or `role_arn` under `[evidence]`",
            hint=hint,
        )
    now = worm.check()
    # A store that is not S3 has no accounts, and agrees with any owner.
    if worm.is_owned_by(account_id) and not (config.endpoint_url and worm.is_owned_by(NO_ACCOUNT)):
        raise UsageError(f"s3://{worm.bucket} belongs to the disposable account, {account_id}", hint=hint)
    return now


def describe_retention(config: WormConfig, now: datetime) -> str:
    """Returns a sentence that says where evidence will be locked, and until when."""
    days = config.retention_days or 0
    return (
        f"Evidence will be locked in s3://{config.bucket}/{config.prefix} in COMPLIANCE mode "
        f"for {pluralise(days, 'day')}, until {now + timedelta(days=days):%Y-%m-%d}."
    )


def require_consent(config: WormConfig, accepted_days: int | None) -> None:
    """Raises UsageError unless the user accepted exactly the configured retention.

    The user repeats the number of days, so that a changed config is not accepted unseen.
    """
    if accepted_days != config.retention_days:
        option = f"--accept-retention {config.retention_days}"
        raise UsageError(
            "the retention was not accepted",
            hint=f"{NOTHING_WRITTEN} To accept it without a prompt, add {option}.",
        )
