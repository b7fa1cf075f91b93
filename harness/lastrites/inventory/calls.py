"""Every request of the inventory is declared as a `Call`, so that a failure can name its permission."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from botocore import xform_name
from botocore.parsers import ResponseParserError

from lastrites.error_hints import UNANSWERED
from lastrites.target.aws import AWS_ERRORS, Aws, error_code

DENIALS = {"403", "AccessDenied", "AccessDeniedException", "UnauthorizedOperation"}


@dataclass(frozen=True)
class Call:
    service: str
    operation: str
    items: str = ""  # the field of a listing's page that holds its items
    absent: tuple[str, ...] = ()  # error codes that mean "there is none", and nothing else
    per_second: int | None = None  # where AWS documents a low limit
    action: str | None = None  # where IAM's name for it is not the operation's

    @property
    def permission(self) -> str:
        return self.action or f"{self.service}:{self.operation}"


class UnreadError(Exception):
    """Keeps the code and drops the service's message, which can quote an object's name."""

    def __init__(self, call: Call, code: str, words: str = "") -> None:
        super().__init__(call, code, words)  # so that it can come back from a worker
        self.call = call
        self.code = code
        self._words = words

    def __str__(self) -> str:
        cause = "was denied" if self.code in DENIALS else "failed"
        why = UNANSWERED[self.code].words if self.code in UNANSWERED else self.code
        return self._words or f"{self.call.permission} {cause} ({why})"


class Reader:
    def __init__(self, aws: Aws) -> None:
        self.aws = aws
        self._turns: dict[tuple[Call, str], deque[float]] = defaultdict(deque)
        self._lock = threading.Lock()

    def get(self, call: Call, region: str, **parameters: Any) -> dict[str, Any]:
        """The answer, which is empty if the thing is absent."""
        with self._translated(call):
            self._wait_for_turn(call, region)
            client = self.aws.client(call.service, region)
            return dict(getattr(client, xform_name(call.operation))(**parameters))
        return {}

    def hook(self, call: Call, region: str, event: str, handler: Callable[..., None]) -> None:
        """It stays on the client, where others' calls reach it too."""
        name = f"{event}.{call.service}.{call.operation}"
        with self._translated(call), self._lock:
            self.aws.client(call.service, region).meta.events.register(name, handler, f"inventory-{name}")

    def each(self, call: Call, region: str, **parameters: Any) -> Iterator[Any]:
        for page in self.pages(call, region, **parameters):
            yield from page.get(call.items, ())

    def pages(self, call: Call, region: str, **parameters: Any) -> Iterator[dict[str, Any]]:
        with self._translated(call):
            client, name = self.aws.client(call.service, region), xform_name(call.operation)
            if client.can_paginate(name):
                pages = iter(client.get_paginator(name).paginate(**parameters))
            else:
                pages = _by_next_token(getattr(client, name), parameters)
            self._wait_for_turn(call, region)
            for page in pages:
                yield page
                if any(page.get(token) for token in ("NextToken", "LastEvaluatedBackupArn")):
                    self._wait_for_turn(call, region)
            # botocore stops quietly at a page that gives no marker, and at an empty body.
            if page.get("IsTruncated", call.items == "Uploads"):
                raise UnreadError(call, "IncompleteAnswer")

    @contextmanager
    def _translated(self, call: Call) -> Iterator[None]:
        try:
            yield
        except (*AWS_ERRORS, ResponseParserError) as error:
            if error_code(error) not in call.absent:
                raise UnreadError(call, error_code(error)) from error

    def _wait_for_turn(self, call: Call, region: str) -> None:
        if call.per_second is None:
            return
        with self._lock:
            turns, now = self._turns[call, region], time.monotonic()
            turn = max(now, turns.popleft() + 1) if len(turns) == call.per_second else now
            turns.append(turn)
        time.sleep(turn - now)


def _by_next_token(request: Any, parameters: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """For the few listings that botocore has no paginator for."""
    yield (page := request(**parameters))
    while page.get("NextToken"):
        yield (page := request(**parameters, NextToken=page["NextToken"]))
