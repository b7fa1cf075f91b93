"""Carries findings from one inventory to the next, so that deleting their source cannot hide them. No I/O.

Most findings are about a resource itself, and end when it is deleted. A carried finding is different: it is
the only sign of a copy elsewhere, or it marks a place that could not be searched for such a sign. Each
observation stores these in `traces`, and the next judges them again: one still applies unless it now has an
exception, or its copy is now in scope.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from lastrites.inventory.codes import finding
from lastrites.inventory.exemptions import ExemptionMatcher, may_cover
from lastrites.inventory.scan import parse_arn
from lastrites.model.observations import CarriedFinding, Finding, InventorySummary, Observation
from lastrites.model.scope import DeclaredException
from lastrites.model.values import bucket_of

NAMING_THE_COPY = ("replication-rule", "unseen-copy", "possible-copy")
COPIES_ELSEWHERE = (*NAMING_THE_COPY, "replicated", "shared")


def blocking_a_destroy(inventory: InventorySummary) -> list[Finding]:
    """Returns the findings that stop a destroy: copies elsewhere, and whatever could not be read.

    An `unsupported` resource does not stop it, since that is usually one that the destroy is to delete.
    """
    return [
        found
        for found in inventory.findings
        if found.blocks
        and (found.code in COPIES_ELSEWHERE or (found.kind == "unread" and found.code != "unsupported"))
    ]


def with_carried_findings(now: Observation, before: Observation, *, destroyed: bool) -> Observation:
    """Returns `now` with the findings carried over from `before`, the latest observation of any kind.

    Those that still apply, but that the new inventory does not show, become `hidden`. `destroyed` means that
    a plan was applied between the two, or is said to have been.
    """
    inventory = now.inventory
    candidates = dict.fromkeys((*before.traces, *_to_carry(before, now, destroyed=destroyed)))
    carried = tuple(each for each in candidates if not _is_superseded(each, inventory))
    applicable = [each for each in carried if not _is_in_scope(each, now)]
    shown = {(found.code, found.resource, found.excepted) for found in inventory.findings}
    judged = dict.fromkeys(_as_now_declared(each, inventory.exceptions) for each in applicable)
    hidden = tuple(found for found in judged if (found.code, found.resource, found.excepted) not in shown)
    return replace(
        now, traces=carried, hidden=hidden, inventory=_without_false_unused_notes(inventory, hidden)
    )


def _to_carry(before: Observation, now: Observation, *, destroyed: bool) -> Iterator[CarriedFinding]:
    """Yields the findings of `before` that have to be carried.

    A later scan supersedes `unread` and `possible-copy`, unless their resource may have been deleted first.
    """
    seen = before.inventory
    services_lost = {parse_arn(arn).service for arn in before.found - now.found}
    for bucket, prefix in seen.rule_ends:
        what = "A replication rule joins this bucket to one of the tenant's."
        yield CarriedFinding(finding("replication-rule", bucket, what), prefix=prefix)
    for found in seen.findings:
        if found.code == "replicated":
            yield CarriedFinding(
                found, _exceptions_for(found, seen), versions=seen.replicated.get(found.resource)
            )
        elif (
            found.code in ("shared", "unseen-copy")
            or (found.code in ("unread", "possible-copy") and destroyed)
            or (found.code == "possible-copy" and parse_arn(found.resource).service in services_lost)
        ):
            yield CarriedFinding(found, _exceptions_for(found, seen))


def _is_superseded(carried: CarriedFinding, now: InventorySummary) -> bool:
    """Returns whether a `replicated` finding is superseded by a new scan of exactly the same versions.

    Nothing less will do, because that finding does not name its copy.
    """
    bucket = carried.finding.resource
    unread = any((found.code, found.resource) == ("unread", bucket) for found in now.findings)
    return carried.versions is not None and carried.versions == now.replicated.get(bucket) and not unread


def _is_in_scope(carried: CarriedFinding, now: Observation) -> bool:
    """Returns whether the copy that the finding names is now in scope, and so is judged directly.

    A copy that has since been deleted counts, as long as the scan still searches for it.
    """
    copy, scope = carried.finding.resource, now.inventory.scope
    if carried.finding.code not in NAMING_THE_COPY or copy not in now.resources:
        return False
    if name := bucket_of(copy):
        parts = [each.prefixes or ("",) for each in scope.buckets if each.name == name]
        return copy in now.gone or not parts or any(carried.prefix.startswith(each) for each in parts)
    searched = now.inventory.regions if scope.tags or scope.name_prefixes else ()
    return copy not in now.gone or parse_arn(copy).region in searched


def _as_now_declared(carried: CarriedFinding, declared: Sequence[DeclaredException]) -> Finding:
    """Returns the finding, with the present exceptions applied to it.

    Its objects can no longer be matched by name, so all the exceptions that matched them must still exist.
    """
    reasons = {(each.resource, each.code): each.reason for each in declared}
    left = [reasons.get((each.resource, each.code)) for each in carried.excused_by]
    if left and all(left):
        return replace(carried.finding, excepted=left[0])
    return ExemptionMatcher(declared).applied_to(carried.finding)


def _without_false_unused_notes(inventory: InventorySummary, hidden: Sequence[Finding]) -> InventorySummary:
    """Returns the inventory without `unused-exception` notes for exceptions that a hidden finding uses."""
    needed = {
        ("unused-exception", each.resource) for found in hidden for each in _exceptions_for(found, inventory)
    }
    findings = tuple(found for found in inventory.findings if (found.code, found.resource) not in needed)
    return replace(inventory, findings=findings)


def _exceptions_for(found: Finding, inventory: InventorySummary) -> tuple[DeclaredException, ...]:
    """Returns the exceptions that may have given the finding its `excepted` reason."""
    return tuple(
        each for each in inventory.exceptions if each.reason == found.excepted and may_cover(each, found)
    )
