"""Findings that a deletion would hide while what they warn of stays. No I/O.

Most findings are about a resource itself, and are settled when it goes. A trace is different: it is the
only sign of a copy elsewhere, or it marks a place where such a sign could not be looked for. Each look
hands its traces to the next, which judges them anew: one stands unless it is declared now, or its copy is
in scope now.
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
    """What no destroy may go ahead on. An `unsupported` resource is usually one that it is to delete."""
    return [
        found
        for found in inventory.findings
        if found.blocks
        and (found.code in COPIES_ELSEWHERE or (found.kind == "unread" and found.code != "unsupported"))
    ]


def with_carried_findings(now: Observation, before: Observation, *, destroyed: bool) -> Observation:
    """Adds the traces of `before`, the latest look of any kind, and as `hidden` those that stand unseen.

    `destroyed`: a plan was applied between the two, or is said to have been.
    """
    inventory = now.inventory
    handed_on = dict.fromkeys((*before.traces, *_left_by(before, now, destroyed=destroyed)))
    traces = tuple(each for each in handed_on if not _is_read_again(each, inventory))
    standing = [each for each in traces if not _is_in_scope(each, now)]
    shown = {(found.code, found.resource, found.excepted) for found in inventory.findings}
    judged = dict.fromkeys(_as_now_declared(each, inventory.exceptions) for each in standing)
    hidden = tuple(found for found in judged if (found.code, found.resource, found.excepted) not in shown)
    return replace(now, traces=traces, hidden=hidden, inventory=_without_false_notes(inventory, hidden))


def _left_by(before: Observation, now: Observation, *, destroyed: bool) -> Iterator[CarriedFinding]:
    """A mere doubt is settled by a later look, unless what it was about may have gone first."""
    seen = before.inventory
    services_lost = {parse_arn(arn).service for arn in before.found - now.found}
    for bucket, prefix in seen.rule_ends:
        what = "A replication rule joins this bucket to one of the tenant's."
        yield CarriedFinding(finding("replication-rule", bucket, what), prefix=prefix)
    for found in seen.findings:
        if found.code == "replicated":
            yield CarriedFinding(found, _excusing(found, seen), versions=seen.replicated.get(found.resource))
        elif (
            found.code in ("shared", "unseen-copy")
            or (found.code in ("unread", "possible-copy") and destroyed)
            or (found.code == "possible-copy" and parse_arn(found.resource).service in services_lost)
        ):
            yield CarriedFinding(found, _excusing(found, seen))


def _is_read_again(trace: CarriedFinding, now: InventorySummary) -> bool:
    """`replicated` does not name its copy, so only a look at the very same versions can overrule it."""
    bucket = trace.finding.resource
    unread = any((found.code, found.resource) == ("unread", bucket) for found in now.findings)
    return trace.versions is not None and trace.versions == now.replicated.get(bucket) and not unread


def _is_in_scope(trace: CarriedFinding, now: Observation) -> bool:
    """A copy that was deleted from the scope counts, as long as it is still looked for."""
    copy, scope = trace.finding.resource, now.inventory.scope
    if trace.finding.code not in NAMING_THE_COPY or copy not in now.resources:
        return False
    if name := bucket_of(copy):
        parts = [each.prefixes or ("",) for each in scope.buckets if each.name == name]
        return copy in now.gone or not parts or any(trace.prefix.startswith(each) for each in parts)
    searched = now.inventory.regions if scope.tags or scope.name_prefixes else ()
    return copy not in now.gone or parse_arn(copy).region in searched


def _as_now_declared(trace: CarriedFinding, declared: Sequence[DeclaredException]) -> Finding:
    """Objects can no longer be matched by name, so the exceptions that did match must all be left."""
    reasons = {(each.resource, each.code): each.reason for each in declared}
    left = [reasons.get((each.resource, each.code)) for each in trace.excused_by]
    if left and all(left):
        return replace(trace.finding, excepted=left[0])
    return ExemptionMatcher(declared).applied_to(trace.finding)


def _without_false_notes(inventory: InventorySummary, hidden: Sequence[Finding]) -> InventorySummary:
    """The inventory would call an exception unused that only a hidden finding needs."""
    needed = {("unused-exception", each.resource) for found in hidden for each in _excusing(found, inventory)}
    findings = tuple(found for found in inventory.findings if (found.code, found.resource) not in needed)
    return replace(inventory, findings=findings)


def _excusing(found: Finding, inventory: InventorySummary) -> tuple[DeclaredException, ...]:
    return tuple(
        each for each in inventory.exceptions if each.reason == found.excepted and may_cover(each, found)
    )
