"""Decides whose a resource is and whether it dies with the key, for everything but S3 objects. No I/O."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from lastrites.inventory.codes import finding
from lastrites.model.observations import Finding
from lastrites.model.scope import Scope

AWS_KEY = "a key that AWS holds"


@dataclass(frozen=True)
class KeyFamily:
    """The key and its multi-Region siblings."""

    arns: tuple[str, ...]
    names: Mapping[tuple[str, str], str] = field(default_factory=dict)  # (Region, id or alias) -> ARN

    def resolve(self, reference: str | None, region: str) -> str | None:
        """Returns the ARN of the key that an ARN, id or alias means in that Region, if it is one of these."""
        return reference if reference in self.arns else self.names.get((region, reference or ""))


@dataclass(frozen=True)
class Resource:
    """One resource, as its own service describes it."""

    arn: str
    kind: str  # as findings name it: "RDS snapshot"
    region: str
    keys: tuple[str, ...] | None  # each decrypts some of it. Empty: unencrypted. None: no key to judge.
    names: tuple[str | None, ...] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    same_data: tuple[str | None, ...] = ()  # lineage both ways: a snapshot and its source
    made_from: tuple[str | None, ...] = ()  # lineage one way: a volume may start from anyone's image
    size: int | None = None  # a copy has the same size as its source
    is_copy: bool = False  # of one of `same_data`, or of something unknown
    copies: tuple[str, ...] = ()  # ARNs of known copies, which the scan must also find
    findings: tuple[Finding, ...] = ()  # reported if it is the tenant's
    findings_if_under_key: tuple[Finding, ...] = ()
    probe_id: str | None = None  # set on a snapshot that can be copied as a probe
    # Fills in details that take further requests, only if it is the tenant's. Returns None if it is gone.
    describe: Callable[["Resource"], "Resource | None"] | None = None


def identity(reference: str) -> str:
    """Returns the form in which references to a resource are compared.

    EC2 names one resource by its id, and by ARNs with and without the account, so there it is the id.
    """
    return reference.rpartition("/")[2] if reference.split(":")[2:3] == ["ec2"] else reference


def has_tags(scope: Scope, tags: Mapping[str, str]) -> bool:
    """Returns whether the scope has tags, and all of them are among `tags`."""
    return bool(scope.tags) and scope.tags.items() <= tags.items()


def has_name(scope: Scope, *names: str | None) -> bool:
    """Returns whether any of the names starts with one of the scope's prefixes."""
    # RDS stores its identifiers in lower case, whatever was typed.
    prefixes = tuple(prefix.lower() for prefix in scope.name_prefixes)
    return any(name.lower().startswith(prefixes) for name in names if name)


def has_other_owners_tag(scope: Scope, tags: Mapping[str, str]) -> bool:
    """Returns whether one of the scope's tags is present with a different value."""
    return any(tags.get(name, value) != value for name, value in scope.tags.items())


def split_by_scope(
    resources: Sequence[Resource], scope: Scope, ancestors: Iterable[str]
) -> tuple[list[Resource], list[Resource]]:
    """Returns the tenant's resources, by tag, name or any chain of lineage, and then all the others."""
    relatives = defaultdict(list)
    for index, resource in enumerate(resources):
        for link in filter(None, (resource.arn, *resource.same_data, *resource.made_from)):
            relatives[identity(link)].append(index)
    links = [*ancestors]
    links += [each.arn for each in resources if has_tags(scope, each.tags) or has_name(scope, *each.names)]
    inside: set[int] = set()
    while links:
        for index in relatives.pop(identity(links.pop()), ()):
            if index not in inside:
                inside.add(index)
                resource = resources[index]
                links += filter(None, (resource.arn, *resource.same_data, *resource.copies))
    return (
        [each for index, each in enumerate(resources) if index in inside],
        [each for index, each in enumerate(resources) if index not in inside],
    )


def is_covered(resource: Resource, keys: KeyFamily) -> bool:
    """Returns whether the resource is encrypted, and only under the tenant's keys."""
    return bool(resource.keys) and all(keys.resolve(key, resource.region) for key in resource.keys or ())


def judge_in_scope(resource: Resource, keys: KeyFamily, scope: Scope, seen: set[str]) -> Iterator[Finding]:
    """Yields the findings for a resource in scope. `seen` has the identity of everything that was listed."""
    yield from resource.findings
    if resource.keys == ():
        yield finding("unencrypted", resource.arn, f"This {resource.kind} is not encrypted.")
    others = [key for key in resource.keys or () if not keys.resolve(key, resource.region)]
    if others:
        code = "aws-key" if set(others) == {AWS_KEY} else "other-key"
        yield finding(code, resource.arn, f"This {resource.kind} is under {' and '.join(others)}.")
    if is_covered(resource, keys):
        yield from resource.findings_if_under_key
    if has_other_owners_tag(scope, resource.tags):
        yield from judge_out_of_scope(resource, keys, "is tagged as someone else's")
    for copy in resource.copies:
        if identity(copy) not in seen:
            yield finding("unseen-copy", copy, f"This is a copy of {resource.arn}.")


def judge_out_of_scope(
    resource: Resource, keys: KeyFamily, whose: str = "is outside the scope"
) -> Iterator[Finding]:
    """Yields a finding if a resource that is not the tenant's uses the key."""
    if any(keys.resolve(key, resource.region) for key in resource.keys or ()):
        yield finding("not-the-tenants", resource.arn, f"This {resource.kind} {whose}, but uses the key.")


def possible_copies(
    inside: Iterable[Resource], outside: Sequence[Resource], scope: Scope
) -> Iterator[Finding]:
    """Reports out-of-scope copies that have no known source and match a tenant resource's size.

    A named source clears its copy only if it still exists, so that it gets this same check.
    """
    sizes = {each.size for each in inside} - {None}
    judged = {identity(each.arn) for each in outside if each.size is not None}
    for each in outside:
        untraced = each.is_copy and judged.isdisjoint(each.same_data)
        if untraced and each.size in sizes and not has_other_owners_tag(scope, each.tags):
            what = f"This {each.kind} is a copy of unknown origin, of the same size as one of the tenant's."
            yield finding("possible-copy", each.arn, what)
