"""Searches all that an offboarding has put into WORM."""

import base64
import gzip
import io
import re
import tarfile
from contextlib import suppress

from lastrites.evidence.leaks import SecretSearch


def in_worm(office, *words):
    """Returns those of the words that some object holds, even inside an archive or base64."""
    versions = office.s3.list_object_versions(Bucket=office.worm)["Versions"]
    stored = (
        office.s3.get_object(Bucket=office.worm, Key=each["Key"], VersionId=each["VersionId"])["Body"].read()
        for each in versions
    )
    everything = b"\n".join(layer for data in stored for layer in layers(data))
    return {word for word in words if SecretSearch([word.encode()]).finds(everything)}


def layers(data):
    if data.startswith(b"\x1f\x8b"):
        with suppress(OSError, EOFError):
            data = gzip.decompress(data)
    if data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data)) as packed:
            for member in filter(tarfile.TarInfo.isfile, packed):
                yield member.name.encode()
                yield from layers(packed.extractfile(member).read())
        return
    yield data
    for encoded in re.findall(rb"[A-Za-z0-9+/]{80,}={0,2}", data):
        with suppress(ValueError):
            yield from layers(base64.b64decode(encoded))
