"""Looks into those of a tenant's accounts that can still be read, when the role of another is revoked.

Part of a tenant proves nothing, so what is found here can only count against the shred.
"""

from collections.abc import Sequence
from datetime import datetime

from lastrites.errors import InvalidError, UnavailableError
from lastrites.model.observations import KeyCheck, Observation
from lastrites.model.register import Entry
from lastrites.model.values import Arn
from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error
from lastrites.target.bucket_owner import is_denied
from lastrites.witness.keys import describe_keys
from lastrites.witness.scanning import scan_tenant
from lastrites.witness.shred import Witness
from lastrites.witness.trail import look_up_events
from lastrites.witness.verdict import SHRED_EVENTS

# Other findings, such as a replica that cannot be paired, may be due to the account that is closed.
READABLE = ("other-key", "aws-key", "sse-c", "unencrypted")


def check_open_accounts(
    witness: Witness, entries: Sequence[Entry], previous: Observation, since: datetime, now: datetime
) -> KeyCheck | None:
    """Returns those accounts' keys and their events. Raises if tenant data in them needs none of the keys."""
    principals = {each: witness.aws.for_account(each) for each in witness.tenant.account_ids}
    if not (still_open := {each: aws for each, aws in principals.items() if _is_open(each, aws)}):
        return None
    first, *others = still_open
    aws = still_open[first].fresh()
    aws.accounts, aws.bucket_accounts = {each: still_open[each] for each in others}, None
    arns = [key.arn for key in previous.keys]
    siblings = sorted({*arns} - {*witness.tenant.key_arns})
    scan = scan_tenant(
        aws, witness.tenant, witness.search, entries, witness.blind, siblings=siblings, after_shred=True
    )
    if found := [each for each in scan.summary.findings if each.blocks and each.code in READABLE]:
        what = "; ".join(f"{each.resource}: {each.what.rstrip('.')}" for each in found)
        hint = "Delete it. An exception takes a scan of every account, and so the revoked role."
        raise InvalidError(f"data of the tenant's can still be read: {what}", hint=hint)
    arns = [arn for arn in arns if Arn.parse(arn).account_id in still_open]
    return KeyCheck(now, describe_keys(aws, arns), look_up_events(aws, arns, SHRED_EVENTS, since, now))


def _is_open(account_id: str, aws: Aws) -> bool:
    try:
        aws.credentials()
    except AWS_ERRORS as error:
        if is_denied(error):
            return False
        raise UnavailableError(f"{account_id} could not be reached: {describe_aws_error(error)}") from error
    return True
