"""Works out what is known of a shred once the customer has revoked our role. No I/O.

Nothing can be read any more, so the last inventory stands. A key that was not seen to be deleted counts as
deleted only if the trail's files, which the customer supplies, show it. The verdict's rules then check those
events against the scheduling that the witness saw for itself.
"""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from lastrites.errors import UnavailableError
from lastrites.model.observations import (
    DELETED_IN_TRAIL,
    ROLE_REVOKED,
    KeyStatus,
    Observation,
    Scheduling,
    Trail,
    TrailEvent,
)
from lastrites.witness.trail_files import merge_supplied_events
from lastrites.witness.verdict import signs_of_reversal


def observation_without_access(
    scheduling: Scheduling | None, previous: Observation | None, supplied: Sequence[TrailEvent], now: datetime
) -> Observation:
    """Returns the latest observation of the shred, brought up to `now` by the supplied events."""
    if not (scheduling and previous and previous.format and previous.trail):
        raise UnavailableError(
            "the role is revoked, and the tenant's account has not been read since the shred",
            hint="Ask the customer to restore the role for one run.",
        )
    trail = previous.trail
    if trail.error or not all(key.is_unknown_to_kms for key in previous.keys):
        trail = Trail("event-history", covers_from=now, events=trail.events)  # it ends too early to count
    if supplied:
        arns = [key.arn for key in previous.keys]
        trail = merge_supplied_events(trail, supplied, arns, scheduling.allowed_from, now)
    deleted = {event.key_arn for event in trail.events if event.name == "DeleteKey" and not event.error}
    return replace(
        previous,
        at=now,
        last_observed_at=previous.last_observed_at or previous.at,
        keys=tuple(_status(key, is_deleted=key.arn in deleted) for key in previous.keys),
        trail=trail,
        probes=(),
        controls=(),
        transit=None,
        reversals=tuple(dict.fromkeys(signs_of_reversal(scheduling, previous))),
    )


def _status(last_seen: KeyStatus, *, is_deleted: bool) -> KeyStatus:
    if last_seen.is_unknown_to_kms:
        return last_seen
    return KeyStatus(last_seen.arn, error=DELETED_IN_TRAIL if is_deleted else ROLE_REVOKED)
