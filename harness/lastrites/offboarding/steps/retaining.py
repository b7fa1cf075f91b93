"""What a destroy must leave. Plans are compared with it ARN by ARN, so a wrong name would protect nothing."""

from collections.abc import Collection, Sequence

from lastrites.controller.snapshots import is_automated
from lastrites.controller.tofu_plan import deleted_by
from lastrites.errors import UnavailableError, UsageError
from lastrites.model.messages import PlannedChange
from lastrites.model.values import Arn
from lastrites.offboarding.job import Job
from lastrites.offboarding.resolved_config import ResolvedTenant
from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error, error_code, paged

# By the kind in an ARN: the call, and what RDS names its parameter, list and ARN after.
RDS_KINDS = {
    "db": ("describe_db_instances", "DBInstance"),
    "cluster": ("describe_db_clusters", "DBCluster"),
    "snapshot": ("describe_db_snapshots", "DBSnapshot"),
    "cluster-snapshot": ("describe_db_cluster_snapshots", "DBClusterSnapshot"),
}
NOT_THERE = ("404", "NoSuchBucket", "NotFoundException", "ResourceNotFoundException")
RDS_NOT_THERE = tuple(f"{noun}NotFound{end}" for _, noun in RDS_KINDS.values() for end in ("", "Fault"))


def require_keeps(pinned: ResolvedTenant, changes: Sequence[PlannedChange]) -> None:
    tenant, workspace = pinned.tenant, pinned.file.tenant.workspace
    buckets = {
        *pinned.kept_buckets,
        tenant.control.bucket,
        tenant.export and tenant.export.to.bucket,
        workspace and workspace.state and workspace.state.bucket,
        *(bucket.name for bucket in tenant.scope.buckets if bucket.prefixes),  # the rest is not the tenant's
    }
    for arn in deleted_by(changes):
        if str(arn) in tenant.retained or (arn.service == "s3" and arn.resource in buckets):
            raise UsageError(
                f"the plan deletes {arn}, which the tenant's file relies on, shares or retains",
                hint="Take it out of the workspace or, for a destroy by tag, list it under `retained`.",
            )


def require_all_real(job: Job, inventoried: Collection[str]) -> None:
    for arn in job.config.retained:
        require_real(job, arn, inventoried)
    require_state_exists(job)


def require_real(job: Job, retained: str, inventoried: Collection[str]) -> None:
    """`inventoried` are the ARNs that an inventory has just found."""
    arn = Arn.parse(retained)
    if is_automated(arn):
        raise UsageError(
            f"`retained` names {arn}, an automated snapshot, which RDS can delete with its database",
            hint="Retain its database, or copy it to a manual snapshot and retain that.",
        )
    if retained in inventoried:
        return
    try:
        spelled = _as_its_service_spells_it(job, arn)
    except AWS_ERRORS as error:
        if error_code(error) in (*NOT_THERE, *RDS_NOT_THERE):
            hint = "Check its spelling. As it stands, it protects nothing."
            raise UsageError(f"`retained` names {arn}, which does not exist", hint=hint) from error
        raise UnavailableError(
            f"`retained` names {arn}, which could not be looked up in this account: {describe_aws_error(error)}",
            hint="Check its spelling." if error_code(error) == "403" else None,
        ) from error
    if spelled is None:
        raise UsageError(
            f"`retained` names {arn}, which neither the inventory nor the Tagging API lists",
            hint="Check its spelling. If that is right, give the resource any tag, so that it can be found.",
        )
    if spelled != retained:
        raise UsageError(f"`retained` names {arn}, which AWS calls {spelled}", hint="Write it that way.")


def require_state_exists(job: Job) -> None:
    """A bucket that is closed to us is left to the inventory, which reports it."""
    if not (job.config.workspace and (state := job.config.workspace.state)):
        return
    try:
        job.aws.client("s3").head_object(Bucket=state.bucket, Key=state.key)
    except AWS_ERRORS as error:
        if error_code(error) in NOT_THERE:
            raise UsageError(
                f"`workspace.state` names s3://{state.bucket}/{state.key}, which does not exist",
                hint="Give the bucket and the whole key of the backend's state object.",
            ) from error


def _as_its_service_spells_it(job: Job, arn: Arn) -> str | None:
    aws, (kind, _, name) = job.aws, arn.resource.partition(":")
    if arn.service == "s3" and not arn.region:
        aws.client("s3").head_bucket(Bucket=arn.resource, ExpectedBucketOwner=job.tenant.account_id)
        return str(arn._replace(partition=Arn.parse(job.tenant.key_arn).partition, account_id=""))
    if arn.service == "rds" and kind in RDS_KINDS:
        call, noun = RDS_KINDS[kind]
        found = getattr(aws.client("rds", arn.region), call)(**{f"{noun}Identifier": name})[f"{noun}s"]
        return next((each[f"{noun}Arn"] for each in found), None)
    if arn.service == "kms":
        return str(aws.client("kms", arn.region).describe_key(KeyId=str(arn))["KeyMetadata"]["Arn"])
    if arn.service == "secretsmanager":
        return str(aws.client("secretsmanager", arn.region).describe_secret(SecretId=str(arn))["ARN"])
    return _as_tagged(aws, arn)


def _as_tagged(aws: Aws, arn: Arn) -> str | None:
    tagging = aws.client("resourcegroupstaggingapi", arn.region)
    listed = paged(tagging, "get_resources", "ResourceTagMappingList", ResourceARNList=[str(arn)])
    arns = (each["ResourceARN"] for each in listed)
    return next((each for each in arns if each.lower() == str(arn).lower()), None)
