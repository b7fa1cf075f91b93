"""Works out what is known of a shred once the customer has revoked our role. No I/O.

The last inventory stands, and so does any probe that still read. A key that was not seen to be deleted
counts as deleted only if the trail's files, which the customer supplies, show it. The verdict's rules then
check those events against what the witness saw for itself: the scheduling, and any account still open.
"""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from lastrites.errors import UnavailableError
from lastrites.model.observations import (
    DELETED_IN_TRAIL,
    ROLE_REVOKED,
    KeyCheck,
    KeyStatus,
    Observation,
    Scheduling,
    Trail,
    TrailEvent,
)
from lastrites.witness.trail import merged_events
from lastrites.witness.trail_files import merge_supplied_events
from lastrites.witness.verdict import signs_of_reversal


def observation_without_access(
    scheduling: Scheduling | None,
    previous: Observation | None,
    supplied: Sequence[TrailEvent],
    now: datetime,
    seen: KeyCheck | None = None,
) -> Observation:
    """Returns the latest observation of the shred, brought up to `now` by the supplied events.

    `seen` is what the accounts that can still be read show of their keys. It outranks those events.
    """
    if not (scheduling and previous and previous.format and previous.trail):
        raise UnavailableError(
            "the role is revoked, and the tenant's account has not been read since the shred",
            hint="Ask the customer to restore the role for one run.",
        )
    trail = previous.trail
    if trail.error or not all(key.is_unknown_to_kms for key in previous.keys):
        trail = Trail("event-history", covers_from=now, events=trail.events)  # it ends too early to count
    if seen:
        trail = replace(trail, events=merged_events(trail.events, seen.trail.events))
    if supplied:
        arns = [key.arn for key in previous.keys]
        trail = merge_supplied_events(trail, supplied, arns, scheduling.allowed_from, now)
    deleted = {event.key_arn for event in trail.events if event.name == "DeleteKey" and not event.error}
    alive = {key.arn: key for key in (seen.keys if seen else ()) if key.state}
    return replace(
        previous,
        at=now,
        last_observed_at=previous.last_observed_at or previous.at,
        keys=tuple(
            alive.get(key.arn) or _status(key, is_deleted=key.arn in deleted) for key in previous.keys
        ),
        trail=trail,
        probes=tuple(probe for probe in previous.probes if probe.result != "error"),
        controls=(),
        transit=None,
        reversals=tuple(dict.fromkeys(signs_of_reversal(scheduling, previous))),
    )


def _status(last_seen: KeyStatus, *, is_deleted: bool) -> KeyStatus:
    if last_seen.is_unknown_to_kms:
        return last_seen
    return KeyStatus(last_seen.arn, error=DELETED_IN_TRAIL if is_deleted else ROLE_REVOKED)
