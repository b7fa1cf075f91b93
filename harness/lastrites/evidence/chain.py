"""Reads a ledger and checks its hash chain, a block at a time, so that memory stays flat."""

from collections.abc import Iterator
from hashlib import sha256
from typing import BinaryIO, NoReturn

import msgspec

from lastrites.errors import InvalidError
from lastrites.evidence.folder import parse
from lastrites.evidence.layout import LEDGER, LIMITS
from lastrites.model.rows import Row

GENESIS = "0" * 64
BLOCK_BYTES = 128 * 1024

_decode = msgspec.json.Decoder(Row).decode


def row_location(seq: int) -> str:
    """Returns how an error message names a row: by file, line and sequence number."""
    return f"{LEDGER} line {seq + 1} (row {seq})"


class Chain:
    """Reads a ledger, and keeps the row count and the head hash of the part that it has checked."""

    def __init__(self) -> None:
        self.rows = 0
        self.head = GENESIS
        self.torn = b""  # what follows the last newline

    def read(self, file: BinaryIO, *, may_be_torn: bool = False) -> Iterator[list[Row]]:
        """Yields the rows in blocks, and raises InvalidError at the first that breaks the chain.

        With `may_be_torn`, a last line with no newline is left in `torn` and is no error.
        """
        while block := file.read(BLOCK_BYTES):
            *lines, self.torn = (self.torn + block).split(b"\n")
            if lines:
                yield self._extend(lines)
            _check_length(self.torn, self.rows)
        if self.torn and not may_be_torn:
            raise InvalidError(f"{row_location(self.rows)}: cut short, with no newline at its end")
        if not self.rows:
            raise InvalidError(f"{LEDGER}: holds no rows")

    def _extend(self, lines: list[bytes]) -> list[Row]:
        """Decodes and checks a block of lines.

        It compares whole lists, which is several times faster than a loop.
        """
        try:
            rows = list(map(_decode, lines))
        except (ValueError, RecursionError):
            self._raise_first_error(lines)
        hashes = [self.head, *[sha256(line).hexdigest() for line in lines]]
        head = hashes.pop()
        if (
            [row.prev for row in rows] != hashes
            or [row.seq for row in rows] != list(range(self.rows, self.rows + len(rows)))
            or max(map(len, lines)) > LIMITS.row_bytes
        ):
            self._raise_first_error(lines)
        if self.rows == 0 and (rows[0].step != "begin" or rows[0].format is None):
            raise InvalidError(f"{row_location(0)}: a ledger starts with a `begin` row that gives its format")
        self.rows += len(rows)
        self.head = head
        return rows

    def _raise_first_error(self, lines: list[bytes]) -> NoReturn:
        prev = self.head
        for seq, line in enumerate(lines, self.rows):
            _check_length(line, seq)
            if line.endswith(b"\r"):
                hint = "Get a copy that no editor, mail program or `git` has converted, such as a zip."
                raise InvalidError(
                    f"{row_location(seq)}: its line ending was changed to Windows's", hint=hint
                )
            row = parse(line, Row, row_location(seq))
            if row.seq != seq:
                raise InvalidError(
                    f"{row_location(seq)}: `seq` is {row.seq}, so a row was dropped, added or moved"
                )
            if row.prev != prev:
                changed = f"{row_location(seq - 1)}: changed, or else the `prev` of the next row was"
                raise InvalidError(changed if seq else f"{row_location(0)}: `prev` is not 64 zeros")
            prev = sha256(line).hexdigest()
        raise InvalidError(f"{row_location(self.rows)}: the chain breaks at or after this row")


def _check_length(line: bytes, seq: int) -> None:
    if len(line) > LIMITS.row_bytes:
        raise InvalidError(f"{row_location(seq)}: longer than the limit of {LIMITS.row_bytes:,} bytes")
