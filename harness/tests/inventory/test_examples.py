from dataclasses import replace

import pytest

from lastrites.rehearsal.survivors import COLLATERAL, EXAMPLES, HARMLESS, KEYS, SURVIVORS, UNREAD
from tests.support.inventory import blocking

KINDS = {"survivor": SURVIVORS, "collateral": COLLATERAL, "unread": UNREAD, "note": HARMLESS}
OUTCOMES = {"survivor": "failed", "collateral": "failed", "unread": "inconclusive", "note": "passed"}


def test_a_healthy_tenant_passes(tenant):
    inventory = tenant.inventory()
    assert (inventory.outcome, blocking(inventory)) == ("passed", set())
    assert inventory.covered == {"S3 object version": 1}
    assert inventory.regions == ("us-east-1", "us-west-2")
    assert inventory.resources == (tenant.bucket_arn,)


@pytest.mark.parametrize("phrase", EXAMPLES)
def test_each_staged_example_is_found_and_named(tenant, phrase):
    kind = next(kind for kind, table in KINDS.items() if phrase in table)
    resource = EXAMPLES[phrase].stage(tenant)
    inventory = tenant.inventory()
    found = {(each.kind, each.code, each.resource) for each in inventory.findings}
    assert (kind, EXAMPLES[phrase].code, resource) in found
    assert {each.kind for each in inventory.findings} <= {kind, "note"}
    assert inventory.outcome == OUTCOMES[kind]


@pytest.mark.parametrize("phrase", KEYS)
def test_material_kept_outside_kms_survives(tenant, phrase):
    key_arn = KEYS[phrase].make(tenant.aws, tenant.tags)
    moved = replace(tenant, key_arn=key_arn, bucket=tenant.new_bucket())
    moved.put("a")
    assert blocking(moved.bucket_inventory()) == {(KEYS[phrase].code, key_arn)}
