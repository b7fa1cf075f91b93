"""Checks a long ledger's chain on two cores.

Workers only ever move a chain forward over stretches that hold. At the first doubt they stop, and the plain
reader goes on from there, so it alone names a fault.
"""

import io
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from lastrites.errors import InvalidError
from lastrites.evidence.chain import Chain
from lastrites.evidence.folder import parse
from lastrites.evidence.layout import LEDGER, LIMITS, MIB
from lastrites.model.rows import Row

WORKERS = 2
STRETCH_BYTES = 2 * MIB

Sieve = Callable[[list[Row]], list[Row]]


class Stretch(NamedTuple):
    # Each is a byte offset, a row count and a head.
    start: tuple[int, int, str]
    end: tuple[int, int, str]
    sifted: bytes  # JSON, which crosses between processes much faster than a pickle


def fast_forward(chain: Chain, file: BinaryIO, size: int, sieve: Sieve) -> Iterator[list[Row]]:
    """Moves `chain` and `file` on together, and yields the rows that `sieve` keeps."""
    with suppress(OSError, BrokenExecutor), ProcessPoolExecutor(WORKERS, initializer=follow_parent) as pool:
        offsets = deque(range(0, size, STRETCH_BYTES))
        pending: deque[Future[Stretch | None]] = deque()
        while offsets or pending:
            while offsets and len(pending) < 3 * WORKERS:
                pending.append(pool.submit(_check_stretch, Path(file.name), offsets.popleft(), sieve))
            stretch = pending.popleft().result()
            if stretch is None or stretch.start != (file.tell(), chain.rows, chain.head):
                return
            file.seek(stretch.end[0])
            _, chain.rows, chain.head = stretch.end
            yield msgspec.json.decode(stretch.sifted, type=list[Row])


def _check_stretch(path: Path, offset: int, sieve: Sieve) -> Stretch | None:
    """It runs from the first line that starts after `offset`, to where the next stretch does the same."""
    with path.open("rb") as file:
        file.seek(offset)
        if offset:
            file.readline(LIMITS.row_bytes + 1)
        start = file.tell()
        file.seek(max(start, offset + STRETCH_BYTES))
        size = file.tell() - start + len(file.readline(LIMITS.row_bytes + 1))
        file.seek(start)
        data = file.read(size)
    try:
        first = parse(data[: data.find(b"\n")], Row, LEDGER)
        chain = Chain(first.seq, first.prev)
        sifted = sieve([row for rows in chain.read(io.BytesIO(data)) for row in sieve(rows)])
    except InvalidError:
        return None
    end = (start + len(data), chain.rows, chain.head)
    return Stretch((start, first.seq, first.prev), end, msgspec.json.encode(sifted))


def follow_parent() -> None:
    """Ctrl-C is the parent's to handle, and a worker ends with it, however it ends."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
