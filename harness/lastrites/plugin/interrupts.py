"""Handles Ctrl-C, SIGTERM and a closed terminal alike: each stops the scenarios, but not the sealing."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def on_interrupt(handler: Callable[[], None]) -> Iterator[None]:
    """Calls `handler` on any of the signals. An ignored one, such as SIGHUP under nohup, stays ignored."""
    handled = [number for number in SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, lambda *_: handler()) for number in handled}
    try:
        yield
    finally:
        for number, old_handler in previous.items():
            signal.signal(number, old_handler)


def raise_interrupt() -> None:
    raise KeyboardInterrupt


def ignore_interrupt() -> None:
    """Ignores the signal."""
