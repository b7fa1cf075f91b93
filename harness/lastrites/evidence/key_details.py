"""Describes a shred's keys, who scheduled their deletion, and what qualifies its verdict.

The certificate, the Allure report, the customer's page and `verify` all take these from here.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal

from lastrites.evidence.cases import CaseFacts
from lastrites.model.observations import DELETED_IN_TRAIL, Observation, Scheduling, TrailEvent
from lastrites.model.tenant import ShreddedBy
from lastrites.model.values import Arn, named_keys
from lastrites.records import Record
from lastrites.text import format_time

QualificationCode = Literal["supplied-deletion", "keys-only", "access-ended", "supplied-trail", "no-canary"]
# These change what the verdict means, so they stand beside its label.
QUALIFIERS: dict[QualificationCode, str] = {
    "supplied-deletion": "on unauthenticated CloudTrail files",
    "keys-only": "keys only",
}


class Qualification(Record):
    """Something that a reader must know about what a verdict rests on, or what it leaves out."""

    code: QualificationCode
    words: str


class ScheduledKey(Record):
    """One key's ScheduleKeyDeletion event. Only `arn` is set if the trail has none."""

    arn: str
    at: datetime | None = None
    principal: str | None = None
    is_our_identity: bool = False  # the principal is the role or user that the witness acted as

    @property
    def is_from_its_account(self) -> bool:
        return f":{Arn.parse(self.arn).account_id}:" in (self.principal or "")


class Scheduled(Record):
    """Who was to schedule the deletion, and who CloudTrail says did."""

    by: ShreddedBy
    keys: tuple[ScheduledKey, ...]
    asked_at: datetime | None = None
    first_seen_at: datetime | None = None
    from_supplied_files: bool = False

    @property
    def lines(self) -> list[str]:
        """Returns a line that says who scheduled it, and then CloudTrail's word on the keys."""
        who = "us"
        if self.by == "customer" and any(key.is_our_identity for key in self.keys):
            who = "an identity that we use too, although it was for the customer to do"
        elif self.by == "customer" and all(key.is_from_its_account for key in self.keys):
            who = "the customer"
        elif self.by == "customer":
            who = "someone who is not shown to be the customer, although it was for them to do"
        if self.asked_at and self.first_seen_at:
            who += (
                f" (asked at {format_time(self.asked_at)}, first seen at {format_time(self.first_seen_at)})"
            )
        source = "The supplied CloudTrail files" if self.from_supplied_files else "CloudTrail"
        events = {key.arn: _event_words(key) for key in self.keys}
        if len(alike := set(events.values())) == 1:
            return [who, f"{source}{', for every key' * (len(events) > 1)}: {alike.pop()}"]
        return [who, *(f"{source}, for {arn}: {words}" for arn, words in events.items())]


def replicas_among(key_arns: Sequence[str]) -> set[str]:
    """Returns the ARNs that are multi-Region replicas of an earlier key in the list."""
    return set(key_arns) - set(named_keys(key_arns))


def count_keys(facts: CaseFacts) -> int:
    """Counts the tenant's keys, without their replicas."""
    return len(named_keys(facts.baseline.inventory.key_arns)) if facts.baseline else 1


def has_current_verdict(facts: CaseFacts) -> bool:
    """Returns whether the latest verdict is about the latest attempt, and not one that was given up."""
    later = (facts.done.get(step) for step in ("baseline", "abort"))
    return facts.judgement is not None and all(row.seq < facts.done["verdict"].seq for row in later if row)


def scheduled_by(facts: CaseFacts) -> Scheduled | None:
    """Returns who scheduled the deletion that the current verdict is about, if one was seen."""
    scheduling, latest = facts.scheduling, facts.latest
    if not (has_current_verdict(facts) and facts.baseline and scheduling and latest):
        return None
    ours = {_identity(seen.caller) for seen in (facts.baseline, latest)}
    keys = []
    for key in scheduling.keys:
        if not (key.is_scheduled or key.is_unknown_to_kms):
            continue
        if event := _scheduling_event(key.arn, scheduling, latest):
            keys.append(ScheduledKey(key.arn, event.at, event.actor, _identity(event.actor or "") in ours))
        else:
            keys.append(ScheduledKey(key.arn))
    if not keys:
        return None
    approved = facts.approved.get("crypto-shred")
    by = approved.request.terms.shredded_by if approved else "us"
    return Scheduled(
        by="customer" if scheduling.asked_at else by,
        keys=tuple(keys),
        asked_at=scheduling.asked_at,
        first_seen_at=scheduling.began_at if scheduling.asked_at else None,
        from_supplied_files=_is_supplied(latest),
    )


def qualifications(facts: CaseFacts, customer: str = "the customer") -> tuple[Qualification, ...]:
    """Lists what qualifies the current verdict, gravest first. `customer` is what to call them."""
    if not (has_current_verdict(facts) and facts.baseline and facts.latest):
        return ()
    return tuple(_qualifications(facts.baseline, facts.latest, customer))


def _qualifications(baseline: Observation, latest: Observation, customer: str) -> Iterator[Qualification]:
    last = latest.last_observed_at and format_time(latest.last_observed_at)
    unseen = any(key.error == DELETED_IN_TRAIL for key in latest.keys)
    if unseen:
        yield Qualification(
            "supplied-deletion",
            "Our access was revoked, so we did not see the deletion ourselves. It rests on CloudTrail files "
            f"that {customer} supplied, which we could not authenticate, and on our last own observation"
            f"{f', at {last}' if last else ''}.",
        )
    if baseline.keys_only:
        yield Qualification(
            "keys-only",
            "The teardown was done earlier, and is only stated. "
            "Nothing is certified about data that was removed before we looked.",
        )
    if last and not unseen:
        yield Qualification("access-ended", f"Our access was revoked. Nothing was looked at after {last}.")
    if _is_supplied(latest) and not unseen:
        yield Qualification(
            "supplied-trail",
            "That the deletion was never cancelled rests on CloudTrail files that were supplied, "
            "and that we could not authenticate.",
        )
    for arn in (arn for arn in baseline.inventory.key_arns if arn in baseline.service_only_keys):
        yield Qualification(
            "no-canary",
            f"Only an AWS service may use {arn}, so we could not test that key with a message of our own. "
            "Its verdict rests on its state in KMS, and on any data under it that we tried to read.",
        )


def _is_supplied(seen: Observation) -> bool:
    return seen.trail is not None and seen.trail.source == "supplied"


def _scheduling_event(arn: str, scheduling: Scheduling, latest: Observation) -> TrailEvent | None:
    """Returns the call that the witness found in effect.

    A customer may have cancelled and scheduled again before it looked, and anyone may have done so since.
    """
    since = scheduling.allowed_from.replace(microsecond=0)  # CloudTrail keeps whole seconds
    events = [
        event
        for event in (latest.trail.events if latest.trail else ())
        if (event.name, event.key_arn, event.error) == ("ScheduleKeyDeletion", arn, None)
        and event.at >= since
    ]
    before = [event for event in events if event.at <= scheduling.began_at]
    return before[-1] if before else next(iter(events), None)


def _identity(principal: str) -> str:
    """Returns a role's name without its account and session, and any other principal as it is."""
    role = re.search(r":assumed-role/([^/]+)|:role/(?:.*/)?(.+)", principal)
    return role[1] or role[2] if role else principal


def _event_words(key: ScheduledKey) -> str:
    if key.at is None:
        return "no ScheduleKeyDeletion was found"
    return f"ScheduleKeyDeletion by {key.principal or 'an unnamed principal'} at {format_time(key.at)}"
