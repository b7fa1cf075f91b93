"""A name in `retained` either protects its resource, or stops the destroy."""

import pytest

from lastrites.target.aws import tag_list
from tests.support.office import WAITING
from tests.support.plain_workspace import PlainWorkspace
from tests.support.sandbox import new_bucket


@pytest.fixture
def database(office):
    size = {"Engine": "postgres", "DBInstanceClass": "db.t3.micro", "AllocatedStorage": 20}
    tags = tag_list({"tenant": office.name, "teardown": "approved"})
    made = office.aws.client("rds").create_db_instance(DBInstanceIdentifier="initech-db", Tags=tags, **size)
    return made["DBInstance"]["DBInstanceArn"]


def retain(office, *arns):
    office.save(retained=[f"arn:aws:s3:::{office.data}", *arns])


def test_a_database_is_kept_in_any_case_and_a_mistyped_one_stops_the_destroy(office, database):
    retain(office, database.replace("-db", "-bd"))
    assert "initech-bd, which does not exist" in office.apply(expect=2).text
    office.approve(expect=3)

    retain(office, database.replace("initech-db", "Initech-DB"))
    shown = office.lead("offboard", "acme.toml", expect=1).text
    assert (f"keep    {database}" in shown, f"delete  {database}" in shown) == (True, False)
    assert f"WOULD BE REFUSED: unencrypted {database}" in shown, "`retained` excuses nothing at the shred"
    office.answer(office.apply("--accept-changes", expect=WAITING))
    assert "done      destroy" in office.apply(expect=1).text
    office.aws.client("rds").describe_db_instances(DBInstanceIdentifier="initech-db")


def test_each_kind_of_name_is_looked_up(office, controls, database):
    def queue(name, **tags):
        office.aws.client("sqs").create_queue(QueueName=name, tags=tags)
        return f"arn:aws:sqs:us-east-1:{office.account_id}:{name}"

    rds, in_account = office.aws.client("rds"), database.removesuffix("db:initech-db")
    rds.create_db_snapshot(DBInstanceIdentifier="initech-db", DBSnapshotIdentifier="final")
    secret = office.aws.client("secretsmanager").create_secret(Name="initech", SecretString="x")["ARN"]
    real = [f"{in_account}snapshot:final", secret, office.control_key, queue("jobs", team="ops")]
    wrong = {
        database.replace(office.account_id, "444455556666"): f"which AWS calls {database}",
        database.replace("us-east-1", "eu-west-1"): "which does not exist",
        f"{in_account}cluster:initech-db": "which does not exist",
        f"{in_account}cluster-snapshot:final": "which does not exist",
        f"{in_account}snapshot:finl": "which does not exist",
        f"{in_account}snapshot:rds:initech-db-2027-01-01": "an automated snapshot",
        secret[:-7]: f"which AWS calls {secret}",
        f"arn:aws-cn:s3:::{office.data}": f"which AWS calls arn:aws:s3:::{office.data}",
        f"arn:aws:s3:::{new_bucket(controls.root_of('444455556666'))}": "which could not be looked up",
        real[-1].replace("jobs", "job"): "which neither the inventory nor the Tagging API lists",
    }
    retain(office, *real, *wrong)

    lines = office.lead("offboard", "acme.toml", expect=1).text.splitlines()
    kept = [line.split()[1] for line in lines if line.startswith("  keep")]
    assert kept == [f"arn:aws:s3:::{office.data}", *real]
    for arn, complaint in wrong.items():
        assert any(f"`retained` names {arn}, {complaint}" in line for line in lines), arn


def test_a_workspaces_destroy_checks_the_names_when_it_is_planned_and_again_when_it_is_applied(
    office, database
):
    workspace = PlainWorkspace(office)
    state = {"bucket": office.store, "key": "acme.tfstate"}
    office.tenant["workspace"]["state"] = state
    retain(office, database)
    assert "acme.tfstate, which does not exist" in office.apply(expect=2).text
    office.s3.put_object(Bucket=office.store, Key=state["key"], Body=b"{}")
    office.answer(office.apply(expect=WAITING))

    office.aws.client("rds").modify_db_instance(
        DBInstanceIdentifier="initech-db", NewDBInstanceIdentifier="renamed", ApplyImmediately=True
    )
    assert "initech-db, which does not exist" in office.apply(expect=2).text
    assert not (workspace.directory / "writes.txt").exists()
