"""Reads what CloudTrail recorded about the keys."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from lastrites.model.observations import Trail, TrailEvent
from lastrites.model.values import Arn
from lastrites.target.aws import AWS_ERRORS, Aws, error_code, paged

EVENT_HISTORY = timedelta(days=90)


def look_up_events(
    aws: Aws, key_arns: Sequence[str], names: Iterable[str], since: datetime, now: datetime
) -> Trail:
    """Returns the keys' events with these names from CloudTrail's event history, or else the error's code.

    It searches by event name: a search by key would page through every Decrypt, at two calls a second.
    """
    covers_from = max(since, now - EVENT_HISTORY)
    places = sorted({(arn.account_id, arn.region) for arn in map(Arn.parse, key_arns)})
    try:
        records = [
            json.loads(event["CloudTrailEvent"])
            for name in names
            for account_id, region in places
            for event in paged(
                aws.for_account(account_id).client("cloudtrail", region),
                "lookup_events",
                "Events",
                LookupAttributes=[{"AttributeKey": "EventName", "AttributeValue": name}],
                StartTime=covers_from,
            )
        ]
    except AWS_ERRORS as error:
        return Trail(source="event-history", covers_from=covers_from, events=(), error=error_code(error))
    return Trail(source="event-history", covers_from=covers_from, events=events_about(key_arns, records))


def events_about(key_arns: Sequence[str], records: Iterable[dict[str, Any]]) -> tuple[TrailEvent, ...]:
    """Returns the KMS events among CloudTrail's records that name one of the keys, oldest first."""
    events = (
        _event(record, arn)
        for record in records
        if record.get("eventSource") == "kms.amazonaws.com"
        for arn in _keys_named(record, key_arns)
    )
    return tuple(sorted(events, key=lambda event: event.at))


def merged_events(*groups: Iterable[TrailEvent]) -> tuple[TrailEvent, ...]:
    """Returns each event once, oldest first. Where two groups have it, the later group's version counts."""
    events = {(event.id, event.key_arn): event for group in groups for event in group}
    return tuple(sorted(events.values(), key=lambda event: event.at))


def _event(record: dict[str, Any], key_arn: str) -> TrailEvent:
    """Converts a record by way of JSON, which rejects now any value that the evidence could not store."""
    fields = {
        "id": record["eventID"],
        "name": record["eventName"],
        "at": record["eventTime"],
        "key_arn": key_arn,
        "actor": (who := record.get("userIdentity") or {}).get("arn") or who.get("invokedBy"),
        "error": record.get("errorCode"),
    }
    event = msgspec.json.decode(msgspec.json.encode(fields), type=TrailEvent)
    return replace(event, at=event.at.astimezone(UTC))


def _keys_named(record: dict[str, Any], key_arns: Sequence[str]) -> Iterator[str]:
    """Yields the keys that a record names. DeleteKey uses only `resources`; a caller may give a bare id."""
    named = {resource.get("ARN") for resource in record.get("resources") or ()}
    named.add((record.get("requestParameters") or {}).get("keyId"))
    for text in key_arns:
        arn = Arn.parse(text)
        if text in named or (
            arn.resource.removeprefix("key/") in named and arn.region == record["awsRegion"]
        ):
            yield text
