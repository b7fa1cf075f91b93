"""Reads a hosted zone's records, and converts between account ids and their labels."""

import string
from typing import Any

from lastrites.records import Record
from lastrites.target.aws import Aws, paged

DIGITS = string.digits + string.ascii_lowercase
LAST_ACCOUNT = 999_999_999_999


class DnsRecord(Record):
    name: str
    type: str
    values: tuple[str, ...] = ()
    alias: str | None = None
    set_identifier: str | None = None


def read_zone(aws: Aws, zone_id: str) -> list[DnsRecord]:
    listed = paged(
        aws.client("route53"), "list_resource_record_sets", "ResourceRecordSets", HostedZoneId=zone_id
    )
    return [_record(each) for each in listed]


def _record(listed: dict[str, Any]) -> DnsRecord:
    values = tuple(value["Value"] for value in listed.get("ResourceRecords", ()))
    alias = listed.get("AliasTarget", {}).get("DNSName")
    return DnsRecord(listed["Name"], listed["Type"], values, alias, listed.get("SetIdentifier"))


def labels_of(name: str) -> tuple[str, ...]:
    """Returns a name's labels from the top down. Route 53 escapes a dot within a label as `\\056`."""
    return tuple(reversed(name.lower().removesuffix(".").split(".")))


def label_for(account_id: str) -> str:
    """Returns an account's label: its id in base 36."""
    number, label = int(account_id), ""
    while number:
        number, digit = divmod(number, 36)
        label = DIGITS[digit] + label
    return label


def account_for_label(label: str) -> str | None:
    """Returns the id of the account whose label is exactly this, or None if there can be none."""
    if not label or label.strip(DIGITS) or label.startswith("0") or int(label, 36) > LAST_ACCOUNT:
        return None
    return str(int(label, 36)).zfill(12)
