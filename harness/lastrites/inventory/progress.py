"""Tracks how far a scan of object versions has got, for a log handler to show.

A scan that lasts `SHOW_AFTER_SECONDS` logs one record then, and another when it ends. Each carries the
`ScanProgress` as its `progress` attribute. `cli/output/scan_progress.py` draws a line from it.
"""

import logging
import threading
import time
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Self

from lastrites.inventory.calls import ReadError

log = logging.getLogger(__name__)

SHOW_AFTER_SECONDS = 3.0


class ScanProgress:
    """The live counts for one bucket or prefix. Use it as a context manager around the scan."""

    def __init__(self, location: str, resumed: int, page_counts: Generator[int, None, None]) -> None:
        """`resumed` versions came from a checkpoint. `page_counts` lazily counts the others, page by page."""
        self.location = location
        self.resumed = resumed
        self.read = 0
        self.counted = 0
        self.all_counted = False
        self.finished = False
        self._page_counts = page_counts
        self._started = time.monotonic()
        self._announced = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.finished = True
        if self._announced:
            log.debug("stopped after %d object versions", self.read, extra={"progress": self})

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def advance(self, versions: int) -> None:
        """Adds to the number of versions read."""
        self.read += versions
        if not self._announced and self.seconds >= SHOW_AFTER_SECONDS:
            self._announced = True
            log.debug("still reading object versions", extra={"progress": self})

    def start_counting(self) -> None:
        """Starts a second listing, with no HEADs, that runs ahead and adds to `counted`.

        S3 does not say how many versions there are. This costs requests, so it runs only if someone watches.
        """
        threading.Thread(target=self._count, daemon=True).start()

    def _count(self) -> None:
        with suppress(ReadError), closing(self._page_counts):  # the scan meets and reports the same errors
            for count in self._page_counts:
                if self.finished:
                    return
                self.counted += count
            self.all_counted = True
