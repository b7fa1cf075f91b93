"""Reads from CloudTrail who has tried to use a key since its deletion was scheduled."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice

import msgspec
from msgspec import Struct

from lastrites.inventory.calls import AwsReader, ReadError
from lastrites.inventory.key import EVENTS
from lastrites.model.values import Arn
from lastrites.target.aws import Aws
from lastrites.text import format_time, pluralise
from lastrites.witness.key_callers import (
    USES_A_KEY,
    KeyAttempt,
    KmsEvent,
    attempts_on,
    by_urgency,
    scheduled_at,
)

# A page has 50 events, and CloudTrail gives two a second.
MAX_PAGES_OF_REGION = 40
MAX_PAGES_OF_KEY = 10


class KeyAttempts(Struct):
    """Who has tried to use the keys. No attempts means nobody only if there are no gaps either."""

    key_arns: tuple[str, ...]
    attempts: list[KeyAttempt]  # strangers' first
    gaps: list[str]  # why some may be missing

    @property
    def strangers(self) -> list[KeyAttempt]:
        return [attempt for attempt in self.attempts if attempt.origin == "stranger"]


def find_attempts(aws: Aws, key_arns: Sequence[str], since: datetime | None) -> KeyAttempts:
    """Reads each key's own account and Region, back to its scheduling, which was not before `since`.

    What cannot be read is reported as a gap, not raised.
    """
    places: dict[tuple[str, str], list[str]] = defaultdict(list)
    for arn in key_arns:
        places[Arn.parse(arn).account_id, Arn.parse(arn).region].append(arn)
    found = KeyAttempts(tuple(key_arns), [], [])
    for (account_id, region), arns in places.items():
        history = _History(aws.for_resource(arns[0]), region, since)
        history.read(arns)
        found.attempts += (
            each for arn in arns for each in attempts_on(arn, history.events, history.complete_from)
        )
        found.gaps += (f"In {account_id}, {region}, {gap}." for gap in history.gaps(arns))
    found.attempts.sort(key=by_urgency)
    return found


class _History:
    """The KMS events of one account and Region, newest first, for as far back as they could be read."""

    def __init__(self, aws: Aws, region: str, since: datetime | None) -> None:
        self._reader, self._region = AwsReader(aws), region
        self._period = {"StartTime": since} if since else {}
        self._by_id: dict[str, KmsEvent] = {}
        self._error: str | None = None
        self.complete_from: datetime | None = None  # set if the reading ended early

    @property
    def events(self) -> list[KmsEvent]:
        return list(self._by_id.values())

    def read(self, key_arns: Sequence[str]) -> None:
        """Reads the events of every key, since a search by key misses failed calls that lack `resources`."""
        try:
            for has_more in self._pages("EventSource", "kms.amazonaws.com", MAX_PAGES_OF_REGION):
                is_done = not has_more or all(scheduled_at(arn, self.events) for arn in key_arns)
                self.complete_from = (
                    None if is_done else min((e.event_time for e in self.events), default=None)
                )
                if is_done:
                    return
            for arn in key_arns:
                list(self._pages("ResourceName", arn, MAX_PAGES_OF_KEY))
        except ReadError as error:
            self._error = str(error)
        except (msgspec.MsgspecError, KeyError):
            self._error = "an event was not in the form that CloudTrail documents"

    def gaps(self, key_arns: Sequence[str]) -> Iterator[str]:
        if self._error:
            yield f"CloudTrail could not be read: {self._error}"
        elif self.complete_from:
            yield (
                "there are too many KMS events to read, so failed calls before "
                f"{format_time(self.complete_from)} may be missing"
            )
        else:
            for arn in (arn for arn in key_arns if not scheduled_at(arn, self.events)):
                yield (
                    f"CloudTrail does not reach the scheduling of {arn}: it runs some minutes late, "
                    "and keeps 90 days"
                )
        refused = (each for each in self.events if USES_A_KEY.fullmatch(each.event_name))
        if unnamed := sum(each.is_refusal_of_unnamed_key and not each.is_from_lastrites for each in refused):
            yield f"{pluralise(unnamed, 'call')} failed on the state of a key that CloudTrail does not name"

    def _pages(self, attribute: str, value: str, limit: int) -> Iterator[bool]:
        """Takes in up to `limit` pages, and yields after each whether there are more."""
        wanted = [{"AttributeKey": attribute, "AttributeValue": value}]
        for page in islice(
            self._reader.pages(EVENTS, self._region, LookupAttributes=wanted, **self._period), limit
        ):
            for each in page.get("Events", ()):
                event = msgspec.json.decode(each["CloudTrailEvent"], type=KmsEvent)
                self._by_id[event.event_id] = event
            yield bool(page.get("NextToken"))
