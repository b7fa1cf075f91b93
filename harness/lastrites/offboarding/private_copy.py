"""Keeps an encrypted copy of an offboarding's private files in the store, for a take-over.

The copy is in the store and its key is in the evidence bucket, so only someone who can read both can read
it, and deleting the copy is enough. Each object is named by the HMAC of its file, which the journal's
entries list. So whoever can write to the store can neither change a file nor put back an older one.
"""

import hmac
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from lastrites.errors import InvalidError, UnavailableError
from lastrites.evidence.journal import Journal
from lastrites.evidence.run import HMAC_KEY
from lastrites.offboarding.shared_store import SharedStore
from lastrites.records import digest_of

KEYS = "take-over-keys"  # beside the runs in the evidence bucket
NONCE_BYTES = 12

Files = Mapping[str, bytes]


def labels_of(files: Files) -> dict[str, str]:
    """Returns each file's HMAC. Its key is one of the files, so nobody can test a guess against a label."""
    key = files[HMAC_KEY]
    return {
        name: hmac.digest(key, b"%b\0%b" % (name.encode(), files[name]), "sha256").hex() for name in files
    }


class PrivateCopy:
    def __init__(self, store: SharedStore, journal: Journal, key_arns: Sequence[str]) -> None:
        self._store, self._journal, self._key_arns = store, journal, key_arns
        self._key_name = f"{journal.worm.config.prefix}{KEYS}/{journal.name}"
        # If the evidence moves, so does the key, and the files are encrypted afresh.
        self._folder = f"private/{digest_of((journal.worm.bucket, self._key_name))[:16]}/"

    def upload(self, files: Files) -> dict[str, str]:
        """Stores the files that the store lacks, and returns the labels of them all."""
        labels = labels_of(files)
        for name, label in labels.items():
            if label not in self._stored:
                nonce = secrets.token_bytes(NONCE_BYTES)
                encrypted = self._cipher.encrypt(nonce, files[name], label.encode())
                self._store.put_bytes(self._folder + label, nonce + encrypted)
                self._stored.add(label)
        return labels

    def download(self, labels: Mapping[str, str]) -> dict[str, bytes]:
        """Returns the files, and raises unless they are exactly those with these labels."""
        if HMAC_KEY not in labels:
            raise UnavailableError("the first machine had no private folder, and a take-over needs its files")
        files = {name: self._decrypted(label) for name, label in labels.items()}
        if labels_of(files) != labels:
            raise self._damaged(self._folder)
        return files

    def remove_all_but(self, labels: Mapping[str, str]) -> None:
        """Deletes older versions of the files, so that words that were erased here go from there too."""
        if older := self._stored - set(labels.values()):
            self._store.remove([self._folder + label for label in sorted(older)])
            self._stored -= older

    @cached_property
    def _stored(self) -> set[str]:
        return {name.removeprefix(self._folder) for name in self._store.names(self._folder)}

    @cached_property
    def _cipher(self) -> AESGCM:
        worm, name = self._journal.worm, self._key_name
        if (version := worm.originals(name).get(name)) is None:
            worm.put_first(name, AESGCM.generate_key(256), self._journal.now(self._key_arns))
            version = worm.originals(name)[name]
        with suppress(ValueError):
            return AESGCM(worm.read(name, version))
        raise InvalidError(f"s3://{worm.bucket}/{name} is not a key")

    def _decrypted(self, label: str) -> bytes:
        if (stored := self._store.get_bytes(name := self._folder + label)) is None:
            raise UnavailableError(
                f"{self._store.address_of(name)} is missing, and a take-over needs that private file",
                hint="Any command on the first machine stores it again. So does restoring its last version.",
            )
        try:
            return self._cipher.decrypt(stored[:NONCE_BYTES], stored[NONCE_BYTES:], label.encode())
        except (InvalidTag, ValueError) as error:
            raise self._damaged(name) from error

    def _damaged(self, name: str) -> InvalidError:
        return InvalidError(
            f"{self._store.address_of(name)} is not what the journal in WORM lists: someone has changed it",
            hint="Restore its earlier version, or delete it and run any command on the first machine.",
        )
