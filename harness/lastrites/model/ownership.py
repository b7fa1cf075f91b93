"""Decides whose a resource or an object is. Every finding, deletion and export asks this one function."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

Owner = Literal["tenant", "other", "unknown"]
Tags = Mapping[str, str]


class OwnerTags(NamedTuple):
    """The tags that mark a thing as the tenant's. Either set is enough, if it is there in full."""

    tenant: Tags  # the tenant's own tag, as on its key
    scope: Tags  # these may tell one deployment from another of the same tenant

    def are_on(self, tags: Tags) -> bool:
        return any(wanted and wanted.items() <= tags.items() for wanted in self)

    def name_another(self, tags: Tags) -> bool:
        """Whether one of these tags is there with another value."""
        return any(tags.get(name, value) != value for wanted in self for name, value in wanted.items())


def owner_of(
    ours: OwnerTags,
    *,
    tags: Tags,
    other_keys: Iterable[Tags | None] = (),
    under_key: bool = False,
    under_named_prefix: bool = False,
    descends: bool = False,
) -> Owner:
    """Returns whose something in scope is. Being listed, or having a name that matches, is not enough.

    `tags`: its own or, for an object, its bucket's. A bucket that is shared by prefix has none that count.
    `other_keys`: the tags of each KMS key that it is under, but for the tenant's. None if they are unread.
    `under_key`: it is under one of the tenant's keys.
    `under_named_prefix`: it is an object under a prefix that the tenant's file names.
    `descends`: it is a copy of, or was made from, something of the tenant's.
    """
    keys = list(other_keys)
    if any(ours.name_another(each) for each in (tags, *keys) if each):
        return "other"
    if None in keys:  # that key may be tagged as another's
        return "unknown"
    is_tagged = any(ours.are_on(each) for each in (tags, *keys) if each)
    return "tenant" if under_key or is_tagged or under_named_prefix or descends else "unknown"


def lies_under(prefix: str, name: str) -> bool:
    """Whether the name is plainly under the prefix: `acme` means `acme` and `acme/a`, not `acme-corp/a`."""
    return bool(prefix) and f"{name}/".startswith(f"{prefix.removesuffix('/')}/")


def has_prefix_for(prefixes: Iterable[str], name: str) -> bool:
    """Whether the object is under one of the prefixes, and not in a folder with a longer name."""
    return any(each and name.startswith(each) and not is_in_sibling_folder(each, name) for each in prefixes)


def is_in_sibling_folder(prefix: str, name: str) -> bool:
    """Whether the prefix only begins the name of another folder, as `acme` does in `acme-corp/a`."""
    return prefix[-1:].isalnum() and not lies_under(prefix, name) and "/" in name.removeprefix(prefix)
