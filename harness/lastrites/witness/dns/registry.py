"""Reads the registry's rows as they are stored, alone or together with the zone."""

from collections.abc import Iterator

from lastrites.config.reaper import RegistryAttributes
from lastrites.records import Record
from lastrites.target.aws import Aws, paged
from lastrites.witness.dns.zone import DnsRecord, read_zone


class RegistryRow(Record):
    """One account's row. It has no field for the ExternalId, and so can go into evidence."""

    account_id: str
    role_arn: str | None = None
    status: str | None = None
    consecutive_failures: str | None = None
    last_seen_at: str | None = None
    last_instance_at: str | None = None
    status_changed_at: str | None = None


class ZoneSnapshot(Record):
    """The registry's rows, by account, and the zone's records at one moment."""

    rows: dict[str, RegistryRow]
    records: tuple[DnsRecord, ...]


def read_rows(aws: Aws, table: str, names: RegistryAttributes) -> Iterator[tuple[RegistryRow, str | None]]:
    """Yields each row, with its ExternalId."""
    for item in paged(aws.client("dynamodb"), "scan", "Items", TableName=table, ConsistentRead=True):
        texts = {name: value.get("S", value.get("N")) for name, value in item.items()}
        fields = {field: texts.get(getattr(names, field)) for field in RegistryRow.__struct_fields__}
        if "N" in item.get(names.account_id, {}):
            fields["account_id"] = texts[names.account_id].zfill(12)
        yield RegistryRow(**fields), texts.get(names.external_id)  # type: ignore[arg-type]


def read_zone_snapshot(aws: Aws, table: str, names: RegistryAttributes, zone_id: str) -> ZoneSnapshot:
    rows = {row.account_id: row for row, _ in read_rows(aws, table, names)}
    return ZoneSnapshot(rows, tuple(read_zone(aws, zone_id)))
