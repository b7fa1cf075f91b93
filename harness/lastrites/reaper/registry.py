"""Reads and updates the registry's table. A row is updated only if it is unchanged, and never deleted."""

from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any

from botocore.exceptions import ClientError

from lastrites.config.reaper import RegistryAttributes
from lastrites.errors import UsageError
from lastrites.model.values import Arn, clean_account_id, clean_role_arn
from lastrites.reaper.lifecycle import ACTIVE, AccountState
from lastrites.target.aws import Aws, error_code, paged

Item = dict[str, dict[str, Any]]

_STATE_FIELDS = tuple(each.name for each in fields(AccountState))


@dataclass(frozen=True)
class RegistryAccount:
    """An account, as its row in the registry describes it."""

    id: str
    state: AccountState
    role_arn: str | None = None
    external_id: str | None = field(default=None, repr=False)
    item: Item = field(default_factory=dict, repr=False)  # as it was read
    defect: str | None = None  # why nothing may be done with this row


class Registry:
    def __init__(self, aws: Aws, table: str, names: RegistryAttributes) -> None:
        self._client = aws.client("dynamodb")
        self._table = table
        self._names = names

    def scan(self) -> list[RegistryAccount]:
        items = paged(self._client, "scan", "Items", TableName=self._table, ConsistentRead=True)
        return [self.parse(item) for item in items]

    def reread(self, account: RegistryAccount) -> RegistryAccount | None:
        """Returns the account as its row is now, or None if the row is gone."""
        found = self._client.get_item(TableName=self._table, Key=self._key(account), ConsistentRead=True)
        return self.parse(found["Item"]) if "Item" in found else None

    def save(self, account: RegistryAccount, state: AccountState) -> bool:
        """Writes the fields that changed. Returns False if the row is no longer as it was read."""
        watched = [getattr(self._names, name) for name in ("account_id", "role_arn", *_STATE_FIELDS)]
        conditions, values = [], {}
        for index, attribute in enumerate(watched):
            if attribute in account.item:
                values[f":was{index}"] = account.item[attribute]
                conditions.append(f"#{index} = :was{index}")
            else:
                conditions.append(f"attribute_not_exists(#{index})")
        changed = [name for name in _STATE_FIELDS if getattr(state, name) != getattr(account.state, name)]
        assignments = [f"#{watched.index(getattr(self._names, name))} = :{name}" for name in changed]
        try:
            self._client.update_item(
                TableName=self._table,
                Key=self._key(account),
                UpdateExpression="SET " + ", ".join(assignments),
                ConditionExpression=" AND ".join(conditions),
                ExpressionAttributeNames={f"#{index}": name for index, name in enumerate(watched)},
                ExpressionAttributeValues=values | {f":{n}": _stored(getattr(state, n)) for n in changed},
            )
        except ClientError as error:
            if error_code(error) != "ConditionalCheckFailedException":
                raise
            return False
        return True

    def parse(self, item: Item) -> RegistryAccount:
        """Returns the account of a DynamoDB item. An invalid value gives an account with a `defect`."""

        def text(name: str) -> str:
            ((kind, value),) = item.get(getattr(self._names, name), {"NULL": True}).items()
            if kind in ("S", "N"):
                return str(value)
            return "" if kind == "NULL" else f"({kind})"

        key = text("account_id")
        if not key:
            hint = "Name the table's key as `account_id` under [reaper.attributes]."
            raise UsageError(f"the registry's rows have no `{self._names.account_id}`", hint=hint)
        try:
            key = clean_account_id(int(key) if "N" in item[self._names.account_id] else key)
            role_arn = text("role_arn") and clean_role_arn(text("role_arn"))
            if role_arn and Arn.parse(role_arn).account_id != key:
                raise ValueError("its role is in another account")
            state = AccountState(
                text("status") or ACTIVE,
                _count(text("consecutive_failures")),
                *(_time(text(name)) for name in ("last_seen_at", "last_instance_at", "status_changed_at")),
            )
        except (UsageError, ValueError, OverflowError) as error:
            return RegistryAccount(key, AccountState(), item=item, defect=str(error))
        return RegistryAccount(key, state, role_arn or None, text("external_id") or None, item)

    def _key(self, account: RegistryAccount) -> Item:
        return {self._names.account_id: account.item[self._names.account_id]}


def _count(text: str) -> int:
    if text and not text.isdecimal():
        raise ValueError(f"{text!r} is not a count of failures")
    return int(text or 0)


def _time(text: str) -> datetime | None:
    if not text:
        return None
    time = datetime.fromisoformat(text.upper())
    if time.tzinfo is None:
        raise ValueError(f"{text!r} has no time zone")
    # Some languages write "never" as year 1 or 1970. Read as a date, it would expire the account at once.
    return time.astimezone(UTC) if time.year > 1970 else None


def _stored(value: str | int | datetime) -> dict[str, str]:
    if isinstance(value, datetime):
        return {"S": f"{value:%Y-%m-%dT%H:%M:%SZ}"}
    return {"N" if isinstance(value, int) else "S": str(value)}
