"""Real AWS takes minutes over some things. While anything polls it, this shows that the run is alive."""

import time
from typing import Any

from lastrites.cli.output.marks import line
from lastrites.target.aws import Aws
from lastrites.target.disposable.call_guard import call_name

EVERY_SECONDS = 30
PAUSE_SECONDS = 3  # between two calls, which only a wait leaves
# Each is asked again and again about one resource, by a waiter.
STATUSES = {"DBInstances": "DBInstanceStatus", "DBSnapshots": "Status"}


class Heartbeat:
    def __init__(self) -> None:
        self._began = self._shown = self._heard = time.monotonic()

    def listen_to(self, aws: Aws) -> None:
        aws.session.events.register("after-call", self._beat)

    def _beat(self, parsed: dict[str, Any], model: Any, **_: object) -> None:
        now = time.monotonic()
        pause, self._heard = now - self._heard, now
        if pause >= PAUSE_SECONDS and now - self._shown >= EVERY_SECONDS:
            self._shown = now
            minutes, seconds = divmod(int(now - self._began), 60)
            line((f"      {minutes}:{seconds:02d}  waiting; {call_name(model)}: {_answer(parsed)}", "dim"))


def _answer(parsed: dict[str, Any]) -> str:
    for listing, field in STATUSES.items():
        if len(parsed.get(listing, ())) == 1:
            return str(parsed[listing][0].get(field))
    return str(parsed.get("Error", {}).get("Code") or "answered")
