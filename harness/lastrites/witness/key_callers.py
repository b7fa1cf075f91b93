"""Works out from CloudTrail's records who has tried to use a key, and which calls were our probes. No I/O.

A role cannot tell them apart, since a workload may share ours, and another lead may have another. So:
1. A direct call is ours if its user agent says lastrites.
2. S3 and RDS hide the user agent. Such a call is ours if its session is one that lastrites assumed.
3. Failing that, it is probably ours if lastrites made a Decrypt in the same session just before, as each
   round of probes does. CloudTrail cannot tell it from a program that shares that very session.
Every other call is a stranger's. This finds forgotten workloads; one that wants to hide can pose as us.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from lastrites.model.values import Arn
from lastrites.target.aws import SESSION_NAME

Origin = Literal["stranger", "probable-probe", "probe"]

USES_A_KEY = re.compile(
    r"Decrypt|Encrypt|ReEncrypt|GenerateDataKey\w*|CreateGrant|Sign|Verify\w*|GenerateMac|DeriveSharedSecret"
)
OUR_USER_AGENT = re.compile(r"(^|[\s\[])lastrites/")
STATE_ERRORS = ("KMSInvalidStateException", "DisabledException")
ROUND_OF_PROBES = timedelta(minutes=2)
SECOND = timedelta(seconds=1)


class Identity(Struct, rename="camel"):
    arn: str | None = None
    account_id: str | None = None
    principal_id: str | None = None  # of a role's session, `ROLE_ID:NAME`. Another account has no `arn`.
    invoked_by: str | None = None
    session_context: dict[str, Any] | None = None

    @property
    def caller(self) -> str:
        """Returns the role or user, or else the account or the service."""
        role = ((self.session_context or {}).get("sessionIssuer") or {}).get("arn")
        account = self.account_id and f"account {self.account_id}"
        return str(role or self.arn or account or self.invoked_by or "an unknown caller")

    @property
    def session_name(self) -> str | None:
        return (self.principal_id or "").partition(":")[2] or None


class KmsEvent(Struct, rename="camel"):
    """The parts of a CloudTrail record that say who called, and on which key."""

    event_id: str = msgspec.field(name="eventID")
    event_name: str
    event_time: datetime
    user_identity: Identity = msgspec.field(default_factory=Identity)
    user_agent: str | None = None
    error_code: str | None = None
    error_message: str | None = None
    request_parameters: dict[str, Any] | None = None
    resources: list[dict[str, Any]] | None = None

    @property
    def is_from_lastrites(self) -> bool:
        return bool(OUR_USER_AGENT.search(self.user_agent or ""))

    @property
    def _key_references(self) -> str:
        """Returns wherever a key may be named. A failed call may have only its error's message."""
        asked = (v for name, v in (self.request_parameters or {}).items() if name.lower().endswith("keyid"))
        listed = (each.get("ARN") for each in self.resources or ())
        return " ".join(map(str, (*asked, *listed, self.error_message)))

    def names(self, key_arn: str) -> bool:
        """Returns whether it names the key, which must be of the Region that the event is from."""
        return Arn.parse(key_arn).resource.removeprefix("key/") in self._key_references

    @property
    def is_refusal_of_unnamed_key(self) -> bool:
        return self.error_code in STATE_ERRORS and ":key/" not in self._key_references


class KeyAttempt(Struct):
    """The calls of one kind that one caller made. It names sessions, so it stays out of the evidence."""

    key_arn: str
    origin: Origin
    caller: str
    operation: str
    via: str | None  # the service that called on the caller's behalf
    error: str | None  # None: the calls succeeded
    count: int
    last_at: datetime
    last_session: str | None


def scheduled_at(key_arn: str, events: Sequence[KmsEvent]) -> datetime | None:
    """Returns when the key's deletion was last scheduled, if the events show it."""
    schedulings = (
        each for each in events if each.event_name == "ScheduleKeyDeletion" and not each.error_code
    )
    return max((each.event_time for each in schedulings if each.names(key_arn)), default=None)


def attempts_on(
    key_arn: str, events: Sequence[KmsEvent], complete_from: datetime | None = None
) -> Iterator[KeyAttempt]:
    """Yields the uses of the key since its deletion was scheduled. `events` are those of its Region.

    `complete_from` is set if events before that time are missing.
    """
    start = scheduled_at(key_arn, events)
    ours = [each for each in events if each.is_from_lastrites]
    groups: dict[tuple[Origin, str, str, str | None, str | None], list[KmsEvent]] = defaultdict(list)
    for event in events:
        if USES_A_KEY.fullmatch(event.event_name) and event.names(key_arn) and _is_after(event, start):
            who, origin = event.user_identity, _origin(event, ours, complete_from)
            groups[origin, who.caller, event.event_name, who.invoked_by, event.error_code].append(event)
    for group, calls in groups.items():
        last = max(calls, key=lambda each: each.event_time)
        yield KeyAttempt(key_arn, *group, len(calls), last.event_time, last.user_identity.session_name)


def by_urgency(attempt: KeyAttempt) -> tuple[int, bool, float]:
    """Returns a sort key that puts strangers first, their failed calls first of all, and then the latest."""
    return get_args(Origin).index(attempt.origin), attempt.error is None, -attempt.last_at.timestamp()


def _is_after(event: KmsEvent, scheduling: datetime | None) -> bool:
    """CloudTrail keeps whole seconds, so a call that succeeded in the scheduling's own second came before."""
    if scheduling is None:
        return event.error_code is not None
    return event.event_time >= (scheduling if event.error_code else scheduling + SECOND)


def _origin(event: KmsEvent, ours: Sequence[KmsEvent], complete_from: datetime | None) -> Origin:
    who = event.user_identity
    # 1
    if not who.invoked_by:
        return "probe" if event.is_from_lastrites else "stranger"
    # 2
    if who.session_name == SESSION_NAME:
        return "probe"
    # 3
    same_session = [
        each for each in ours if who.principal_id and each.user_identity.principal_id == who.principal_id
    ]
    if same_session and complete_from and event.event_time - ROUND_OF_PROBES < complete_from:
        return "probable-probe"  # the round's Decrypt may be among the events that were not read
    rounds = (each.event_time for each in same_session if each.event_name == "Decrypt")
    is_in_a_round = any(began <= event.event_time <= began + ROUND_OF_PROBES for began in rounds)
    return "probable-probe" if is_in_a_round else "stranger"
