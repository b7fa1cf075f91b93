"""Runs the post-action checks: only what was declared remains, and the records are retained."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing
from functools import partial

from lastrites.config.workspace import StateObject
from lastrites.inventory import take_inventory
from lastrites.model.observations import Cause, Finding, Observation
from lastrites.model.scope import Scope
from lastrites.model.tenant import Tenant
from lastrites.model.values import bucket_of
from lastrites.records import Record
from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error, error_code
from lastrites.witness.carried_findings import COPIES_ELSEWHERE

log = logging.getLogger(__name__)

# The Tagging API alone lists these, and it goes on listing what has been deleted.
UNCONFIRMED = ("holds-no-data", "unsupported", "other-tenant-key")
NOTHING_THERE = ("empty-scope", "missing-bucket")
EXPECTED_CHECKS = {
    "state-retained": "that the state object is retained, since none is configured",
    "close": "that the workspace is archived, since `close` has no check",
    "revoke": "that the leases are revoked, since `revoke` has no check",
}


class PostCheckResult(Record):
    declared: tuple[str, ...]  # what remains, as was agreed
    confirmed: tuple[str, ...]  # the other checks that held
    problems: tuple[Cause, ...]
    unread: tuple[Cause, ...]  # what could not be checked, which is never a pass
    unchecked: tuple[Cause, ...]  # checks that are not configured, which does not stop a pass


def run_post_checks(
    aws: Aws,
    tenant: Tenant,
    state: StateObject | None,
    effects: Mapping[str, Callable[[], bool]],
    probed: Observation | None = None,
    deleted: Collection[str] = (),
) -> PostCheckResult:
    """Scans for what remains of the tenant, and checks that the state and each step's effect still hold.

    `effects`: by step, a function that returns whether what the step did still holds.
    `probed`: the latest observation of the shred. What it had in scope is searched for, tagged or not.
    `deleted`: the ARNs that the destroy was to delete, whose copies are the tenant's too.
    """
    shared = {bucket.name for bucket in tenant.scope.buckets if bucket.prefixes}
    in_scope = {arn for arn in (probed.resources if probed else ()) if bucket_of(arn) not in shared}
    scan = partial(
        take_inventory,
        aws,
        tenant.key_arn,
        exceptions=tenant.matchable_exceptions,
        siblings=probed.inventory.key_arns[1:] if probed else (),
        earlier=sorted({*in_scope, *deleted}),
        kept_buckets=[name for name in (probed.buckets if probed else ()) if name not in shared],
    )
    log.debug("searching for what remains of the tenant")
    inventories = [scan(scope) for scope in _scopes(tenant)]
    resources = sorted({arn for each in inventories for arn in each.resources})
    declared = tuple(arn for arn in resources if _is_declared(tenant, arn))
    problems = [Cause("remains", f"{arn} remains") for arn in resources if arn not in declared]
    unread = []
    for found in dict.fromkeys(found for each in inventories for found in each.findings):
        if found.code in UNCONFIRMED:
            if not _is_declared(tenant, found.resource):
                unread.append(Cause("may-remain", f"{found.resource} is still listed with the tenant's tag"))
        elif found.kind == "unread" and found.blocks and found.code not in NOTHING_THERE:
            unread.append(Cause(found.code, f"{found.resource}: {found.what}"))
        elif found.resource in in_scope and _survives(found):
            problems.append(Cause(found.code, f"{found.resource}: {found.what}"))

    checks = dict(effects)
    if state:
        checks["state-retained"] = partial(_is_retained, aws, state)
    confirmed = []
    for name, holds in checks.items():
        log.debug("running the check %s", name)
        try:
            if holds():
                confirmed.append(name)
            else:
                problems.append(Cause(name, f"the check `{name}` does not hold"))
        except AWS_ERRORS as error:
            unread.append(Cause(name, f"the check `{name}` could not be made: {describe_aws_error(error)}"))
    return PostCheckResult(
        declared=declared,
        confirmed=tuple(confirmed),
        problems=tuple(problems),
        unread=tuple(unread),
        unchecked=unconfigured_checks(state, effects),
    )


def unconfigured_checks(state: StateObject | None, steps_checked: Collection[str]) -> tuple[Cause, ...]:
    """Returns the expected checks that cannot be made, because nothing is configured for them."""
    made = {*steps_checked, "state-retained"} if state else steps_checked
    return tuple(Cause(name, what) for name, what in EXPECTED_CHECKS.items() if name not in made)


def _scopes(tenant: Tenant) -> Iterator[Scope]:
    """Yields the scopes to scan: one with the tenant's tag, and one with the scope's own tags if needed.

    A resource must carry all of a scope's tags, so one scope cannot search for both.
    """
    scope, own = tenant.scope, {tenant.tag: tenant.name}
    unshared = tuple(bucket for bucket in scope.buckets if not bucket.prefixes)
    yield Scope(unshared, own, scope.name_prefixes, scope.excluded_regions)
    if scope.tags and not own.items() <= scope.tags.items():
        yield Scope((), scope.tags, (), scope.excluded_regions)


def _survives(found: Finding) -> bool:
    """Returns whether the finding shows that a resource outlives the key, which retaining it does not allow.

    Copies elsewhere are left to the verdict, since only its scope can judge them.
    """
    return found.kind == "survivor" and found.blocks and found.code not in COPIES_ELSEWHERE


def _is_declared(tenant: Tenant, arn: str) -> bool:
    """Returns whether the resource is retained, or has an exception that is not limited to one code.

    An exception for one code accepts that finding, not that the resource stays.
    """
    excepted = (exception.resource for exception in tenant.exceptions if exception.code is None)
    return any(
        arn.startswith(name[:-1]) if name.endswith("*") else arn == name
        for name in (*tenant.retained, *excepted)
    )


def _is_retained(aws: Aws, state: StateObject) -> bool:
    """Returns whether the state object can be read. HeadObject would answer even if its key were gone."""
    try:
        with closing(aws.client("s3").get_object(Bucket=state.bucket, Key=state.key)["Body"]) as body:
            return bool(body.read(1))
    except AWS_ERRORS as error:
        if error_code(error) in ("NoSuchKey", "NoSuchBucket"):
            return False
        raise
