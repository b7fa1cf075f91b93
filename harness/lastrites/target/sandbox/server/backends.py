"""Reaches what moto holds without making it import or set up a service that nobody has used."""

import sys
from typing import Any

from lastrites.target.sandbox.server.calls import ApiCall, HttpReply
from lastrites.target.sandbox.server.registry import Proceed, corrects


def backend_in_use(call: ApiCall, service: str | None = None, region: str | None = None) -> Any:
    """Returns moto's backend for the caller's account, or None if it has not been set up."""
    service = service or call.service
    accounts = getattr(sys.modules.get(f"moto.{service}.models"), f"{service}_backends", {})
    return dict.get(dict.get(accounts, call.caller.account_id, {}), region or call.region)


def empty_until_used(service: str, **listings: str) -> None:
    """Answers the listings with no items until the service is used, so that a scan does not load it.

    Each keyword is an operation, and its value the field that holds the items.
    """
    replies: dict[tuple[str, str], HttpReply] = {}

    @corrects(service, *listings)
    def answer(call: ApiCall, proceed: Proceed) -> HttpReply:
        asks_by_id = any(
            name.endswith(("Id", "Identifier", "VolumeIds", "SnapshotIds")) for name in call.params
        )
        if asks_by_id or backend_in_use(call):
            return proceed()
        if (kind := (call.operation, call.protocol)) not in replies:
            replies[kind] = call.reply({listings[call.operation]: []})
        return replies[kind]._replace(headers=dict(replies[kind].headers))
