"""Holds a command to the accounts that the tenant's file gives for the store and the export's bucket."""

import logging
from contextlib import suppress

from lastrites.config.offboarding import TenantConfig
from lastrites.errors import LastritesError
from lastrites.offboarding.shared_store import Claim, SharedStore
from lastrites.target import account
from lastrites.target.aws import Aws
from lastrites.target.bucket_owner import WrongOwnerError, require_owner

log = logging.getLogger(__name__)


def connect_pinned(tenant: TenantConfig, profile: str | None) -> Aws:
    """Returns a principal whose every call on those buckets names their owner. It makes no call itself."""
    aws = account.connect(profile, tenant.region)
    aws.bucket_owners.update(tenant.bucket_owners)
    return aws


def with_store_checked(aws: Aws, tenant: TenantConfig, *, stopping: bool = False) -> Aws:
    """Returns the principal to use the store with. Raises WrongOwnerError if another account owns it.

    `stopping`: a halt or an abort goes ahead all the same, if the offboarding has begun in that store. It
    may have begun before owners were pinned, or from a copy of the file that names the account.
    """
    bucket = tenant.store.bucket
    try:
        require_owner(aws, bucket, tenant.bucket_owners[bucket], "tenant.store")
    except WrongOwnerError:
        with suppress(LastritesError):
            if stopping and SharedStore(unpinned := aws.unpinned(), tenant).get("claim", Claim):
                log.warning("s3://%s is in another account. Name it in `tenant.store.account_id`.", bucket)
                return unpinned
        if not tenant.store.account_id:  # then a wrong `account_id` or wrong credentials look the same
            account.require_account(aws, tenant.account_id)
        raise
    return aws
