"""Checks what a destroy must leave. Plans are compared with it by ARN, so a wrong name protects nothing."""

from collections.abc import Collection, Iterable, Sequence

from lastrites.config.workspace import StateObject
from lastrites.controller.snapshots import is_automated
from lastrites.controller.tofu_plan import deleted_by
from lastrites.errors import UnavailableError, UsageError
from lastrites.model.messages import PlannedChange
from lastrites.model.tenant import Tenant
from lastrites.model.values import Arn
from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error, error_code
from lastrites.witness.existence import GONE, canonical_arn


def require_plan_keeps(tenant: Tenant, protected: Iterable[str], changes: Sequence[PlannedChange]) -> None:
    """Raises if the plan deletes what is retained, or a bucket that is shared or that we rely on."""
    buckets = {
        *(place.partition("/")[0] for place in protected),
        tenant.control.bucket,
        tenant.export and tenant.export.to.bucket,
        *(bucket.name for bucket in tenant.scope.buckets if bucket.prefixes),  # the rest is not the tenant's
    }
    for arn in deleted_by(changes):
        if str(arn) in tenant.retained or (arn.service == "s3" and arn.resource in buckets):
            raise UsageError(
                f"the plan deletes {arn}, which the tenant's file relies on, shares or retains",
                hint="List it under `retained`, or take it out of the workspace.",
            )


def require_exists(aws: Aws, tenant: Tenant, retained: str, inventoried: Collection[str]) -> None:
    """Raises unless AWS has a resource with exactly this ARN. `inventoried` are ARNs that were just found."""
    arn = Arn.parse(retained)
    if is_automated(arn):
        raise UsageError(
            f"`retained` names {arn}, an automated snapshot, which RDS can delete with its database",
            hint="Retain its database, or copy it to a manual snapshot and retain that.",
        )
    if retained in inventoried:
        return
    try:
        spelled = canonical_arn(aws, arn, Arn.parse(tenant.key_arn)._replace(account_id=tenant.account_id))
    except AWS_ERRORS as error:
        if error_code(error) in GONE:
            hint = "Check its spelling or, if it was there before, find out who deleted it."
            raise UsageError(f"`retained` names {arn}, which does not exist", hint=hint) from error
        why = describe_aws_error(error)
        raise UnavailableError(
            f"`retained` names {arn}, which could not be looked up in this account: {why}",
            hint="Check its spelling." if error_code(error) == "403" else None,
        ) from error
    if spelled is None:
        raise UsageError(
            f"`retained` names {arn}, which neither the inventory nor the Tagging API lists",
            hint="Check its spelling. If that is right, give the resource any tag, so that it can be found.",
        )
    if spelled != retained:
        raise UsageError(f"`retained` names {arn}, which AWS calls {spelled}", hint="Write it that way.")


def require_state_exists(aws: Aws, state: StateObject | None) -> None:
    """Raises if the workspace's state is not there. The inventory reports a bucket that is closed to us."""
    if state is None:
        return
    try:
        aws.for_bucket(state.bucket).client("s3").head_object(Bucket=state.bucket, Key=state.key)
    except AWS_ERRORS as error:
        if error_code(error) in GONE:
            raise UsageError(
                f"`workspace.state` names s3://{state.bucket}/{state.key}, which does not exist",
                hint="Give the bucket and the whole key of the backend's state object.",
            ) from error
