"""Creates and opens passphrase-protected key files, and asks for a passphrase or PIN."""

import os
import sys
from getpass import getpass
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lastrites.errors import UsageError
from lastrites.model.trust import PersonKey
from lastrites.text import printable

PASSPHRASE_VARIABLE = "LASTRITES_PASSPHRASE"
MIN_PASSPHRASE_LENGTH = 12
MAX_KEY_FILE_BYTES = 64 * 1024
# OpenSSH's format, because it is the one in which `cryptography` lets us make guessing slow.
BCRYPT_ROUNDS = 32


def ask_secret(what: str, variable: str) -> str:
    """Returns the secret in the environment variable, or else asks for it on the terminal."""
    if secret := os.environ.get(variable):
        return secret
    if not sys.stdin.isatty():
        raise UsageError(f"need the {what}, and there is no terminal to ask on", hint=f"Set {variable}.")
    if secret := getpass(f"Enter the {printable(what)}: "):
        return secret
    raise UsageError(f"no {what} was given")


def ask_new_passphrase(path: Path) -> str:
    passphrase = ask_secret(f"new passphrase of {path}", PASSPHRASE_VARIABLE)
    _require_long_enough(passphrase)
    if passphrase != ask_secret("passphrase again", PASSPHRASE_VARIABLE):
        raise UsageError("the two passphrases differ")
    return passphrase


def _require_long_enough(passphrase: str) -> None:
    if len(passphrase) < MIN_PASSPHRASE_LENGTH:
        raise UsageError(f"the passphrase must have at least {MIN_PASSPHRASE_LENGTH} characters")


def make_key_file(path: Path, passphrase: str) -> str:
    """Writes a new private key to `path`, and returns its public key as PEM."""
    _require_long_enough(passphrase)
    layout = serialization.PrivateFormat.OpenSSH
    encryption = layout.encryption_builder().kdf_rounds(BCRYPT_ROUNDS).build(passphrase.encode())
    key = ec.generate_private_key(ec.SECP256R1())
    text = key.private_bytes(serialization.Encoding.PEM, layout, encryption)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise UsageError(f"{path}: cannot be created: {error.strerror}") from error
    return as_pem(key.public_key())


def read_public_key(path: Path) -> str:
    """Returns the file's public key as PEM, without anything else that the file holds."""
    try:
        return as_pem(PersonKey(_read(path).decode("utf-8-sig")).material())
    except ValueError as error:
        hint = "Give the .pub file, in UTF-8, not the private key. `lastrites keys public ADDRESS` prints it."
        raise UsageError(f"{path}: not an ECDSA P-256 public key in PEM", hint=hint) from error


def as_pem(key: ec.EllipticCurvePublicKey) -> str:
    return key.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    ).decode()


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_KEY_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}") from error
    if len(text) > MAX_KEY_FILE_BYTES:
        raise UsageError(f"{path}: larger than the limit of {MAX_KEY_FILE_BYTES:,} bytes for a key")
    return text


def open_key_file(path: Path, variable: str) -> ec.EllipticCurvePrivateKey:
    """Decrypts a private key, with the passphrase in `variable` or one that it asks for."""
    text = _read(path)
    if b"BEGIN OPENSSH PRIVATE KEY" not in text:
        raise UsageError(f"{path}: not an OpenSSH private key", hint="Make one with `lastrites keys make`.")
    passphrase = ask_secret(f"passphrase of {path}", variable)
    try:
        key = serialization.load_ssh_private_key(text, passphrase.encode())
    except TypeError as error:
        raise UsageError(
            f"{path}: the key has no passphrase", hint="Add one with `ssh-keygen -p`."
        ) from error
    except ValueError as error:
        raise UsageError(f"{path}: wrong passphrase, or a damaged key file") from error
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise UsageError(f"{path}: not an ECDSA P-256 key")
    return key
