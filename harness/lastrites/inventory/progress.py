"""One line on a terminal's stderr, for a scan that takes a while.

S3 does not say how many versions there are. So a second listing, with no HEADs, runs ahead and counts them.
"""

import sys
import threading
import time
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from datetime import timedelta
from typing import Self

from lastrites.cli.terminal import console
from lastrites.inventory.calls import UnreadError
from lastrites.text import printable

SHOW_AFTER_SECONDS = 3.0


class Progress:
    def __init__(self, place: str, earlier: int, counts: Generator[int, None, None]) -> None:
        """`earlier` versions came from a checkpoint. `counts` gives the others, a page at a time."""
        self._place = printable(place)
        self._earlier = earlier
        self._counts = counts
        self._read = self._counted = 0
        self._all_counted = False
        self._started = time.monotonic()
        self._over = threading.Event()
        self._showing: ExitStack | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        if self._showing:
            self._showing.close()

    def advance(self, versions: int) -> None:
        self._read += versions
        if (
            not self._showing
            and time.monotonic() - self._started >= SHOW_AFTER_SECONDS
            and sys.stderr.isatty()
        ):
            from rich.live import Live

            self._showing = ExitStack()
            self._showing.enter_context(
                Live(console=console(stderr=True), get_renderable=self._line, transient=True)
            )
            threading.Thread(target=self._count, daemon=True).start()

    def _count(self) -> None:
        with suppress(UnreadError), closing(self._counts):  # the scan meets the same errors, and reports them
            for count in self._counts:
                if self._over.is_set():
                    return
                self._counted += count
            self._all_counted = True

    def _line(self) -> str:
        rate = self._read / (time.monotonic() - self._started)
        read, ahead = self._earlier + self._read, max(self._counted - self._read, 0)
        speed = f"{rate:,.0f} a second"
        if not (rate and (ahead or self._all_counted)):
            return f"{read:,} versions, {speed}, counting the rest: {self._place}"
        of, about = ("of", "about") if self._all_counted else ("of at least", "at least")
        left = timedelta(seconds=round(ahead / rate))
        return f"{read:,} {of} {read + ahead:,} versions, {speed}, {about} {left} left: {self._place}"
