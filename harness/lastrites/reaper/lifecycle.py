"""Decides an account's status by these rules, with no I/O.

1. `offboarded`, and any status that we do not know, is never changed.
2. Only a refusal counts as a failure, and only for an account that has answered before.
3. The K-th failure in a row marks an account `unreachable`. Any answer clears the count.
4. `dormant` needs every Region found empty now, N days after the last instance or change of status.
5. A principal that no account answers has shown nothing about any of them.
6. DNS expires only for `offboarded`, or for `dormant` with a new proof of emptiness.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import Enum, auto

ACTIVE, UNREACHABLE, DORMANT, OFFBOARDED = "active", "unreachable", "dormant", "offboarded"
INFERRED_STATUSES = (ACTIVE, UNREACHABLE, DORMANT)
STATUSES = (*INFERRED_STATUSES, OFFBOARDED)


class ProbeOutcome(Enum):
    """What one probe of an account found."""

    OCCUPIED = auto()
    EMPTY = auto()
    PARTIAL = auto()  # the role works and no instance was seen, but some Region could not be read
    DENIED = auto()  # a deleted role, a changed trust policy and a suspended account all look like this
    ERROR = auto()  # throttled, timed out, or any other error

    @property
    def answered(self) -> bool:
        """Returns whether the account's role could be assumed."""
        return self not in (ProbeOutcome.DENIED, ProbeOutcome.ERROR)


@dataclass(frozen=True)
class LifecyclePolicy:
    """The limits K and N of rules 3 and 4."""

    failure_limit: int
    dormant_after: timedelta


@dataclass(frozen=True)
class AccountState:
    """The lifecycle fields of an account's row."""

    status: str = ACTIVE
    consecutive_failures: int = 0
    last_seen_at: datetime | None = None
    last_instance_at: datetime | None = None
    status_changed_at: datetime | None = None

    @property
    def ever_reached(self) -> bool:
        return bool(self.status != ACTIVE or self.last_seen_at or self.last_instance_at)

    def with_status(self, status: str, now: datetime) -> "AccountState":
        """Returns the state with this status, and with the time of the change if the status is new."""
        return self if status == self.status else replace(self, status=status, status_changed_at=now)


def advance(
    state: AccountState, outcome: ProbeOutcome, policy: LifecyclePolicy, now: datetime
) -> AccountState:
    """Returns an account's state after one probe."""
    if state.status not in INFERRED_STATUSES or outcome is ProbeOutcome.ERROR:
        return state
    if outcome is ProbeOutcome.DENIED:
        return _after_refusal(state, policy, now)
    return _after_answer(state, outcome, policy, now)


def _after_refusal(state: AccountState, policy: LifecyclePolicy, now: datetime) -> AccountState:
    if state.status == UNREACHABLE or not state.ever_reached:
        return state
    counted = replace(state, consecutive_failures=state.consecutive_failures + 1)
    return (
        counted.with_status(UNREACHABLE, now)
        if counted.consecutive_failures >= policy.failure_limit
        else counted
    )


def _after_answer(
    state: AccountState, outcome: ProbeOutcome, policy: LifecyclePolicy, now: datetime
) -> AccountState:
    seen = replace(state, consecutive_failures=0, last_seen_at=now)
    if outcome is ProbeOutcome.OCCUPIED:
        return replace(seen.with_status(ACTIVE, now), last_instance_at=now)
    empty_since = max(filter(None, (state.last_instance_at, state.status_changed_at)), default=None)
    if state.status == DORMANT:
        return seen
    if state.status == UNREACHABLE or not state.ever_reached or empty_since is None:
        # The account was not being observed until now, so the N days start here.
        return replace(seen, status=ACTIVE, status_changed_at=now)
    if outcome is ProbeOutcome.EMPTY and now - empty_since >= policy.dormant_after:
        return seen.with_status(DORMANT, now)
    return seen


def any_answered(outcomes: Iterable[ProbeOutcome]) -> bool:
    """Returns whether any account answered a principal. If none did, the fault may be the principal's."""
    return any(outcome.answered for outcome in outcomes)


def may_expire(status: str, outcome: ProbeOutcome | None) -> bool:
    """Returns whether an account's DNS records may be deleted, given its status and this pass's probe."""
    return status == OFFBOARDED or (status == DORMANT and outcome is ProbeOutcome.EMPTY)
