"""Writes that survive a crash whole, or not at all."""

import os
import secrets
from pathlib import Path


def write_atomically(path: Path, data: bytes, *, scratch: Path, mode: int = 0o666) -> None:
    """`scratch` is a folder on the same disk. It is outside the bundle, so no leftover is sealed."""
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
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
