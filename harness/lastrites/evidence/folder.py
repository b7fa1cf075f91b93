"""Reads a bundle's folder as untrusted input: only plain files that are inside it, within the limits."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import IO, BinaryIO, TypeVar, cast

import msgspec

from lastrites.errors import InvalidError, UnavailableError
from lastrites.evidence.layout import LIMITS, is_desktop_metadata

NOT_PLAIN = "a link or special file, which a bundle never holds"

T = TypeVar("T")


class Folder:
    """The files of a bundle. Listing them rejects links, special files and anything over the limits."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.sizes: dict[str, int] = {}  # by path within the bundle
        self._budget = SizeBudget()
        with _reading(str(root)):
            self._scan("")
        self.sizes = dict(sorted(self.sizes.items()))

    def _scan(self, prefix: str) -> None:
        with os.scandir(self.root / prefix) as entries:
            for entry in entries:
                name = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    self._budget.admit(name, 0)
                    self._scan(f"{name}/")
                elif entry.is_file(follow_symlinks=False):
                    self._budget.admit(name, size := entry.stat().st_size)
                    if not is_desktop_metadata(entry.name):
                        self.sizes[name] = size
                else:
                    raise InvalidError(f"{name}: {NOT_PLAIN}")

    @contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        # Only names that the scan found are opened, so no name from the bundle's text can lead out of it.
        if name not in self.sizes:
            raise InvalidError(f"{name}: missing")
        with _reading(name), (self.root / name).open("rb") as file:
            yield file

    def read(self, name: str, limit: int) -> bytes:
        with self.open(name) as file:
            if self.sizes[name] > limit:
                raise InvalidError(f"{name}: larger than the limit of {limit:,} bytes")
            return file.read(self.sizes[name])

    def digest(self, name: str) -> str:
        with self.open(name) as file:
            return stream_digest(file)


class SizeBudget:
    """Counts a bundle's entries against the limits."""

    def __init__(self) -> None:
        self._entries = 0
        self._bytes = 0

    def admit(self, name: str, size: int) -> None:
        """Counts one more entry, and raises InvalidError if that exceeds a limit."""
        self._entries += 1
        self._bytes += size
        if len(name) > LIMITS.name_length:
            raise InvalidError(f"{name[:60]}...: a name longer than the limit of {LIMITS.name_length}")
        if name.count("/") >= LIMITS.depth:
            raise InvalidError(f"{name}: nested deeper than the limit of {LIMITS.depth} levels")
        if self._entries > LIMITS.files:
            raise InvalidError(f"the bundle has more than the limit of {LIMITS.files:,} files")
        if self._bytes > LIMITS.total_bytes:
            raise InvalidError(f"the bundle is larger than the limit of {LIMITS.total_bytes:,} bytes")


def stream_digest(file: IO[bytes]) -> str:
    return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()


def parse(data: bytes, shape: type[T], where: str) -> T:
    """Decodes JSON as `shape`, or raises an InvalidError that starts with `where`."""
    try:
        return msgspec.json.decode(data, type=shape)
    except (ValueError, RecursionError) as error:
        raise InvalidError(f"{where}: not a valid {shape.__name__}: {error}") from error


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(f"{name}: cannot be read: {error.strerror}") from error
