import secrets
from datetime import timedelta

import pytest
from botocore.stub import Stubber

from lastrites.config.vault import VaultConfig
from lastrites.errors import InvalidError
from lastrites.plugin import heartbeat
from lastrites.target.base import Fault
from lastrites.target.disposable.admission import admit
from lastrites.target.disposable.call_guard import CallGuard, CallRefusedError
from lastrites.target.disposable.journal import RUN_TAG, CreatedResource, Journal, JournalHeader, KeyCreated
from lastrites.target.disposable.resources import RdsInstance, RdsSnapshot
from lastrites.target.disposable.sweep import Sweep
from lastrites.target.disposable.vault_guard import GuardedVault
from lastrites.target.vault import vault_for
from tests.support.accounts import new_account_id, writes
from tests.support.sandbox import new_bucket, new_key, refused

DATABASE = {
    "Engine": "postgres",
    "DBInstanceClass": "db.t3.micro",
    "AllocatedStorage": 20,
    "BackupRetentionPeriod": 0,
}


class GuardedAccount:
    def __init__(self, account):
        self.account, self.root, self.refusals = account, account.root, []
        self.run_id = f"run-{secrets.token_hex(4)}"
        self.journal = Journal.begin(
            account.folder, JournalHeader(1, self.run_id, account.id, ("us-east-1",), False)
        )
        self.guard = CallGuard(admit(account.target), self.journal, 5, self.refusals.append)
        self.aws, self.vault = self.guard.install(), None

    def sweep(self):
        """From the journal as it is on disk."""
        results = Sweep(self.aws, self.vault, Journal(self.journal.path), lambda _: False).run()
        return {result.name: result.state for result in results}


@pytest.fixture
def guarded(signed_in):
    return GuardedAccount(signed_in)


def test_what_is_created_is_tagged_labelled_and_removed(guarded):
    s3, rds = guarded.aws.client("s3"), guarded.aws.client("rds")
    with guarded.account.controls.recording() as calls:
        key, bucket = new_key(guarded.aws), new_bucket(guarded.aws)
        s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
        s3.put_object(Bucket=bucket, Key="a", Body=b"1")
        s3.delete_object(Bucket=bucket, Key="a")
        s3.put_bucket_tagging(Bucket=bucket, Tagging={"TagSet": [{"Key": "team", "Value": "ours"}]})
        rds.create_db_instance(DBInstanceIdentifier="db", **DATABASE)
        rds.create_db_snapshot(DBInstanceIdentifier="db", DBSnapshotIdentifier="one")
        rds.copy_db_snapshot(SourceDBSnapshotIdentifier="one", TargetDBSnapshotIdentifier="two")
    assert {f"lastrites-run/{guarded.run_id}" in call.user_agent for call in calls} == {True}
    made = (key, bucket, "db", "one", "two")
    assert guarded.sweep() == dict.fromkeys(made, "removed")
    assert guarded.account.holdings() == set()
    assert guarded.sweep() == dict.fromkeys(made, "gone")


