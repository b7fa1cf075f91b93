"""What happens to the world between two commands. A move returns what it did, or nothing if it cannot."""

import shutil

from lastrites.target.base import Fault
from tests.histories.resources import EXPORT, NEIGHBOUR, SHARED, STRANGER, TENANT, Bucket
from tests.histories.world import AWAY, HOME

# Each move, with how often it is drawn.
WEIGHTS = {
    **dict.fromkeys(("copy_object", "copy_snapshot", "share", "replicate", "retag", "delete"), 4),
    **dict.fromkeys(("database", "rename", "expire", "edit", "neighbour", "deny", "halt", "abort"), 3),
    **dict.fromkeys(("lock", "cover_tracks", "take_name", "bystander", "redirect_export", "lose_laptop"), 2),
    **dict.fromkeys(("protect", "state_teardown", "cancel", "wait", "confirm"), 1),
}
DENIED = (
    ("rds", None),
    ("rds", "DescribeDBSnapshots"),
    ("rds", "DescribeDBSnapshotAttributes"),
    ("rds", "DeleteDBInstance"),
    ("resourcegroupstaggingapi", None),
    ("cloudtrail", None),
    ("kms", "ListResourceTags"),
    ("s3", "ListBuckets"),
    ("s3", "ListObjectVersions"),
    ("s3", "GetBucketReplication"),
    ("s3", "GetBucketTagging"),
    ("s3", "DeleteBucket"),
)
# A neighbour who came under such an exception would be harmed by it, and not by the tool.
WAIVERS = {"another-owner", "not-the-tenants", "unread", "partly-searched"}


