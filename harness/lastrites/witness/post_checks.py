"""The runbook's post-action checks: only what was declared remains, and the records are retained."""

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

# The Tagging API alone lists these, and it goes on listing what has been deleted.
UNCONFIRMED = ("holds-no-data", "unsupported", "other-tenant-key")
NOTHING_THERE = ("empty-scope", "missing-bucket")
EXPECTED = {
    "state-retained": "that the state object is retained, since none is configured",
    "close": "that the workspace is archived, since `close` has no check",
    "revoke": "that the leases are revoked, since `revoke` has no check",
}


class PostCheckResult(Record):
    declared: tuple[str, ...]  # what remains, as was agreed
    confirmed: tuple[str, ...]  # the other checks that held
    problems: tuple[Cause, ...]
    unread: tuple[Cause, ...]  # what could not be checked, which is never a pass
    unchecked: tuple[Cause, ...]  # what nobody looked at, which does not stop a pass


def run_post_checks(
    aws: Aws,
    tenant: Tenant,
    state: StateObject | None,
    effects: Mapping[str, Callable[[], bool]],
    probed: Observation | None = None,
    deleted: Collection[str] = (),
) -> PostCheckResult:
    """
    `effects`: by step, whether what it did still holds.
    `probed`: the last look at the shred. What it had in scope is looked for, with a tag or without.
    `deleted`: the ARNs that the destroy was to delete, whose copies are the tenant's too.
    """
    shared = {bucket.name for bucket in tenant.scope.buckets if bucket.prefixes}
    in_scope = {arn for arn in (probed.resources if probed else ()) if bucket_of(arn) not in shared}
    look = partial(
        take_inventory,
        aws,
        tenant.key_arn,
        exceptions=tenant.exceptions,
        siblings=probed.inventory.key_arns[1:] if probed else (),
        earlier=sorted({*in_scope, *deleted}),
        kept_buckets=[name for name in (probed.buckets if probed else ()) if name not in shared],
    )
    looks = [look(scope) for scope in _scopes(tenant)]
    resources = sorted({arn for each in looks for arn in each.resources})
    declared = tuple(arn for arn in resources if _is_declared(tenant, arn))
    problems = [Cause("remains", f"{arn} remains") for arn in resources if arn not in declared]
    unread = []
    for found in dict.fromkeys(found for each in looks for found in each.findings):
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
        try:
            if holds():
                confirmed.append(name)
            else:
                problems.append(Cause(name, f"the check `{name}` does not hold"))
        except AWS_ERRORS as error:
            unread.append(Cause(name, f"the check `{name}` could not be made: {describe_aws_error(error)}"))
    return PostCheckResult(
        declared, tuple(confirmed), tuple(problems), tuple(unread), left_unchecked(state, effects)
    )


def left_unchecked(state: StateObject | None, steps_checked: Collection[str]) -> tuple[Cause, ...]:
    made = {*steps_checked, "state-retained"} if state else steps_checked
    return tuple(Cause(name, what) for name, what in EXPECTED.items() if name not in made)


def _scopes(tenant: Tenant) -> Iterator[Scope]:
    """A resource must carry all of a scope's tags, so tags that do not imply the tenant's need a second."""
    scope, own = tenant.scope, {tenant.tag: tenant.name}
    unshared = tuple(bucket for bucket in scope.buckets if not bucket.prefixes)
    yield Scope(unshared, own, scope.name_prefixes, scope.excluded_regions)
    if scope.tags and not own.items() <= scope.tags.items():
        yield Scope((), scope.tags, (), scope.excluded_regions)


def _survives(found: Finding) -> bool:
    """Retaining a resource does not let it outlive the key. Only the verdict's scope can judge a copy."""
    return found.kind == "survivor" and found.blocks and found.code not in COPIES_ELSEWHERE


def _is_declared(tenant: Tenant, arn: str) -> bool:
    """An exception for one kind of finding accepts that finding, not the resource staying."""
    excepted = (exception.resource for exception in tenant.exceptions if exception.code is None)
    return any(
        arn.startswith(name[:-1]) if name.endswith("*") else arn == name
        for name in (*tenant.retained, *excepted)
    )


def _is_retained(aws: Aws, state: StateObject) -> bool:
    """It is read, since HeadObject also answers for an object whose key is gone."""
    try:
        with closing(aws.client("s3").get_object(Bucket=state.bucket, Key=state.key)["Body"]) as body:
            return bool(body.read(1))
    except AWS_ERRORS as error:
        if error_code(error) in ("NoSuchKey", "NoSuchBucket"):
            return False
        raise
