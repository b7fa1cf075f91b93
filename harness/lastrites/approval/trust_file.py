"""Reads and writes the trust file."""

from datetime import date, datetime
from pathlib import Path

import msgspec

from lastrites.config.reading import read_toml
from lastrites.model.trust import Trust


def load_trust(path: Path) -> Trust:
    return read_toml(path, Trust)


def write_trust(path: Path, trust: Trust) -> None:
    import tomlkit

    path.write_text(
        tomlkit.dumps(msgspec.to_builtins(trust, builtin_types=[date, datetime])), encoding="utf-8"
    )
