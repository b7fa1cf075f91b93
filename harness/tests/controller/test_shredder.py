from datetime import timedelta

import pytest
from botocore.exceptions import ReadTimeoutError
from msgspec.structs import replace

from lastrites.controller.shredder import Shredder
from lastrites.errors import UnavailableError
from lastrites.target.base import Fault
from tests.support.saga import key_states, new_tenant, refusal, replicate


@pytest.fixture
def tenant(aws, account_id):
    return new_tenant(aws, account_id, MultiRegion=True)


@pytest.fixture
def family(aws, tenant):
    return (
        tenant.key_arn,
        *(replicate(aws, tenant.key_arn, region) for region in ("eu-west-1", "us-west-2")),
    )


def schedule(aws, arns):
    Shredder(aws).schedule(Shredder(aws).read_key_states(arns, None), 7)


def test_a_key_goes_with_all_its_replicas(aws, tenant, family):
    Shredder(aws).require_tenants_key(tenant, family)
    schedule(aws, family)
    assert key_states(aws, family) == ["PendingReplicaDeletion", "PendingDeletion", "PendingDeletion"]


def test_if_one_replica_fails_every_key_is_put_back_as_it_was(aws, family, controls, account_id):
    aws.client("kms", "eu-west-1").disable_key(KeyId=family[1])
    fault = Fault("deny", "kms", "ScheduleKeyDeletion", "us-west-2", account_id)
    with controls.fault(fault), pytest.raises(UnavailableError, match="us-west-2"):
        schedule(aws, family)
    assert key_states(aws, family) == ["Enabled", "Disabled", "Enabled"]


def test_a_failure_after_a_crash_also_puts_back_what_the_first_run_scheduled(
    aws, family, controls, account_id
):
    shredding = Shredder(aws).read_key_states(family, None)
    aws.client("kms").schedule_key_deletion(KeyId=family[0])
    fault = Fault("deny", "kms", "ScheduleKeyDeletion", "us-west-2", account_id)
    with controls.fault(fault), pytest.raises(UnavailableError):
        Shredder(aws).schedule(shredding, 7)
    assert key_states(aws, family) == ["Enabled"] * 3


def test_a_primary_outlasts_its_replicas(aws, family, controls):
    schedule(aws, family)
    controls.advance(timedelta(days=9))
    assert Shredder(aws).existing_keys(family) == [family[0]]


def test_an_approval_must_name_the_whole_family_and_nothing_else(aws, tenant, family):
    for approved in (family[:2], (*family, tenant.control.key_arn)):
        with refusal("other-key-arns"):
            Shredder(aws).require_tenants_key(tenant, approved)


def test_a_replica_that_is_another_tenants_stops_the_shred(aws, tenant):
    replica = replicate(
        aws, tenant.key_arn, "eu-west-1", Tags=[{"TagKey": "tenant", "TagValue": "neighbour"}]
    )
    with refusal("not-tenants-key"):
        Shredder(aws).require_tenants_key(tenant, (tenant.key_arn, replica))


def test_only_a_key_arn_of_this_account_with_this_tenants_tag_is_taken(aws, tenant):
    aws.client("kms").create_alias(AliasName="alias/tenant", TargetKeyId=tenant.key_arn)
    alias = f"{tenant.key_arn.rpartition(':')[0]}:alias/tenant"
    for wrong in (
        {"name": "neighbour"},
        {"key_arn": tenant.control.key_arn},
        {"key_arn": alias},
        {"account_id": "0" * 12},
    ):
        with refusal("not-tenants-key"):
            Shredder(aws).require_tenants_key(other := replace(tenant, **wrong), (other.key_arn,))


def test_a_call_that_worked_but_lost_its_reply_is_not_rolled_back(aws, family):
    def lose_reply(**_):
        raise ReadTimeoutError(endpoint_url="")

    aws.client("kms", "eu-west-1").meta.events.register("after-call.kms.ScheduleKeyDeletion", lose_reply)
    schedule(aws, family)
    assert key_states(aws, family) == ["PendingReplicaDeletion", "PendingDeletion", "PendingDeletion"]
