"""What a run set out to create in an account. Each line is on disk before its call is sent.

It lies beside the bundle: the private folder may be deleted, and a leak sets the ledger aside.
"""

import os
import threading
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

import msgspec

from lastrites.atomic_write import sync
from lastrites.errors import InvalidError
from lastrites.records import Record

RUN_TAG = "lastrites:run"
SERIAL_TAG = "lastrites:key"  # KMS chooses a key's id, so it is recorded by this tag
CLEANED_TAG = "lastrites:cleaned-up"  # on a key that clean-up scheduled, which is no shred

Kind = Literal["snapshot", "database", "bucket", "mount", "key"]  # in the order of their removal
State = Literal["removed", "gone", "kept", "left"]


class Opening(Record, tag="opening", tag_field="line"):
    format: Literal[1]
    run_id: str
    account_id: str
    regions: tuple[str, ...]
    attended: bool  # so its evidence is signed by the enrolled runner


class CreatedResource(Record, tag="thing", tag_field="line"):
    kind: Kind
    place: str  # its Region; for a mount, the Vault's address and namespace
    name: str  # for a key, its serial
    case: str | None = None


class KeyMade(Record, tag="key-made", tag_field="line"):
    serial: str
    arn: str
    seen_at: datetime  # first, by the service's clock


class Released(Record, tag="released", tag_field="line"):
    """Nothing needs keeping for `confirm` any longer."""


class CleanupResult(Record):
    kind: Kind
    name: str
    state: State  # a key is `removed` by scheduling its deletion, and `gone` from then on
    why: str | None = None  # it was `left`


Line = Opening | CreatedResource | KeyMade | Released


def journal_path(evidence: Path, run_id: str) -> Path:
    return evidence / f"{run_id}.created.jsonl"


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        *whole, _unfinished = path.read_bytes().split(b"\n")
        try:
            self._lines: list[Line] = [msgspec.json.decode(line, type=Line) for line in whole]
        except msgspec.DecodeError as error:
            raise InvalidError(f"{path} is damaged: {error}") from error
        if not self._lines or not isinstance(opening := self._lines[0], Opening):
            raise InvalidError(f"{path} does not say whose it is")
        self.opening = opening
        self.run = path.with_name(opening.run_id)

    @classmethod
    def begin(cls, evidence: Path, opening: Opening) -> Self:
        path = journal_path(evidence, opening.run_id)
        path.write_bytes(msgspec.json.encode(opening) + b"\n")
        sync(path)
        sync(evidence)
        return cls(path)

    def add(self, line: Line) -> None:
        with self._lock, self.path.open("r+b") as file:
            # A line that a crash or a full disk cut short never had its call sent.
            file.seek(file.read().rfind(b"\n") + 1)
            file.truncate()
            file.write(msgspec.json.encode(line) + b"\n")
            file.flush()
            os.fsync(file.fileno())
            self._lines.append(line)

    @property
    def things(self) -> list[CreatedResource]:
        return [line for line in self._lines if isinstance(line, CreatedResource)]

    @property
    def keys(self) -> dict[str, KeyMade]:
        """Each key that KMS is known to have made, by ARN."""
        return {line.arn: line for line in self._lines if isinstance(line, KeyMade)}

    @property
    def is_released(self) -> bool:
        return Released() in self._lines

    def has(self, kind: Kind, place: str, name: str) -> bool:
        """A bucket has one name in all Regions."""
        return any(
            (thing.kind, thing.name) == (kind, name) and (kind == "bucket" or thing.place == place)
            for thing in self.things
        )
