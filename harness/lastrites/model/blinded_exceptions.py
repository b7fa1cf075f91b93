"""Replaces the object's name in an exception by a salted digest, so that the exception can go into WORM.

`arn:aws:s3:::files/hr/*` becomes `arn:aws:s3:::files/blinded:DIGEST*`. Only that form is signed, compared or
recorded. The names are kept apart, for matching objects and for showing to people.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Self

from msgspec.structs import replace

from lastrites.model.object_addresses import holds_object_address
from lastrites.model.salted import SaltedText
from lastrites.model.scope import DeclaredException

_OBJECT_ARN = re.compile(r"(?P<bucket>arn:[^:]*:s3:::[^/]+/)(?!\*?\Z).+", re.DOTALL)
# These match no finding, but they are how people mistype an object's ARN: as no ARN, or with other colons.
_MISTYPED = re.compile(
    r"(?!arn:).+"
    r"|arn:([^:]*:)?s3:(?![^/]*:(listing|accesspoint|job|storage-lens|access-grants)/)[^/]*/(?!\*?\Z).+",
    re.DOTALL,
)
_BLINDED = re.compile(r"(.+/)?blinded:[0-9a-f]{64}\*?")


class MatchableExceptions(tuple[DeclaredException, ...]):
    """Blinded exceptions, with their readable resources beside them. A copy or a slice has no names."""

    readable: Mapping[str, str]  # by blinded resource

    def __new__(cls, exceptions: Iterable[DeclaredException], names: Iterable[SaltedText]) -> Self:
        made = super().__new__(cls, exceptions)
        made.readable = readable_resources(names)
        return made


def blind_exceptions(
    declared: Iterable[DeclaredException], names: Iterable[SaltedText] = (), recorded: Collection[str] = ()
) -> tuple[tuple[DeclaredException, ...], tuple[SaltedText, ...]]:
    """Returns the exceptions as the evidence may hold them, and `names` with the new ones added.

    A name keeps its salt, so that its exception stays the same one. The resources in `recorded` are in the
    evidence already, and stay as they are.
    """
    known, blinded = {name.text: name for name in names}, []
    for each in declared:
        if _names_an_object(each.resource) and each.resource not in recorded:
            name = known.setdefault(each.resource, SaltedText.of(each.resource))
            blinded.append(replace(each, resource=blinded_resource(name)))
        else:
            blinded.append(each)
    return tuple(blinded), tuple(known.values())


def blinded_resource(name: SaltedText) -> str:
    if arn := _OBJECT_ARN.fullmatch(name.text):
        return f"{arn['bucket']}blinded:{name.digest}{'*' * name.text.endswith('*')}"
    return f"blinded:{name.digest}"


def readable_resources(names: Iterable[SaltedText]) -> dict[str, str]:
    """Maps blinded resources to readable ones. A name that was altered maps from one that nobody signed."""
    return {blinded_resource(name): name.text for name in names}


def is_blinded(resource: str) -> bool:
    return _BLINDED.fullmatch(resource) is not None


def _names_an_object(resource: str) -> bool:
    return bool(_OBJECT_ARN.fullmatch(resource) or _MISTYPED.fullmatch(resource)) or holds_object_address(
        resource
    )
