"""Spares an offboarding's commands the waits that make no difference in a test."""

import os
import sqlite3
from contextlib import contextmanager, suppress
from unittest.mock import patch

from lastrites.inventory.calls import AwsReader

_connect = sqlite3.connect


@contextmanager
def without_idle_waits():
    """Skips flushing to disk, and keeping to AWS's rate limits, which the sandbox does not have.

    Flushing helps only if the machine fails: what a killed process wrote is kept anyway.
    """
    with (
        patch.object(os, "fsync", lambda _: None),
        patch.object(sqlite3, "connect", _connect_without_flushing),
        patch.object(AwsReader, "_wait_for_rate_limit", lambda *_: None),
    ):
        yield


def _connect_without_flushing(*arguments, **options):
    database = _connect(*arguments, **options)
    with suppress(sqlite3.Error):  # a damaged file, which the command must meet for itself
        database.execute("PRAGMA synchronous = OFF")
    return database
