"""Saves the pages read so far in a private SQLite file. A resume judges them again, and then continues.

Only the pages record how far the scan got: each names its shard, and the shards that were left. So a lost
page is either read again or leaves a gap that is detected. It is never skipped.
"""

import gzip
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

import msgspec

from lastrites.errors import UsageError
from lastrites.inventory.calls import ReadError
from lastrites.inventory.codes import finding
from lastrites.inventory.s3.shards import VERSIONS, Shard
from lastrites.inventory.s3.versions import InspectedPage
from lastrites.model.observations import Finding
from lastrites.records import Timestamp, digest_of, utc_now
from lastrites.target.aws import Aws
from lastrites.text import format_time

FORMAT_VERSION = 1
TABLES = """
CREATE TABLE scan (version INTEGER, subject TEXT, started TEXT);
CREATE TABLE pages (id INTEGER PRIMARY KEY, whole TEXT, stretch BLOB);
CREATE INDEX pages_of_whole ON pages (whole);
"""
DAMAGE = (sqlite3.Error, gzip.BadGzipFile, zlib.error, EOFError, msgspec.MsgspecError, KeyError, TypeError)


class Checkpoint:
    """An open checkpoint file."""

    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self.is_complete = False
        self._path = path
        self._database = database
        self._resumed_from: Timestamp | None = None
        self._is_damaged = False

    def begin(self, subject: str) -> None:
        """Creates the tables. `subject` is a digest of the scan's settings."""
        self._database.executescript(TABLES)
        self._database.execute(
            "INSERT INTO scan VALUES (?, ?, ?)", (FORMAT_VERSION, subject, utc_now().isoformat())
        )
        self._disable_sync()

    def resume(self, subject: str) -> None:
        """Raises UsageError unless the file is of this same scan. Damage is reported later, by `replay`."""
        try:
            version, saved, started = self._database.execute("SELECT * FROM scan").fetchone()[:3]
            if version != FORMAT_VERSION:
                raise UsageError(f"{self._path} is a checkpoint of format {version!r}, not {FORMAT_VERSION}")
            if saved != subject:
                raise UsageError(
                    f"{self._path} is of a scan with another key, scope, exceptions, account or endpoint",
                    hint="Give the same options as then, or start again with a new file.",
                )
            self._resumed_from = msgspec.convert(started, Timestamp)
            self._path.chmod(0o600)
            self._disable_sync()
        except (*DAMAGE, ValueError) as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise UsageError(f"another scan is using {self._path}") from error
            self._is_damaged = True

    def replay(self, whole: Shard, left: set[Shard]) -> Iterator[InspectedPage]:
        """Yields the saved pages of `whole`, and updates `left` to hold the shards that are still unread."""
        try:
            query = "SELECT stretch FROM pages WHERE whole = ? ORDER BY id"
            for (blob,) in () if self._is_damaged else self._database.execute(query, (digest_of(whole),)):
                page = msgspec.json.decode(gzip.decompress(blob), type=InspectedPage)
                left.remove(page.shard)
                left.update(page.rest)
                yield page
        except DAMAGE:
            self._is_damaged = True
        if self._is_damaged:
            raise ReadError(VERSIONS, "Damaged", "The checkpoint is damaged: start again with a new file")

    def save(self, whole: Shard, page: InspectedPage) -> None:
        blob = gzip.compress(msgspec.json.encode(page), compresslevel=1)
        self._database.execute("INSERT INTO pages VALUES (NULL, ?, ?)", (digest_of(whole), blob))

    def notes(self, key_arn: str) -> Iterator[Finding]:
        """Yields a note with the age of the scan's first part, if it was resumed."""
        if since := self._resumed_from:
            age = timedelta(seconds=round((utc_now() - since).total_seconds()))
            what = f"This scan was resumed. Its first part is {age} old, from {format_time(since)}."
            yield finding("resumed", key_arn, what)

    def _disable_sync(self) -> None:
        """Turns off the sync after each page. A power cut may lose the last pages, but corrupts nothing."""
        self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")


@contextmanager
def open_checkpoint(
    path: Path | None, aws: Aws, subject: object, *, resume: bool
) -> Iterator[Checkpoint | None]:
    """Yields a new or resumed checkpoint, or None if there is no path.

    The file is deleted once the scan is complete, so that no later run can rely on stale pages.
    """
    if path is None:
        yield None
        return
    if resume and not path.is_file():
        raise UsageError(f"there is no checkpoint at {path}", hint="Leave out --resume to start a scan.")
    if not resume and path.exists():
        raise UsageError(f"{path} already exists", hint="Add --resume to go on from it, or name a new file.")
    digest = digest_of((subject, aws.client("s3").meta.endpoint_url))
    try:
        if not resume:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600, exist_ok=False)  # it holds object names
    except OSError as error:
        raise UsageError(f"{path}: cannot be written: {error.strerror}") from error
    try:
        with closing(sqlite3.connect(path.absolute(), timeout=0, isolation_level=None)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            checkpoint = Checkpoint(path, database)
            (checkpoint.resume if resume else checkpoint.begin)(digest)
            yield checkpoint
    except sqlite3.Error as error:
        raise UsageError(f"{path}: cannot be written: {error}") from error
    if checkpoint.is_complete:
        path.unlink(missing_ok=True)
