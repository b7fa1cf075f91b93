"""The rules for everything but S3 objects: whose a resource is, and whether it dies with the key. No I/O."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from lastrites.inventory.codes import finding
from lastrites.model.observations import Finding
from lastrites.model.scope import Scope

AWS_KEY = "a key that AWS holds"


@dataclass(frozen=True)
class Keys:
    """The key and its multi-Region siblings."""

    arns: tuple[str, ...]
    names: Mapping[tuple[str, str], str] = field(default_factory=dict)  # (Region, id or alias) -> ARN

    def resolve(self, reference: str | None, region: str) -> str | None:
        """The ARN, if the reference means one of these keys when used in that Region."""
        return reference if reference in self.arns else self.names.get((region, reference or ""))


@dataclass(frozen=True)
class Holding:
    """One resource, as its own service describes it."""

    arn: str
    kind: str  # in words: "RDS snapshot"
    region: str
    keys: tuple[str, ...] | None  # each can open some of it. Empty: unencrypted. None: no key to judge.
    names: tuple[str | None, ...] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    same_data: tuple[str | None, ...] = ()  # lineage both ways: a snapshot and its source
    made_from: tuple[str | None, ...] = ()  # lineage one way: a volume may start from anyone's image
    size: int | None = None  # which a copy shares with its source
    is_copy: bool = False  # of one of `same_data`, or of something unknown
    copies: tuple[str, ...] = ()  # ARNs that the scan must also come across
    remarks: tuple[Finding, ...] = ()  # reported if it is the tenant's
    while_under_key: tuple[Finding, ...] = ()  # reported if it is also under the key
    probe_id: str | None = None  # set on a snapshot that can be copied as a probe
    # Further requests, made only if it is the tenant's. None comes back if it turns out to be gone.
    look_closer: Callable[["Holding"], "Holding | None"] | None = None


def identity(reference: str) -> str:
    """EC2 names one resource by its id, and by ARNs with and without the account."""
    return reference.rpartition("/")[2] if reference.split(":")[2:3] == ["ec2"] else reference


def has_tags(scope: Scope, tags: Mapping[str, str]) -> bool:
    return bool(scope.tags) and scope.tags.items() <= tags.items()


def has_name(scope: Scope, *names: str | None) -> bool:
    # RDS stores its identifiers in lower case, whatever was typed.
    prefixes = tuple(prefix.lower() for prefix in scope.name_prefixes)
    return any(name.lower().startswith(prefixes) for name in names if name)


def tagged_as_anothers(scope: Scope, tags: Mapping[str, str]) -> bool:
    return any(tags.get(name, value) != value for name, value in scope.tags.items())


def split_by_scope(
    holdings: Sequence[Holding], scope: Scope, ancestors: Iterable[str]
) -> tuple[list[Holding], list[Holding]]:
    """The tenant's, by tag, by name or by any chain of lineage; and the rest."""
    relatives = defaultdict(list)
    for index, holding in enumerate(holdings):
        for link in filter(None, (holding.arn, *holding.same_data, *holding.made_from)):
            relatives[identity(link)].append(index)
    links = [*ancestors]
    links += [each.arn for each in holdings if has_tags(scope, each.tags) or has_name(scope, *each.names)]
    inside: set[int] = set()
    while links:
        for index in relatives.pop(identity(links.pop()), ()):
            if index not in inside:
                inside.add(index)
                holding = holdings[index]
                links += filter(None, (holding.arn, *holding.same_data, *holding.copies))
    return (
        [each for index, each in enumerate(holdings) if index in inside],
        [each for index, each in enumerate(holdings) if index not in inside],
    )


def is_covered(holding: Holding, keys: Keys) -> bool:
    return bool(holding.keys) and all(keys.resolve(key, holding.region) for key in holding.keys or ())


def judge_inside(holding: Holding, keys: Keys, scope: Scope, seen: set[str]) -> Iterator[Finding]:
    yield from holding.remarks
    if holding.keys == ():
        yield finding("unencrypted", holding.arn, f"This {holding.kind} is not encrypted.")
    others = [key for key in holding.keys or () if not keys.resolve(key, holding.region)]
    if others:
        code = "aws-key" if set(others) == {AWS_KEY} else "other-key"
        yield finding(code, holding.arn, f"This {holding.kind} is under {' and '.join(others)}.")
    if is_covered(holding, keys):
        yield from holding.while_under_key
    if tagged_as_anothers(scope, holding.tags):
        yield from judge_outside(holding, keys, "is tagged as someone else's")
    for copy in holding.copies:
        if identity(copy) not in seen:
            yield finding("unseen-copy", copy, f"This is a copy of {holding.arn}.")


def judge_outside(holding: Holding, keys: Keys, whose: str = "is outside the scope") -> Iterator[Finding]:
    if any(keys.resolve(key, holding.region) for key in holding.keys or ()):
        yield finding("not-the-tenants", holding.arn, f"This {holding.kind} {whose}, but uses the key.")


def possible_copies(inside: Iterable[Holding], outside: Sequence[Holding], scope: Scope) -> Iterator[Finding]:
    """A source clears its copy only if it is still there to be judged, by its size, in its own turn."""
    sizes = {each.size for each in inside} - {None}
    judged = {identity(each.arn) for each in outside if each.size is not None}
    for each in outside:
        untraced = each.is_copy and judged.isdisjoint(each.same_data)
        if untraced and each.size in sizes and not tagged_as_anothers(scope, each.tags):
            what = f"This {each.kind} is a copy of unknown origin, of the same size as one of the tenant's."
            yield finding("possible-copy", each.arn, what)
