"""Records what a run set out to create in an account. Each line is on disk before its call is sent.

The journal lies beside the bundle, since the private folder may be deleted, and a ledger that holds a secret
is moved away.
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


class JournalHeader(Record, tag="opening", tag_field="line"):
    """The journal's first line, which names the run and its account."""

    format: Literal[1]
    run_id: str
    account_id: str
    regions: tuple[str, ...]
    attended: bool  # if so, the enrolled runner signs its evidence


class CreatedResource(Record, tag="thing", tag_field="line"):
    """A resource that the run asked for. It may not exist, if the call then failed."""

    kind: Kind
    place: str  # its Region; for a mount, the Vault's address and namespace
    name: str  # for a key, its serial
    case: str | None = None


class KeyCreated(Record, tag="key-made", tag_field="line"):
    """The ARN that KMS gave to the key with that serial."""

    serial: str
    arn: str
    seen_at: datetime  # when it was first seen, by the service's clock


class Released(Record, tag="released", tag_field="line"):
    """Marks that nothing needs to be kept for `confirm` any longer."""


class CleanupResult(Record):
    """What a clean-up did with one resource."""

    kind: Kind
    name: str
    state: State  # a key is `removed` by scheduling its deletion, and `gone` from then on
    why: str | None = None  # why it was `left`


JournalEntry = JournalHeader | CreatedResource | KeyCreated | Released


def journal_path(evidence: Path, run_id: str) -> Path:
    return evidence / f"{run_id}.created.jsonl"


class Journal:
    """An append-only file of JSON lines. A last line that was cut short is ignored."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        *whole, _unfinished = path.read_bytes().split(b"\n")
        try:
            self._lines: list[JournalEntry] = [msgspec.json.decode(line, type=JournalEntry) for line in whole]
        except msgspec.DecodeError as error:
            raise InvalidError(f"{path} is damaged: {error}") from error
        if not self._lines or not isinstance(header := self._lines[0], JournalHeader):
            raise InvalidError(f"{path} does not begin with the header that names its run")
        self.header = header
        self.run = path.with_name(header.run_id)

    @classmethod
    def begin(cls, evidence: Path, header: JournalHeader) -> Self:
        """Creates the run's journal in the folder `evidence`."""
        path = journal_path(evidence, header.run_id)
        path.write_bytes(msgspec.json.encode(header) + b"\n")
        sync(path)
        sync(evidence)
        return cls(path)

    def add(self, line: JournalEntry) -> None:
        """Appends a line, and flushes it to disk."""
        with self._lock, self.path.open("r+b") as file:
            # A line that a crash or a full disk cut short never had its call sent.
            file.seek(file.read().rfind(b"\n") + 1)
            file.truncate()
            file.write(msgspec.json.encode(line) + b"\n")
            file.flush()
            os.fsync(file.fileno())
            self._lines.append(line)

    @property
    def resources(self) -> list[CreatedResource]:
        return [line for line in self._lines if isinstance(line, CreatedResource)]

    @property
    def keys(self) -> dict[str, KeyCreated]:
        """Returns each key that KMS is known to have made, by ARN."""
        return {line.arn: line for line in self._lines if isinstance(line, KeyCreated)}

    @property
    def is_released(self) -> bool:
        return Released() in self._lines

    def has(self, kind: Kind, place: str, name: str) -> bool:
        """Returns whether the run recorded that resource. A bucket matches by name, in any Region."""
        return any(
            (entry.kind, entry.name) == (kind, name) and (kind == "bucket" or entry.place == place)
            for entry in self.resources
        )
