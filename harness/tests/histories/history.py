"""Plays one whole offboarding from a seed, while the world changes between its commands.

The oracle holds the first two properties. The third is here: once the changes stop, an honest operator
reaches a verified `destroyed` in a bounded number of commands, unless the key came back and was then deleted.
"""

import secrets
from collections import Counter
from random import Random

from tests.histories.commands import Commands
from tests.histories.honest_operator import Operator
from tests.histories.moves import Moves
from tests.histories.oracle import Oracle, ViolationError
from tests.histories.resources import EXPORT, TENANT
from tests.histories.tenant_file import TenantFile
from tests.histories.world import World
from tests.support.byoc import add_key, add_recovery_account, run_from_our_own_accounts
from tests.support.office import Office

PLAIN_EVERY = 50  # a seed that this divides has no moves
PLAIN_COMMANDS = 8  # `--apply` four times, `approve` three times, and `confirm`
MOST_TURNS = 40  # after the last move
MOST_IDLE = 4
SHAPES = ("role", "second key", "recovery account", "customer")


class History:
    def __init__(self, seed, runner, controls, folder):
        self.seed, self.random = seed, Random(seed)
        self.entries = []  # each move and command, with any output
        self.shapes = []
        self.made = Counter()  # moves, by name
        account_id = f"{secrets.randbelow(10**12):012d}"
        office = Office(runner, controls.root_of(account_id), account_id, folder)
        self.world, self.file = world, file = World(office, controls), TenantFile(office)
        self.commands = Commands(world, file, Oracle(world, file), self.log)
        self.operator = Operator(self.random, world, file, self.commands, self.log)
        self.moves = Moves(self.random, world, file, self.commands)

    def log(self, line, output=""):
        self.entries.append((line, output))

    def transcript(self, with_output):
        lines = [f"{line}\n{output}" if with_output and output else line for line, output in self.entries]
        return "\n".join([*lines, f"To replay it: python -m tests.histories {self.seed}"])

    def play(self):
        """Returns how it ended, or raises ViolationError."""
        self._shape_the_tenant()
        self._write_the_file()
        plain, random = self.seed % PLAIN_EVERY == 0, self.random
        # How many moves come before each turn, while the key waits, and once it is gone.
        turns = [0] * random.randint(1, 3) + [random.randint(1, 7) for _ in range(random.randint(1, 3))]
        early = Counter(() if plain else turns)
        late = {"PendingDeletion": random.choice((0, 1, 1, 2)), "Deleted": random.choice((0, 0, 1))}
        turn = since_move = 0
        while not (outcome := self._outcome()):
            due = early.pop(turn, 0) + (0 if plain else late.pop(self.world.key_state, 0))
            for _ in range(due):
                self._move()
            # After a move, the lead may or may not look again before the key goes.
            if self._only_the_window_is_left() and (not due or random.random() < 0.5):
                self.log("The key's window passes.")
                self.world.wait_out_the_window()
                continue
            turn, since_move = turn + 1, 0 if due else since_move + 1
            if since_move > MOST_TURNS or self.operator.idle >= MOST_IDLE:
                raise ViolationError("cannot finish", self.operator.last_words)
            self.operator.take_turn()
        if plain and (self.file.exceptions or self.commands.count > PLAIN_COMMANDS):
            raise ViolationError(
                "plain, and not easy", f"{self.commands.count} commands, {self.file.exceptions}"
            )
        return outcome

    def _shape_the_tenant(self):
        """Gives every odd seed some of: a role, more keys, a second account, the customer's own key."""
        world, office, random = self.world, self.world.office, Random(f"shape {self.seed}")
        shapes = [each for each in SHAPES if self.seed % 2 and random.random() < 0.5]
        if "role" in shapes:
            run_from_our_own_accounts(office, world.controls)
        if "second key" in shapes:
            world.keys.append(add_key(office))
            world.put(world.data, TENANT, world.keys[-1])
        if "recovery account" in shapes:
            _, world.recovery = add_recovery_account(office, world.controls)
            world.recovery_key = add_key(office, world.recovery)
            world.keys.append(world.recovery_key)
        if "customer" in shapes:
            office.save(shredded_by="customer")
            self.commands.customer_is_prompt = random.random() < 0.5
        self.shapes = shapes
        self.log(f"shapes = {shapes}")

    def _write_the_file(self):
        world, file, random = self.world, self.file, self.random
        if random.random() < 0.5:
            file.scope["tags"] = {"tenant": world.name}
        if random.random() < 0.4:
            file.scope["name_prefixes"] = [world.name]
        if random.random() < 0.3:
            file.export_to(world.add_bucket(world.new_name("handover"), EXPORT), world.other_key())
        self.log(f"scope = {file.scope}, retained = {file.retained}, export = {file.export_bucket}")

    def _move(self):
        name, did = self.moves.draw()
        self.made[name] += 1
        self.operator.idle = 0
        self.log(f"MOVE {name}: {did}")

    def _only_the_window_is_left(self):
        is_waiting = self.world.key_state == "PendingDeletion" and not self.operator.asked
        return is_waiting and self.operator.may_confirm

    def _outcome(self):
        commands, operator = self.commands, self.operator
        if self.world.came_back and self.world.key_state == "Deleted":
            commands.confirm()  # the oracle sees to it that neither passes
            commands.apply()
            return "the key came back, and was deleted"
        if commands.verdict != "destroyed" or not operator.may_confirm:
            return None
        if (verified := commands.verify("--require-destroyed")).code:
            raise ViolationError("cannot finish", verified.text)
        return "destroyed, with exceptions" if self.file.exceptions else "destroyed"
