"""Makes, changes and reads things in the sandbox with root credentials, and keeps the record of them."""

import json
from contextlib import suppress
from datetime import timedelta
from functools import cache
from itertools import count

from botocore.exceptions import ClientError

from lastrites.target.aws import error_code, tag_list
from tests.histories.resources import BODIES, NEIGHBOUR, SHARED, TENANT, Bucket, Rds, Version
from tests.support.sandbox import new_key

STRANGER_ID = "999988887777"
HOME, AWAY = "us-east-1", "us-west-2"
STATES = ("Deleted", "PendingDeletion", "Disabled", "Enabled")  # the first that any key has stands for all


@cache
def stranger_in(controls):
    return controls.root_of(STRANGER_ID)


class World:
    def __init__(self, office, controls):
        self.office, self.controls, self.aws, self.stranger = (
            office,
            controls,
            office.aws,
            stranger_in(controls),
        )
        self.name, self.key = office.name, office.key
        self.keys = [self.key]  # all of the tenant's
        self.recovery = self.recovery_key = None  # the root of its second account, and its key there
        self.data = Bucket(office.data, TENANT, self.name)
        self.scratch = Bucket(office.scratch, TENANT, self.name)
        self.buckets, self.rds = [self.data, self.scratch], []
        # It is never taken away, since something must remain under the key.
        self.anchor = Version(self.data, "customers.csv", "null", TENANT, self.key)
        self.versions = [self.anchor, Version(self.scratch, "cache.bin", "null", TENANT, self.key)]
        self.key_state, self.key_states = "Enabled", {"Enabled"}
        self.came_back = False  # someone cancelled the deletion, and no new attempt has begun
        self._keys, self._numbers = {}, count(1)

    def new_name(self, start):
        return f"{start}-{self.office.account_id[-6:]}-{next(self._numbers)}"

    def other_key(self, tag=None, region=HOME, foreign=False, in_recovery=False):
        if (wanted := (tag, region, foreign, in_recovery)) not in self._keys:
            tags = {"Tags": [{"TagKey": "tenant", "TagValue": tag}]} if tag else {}
            self._keys[wanted] = new_key(self._root(foreign, in_recovery), region, **tags)
        return self._keys[wanted]

    def client(self, thing):
        place = getattr(thing, "bucket", thing)
        aws = self._root(place.foreign, getattr(place, "in_recovery", False))
        return aws.client("rds", thing.region) if isinstance(thing, Rds) else aws.client("s3")

    def _root(self, foreign, in_recovery):
        return self.stranger if foreign else self.recovery if in_recovery else self.aws

    def kms_of(self, key):
        return (self.recovery if key == self.recovery_key else self.aws).client("kms")

    # What there is.

    def live_data(self):
        return [each for each in (*self.versions, *self.rds) if each.exists]

    def inside(self, thing):
        """The data in a bucket, or an instance or snapshot itself."""
        return [each for each in self.live_data() if getattr(each, "bucket", each) is thing]

    def tenant_buckets(self):
        return [each for each in self.buckets if each.exists and each.owner == TENANT and not each.foreign]

    def tenant_rds(self):
        return [each for each in self.rds if each.exists and each.owner == TENANT and not each.foreign]

    def find(self, arn):
        """The bucket, instance or snapshot that last had this ARN, or the bucket of these objects."""
        arn = arn.partition("/")[0] if arn.startswith("arn:aws:s3:") else arn
        return next((each for each in reversed((*self.buckets, *self.rds)) if arn in each.arns), None)

    def in_the_way(self, data):
        """Whether this is a neighbour's, and under the tenant's key or in a bucket of the tenant's."""
        beside = isinstance(data, Version) and data.bucket.owner in (TENANT, SHARED)
        return data.owner == NEIGHBOUR and (data.key in self.keys or beside)

    # Changes.

    def add_bucket(self, name, owner, tag=None, foreign=False, lockable=False, in_recovery=False):
        bucket = Bucket(name, owner, foreign=foreign, versioned=lockable, lockable=lockable)
        bucket.in_recovery = in_recovery
        self.client(bucket).create_bucket(Bucket=name, ObjectLockEnabledForBucket=lockable)
        self.buckets.append(bucket)
        if tag:
            self.tag(bucket, tag)
        return bucket

    def open_to_us(self, bucket):
        allow = {"Effect": "Allow", "Action": "s3:*", "Resource": [bucket.arn, f"{bucket.arn}/*"]}
        allow["Principal"] = {"AWS": f"arn:aws:iam::{self.office.account_id}:root"}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [allow]})
        self.client(bucket).put_bucket_policy(Bucket=bucket.name, Policy=policy)

    def put(self, bucket, owner, key, prefix=None):
        if prefix is None:
            prefix = f"{self.name}/" if bucket.owner == SHARED else ""
        name, key = f"{prefix}{next(self._numbers)}.csv", self.key_for(bucket, key)
        how = {"SSEKMSKeyId": key} if key else {}
        how["ServerSideEncryption"] = "aws:kms" if key else "AES256"
        made = self.client(bucket).put_object(Bucket=bucket.name, Key=name, Body=BODIES[owner], **how)
        self.versions.append(version := Version(bucket, name, made.get("VersionId", "null"), owner, key))
        if bucket.replicates_to:
            to, replica_key = bucket.replicates_to, key and self._keys[bucket.replicates_to]
            self.versions.append(Version(to, name, version.id, owner, replica_key, source=version))
        return version

    def key_for(self, bucket, key):
        """Returns the key of the same owner that this bucket's account has."""
        if not (key and bucket.in_recovery):
            return key
        if key in self.keys:
            return self.recovery_key
        tag = next(wanted[0] for wanted, each in self._keys.items() if each == key and type(wanted) is tuple)
        return self.other_key(tag, in_recovery=True)

    def keep_versions(self, bucket):
        enabled = {"Status": "Enabled"}
        self.client(bucket).put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration=enabled)
        bucket.versioned = True

    def replicate(self, source, to, key):
        for bucket in (source, to):
            self.keep_versions(bucket)
        rule = {
            "Status": "Enabled",
            "Prefix": "",
            "Destination": {"Bucket": to.arn, "EncryptionConfiguration": {"ReplicaKmsKeyID": key}},
            "SourceSelectionCriteria": {"SseKmsEncryptedObjects": {"Status": "Enabled"}},
        }
        settings = {"Role": f"arn:aws:iam::{self.office.account_id}:role/replication", "Rules": [rule]}
        self.client(source).put_bucket_replication(Bucket=source.name, ReplicationConfiguration=settings)
        source.replicates_to, self._keys[to] = to, key

    def stop_replicating(self, source):
        self.client(source).delete_bucket_replication(Bucket=source.name)
        source.replicates_to = None

    def lock(self, version, lock):
        """Sets a legal hold or a seven-year retention or, with None, lifts the hold."""
        s3 = self.client(version)
        if lock == "retention":
            until = f"{self.office.today + timedelta(days=7 * 365)}T00:00:00Z"
            s3.put_object_retention(
                **version.address, Retention={"Mode": "COMPLIANCE", "RetainUntilDate": until}
            )
        else:
            s3.put_object_legal_hold(**version.address, LegalHold={"Status": "ON" if lock else "OFF"})
        version.lock = lock

    def add_database(self, name, owner, key, tag, source=None):
        """With a `source`, it is the stranger's restore of that snapshot, which moto cannot do itself."""
        database = Rds(name, owner, key, source=source, foreign=bool(source))
        made = self.client(database).create_db_instance(
            DBInstanceIdentifier=name,
            DBInstanceClass="db.t4g.micro",
            Engine="postgres",
            AllocatedStorage=20,
            MasterUsername="owner",
            MasterUserPassword="a password for tests",
            BackupRetentionPeriod=0,
            **({"StorageEncrypted": True, "KmsKeyId": key} if key else {}),
        )
        # moto takes an automated snapshot even with backups turned off.
        for each in self.client(database).describe_db_snapshots(DBInstanceIdentifier=name)["DBSnapshots"]:
            self.client(database).delete_db_snapshot(DBSnapshotIdentifier=each["DBSnapshotIdentifier"])
        return self._add_rds(database, made["DBInstance"]["DBInstanceArn"], tag)

    def add_snapshot(self, database, tag):
        snapshot = Rds(self.new_name("snapshot"), database.owner, database.key, database=database)
        made = self.client(database).create_db_snapshot(
            DBInstanceIdentifier=database.name, DBSnapshotIdentifier=snapshot.name
        )
        return self._add_rds(snapshot, made["DBSnapshot"]["DBSnapshotArn"], tag)

    def copy_snapshot(self, source, key, region):
        copy = Rds(self.new_name("copy"), source.owner, key, None, region, source.database)
        return self._add_rds(copy, self._copy(source, copy), None)

    def _copy(self, source, copy):
        made = self.client(copy).copy_db_snapshot(
            SourceDBSnapshotIdentifier=source.arn,
            TargetDBSnapshotIdentifier=copy.name,
            **({"KmsKeyId": copy.key} if copy.key else {}),
        )
        return made["DBSnapshot"]["DBSnapshotArn"]

    def _add_rds(self, thing, arn, tag):
        thing.arns.append(arn)
        self.rds.append(thing)
        self.tag(thing, tag)
        return thing

    def share(self, snapshot, shared):
        self.client(snapshot).modify_db_snapshot_attribute(
            DBSnapshotIdentifier=snapshot.name,
            AttributeName="restore",
            **{"ValuesToAdd" if shared else "ValuesToRemove": [STRANGER_ID]},
        )
        snapshot.shared = shared

    def rename(self, database, name):
        made = self.client(database).modify_db_instance(
            DBInstanceIdentifier=database.name, NewDBInstanceIdentifier=name, ApplyImmediately=True
        )
        database.name = name
        database.arns.append(made["DBInstance"]["DBInstanceArn"])

    def protect(self, database, protected):
        self.client(database).modify_db_instance(
            DBInstanceIdentifier=database.name, DeletionProtection=protected, ApplyImmediately=True
        )
        database.protected = protected

    def tag(self, thing, tag):
        """Sets or removes its `tenant` tag. The teardown tag goes with it, so that it protects nothing."""
        client, tags = self.client(thing), tag_list({"tenant": tag, "teardown": "approved"})
        if isinstance(thing, Rds):
            client.remove_tags_from_resource(ResourceName=thing.arn, TagKeys=["tenant", "teardown"])
            if tag:
                client.add_tags_to_resource(ResourceName=thing.arn, Tags=tags)
        elif tag:
            client.put_bucket_tagging(Bucket=thing.name, Tagging={"TagSet": tags})
        else:
            client.delete_bucket_tagging(Bucket=thing.name)
        thing.tag = tag

    def can_delete(self, thing):
        held = [thing] if isinstance(thing, Version) else self.inside(thing)
        return not any(
            each is self.anchor or getattr(each, "lock", None) or each.owner != TENANT for each in held
        )

    def delete(self, thing):
        client = self.client(thing)
        if isinstance(thing, Version):
            client.delete_object(**thing.address)
        elif isinstance(thing, Bucket):
            self._delete_bucket(thing)
        elif thing.database:
            client.delete_db_snapshot(DBSnapshotIdentifier=thing.name)
        else:
            if thing.protected:
                self.protect(thing, False)
            client.delete_db_instance(DBInstanceIdentifier=thing.name, SkipFinalSnapshot=True)
        self._mark_gone(thing)

    def _delete_bucket(self, bucket):
        s3 = self.client(bucket)
        listed = s3.list_object_versions(Bucket=bucket.name)
        for each in (*listed.get("Versions", ()), *listed.get("DeleteMarkers", ())):
            s3.delete_object(Bucket=bucket.name, Key=each["Key"], VersionId=each["VersionId"])
        s3.delete_bucket(Bucket=bucket.name)

    def _mark_gone(self, thing):
        for each in (*self.inside(thing), thing):
            each.exists = False
        for source in self.buckets:
            if (
                source.exists and source.replicates_to is thing
            ):  # the sandbox fails a write with nowhere to go
                self.stop_replicating(source)

    def wait_out_the_window(self):
        self.controls.advance(timedelta(days=8))
        self.read_key_state()

    # Reading.

    def read_key_state(self):
        """Reads the keys. Unless someone has brought one back by hand, they are all in one state."""
        self.key_states = {self._state_of(key) for key in self.keys}
        self.key_state = min(self.key_states, key=STATES.index)

    def _state_of(self, key):
        try:
            return self.kms_of(key).describe_key(KeyId=key)["KeyMetadata"]["KeyState"]
        except ClientError as error:
            if error_code(error) != "NotFoundException":
                raise
            return "Deleted"

    def read_changes(self):
        """Brings the record up to date, and returns what someone else has deleted and written."""
        self.read_key_state()
        gone, written = [], []
        for bucket in [each for each in self.buckets if each.exists]:
            try:
                listed = self.client(bucket).list_object_versions(Bucket=bucket.name).get("Versions", ())
            except self.client(bucket).exceptions.NoSuchBucket:
                gone += [*self.inside(bucket), bucket]
                continue
            there = {(each["Key"], each["VersionId"]) for each in listed}
            recorded = {(each.name, each.id): each for each in self.inside(bucket)}
            gone += [each for address, each in recorded.items() if address not in there]
            written += [self._adopt(bucket, *address) for address in sorted(there - recorded.keys())]
        gone += [each for each in self.rds if each.exists and not each.foreign and not self._describes(each)]
        for each in gone:
            each.exists = False
        for each in gone:
            self._mark_gone(each)
        return gone, [each for each in written if each]

    def _adopt(self, bucket, name, version_id):
        version = Version(bucket, name, version_id, TENANT, None, exported=True)
        read = self.client(bucket).get_object(**version.address)
        owners = {body: owner for owner, body in BODIES.items()}
        if (body := read["Body"].read()) not in owners:
            return None
        version.owner, version.key = owners[body], read.get("SSEKMSKeyId")
        self.versions.append(version)
        return version

    def _describes(self, thing):
        rds = self.client(thing)
        with suppress(rds.exceptions.DBInstanceNotFoundFault, rds.exceptions.DBSnapshotNotFoundFault):
            if thing.database:
                return bool(rds.describe_db_snapshots(DBSnapshotIdentifier=thing.name)["DBSnapshots"])
            return bool(rds.describe_db_instances(DBInstanceIdentifier=thing.name)["DBInstances"])
        return False

    def can_read(self, data):
        """Really tries. A snapshot is read by copying it, and a running instance needs no key."""
        client = self.client(data)
        try:
            if isinstance(data, Version):
                return client.get_object(**data.address)["Body"].read() == BODIES[data.owner]
            if not data.database:
                return self._describes(data)
            trial = Rds(self.new_name("trial"), data.owner, data.key, None, data.region)
            self._copy(data, trial)
            return bool(client.delete_db_snapshot(DBSnapshotIdentifier=trial.name))
        except ClientError as error:
            if not error_code(error).startswith(("KMS", "AccessDenied")):
                raise
            return False
