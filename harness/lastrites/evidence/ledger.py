"""Appends rows to a hash-chained ledger."""

import os
import threading
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from lastrites.atomic_write import sync
from lastrites.errors import UsageError
from lastrites.evidence.chain import GENESIS, Chain
from lastrites.evidence.layout import LIMITS
from lastrites.model.rows import Result, Row
from lastrites.model.steps import DESTRUCTIVE
from lastrites.records import sha256_hex, utc_now


class Ledger:
    """The writer of one ledger file. Threads may share it."""

    def __init__(self, path: Path) -> None:
        """Creates the file, or reopens it and drops a last line that has no newline."""
        self.path = path
        self.rows = 0
        self.head = GENESIS
        self.closed = False
        self._size = 0
        self._synced_steps = set(DESTRUCTIVE)
        self._lock = threading.Lock()
        if path.exists():
            self._reopen()
        else:
            path.touch()

    def _reopen(self) -> None:
        chain = Chain()
        with self.path.open("rb") as file:
            for rows in chain.read(file, may_be_torn=True):
                self._synced_steps.update(row.step for row in rows if row.result == "intent")
            self.rows, self.head, self._size = chain.rows, chain.head, file.tell() - len(chain.torn)
        os.truncate(self.path, self._size)

    def append(self, step: str, result: Result, *, at: datetime | None = None, **fields: Any) -> Row:
        """Appends a row and returns it.

        An intent, and every later row of its step, is synced to disk first.
        """
        with self._lock:
            if self.closed:
                raise UsageError(f"{self.path} is closed, and takes no more rows")
            row = Row(seq=self.rows, prev=self.head, at=at or utc_now(), step=step, result=result, **fields)
            line = msgspec.json.encode(row)
            if len(line) > LIMITS.row_bytes:
                raise UsageError(f"the `{step}` row is longer than the limit of {LIMITS.row_bytes:,} bytes")
            if result == "intent":
                self._synced_steps.add(step)
            self._write(line + b"\n", synced=step in self._synced_steps)
            self.rows, self.head, self._size = self.rows + 1, sha256_hex(line), self._size + len(line) + 1
        return row

    def _write(self, data: bytes, *, synced: bool) -> None:
        self.drop_unfinished_row()
        with self.path.open("ab") as file:
            file.write(data)
        if synced:
            sync(self.path)

    def drop_unfinished_row(self) -> None:
        """Truncates the file to its counted rows.

        A full disk or Ctrl-C can leave part of a row, or a whole one that was never counted.
        """
        if self.path.stat().st_size > self._size:
            os.truncate(self.path, self._size)

    def read(self) -> Iterator[Row]:
        with self._lock:
            self.drop_unfinished_row()
        with self.path.open("rb") as file:
            for rows in Chain().read(file, may_be_torn=True):
                yield from rows