def test_nothing_that_was_there_before_can_be_changed_or_adopted(guarded):
    key, bucket = new_key(guarded.root), new_bucket(guarded.root)
    guarded.root.client("rds").create_db_instance(DBInstanceIdentifier="theirs", **DATABASE)
    ours = new_key(guarded.aws)
    guarded.aws.client("rds").create_db_instance(DBInstanceIdentifier="ours", **DATABASE)
    attempts = [
        ("kms", "schedule_key_deletion", {"KeyId": key}),
        ("kms", "disable_key", {"KeyId": key.rpartition("/")[2]}),
        ("kms", "replicate_key", {"KeyId": ours, "ReplicaRegion": "us-west-2"}),
        ("s3", "create_bucket", {"Bucket": bucket}),
        ("s3", "put_object", {"Bucket": bucket, "Key": "a"}),
        ("s3", "delete_bucket", {"Bucket": bucket}),
        ("s3", "create_bucket", {"Bucket": f"{bucket}-locked", "ObjectLockEnabledForBucket": True}),
        ("rds", "create_db_instance", {"DBInstanceIdentifier": "theirs", **DATABASE}),
        ("rds", "delete_db_instance", {"DBInstanceIdentifier": "theirs", "SkipFinalSnapshot": True}),
        ("rds", "create_db_snapshot", {"DBInstanceIdentifier": "theirs", "DBSnapshotIdentifier": "s"}),
        ("rds", "delete_db_instance", {"DBInstanceIdentifier": "ours", "FinalDBSnapshotIdentifier": "s"}),
        (
            "sts",
            "assume_role",
            {"RoleArn": "arn:aws:iam::444455556666:role/admin", "RoleSessionName": "ours"},
        ),
        ("sts", "assume_root", {"TargetPrincipal": "444455556666", "TaskPolicyArn": {}}),
        ("rds", "create_db_instance", {"DBInstanceIdentifier": "x", "DBClusterIdentifier": "c", **DATABASE}),
        ("rds", "stop_db_instance", {"DBInstanceIdentifier": "ours", "DBSnapshotIdentifier": "s"}),
        ("iam", "create_user", {"UserName": "someone"}),
        ("ssm", "delete_parameter", {"Name": "/lastrites/disposable"}),
    ]
    with guarded.account.controls.recording() as calls:
        for service, operation, parameters in attempts:
            with pytest.raises(CallRefusedError):
                getattr(guarded.aws.client(service), operation)(**parameters)
        with pytest.raises(CallRefusedError):
            guarded.aws.client("rds", "us-west-2").delete_db_instance(DBInstanceIdentifier="ours")
    assert (writes(calls), len(guarded.refusals)) == ([], len(attempts) + 1)
    assert guarded.sweep() == {"ours": "removed", ours: "removed"}
    assert guarded.account.holdings() == {key, bucket, "theirs"}


def test_credentials_that_are_renewed_into_another_account_change_nothing(guarded):
    new_key(guarded.aws)
    elsewhere = guarded.account.controls.root_of(new_account_id())
    guarded.aws.session.get_credentials().access_key = elsewhere.credentials().access_key
    with pytest.raises(CallRefusedError, match="now belong to account"):
        new_key(guarded.aws)
    assert elsewhere.client("kms").list_keys()["Keys"] == []


def test_a_creation_that_cannot_be_recorded_is_not_sent(guarded):
    guarded.journal.path.unlink()
    for create in (new_key, new_bucket):
        with pytest.raises(FileNotFoundError):
            create(guarded.aws)
    assert guarded.account.holdings() == set()


def test_a_key_whose_answer_was_lost_is_found_by_its_tags(guarded, monkeypatch):
    add = guarded.journal.add

    def die_on_the_answer(line):
        if isinstance(line, KeyCreated):
            raise KeyboardInterrupt
        add(line)

    monkeypatch.setattr(guarded.journal, "add", die_on_the_answer)
    with pytest.raises(KeyboardInterrupt):
        new_key(guarded.aws)
    monkeypatch.setattr(guarded.journal, "add", add)
    (key,) = guarded.account.holdings()
    with guarded.account.controls.fault(Fault("deny", "resourcegroupstaggingapi")):
        assert set(guarded.sweep().values()) == {"left"}
    results = Sweep(guarded.aws, None, guarded.journal, lambda _: False).run()
    assert [(result.name, result.state) for result in results] == [(key, "removed")]


def test_the_tag_alone_or_the_record_alone_is_not_enough(guarded):
    kms, s3 = guarded.root.client("kms"), guarded.root.client("s3")
    key, bucket = new_key(guarded.aws), new_bucket(guarded.aws)
    kms.tag_resource(KeyId=key, Tags=[{"TagKey": RUN_TAG, "TagValue": "another-run"}])
    s3.delete_bucket_tagging(Bucket=bucket)
    unrecorded = new_key(guarded.root, Tags=[{"TagKey": RUN_TAG, "TagValue": guarded.run_id}])
    assert guarded.sweep() == {key: "left", bucket: "left"}
    assert guarded.account.holdings() == {key, bucket, unrecorded}


@pytest.mark.parametrize("lagging", ["DescribeKey", "ListResourceTags", "ScheduleKeyDeletion"])
def test_a_key_that_kms_does_not_show_is_gone_only_after_seven_days(guarded, lagging):
    key, events = new_key(guarded.aws), guarded.aws.client("kms").meta.events

    def lag(params, **_):
        params["KeyId"] = f"{key[:-12]}{'0' * 12}"

    events.register(f"before-parameter-build.kms.{lagging}", lag)
    assert (guarded.sweep(), guarded.account.holdings()) == ({key: "left"}, {key})
    events.unregister(f"before-parameter-build.kms.{lagging}", lag)
    assert guarded.sweep() == {key: "removed"}
    guarded.account.controls.advance(timedelta(days=8))
    assert guarded.sweep() == {key: "gone"}


