"""Follows lineage to decide which resources are in scope, and which descend from the tenant's. No I/O."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from lastrites.inventory.resources import Resource, identity
from lastrites.model.ownership import Owner
from lastrites.model.register import Entry


class Claim(IntEnum):
    """How strong a reason there is for a resource to be in scope."""

    NAME = 0  # only a name matches, so it is out of scope if it is another's
    FIRM = 1  # it is in scope whoever owns it
    DESCENT = 2  # it is, or was made from, something of the tenant's


class Link(NamedTuple):
    """A reference that brings whatever has it, or refers to it, into scope."""

    reference: str  # an id or an ARN
    claim: Claim
    id: str | None = None  # of the resource that is meant, since an ARN can be used again
    is_past: bool = False  # that resource is deleted or renamed


class _Mention(NamedTuple):
    """One resource's use of a reference."""

    position: int
    id: str | None  # of the resource that it means, if it says
    is_own: bool


def links_of_register(register: Iterable[Entry]) -> Iterator[Link]:
    """Yields the links that keep the followed entries, and the descendants of deleted ones, in scope."""
    for entry in register:
        item, deleted = entry.item, entry.fate == "deleted"
        if entry.suspected or not (entry.followed or deleted):
            continue
        claim = Claim.NAME if deleted and item.owner == "unknown" else Claim.FIRM
        if entry.followed:
            yield from (Link(source, claim) for source in item.same_data)
        if item.owner == "tenant" and not item.prefix:  # a shared bucket's backup holds others' data too
            claim = Claim.DESCENT
        if item.id == item.arn or item.prefix:
            yield Link(item.arn, claim, is_past=deleted)
        else:
            yield from (Link(item.id, claim), Link(item.arn, claim, item.id, is_past=True))


def follow(
    resources: Sequence[Resource],
    links: Iterable[Link],
    claim_of: Callable[[Resource], Claim | None],
    owner_of: Callable[[Resource, bool], Owner],
    buckets: Collection[str] = (),
) -> dict[int, Owner]:
    """Returns the owner of each resource in scope, by its position.

    `claim_of` says what a resource's own tags and names claim. `owner_of` is told whether it descends from
    something of the tenant's. `buckets` are the ARNs of those that exist now.
    """
    mentions = _mentions(resources)
    holders = {each: each for each in buckets} | {identity(each.arn): each.item_id for each in resources}
    waiting = [(at, claim) for at, each in enumerate(resources) if (claim := claim_of(each)) is not None]

    def pursue(link: Link) -> None:
        reference = identity(link.reference)
        for mention in mentions.get(reference, ()):
            if (claim := _claim_on(mention, link, holders.get(reference))) is not None:
                waiting.append((mention.position, claim))

    for link in set(links):
        pursue(link)
    claims: dict[int, Claim] = {}
    owners: dict[int, Owner] = {}
    pursued: set[Link] = set()
    while waiting:
        position, claim = waiting.pop()
        if claims.get(position, -1) >= claim:
            continue
        claims[position] = claim
        owner = owner_of(resources[position], claim == Claim.DESCENT)
        if owner != "other" or claim > Claim.NAME:
            owners[position] = owner
            for link in set(_links_of(resources[position], claim, owner)) - pursued:
                pursued.add(link)
                pursue(link)
    return owners


def _mentions(resources: Sequence[Resource]) -> dict[str, list[_Mention]]:
    mentions = defaultdict(list)
    for position, each in enumerate(resources):
        for own in {identity(each.arn), identity(each.item_id)}:
            mentions[own].append(_Mention(position, each.item_id, is_own=True))
        for source in filter(None, (*each.same_data, *each.made_from, *each.source_ids.values())):
            mentions[identity(source)].append(_Mention(position, each.source_ids.get(source), is_own=False))
    return mentions


def _links_of(resource: Resource, claim: Claim, owner: Owner) -> Iterator[Link]:
    """Yields the links from a resource in scope. Ownership passes to its copies, never to its source."""
    upwards = Claim.FIRM if owner == "tenant" else min(claim, Claim.FIRM)
    downwards = Claim.DESCENT if owner == "tenant" else upwards
    yield Link(resource.arn, downwards, resource.id)
    yield from (Link(each, downwards) for each in (resource.id, *resource.copies) if each)
    yield from (Link(each, upwards) for each in resource.same_data if each)


def _claim_on(mention: _Mention, link: Link, holder: str | None) -> Claim | None:
    """Returns what the link claims of a resource that mentions it. `holder` has that ARN today."""
    if mention.is_own and not link.is_past:  # a recovery point may share its ARN with a snapshot
        return link.claim
    if link.id and mention.id and link.id != mention.id:
        return None if link.is_past else Claim.NAME
    if link.is_past and holder not in (None, link.id) and not (link.id and mention.id):
        return None if mention.id == holder else Claim.NAME  # it may mean either of the two
    return link.claim
