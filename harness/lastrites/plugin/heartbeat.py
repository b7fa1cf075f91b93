"""Reports that a run is alive while it polls AWS, which can take minutes."""

import time
from collections.abc import Callable
from typing import Any

from lastrites.target.aws import Aws
from lastrites.target.disposable.call_guard import call_name

EVERY_SECONDS = 30
PAUSE_SECONDS = 3  # a gap this long between two calls means that something is polling
# The listings that waiters poll, and the field that holds the status.
STATUSES = {"DBInstances": "DBInstanceStatus", "DBSnapshots": "Status"}


class Heartbeat:
    """Passes `show` the status of the latest polled call, at most once in `EVERY_SECONDS`."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._started_at = self._shown_at = self._last_call_at = time.monotonic()

    def listen_to(self, aws: Aws) -> None:
        aws.session.events.register("after-call", self._after_call)

    def _after_call(self, parsed: dict[str, Any], model: Any, **_: object) -> None:
        now = time.monotonic()
        pause, self._last_call_at = now - self._last_call_at, now
        if pause >= PAUSE_SECONDS and now - self._shown_at >= EVERY_SECONDS:
            self._shown_at = now
            minutes, seconds = divmod(int(now - self._started_at), 60)
            self._show(f"{minutes}:{seconds:02d}  waiting; {call_name(model)}: {_status_of(parsed)}")


def _status_of(parsed: dict[str, Any]) -> str:
    for listing, field in STATUSES.items():
        if len(parsed.get(listing, ())) == 1:
            return str(parsed[listing][0].get(field))
    return str(parsed.get("Error", {}).get("Code") or "answered")