def test_what_was_recorded_and_never_made_is_tolerated(guarded):
    with guarded.account.controls.fault(Fault("deny", "rds", "CreateDBInstance")), refused("AccessDenied"):
        guarded.aws.client("rds").create_db_instance(DBInstanceIdentifier="db", **DATABASE)
    assert guarded.sweep() == {"db": "gone"}


def test_a_line_that_was_cut_short_is_dropped_and_any_other_damage_refused(guarded):
    path, entry = guarded.journal.path, CreatedResource("bucket", "us-east-1", "a-bucket")
    path.write_bytes(path.read_bytes() + b'{"line":"thi')
    Journal(path).add(entry)
    assert Journal(path).resources == [entry]
    path.write_bytes(path.read_bytes() + b"{}\n")
    with pytest.raises(InvalidError, match="damaged"):
        Journal(path)


def test_in_vault_it_writes_only_in_its_own_mounts(guarded, target, monkeypatch):
    monkeypatch.setenv("VAULT_TOKEN", target.vault.token)
    server = vault_for(VaultConfig("server", address=target.vault.address))
    admin, vault = server.client(), GuardedVault(server, guarded.guard, server.token).client()
    theirs, ours, retaken = (f"lastrites-{secrets.token_hex(4)}" for _ in range(3))
    admin.sys.enable_secrets_engine("transit", path=theirs)
    for mount in (ours, retaken):
        vault.sys.enable_secrets_engine("transit", path=mount)
        vault.secrets.transit.create_key("a", mount_point=mount)
    admin.sys.tune_mount_configuration(retaken, description="now the payments team's")
    for attempt in (
        lambda: vault.secrets.transit.create_key("a", mount_point=theirs),
        lambda: vault.sys.enable_secrets_engine("transit", path=theirs),
        lambda: vault.sys.disable_secrets_engine(theirs),
    ):
        with pytest.raises(CallRefusedError):
            attempt()
    assert guarded.sweep() == {ours: "left", retaken: "left"}
    guarded.vault = server
    assert guarded.sweep() == {ours: "removed", retaken: "left"}
    assert {f"{theirs}/", f"{retaken}/"} <= admin.sys.list_mounted_secrets_engines()["data"].keys()


def test_a_long_wait_shows_what_it_waits_for(signed_in, monkeypatch):
    signed_in.root.client("rds").create_db_instance(DBInstanceIdentifier="db", **DATABASE)
    aws = admit(signed_in.target)
    shown = []
    heartbeat.Heartbeat(shown.append).listen_to(aws)
    waiter = aws.client("rds").get_waiter("db_instance_available")
    waiter.wait(DBInstanceIdentifier="db")
    assert not shown
    monkeypatch.setattr(heartbeat, "EVERY_SECONDS", 0)
    monkeypatch.setattr(heartbeat, "PAUSE_SECONDS", 0)
    waiter.wait(DBInstanceIdentifier="db")
    assert "rds:DescribeDBInstances: available" in shown[0]


def test_a_new_key_is_not_used_until_its_tag_counts(guarded):
    controls = guarded.account.controls
    lag = Fault("deny", "kms", "ListResourceTags", account_id=guarded.account.id, times=2)
    with controls.fault(lag), controls.recording() as calls:
        new_key(guarded.aws)
    assert [call.status < 300 for call in calls if call.operation == "ListResourceTags"] == [
        False,
        False,
        True,
    ]


def test_rds_is_cleaned_up_in_the_states_that_an_interruption_leaves(target):
    rds = target.aws.fresh().client("rds")
    with Stubber(rds) as script:
        creating = ("describe_db_instances", {"DBInstances": [{"DBInstanceStatus": "creating"}]})
        for answer in (creating, ("delete_db_instance", {}), creating):
            script.add_response(*answer)
        script.add_client_error("describe_db_instances", "DBInstanceNotFound")
        for status in ("deleting", "deleting", "copying", "failed", "failed"):
            script.add_response("describe_db_snapshots", {"DBSnapshots": [{"Status": status}]})
        script.add_response("delete_db_snapshot", {}, {"DBSnapshotIdentifier": "copy"})
        for resource in (RdsInstance(rds, "db"), RdsSnapshot(rds, "going"), RdsSnapshot(rds, "copy")):
            resource.remove()
        script.assert_no_pending_responses()