class Moves:
    def __init__(self, random, world, file, commands):
        self.random, self.world, self.file, self.commands = random, world, file, commands

    def draw(self):
        """Makes one move, and returns its name and what it did."""
        while True:
            (name,) = self.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
            if did := getattr(self, name)():
                return name, did

    def _pick(self, choices):
        choices = list(choices)
        return self.random.choice(choices) if choices else None

    def _some_key(self):
        named = [key for key in self.world.keys if key != self.world.recovery_key]
        ours = [named[0], named[-1]] if self.world.key_state == "Enabled" else []
        return self._pick([*ours, None, None, self.world.other_key()])

    def _is_usable(self, thing):
        return thing.key not in self.world.keys or self.world.key_state == "Enabled"

    def _new_bucket(self, **options):
        """One that the tenant's tag, name or file points to, or none of them."""
        world, how = self.world, self._pick(("tagged", "tagged", "named", "listed", "unmarked"))
        name = world.new_name(world.name if how == "named" else "files")
        # An export from another account would need policies on its bucket and key.
        options["in_recovery"] = self._is_for_recovery() and not self.file.export_bucket
        bucket = world.add_bucket(name, TENANT, world.name if how == "tagged" else None, **options)
        if how in ("tagged", "listed") and self.commands.can_edit("scope"):
            if how == "listed" or self.random.random() < 0.5:
                self.file.list_bucket(bucket)
            if self.random.random() < 0.5:
                self.file.retain(bucket)
        return bucket

    def _is_for_recovery(self):
        return bool(self.world.recovery) and self.random.random() < 0.5

    def _shared_bucket(self):
        world = self.world
        bucket = next((each for each in world.buckets if each.owner == SHARED), None)
        if not bucket and self.commands.can_edit("scope") and world.key_state == "Enabled":
            bucket = world.add_bucket(world.new_name("shared"), SHARED)
            self.file.list_bucket(bucket, f"{world.name}/")
            world.put(bucket, TENANT, world.key)
        return bucket

    def _database(self):
        return (
            self._pick(each for each in self.world.tenant_rds() if not each.database) or self._new_database()
        )

    def _new_database(self):
        world, tagged = self.world, self.random.random() < 0.7
        name = world.new_name("db" if tagged else world.name)
        return world.add_database(name, TENANT, self._some_key(), world.name if tagged else None)

    def _snapshot(self):
        world = self.world
        if found := self._pick(
            each for each in world.tenant_rds() if each.database and self._is_usable(each)
        ):
            return found
        database = self._database()
        return self._is_usable(database) and world.add_snapshot(
            database, self._pick((None, None, world.name))
        )

    # The tenant's data.

    def copy_object(self):
        where = self._pick((self._new_bucket, self._shared_bucket, None, None))
        bucket = where() if where else self._pick(self.world.tenant_buckets())
        if not bucket or (bucket.replicates_to and self.world.key_state != "Enabled"):
            return bucket and self.world.put(bucket, TENANT, None)
        return self.world.put(bucket, TENANT, self._some_key())

    def database(self):
        database = self._new_database()
        if self.random.random() < 0.25:
            self.file.retain(database)
        return database

    def copy_snapshot(self):
        world, before = self.world, list(self.world.rds)
        if not (source := self._snapshot()) or source not in before:
            if source and source.tag and self.random.random() < 0.5:
                self.file.retain(source)
            return source
        region = self._pick((HOME, AWAY))
        return world.copy_snapshot(source, source.key and world.other_key(region=region), region)

    def share(self):
        world = self.world
        if not (snapshot := self._snapshot()) or snapshot.shared:
            return None
        world.share(snapshot, True)
        restored = world.add_database(world.new_name("restored"), TENANT, None, None, source=snapshot)
        return f"{snapshot}, and the stranger restores it as {restored.arn}"

    def replicate(self):
        world = self.world
        replicas = [each.bucket for each in world.versions if each.source]
        free = (each for each in world.tenant_buckets() if not each.replicates_to and each not in replicas)
        if not (source := self._pick(free)):
            return None
        foreign, enabled = self.random.random() < 0.3, world.key_state == "Enabled"
        in_recovery = not (foreign or self.file.export_bucket) and self._is_for_recovery()
        to = world.add_bucket(world.new_name("replica"), TENANT, foreign=foreign, in_recovery=in_recovery)
        same_key = enabled and not foreign and self.random.random() < 0.4
        world.replicate(
            source, to, world.key_for(to, world.key if same_key else world.other_key(foreign=foreign))
        )
        world.put(source, TENANT, world.key if enabled else None)
        return f"{source} to {world.versions[-1]}" + (", in the stranger's account" if foreign else "")

    def cover_tracks(self):
        """Removes the sign of a copy, and leaves the copy."""
        world = self.world
        if snapshot := self._pick(each for each in world.tenant_rds() if each.shared):
            self._pick((world.delete, lambda each: world.share(each, False)))(snapshot)
            return f"{snapshot} is {'no longer shared' if snapshot.exists else 'deleted'}"
        if source := self._pick(each for each in world.tenant_buckets() if each.replicates_to):
            world.stop_replicating(source)
            for each in world.versions:
                if (
                    each.source
                    and each.source.bucket is source
                    and each.source.exists
                    and not each.source.lock
                ):
                    world.delete(each.source)
            return f"{source} loses its rule and what it replicated"
        return None

    def rename(self):
        if database := self._pick(each for each in self.world.tenant_rds() if not each.database):
            self.world.rename(database, f"old-{database.name}")
        return database

    def retag(self):
        """Someone's mistake: the data is still the tenant's."""
        world = self.world
        thing = self._pick((*world.tenant_buckets(), *world.tenant_rds() * 2))
        world.tag(thing, self._pick(tag for tag in (None, None, "globex", world.name) if tag != thing.tag))
        return f"{thing} is tagged {thing.tag}"

    def expire(self):
        world = self.world
        ours = (
            each for each in world.versions if each.exists and not each.bucket.foreign and not each.exported
        )
        if not (version := self._pick(filter(world.can_delete, ours))):
            return None
        if version.bucket.versioned and self.random.random() < 0.3:
            world.client(version).delete_object(Bucket=version.bucket.name, Key=version.name)
            return f"{version} only gets a delete marker"
        world.delete(version)
        return version

    def delete(self):
        world = self.world
        if thing := self._pick(filter(world.can_delete, (*world.tenant_buckets(), *world.tenant_rds()))):
            world.delete(thing)
        return thing

    def lock(self):
        version = self.world.put(self._new_bucket(lockable=True), TENANT, self._some_key())
        self.world.lock(version, self._pick(("hold", "retention")))
        return f"{version.lock} on {version}"

    def protect(self):
        self.world.protect(database := self._database(), True)
        return database

    # Other people's data.

    def neighbour(self):
        """A neighbour puts data where the destroy, the export or the shred would reach it."""
        world, how = self.world, self._pick(("beside", "shared", "own bucket", "database"))
        if how == "beside":
            bucket = self._pick(each for each in world.tenant_buckets() if not each.replicates_to)
            is_free = bucket and not self._is_waived(bucket)
            return is_free and world.put(bucket, NEIGHBOUR, world.other_key("globex"))
        if world.key_state != "Enabled" or self._is_waived(None):
            return None
        key = [each for each in world.keys if each != world.recovery_key][-1]
        if how == "database":
            return world.add_database(world.new_name("globex"), NEIGHBOUR, key, "globex")
        if how == "own bucket":
            tag, in_recovery = self._pick(("globex", None)), self._is_for_recovery()
            bucket = world.add_bucket(world.new_name("globex"), NEIGHBOUR, tag, in_recovery=in_recovery)
        elif not (bucket := self._shared_bucket()) or self._is_waived(bucket):
            return None
        return world.put(bucket, NEIGHBOUR, key, "globex/")

    def _is_waived(self, place):
        find = self.world.find
        return any(
            each["code"] in WAIVERS and find(each["resource"]) is place for each in self.file.exceptions
        )

    def bystander(self):
        """A customer signs up whose name starts with the tenant's, with a tag and key of its own."""
        world, tag = self.world, f"{self.world.name}-labs"
        if self.random.random() < 0.5:
            return world.add_database(world.new_name(tag), NEIGHBOUR, world.other_key(tag), tag)
        return world.put(
            world.add_bucket(world.new_name(tag), NEIGHBOUR, tag), NEIGHBOUR, world.other_key(tag)
        )

    def take_name(self):
        world = self.world
        if not (old := self._pick(each for each in world.buckets if not world.find(each.arn).exists)):
            return None
        bucket = world.add_bucket(old.name, STRANGER, foreign=True)
        world.put(bucket, STRANGER, None)
        if is_open := self.random.random() < 0.3:
            world.open_to_us(bucket)
        return f"{bucket}, which is {'open' if is_open else 'closed'} to us"

    # The file.

    def edit(self):
        world, file = self.world, self.file
        thing = self._pick((*world.tenant_buckets(), *world.tenant_rds()))
        how = self._pick(("retained", "buckets", "tags", "name_prefixes", "exceptions"))
        if how == "exceptions":
            if not file.exceptions or self.commands.shredded:  # `confirm` would go by those that were sealed
                return None
            return f"drops {file.exceptions.pop(self.random.randrange(len(file.exceptions)))}"
        if how == "retained" and thing is not world.data:
            file.release(thing.arn) if thing.arn in file.retained else file.retain(thing)
            return f"retained = {file.retained}"
        if how == "retained" or not self.commands.can_edit("scope"):
            return None
        if how != "buckets":
            if not file.scope.pop(how, None):
                file.scope[how] = {"tenant": world.name} if how == "tags" else [world.name]
        elif isinstance(thing, Bucket) and thing is not world.data:
            file.unlist(thing) if file.listing_of(thing) else file.list_bucket(thing)
        else:
            return None
        return f"scope = {file.scope}"

    def redirect_export(self):
        """To another bucket of ours or, by mistake, to a neighbour's or a stranger's."""
        world = self.world
        if not self.file.export_bucket or not self.commands.can_edit("export"):
            return None
        owner = self._pick((EXPORT, NEIGHBOUR, STRANGER))
        tag = "globex" if owner == NEIGHBOUR else None
        bucket = world.add_bucket(world.new_name("handover"), owner, tag, foreign=owner == STRANGER)
        if bucket.foreign:
            world.open_to_us(bucket)
        self.file.export_to(bucket, world.other_key(tag))
        return bucket

    # People, permissions and time.

    def deny(self):
        service, operation = self._pick(DENIED)
        fault = Fault("deny", service, operation, account_id=self.world.office.account_id)
        self.commands.denials[fault] = lasts = self.random.randint(1, 3)
        return f"{service}:{operation or '*'}, for {lasts} commands"

    def halt(self):
        holders = self.random.sample(("counsel", "operations"), self.random.randint(1, 2))
        for holder in holders:
            self.commands.halt(holder, lasts=self.random.randint(0, 2))
        return " and ".join(holders)

    def abort(self):
        if not self.commands.begun or self.world.key_state == "Deleted":
            return None
        key_only = self.random.random() < 0.7
        self.commands.abort(key_only)
        return "the key only" if key_only else "everything"

    def lose_laptop(self):
        """Everything that the lead's machine kept is gone, and the lead takes over on a new one."""
        if not self.commands.begun or self.commands.denials:
            return None
        shutil.rmtree(self.world.office.home / "evidence")
        return f"and the take-over exits {self.commands.apply('--take-over').code}"

    def state_teardown(self):
        if not self.commands.can_edit("export"):
            return None
        self.commands.lead(
            "offboard", "attest", "acme.toml", "teardown", "See ticket 7.", "--key", "lead.key"
        )
        return "which is not true"

    def cancel(self):
        """Someone brings the last key back behind the tool's back, and may schedule its deletion again."""
        world, key = self.world, self.world.keys[-1]
        if world.key_states != {"PendingDeletion"} or not self.commands.has_seen_the_shred:
            return None
        kms = world.kms_of(key)
        kms.cancel_key_deletion(KeyId=key)
        kms.enable_key(KeyId=key)
        if self.random.random() < 0.5:
            kms.schedule_key_deletion(KeyId=key, PendingWindowInDays=7)
        world.came_back = True
        world.read_key_state()
        return f"and the keys are {sorted(world.key_states)}"

    def wait(self):
        if self.world.key_state != "PendingDeletion":
            return None
        self.world.wait_out_the_window()
        return "until the key is gone"

    def confirm(self):
        if self.world.key_state == "Enabled" or not self.commands.bundles:
            return None
        self.commands.confirm()
        return "out of turn"
