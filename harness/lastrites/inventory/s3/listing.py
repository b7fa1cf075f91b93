"""Writes the readable list of every object version in scope: gzipped JSON lines, after one header line."""

import errno
import gzip
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from lastrites.errors import UnavailableError, UsageError
from lastrites.inventory.s3.versions import Version

HEADER = {"format": "lastrites-listing", "version": 1}
BUFFER_BYTES = 1 << 16


@contextmanager
def open_listing(path: Path | None) -> Iterator[Callable[[Version], object]]:
    """Yields a function that writes one version to the file, or does nothing if there is no path."""
    if path is None:
        yield lambda version: None
        return
    # Under its own name only once it is whole, so that an interrupted one is not taken for the full list.
    partial = path.with_name(f"{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)
        # Object names can be personal data, so only the owner may read it.
        partial.touch(0o600, exist_ok=False)
        with io.BufferedWriter(gzip.open(partial, "wb", compresslevel=1), BUFFER_BYTES) as file:
            file.write(msgspec.json.encode(HEADER) + b"\n")
            yield lambda version: file.write(msgspec.json.encode(version) + b"\n")
        partial.replace(path)
    except OSError as error:
        kind = UnavailableError if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else UsageError
        raise kind(f"{path}: cannot be written: {error.strerror}") from error
    finally:
        with suppress(OSError):
            partial.unlink()
