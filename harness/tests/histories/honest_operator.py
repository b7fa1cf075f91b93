"""Follows the printed commands, and mends or truthfully declares what the tool names, and nothing else."""

import re
from collections import Counter
from functools import partial

from tests.histories.resources import EXPORT, NEIGHBOUR, STRANGER, TENANT, Bucket, Rds
from tests.support.office import printed_command

BLOCKER = re.compile(r"^  (?:REFUSED|OPEN) (\S+) (\S+): ", re.MULTILINE)
LAST_WORDS = re.compile(r"^(?:error:|WAITING).*", re.MULTILINE | re.DOTALL)
SURVIVORS = ("aws-key", "other-key", "unencrypted", "cached-data-key")
ABOUT_OWNERS = ("another-owner", "unknown-owner", "not-the-tenants")


class Operator:
    def __init__(self, random, world, file, commands, log):
        self.random, self.world, self.file, self.commands, self.log = random, world, file, commands, log
        self.declared = Counter()  # exceptions, by code
        self.asked = None  # the command that the approver has been asked for
        self.new_attempt = False
        self.may_confirm = False
        self.idle = 0  # commands in a row that stopped, and left nothing to do
        self.last_words = ""

    def take_turn(self):
        """Runs one command, and acts on what it says."""
        commands, world = self.commands, self.world
        if self.asked:
            commands.approve(step_up="--step-up-key" in self.asked)
            self.asked = None
            return
        if commands.customer_is_asked and not commands.halts:
            commands.customer_acts()
        commands.lift_what_is_due()
        commands.save_file()
        if self.may_confirm and world.key_state == "Deleted" and not commands.edited:
            ended = commands.confirm()
        else:
            ended = commands.apply(*(("--new-attempt",) if self.new_attempt else ()))
        self.may_confirm = ended.code == 0
        self.last_words = " ".join("".join(LAST_WORDS.findall(ended.text)).split())
        is_held_up = commands.denials or commands.halts
        self.idle = 0 if self._react(ended) or ended.code == 0 or is_held_up else self.idle + 1

    def _react(self, ended):
        commands, world = self.commands, self.world
        self.asked = printed_command(ended, "lastrites approve")
        if self.asked and self.new_attempt and world.key_state == "Enabled":  # it has plainly begun
            self.new_attempt = world.came_back = False
        if commands.customer_is_asked:
            return True
        commands.edited |= "--accept-changes" in ended.text and ended.code != 0
        if ended.code == 0 or commands.denials:
            return bool(self.asked)
        is_told_to = world.key_state == "Enabled" and "--new-attempt" in ended.text
        if is_told_to or (world.came_back and world.key_state != "Deleted"):
            if world.key_state != "Enabled":
                commands.abort(key_only=True)
            self.new_attempt = True
        mended = self._answer_blockers(ended.text) or (not self.asked and self._mend_what_is_named())
        return bool(mended or self.asked)

    def _answer_blockers(self, text):
        places = [*self.world.buckets, *self.world.rds, None]
        blockers = sorted(set(BLOCKER.findall(text)), key=lambda b: (places.index(self.world.find(b[1])), b))
        existed = {each for each in places if each and each.exists}
        done = False
        for code, arn in blockers:
            thing = self.world.find(arn)
            if thing in existed and not thing.exists:  # deleted for an earlier line
                continue
            if self.asked and _exception(code, arn) in self.file.exceptions:  # it only lacks the approval
                continue
            mend, declare = partial(self._mend, code, thing), partial(self._declare, code, arn, thing)
            first, second = (mend, declare) if self.random.random() < 0.5 else (declare, mend)
            if did := first() or second():
                self.log(f"  operator, for {code} {arn}: {did}")
                done = True
        return done

    def _declare(self, code, arn, thing):
        exception = _exception(code, arn)
        if exception in self.file.exceptions or not self._is_harmless(code, thing):
            return None
        self.file.exceptions.append(exception)
        self.declared[code] += 1
        return "declares it"

    def _is_harmless(self, code, thing):
        world = self.world
        if thing is None:
            return not any(map(world.in_the_way, world.live_data()))
        if code == "deletion-blocked" or any(map(world.in_the_way, world.inside(thing))):
            return False
        if thing.owner == STRANGER and thing.exists:  # we may still sign for what once had its name
            # A bucket that we cannot read cannot be exported.
            is_acted_on = code != "unread" and self.file.export_bucket and self.commands.can_edit("export")
            return code not in ABOUT_OWNERS and not is_acted_on
        # A neighbour who shares nothing with the tenant must need no exception at all.
        return thing.owner != NEIGHBOUR or not thing.exists

    def _mend(self, code, thing):
        world = self.world
        if did := self._mend_mistakes(thing):
            return did
        if thing is None or not thing.exists or thing.foreign:
            return None
        if code in SURVIVORS or code == "exported":
            return self._delete_survivors(thing, code)
        if thing.owner != TENANT:
            return None
        if code in ("locked", "deletion-blocked"):
            return self._unlock(thing) or self._retain(thing)
        if code in ("unknown-owner", "left-scope") and not thing.tag:
            world.tag(thing, world.name)
            return "tags it"
        if code == "shared" and isinstance(thing, Rds) and thing.shared:
            world.share(thing, False)
            return "ends the share"
        if code == "would-remain":
            return self._retain(thing) or self._delete(thing)
        return self._list(thing) if code in ("replication-rule", "not-the-tenants", "not-exported") else None

    def _mend_mistakes(self, thing):
        """Mends what is wrong whatever the code: a neighbour in the way, a wrong tag or a wrong name."""
        world, file = self.world, self.file
        if neighbours := list(filter(world.in_the_way, world.inside(thing) if thing else world.live_data())):
            for each in neighbours:
                world.delete(each)
            return "has the neighbour move out"
        if thing is None:
            return None
        if thing.name == file.export_bucket and thing.owner != EXPORT:
            file.export_to(next(each for each in world.buckets if each.owner == EXPORT), world.other_key())
            return "corrects the export"
        if not thing.exists or thing.owner == STRANGER:
            return self._forget(thing)
        if stale := [arn for arn in thing.arns[:-1] if arn in file.retained]:
            file.release(*stale)
            file.retain(thing)
            return "retains it by its new name"
        if thing.owner == TENANT and thing.tag not in (None, world.name):
            world.tag(thing, world.name)
            return "corrects its tag"
        return None

    def _forget(self, thing):
        file = self.file
        is_listed = isinstance(thing, Bucket) and file.listing_of(thing) and self.commands.can_edit("scope")
        if not (is_listed or set(thing.arns) & set(file.retained)):
            return None
        file.release(*thing.arns)
        if is_listed:
            file.unlist(thing)
        return "takes it out of the file"

    def _delete_survivors(self, thing, code):
        world = self.world
        if isinstance(thing, Rds):
            return self._delete(thing)
        if thing.owner == EXPORT and (code != "exported" or thing.name == self.file.export_bucket):
            return None
        doomed = [
            each for each in world.inside(thing) if each.key not in world.keys and world.can_delete(each)
        ]
        for each in doomed:
            world.delete(each)
        return doomed and "deletes what is not under the key"

    def _unlock(self, thing):
        if isinstance(thing, Rds):
            return thing.protected and (self.world.protect(thing, False) or "lifts its protection")
        held = [each for each in self.world.inside(thing) if each.lock == "hold"]
        for each in held:
            self.world.lock(each, None)
        return held and "has the hold lifted"

    def _retain(self, thing):
        return thing.arn not in self.file.retained and (self.file.retain(thing) or "retains it")

    def _list(self, thing):
        if (
            not isinstance(thing, Bucket)
            or self.file.listing_of(thing)
            or not self.commands.can_edit("scope")
        ):
            return None
        self.file.list_bucket(thing)
        return "adds it to the scope"

    def _delete(self, thing):
        if not self.world.can_delete(thing):
            return None
        self.world.delete(thing)
        self.file.release(*thing.arns)
        return "deletes it"

    def _mend_what_is_named(self):
        """For an error that no exception lifts. Each time that it names a thing, the next remedy is tried."""
        world, done = self.world, False
        words = set(re.findall(r"[\w-]+", self.last_words))
        if "the export's key" in self.last_words:  # it was changed together with the bucket
            words.add(self.file.export_bucket)
        for thing in (*world.buckets, *world.rds):
            if world.find(thing.arn) is not thing or words.isdisjoint(
                a.rpartition(":")[2] for a in thing.arns
            ):
                continue
            did = self._mend_mistakes(thing)
            if not did and thing.exists and thing.owner == TENANT and not thing.foreign:
                did = self._unlock(thing) or self._list(thing) or self._retain(thing) or self._delete(thing)
            if did:
                self.log(f"  operator, for {thing}: {did}")
                done = True
        return done


def _exception(code, arn):
    return {"resource": arn, "code": code, "reason": "Checked by hand, see ticket 12."}
