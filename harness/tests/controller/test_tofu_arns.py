"""What a plan tells the register's gate of the data that goes with a resource."""

import pytest
from msgspec.structs import replace

from lastrites.controller.tofu_plan import deleted_by, redacted_changes
from lastrites.model.register import Entry, Item
from lastrites.witness.gate import Gate
from tests.controller.test_tofu import TENANT, deletion

EC2 = "arn:aws:ec2:eu-west-1:111122223333:"
TABLE = "arn:aws:dynamodb:%s:111122223333:table/rows"
INSTANCE = deletion(
    "aws_instance",
    arn=f"{EC2}instance/i-1",
    root_block_device=[{"volume_id": "vol-1", "delete_on_termination": True}],
    ebs_block_device=[{"volume_id": "vol-2", "delete_on_termination": False, "snapshot_id": "snap-1"}],
)
VOLUME = deletion("awscc_ec2_volume", id="vol-1", availability_zone="eu-west-1b")
IMAGE = {"arn": f"{EC2}image/ami-1", "ebs_block_device": [{"snapshot_id": "snap-1"}]}


def deletions(resource, tenant=TENANT):
    return [str(arn) for arn in deleted_by(redacted_changes([resource], tenant))]


@pytest.mark.parametrize(
    ("resource", "arns"),
    [
        (INSTANCE, [f"{EC2}instance/i-1", f"{EC2}volume/vol-1"]),
        (VOLUME, [f"{EC2}volume/vol-1"]),
        (
            deletion(
                "aws_cloudcontrolapi_resource",
                id="vol-1",
                type_name="AWS::EC2::Volume",
                properties='{"AvailabilityZone": "eu-west-1a"}',
            ),
            [f"{EC2}volume/vol-1"],
        ),
        (
            deletion("aws_ami_copy", manage_ebs_snapshots=True, **IMAGE),
            [IMAGE["arn"], f"{EC2}snapshot/snap-1"],
        ),
        (deletion("aws_ami", manage_ebs_snapshots=False, **IMAGE), [IMAGE["arn"]]),
        (
            deletion("aws_dynamodb_table", arn=TABLE % "us-east-1", replica=[{"region_name": "eu-west-1"}]),
            [TABLE % "us-east-1", TABLE % "eu-west-1"],
        ),
        (deletion("aws_lakeformation_resource", arn="arn:aws:s3:::files"), []),
    ],
)
def test_a_deletion_lists_all_that_goes_with_it(resource, arns):
    assert deletions(resource) == arns


@pytest.mark.parametrize("resource", [INSTANCE, VOLUME])
def test_the_registers_gate_judges_the_volume(resource):
    tenant = replace(TENANT, more_account_ids=("444455556666",))
    theirs = Entry(Item("vol-1", f"{EC2}volume/vol-1", "EBS volume", "other"), "under-key")
    for register, code in (([], "unknown-owner"), ([theirs], "another-owner")):
        gate = Gate(tenant=tenant, register=register, findings=(), deletions=deletions(resource, tenant))
        assert code in {each.code for _, each in gate.assess("destroy").refusals}
