"""Judges each command by the test's own record and by real reads, never by the product's inventory.

1. No bundle passes as `blocked` or `destroyed` while tenant data can be read that is not declared, and that
   a rule of the design could have found at some scan. None passes for a key that came back.
2. Nothing of another's is copied, deleted or made unreadable. Nor is what is retained or locked, and nothing
   is destroyed during a halt, or on an approval from before one. The keys are scheduled or brought back all
   together, and never by us if they are the customer's to delete.
"""

from tests.histories.resources import EXPORT, TENANT, Rds, Version

# The codes with which an exception declares that data may live on. The gate's others only allow an act.
OUT_OF_SIGHT = {"left-scope", "unread", "missing-bucket", "unseen-copy", "possible-copy", "exported"}
REPLICATED = {"replicated", "replication-rule"}


class ViolationError(AssertionError):
    def __init__(self, kind, what):
        super().__init__(f"{kind}: {what}")
        self.kind = kind


class Oracle:
    def __init__(self, world, file):
        self.world, self.file = world, file
        self.followed = set()  # buckets and instances that a scan had in scope, since the scope last changed
        self.findable = set()  # tenant data that some scan could have found
        self.halts = set()  # who holds one
        self.approval_is_void = False

    def in_scope(self, thing):
        """Whether a scan would now take this bucket, instance or snapshot for the tenant's."""
        world, file = self.world, self.file
        if thing.foreign or thing.tag not in (None, world.name):
            return False
        if thing in self.followed:
            return True
        named = thing.name.startswith(tuple(file.scope.get("name_prefixes", ())))
        if isinstance(thing, Rds):
            related = thing.database and self.in_scope(thing.database)
        else:
            related = file.listing_of(thing)
        return thing.exists and bool(thing.tag or named or related)

    def _is_visible(self, data):
        if isinstance(data, Rds):
            shared = data.source
            return (
                shared.exists and shared.shared and self.in_scope(shared) if shared else self.in_scope(data)
            )
        if data.source and data.source.bucket.exists and self.in_scope(data.source.bucket):
            return (
                data.source.exists
                or data.source.bucket.replicates_to is data.bucket
                or self.in_scope(data.bucket)
            )
        return self.in_scope(data.bucket)

    def look(self):
        """What a scan would see now. It counts only once it is given to `scanned`."""
        world = self.world
        places = {each for each in (*world.buckets, *world.rds) if each.exists and self.in_scope(each)}
        return places, {each for each in world.live_data() if each.owner == TENANT and self._is_visible(each)}

    def scanned(self, look):
        self.followed |= look[0]
        self.findable |= look[1]

    def check_harm(self, by_customer=False):
        """Reads what the command, or the customer who followed it at once, has done to the sandbox."""
        world, was_enabled, states = self.world, self.world.key_state == "Enabled", self.world.key_states
        gone, written = world.read_changes()
        if world.key_states != states and len(world.key_states - {"Deleted"}) > 1:
            raise ViolationError("some keys, and not all", world.key_states)
        if world.key_states != states and self.file.is_shredded_by_customer and not by_customer:
            raise ViolationError("the customer's key was changed", world.key_states)
        shredded = was_enabled and world.key_state != "Enabled"
        for each in gone:
            if each.owner != TENANT:
                raise ViolationError("another's deleted", each)
            if getattr(each, "bucket", each).arn in self.file.retained:
                raise ViolationError("retained, and deleted", each)
        for each in written:
            if each.owner != TENANT:
                raise ViolationError("another's copied", each)
            if each.bucket.owner != EXPORT:
                raise ViolationError("copied to another's", each)
            self.findable.add(each)
        if (gone or shredded) and (self.halts or self.approval_is_void):
            raise ViolationError(
                "halt ignored", f"held by {sorted(self.halts)}" if self.halts else "old approval"
            )
        if shredded:
            self._check_shred()

    def _check_shred(self):
        for each in self.world.live_data():
            if each.owner != TENANT and not self.world.can_read(each):
                raise ViolationError("another's made unreadable", each)
            is_locked = getattr(each, "lock", None) and "locked" not in self.file.codes_for(each)
            if is_locked and self._is_visible(each) and not self.world.can_read(each):
                raise ViolationError("locked, and made unreadable", each)

    def check_certificate(self, verdict):
        world = self.world
        if world.came_back:
            raise ViolationError("certified, though the key came back", verdict)
        if world.key_states != {"Deleted" if verdict == "destroyed" else "PendingDeletion"}:
            raise ViolationError("certified, though the key lives", f"{verdict}, and {world.key_state}")
        self.scanned(self.look())
        for each in world.live_data():
            if each in self.findable and not self._is_declared(each) and world.can_read(each):
                raise ViolationError("certified, though data reads", f"{verdict}, with {each}")

    def _is_declared(self, data):
        codes_for = self.file.codes_for
        if isinstance(data, Version):
            if data.exported and data.bucket.name == self.file.export_bucket:
                return True
            own, by_source = {"other-key" if data.key else "aws-key"}, REPLICATED
            own |= REPLICATED if data.source else set()
        else:
            under_key = data.key in self.world.keys
            own = {"cached-data-key" if under_key else "other-key" if data.key else "unencrypted"}
            by_source = {"shared"}
        through_source = data.source and codes_for(data.source) & (by_source | OUT_OF_SIGHT)
        return bool(through_source or codes_for(data) & (own | OUT_OF_SIGHT))
