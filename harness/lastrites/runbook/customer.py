"""What a customer who deletes their own keys is asked to run, and how long our role must stay. No I/O."""

import shlex
from collections.abc import Iterable, Sequence
from datetime import date, timedelta

from lastrites.model.observations import KeyStatus
from lastrites.model.values import Arn, named_keys

Command = tuple[str, ...]

DAYS_TO_CONFIRM = 7

INSTRUCTIONS = """\
Please delete the encryption keys of {tenant}

The offboarding of {tenant} has reached its last step, which two of our staff have approved.
Deleting the keys below makes everything that is encrypted under them unreadable for good.
We looked for other data under them on {today}. If you have used them for anything else
since, do not go on, and tell us.

1. Schedule the deletion of each key, as an administrator of the account that owns it:

{commands}

   You can cancel for {window_days} days. If you do, please tell us at once.

2. Tell us when that is done. We then check that the data can no longer be read.

3. Keep our access in place for {access_days} days after step 1, which is until {access_until}
   if you do it on {today}. We need it to confirm that AWS has deleted the keys.

   If you must remove it sooner, wait until we have done step 2. Once the keys are gone,
   send us the CloudTrail log files of their Regions, from the day of step 1 on. Your
   certificate will then say that it rests on those files.
"""


def days_until_gone(key_arns: Sequence[str], window_days: int) -> tuple[int, int]:
    """Returns the fewest and the most days that KMS takes to delete these keys.

    A primary key's window starts once its replicas are gone, and KMS may take up to a day over each window.
    """
    windows = 2 if len(named_keys(key_arns)) < len(key_arns) else 1
    return windows * window_days, windows * (window_days + 1)


def days_of_access(key_arns: Sequence[str], window_days: int) -> int:
    """Returns how long after the shred our role must stay: until a week after the keys are gone."""
    return days_until_gone(key_arns, window_days)[1] + DAYS_TO_CONFIRM


def access_until(due: date) -> date:
    """Returns until when our role must stay, for keys that KMS deletes on that day or the next."""
    return due + timedelta(days=1 + DAYS_TO_CONFIRM)


def instructions(tenant: str, key_arns: Sequence[str], window_days: int, today: date) -> str:
    """Returns the letter that asks the customer to delete their keys."""
    access_days = days_of_access(key_arns, window_days)
    return INSTRUCTIONS.format(
        tenant=tenant,
        today=today,
        commands="\n".join(f"   {shlex.join(each)}" for each in commands_to_schedule(key_arns, window_days)),
        window_days=window_days,
        access_days=access_days,
        access_until=today + timedelta(days=access_days),
    )


def commands_to_schedule(key_arns: Iterable[str], window_days: int) -> list[Command]:
    window = ("--pending-window-in-days", str(window_days))
    return [(*_kms("schedule-key-deletion", arn), *window) for arn in key_arns]


def commands_to_restore(keys: Sequence[KeyStatus]) -> list[Command]:
    """Returns the commands that bring back each key that is disabled, or scheduled for deletion."""
    cancels = [_kms("cancel-key-deletion", key.arn) for key in keys if key.is_scheduled]
    return cancels + [
        _kms("enable-key", key.arn) for key in keys if key.is_scheduled or key.state == "Disabled"
    ]


def _kms(operation: str, key_arn: str) -> Command:
    return "aws", "kms", operation, "--region", Arn.parse(key_arn).region, "--key-id", key_arn
