"""Writes files so that a crash leaves either the old content or the new."""

import os
import secrets
from pathlib import Path


def write_atomically(path: Path, data: bytes, *, scratch: Path, mode: int = 0o666) -> None:
    """Replaces `path` with `data` in one step, and flushes it to disk.

    The temporary file goes in `scratch`, a folder on the same disk. That folder is outside the bundle, so
    that no leftover is sealed.
    """
    draft = scratch / f".draft-{secrets.token_hex(8)}"
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def sync(path: Path) -> None:
    """Flushes a file or a folder to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
