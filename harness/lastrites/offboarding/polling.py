"""Asks again and again for something that another person is to do, less often as time goes by."""

import logging
import time
from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from lastrites.errors import UnavailableError
from lastrites.records import utc_now

log = logging.getLogger(__name__)

SHORTEST_SECONDS, LONGEST_SECONDS = 0.5, 15
OUTAGE_SECONDS = 300

T = TypeVar("T")


def poll_until(deadline: datetime, look: Callable[[], T | None], *, at_once: bool = True) -> T | None:
    """Returns the first thing that `look` finds, or None at the deadline. It outlasts a short outage."""
    began = answered = utc_now()
    is_down = False
    if not at_once:
        time.sleep(SHORTEST_SECONDS)
    while (now := utc_now()) < deadline:  # not the monotonic clock, which stands still while a laptop sleeps
        try:
            if found := look():
                return found
            answered, is_down = now, False
        except UnavailableError as error:
            if is_down and (now - answered).total_seconds() > OUTAGE_SECONDS:
                raise
            if not is_down:
                log.warning("Still waiting, although %s.", error)
            is_down = True
        interval = min(max((now - began).total_seconds() / 10, SHORTEST_SECONDS), LONGEST_SECONDS)
        time.sleep(min(interval, (deadline - now).total_seconds()))
    return None
