"""Finds the secrets of this process's environment in text, by the names and the values of its variables."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from lastrites.evidence.leaks import MIN_SECRET_BYTES, SecretSearch

# Each is matched against a name in upper case, with `_` between its words.
SECRET_NAME = re.compile(r"SECRET|PASSW|PASSPHRASE|TOKEN(?![A-Z])|(^|_)(PASS|PW|PIN)(_|$)|.PWD$")
PERHAPS_SECRET_NAME = re.compile(
    r"KEYS?(_|$)|CRED|PRIVATE|WEBHOOK|(^|_)(AUTH|AUTHORIZATION|BEARER|COOKIE|DSN|JWT|PAT|SALT|SIGNATURE)(_|$)"
)
PUBLIC_NAME = re.compile(r"KMS|(^|_)(ID|NAME|USER|HOST|BUCKET|PROFILE|SHA|COMMIT|REVISION|DIGEST|VERSION)$")
PATH_NAME = re.compile(r"(PATH|FILE|DIR|HOME|SOCK)$|^(OLD)?PWD$")

PUBLIC_VALUE = re.compile(r"arn:\S+|alias/\S+|[a-z]{2,4}(-[a-z]+)+-[0-9]+")
PATH_VALUE = re.compile(r"(~|\.\.?)?/")
PLAIN_WORDS = re.compile(r"[A-Za-z][a-z]{0,14}([ _.-][a-z]{1,15}){0,2}")
# In a URL, or in a connection string.
EMBEDDED_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@|(?i:password|pwd|secret|token|key)=([^\s;&]+)")
# Sixteen letters and digits in a row, with some of each.
RANDOM_RUN = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{16,}")
BASE64_KEY = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*[0-9])[A-Za-z0-9+/]{32,}={0,2}")
MIN_SHORT_SECRET = 4


def variable_leaked_by(text: str, environment: Mapping[str, str] = os.environ) -> str | None:
    """Returns the name of a variable whose secret the text holds, if there is one."""
    users = {environment.get(name) for name in ("USER", "LOGNAME", "USERNAME")}
    for name, value in sorted(environment.items()):
        secrets = set(_secrets_in(re.sub(r"[^A-Z0-9]", "_", name.upper()), value.strip())) - users
        if any(_holds(text, secret) for secret in secrets):
            return name
    return None


def _secrets_in(name: str, value: str) -> Iterator[str]:
    if PUBLIC_VALUE.fullmatch(value) or _is_path(name, value):
        return
    yield from (in_url or assigned for in_url, assigned in EMBEDDED_PASSWORD.findall(value))
    if SECRET_NAME.search(name):
        yield value
    elif PUBLIC_NAME.search(name):
        return
    elif BASE64_KEY.fullmatch(value) or (
        PERHAPS_SECRET_NAME.search(name) and not PLAIN_WORDS.fullmatch(value)
    ):
        yield value
    yield from RANDOM_RUN.findall(value)


def _is_path(name: str, value: str) -> bool:
    """Returns whether the value is a path. A first `/` does not settle that, since base64 has it too."""
    if not PATH_VALUE.match(value):
        return False
    with suppress(OSError, ValueError):
        if value[0] != "/" or PATH_NAME.search(name) or Path(*Path(value).parts[:2]).exists():
            return True
    return False


def _holds(text: str, secret: str) -> bool:
    if len(secret) >= MIN_SECRET_BYTES:
        return SecretSearch([os.fsencode(secret)]).finds(text.encode(errors="replace"))
    # A short one turns up by chance, so it counts only as a whole word, and not if it is an ordinary one.
    is_distinct = len(secret) >= MIN_SHORT_SECRET and not secret.isalpha()
    return is_distinct and re.search(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", text) is not None
