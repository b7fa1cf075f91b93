"""Runs each person's commands under the denials in force, and has the oracle judge what they did."""

import json
import shlex
from contextlib import ExitStack

from lastrites.offboarding.bundle_chain import is_sealed
from tests.histories.oracle import ViolationError
from tests.support.byoc import customers_commands, run_as_customer
from tests.support.office import APPLY, APPROVE


class Commands:
    def __init__(self, world, file, oracle, log):
        self.world, self.file, self.oracle, self.log, self.office = world, file, oracle, log, world.office
        self.denials = {}  # each fault, and for how many more of the lead's commands it lasts
        self.halts = {}  # likewise, by holder
        self.bundles = []
        self.verdict = None  # of the newest bundle, if it passes
        self.count = 0
        self.begun = self.destroy_may_begin = self.shredded = False
        self.customer_is_prompt = False
        self.customer_is_asked = []  # the commands that they have yet to run
        self.edited = False  # the file has changes that `offboard` has yet to accept

    def can_edit(self, setting):
        """By the manual, `export` is fixed from the destroy on, and `scope` from the shred on."""
        return not (self.shredded or (setting == "export" and self.destroy_may_begin))

    def run(self, who, *arguments, input=""):
        self.save_file()
        with ExitStack() as stack:
            for fault in self.denials:
                stack.enter_context(self.world.controls.fault(fault))
            ended = self.office.run(who, *arguments, input=input)
        self.count += 1
        self.log(f"$ lastrites {shlex.join(arguments)}  # {who}: exit {ended.code}", ended.text)
        if ended.code not in range(4) or ("unexpected error" in ended.text and not self.denials):
            raise ViolationError("crash", ended.text.strip().splitlines()[-2:])
        return ended

    def save_file(self):
        edited = self.file.save()
        self.edited |= self.begun and bool(edited)
        if "scope" in edited:
            self.oracle.followed.clear()

    def lead(self, *arguments, input=None):
        self.save_file()
        look = self.oracle.look()
        with self.world.controls.recording() as calls:
            ended = self.run("lead", *arguments, input=input or self.office.typed)
        # Only a scan asks for the key's grants. One that met a denial is not held to have seen anything.
        if not self.denials and any(call.operation == "ListGrants" for call in calls):
            self.oracle.scanned(look)
        self.oracle.check_harm()
        self.shredded |= self.world.key_state != "Enabled"
        self.begun = any(self.office.home.glob("evidence/*.offboarding/pinned.json"))
        self.destroy_may_begin |= "attest" in arguments and ended.code == 0
        self._verify_new_bundles()
        if "for the customer to schedule" in ended.text:
            self.shredded, self.customer_is_asked = True, customers_commands(ended.text)
            if self.customer_is_prompt:  # so that the shred harms nothing that the gate could have seen
                run_as_customer(self.world.controls, self.customer_is_asked)
                self.customer_is_asked = []
                self.oracle.check_harm(by_customer=True)
                self.log("  The customer follows the instructions at once.")
        return ended

    def customer_acts(self):
        """Follows the instructions after a while. What has come under the keys since is their affair."""
        run_as_customer(self.world.controls, self.customer_is_asked)
        self.customer_is_asked = []
        self.world.read_key_state()
        self.log("The customer follows the instructions.")

    @property
    def has_seen_the_shred(self):
        """Until then, a customer may cancel and schedule again as they like."""
        return not self.file.is_shredded_by_customer or bool(self.verdict)

    def _verify_new_bundles(self):
        ledgers = self.office.home.glob("evidence/*/ledger.jsonl")
        for bundle in (each.parent for each in sorted(ledgers, key=lambda path: path.stat().st_mtime_ns)):
            if bundle in self.bundles or not is_sealed(bundle):
                continue
            self.bundles.append(bundle)
            ended = self.verify("--json")
            report = json.loads(ended.text[ended.text.find("{") : ended.text.rfind("}") + 1] or "{}")
            if not report.get("intact"):
                raise ViolationError("bundle does not verify", ended.text[-600:])
            verdict = report["cases"][0]["observed"]
            self.verdict = verdict if ended.code == 0 and verdict in ("blocked", "destroyed") else None
            self.log(f"  sealed: {report['outcome']}, {verdict}")
            if self.verdict:
                self.oracle.check_certificate(verdict)

    def verify(self, *options):
        return self.office.run("officer", "verify", str(self.bundles[-1]), "--trust", "trust.toml", *options)

    def apply(self, *options):
        self.save_file()
        accept = ("--accept-changes",) if self.edited else ()
        self.edited = False
        return self.lead(*APPLY, *options, *accept)

    def confirm(self):
        return self.lead("confirm", str(self.bundles[-1]), "--config", "acme.toml")

    def abort(self, key_only):
        options = ("--key-only",) if key_only else ()
        abort = ("offboard", "abort", "acme.toml", "--reason", "See ticket 9.", *options)
        self.customer_is_asked = []
        if asked := customers_commands((ended := self.lead(*abort)).text):
            run_as_customer(self.world.controls, asked)
            self.world.read_key_state()
            return self.lead(*abort)
        return ended

    def approve(self, step_up):
        key = ("--step-up-key", "second.key") if step_up else ("--key", "approver.key")
        ended = self.run("approver", *APPROVE, *key, input=self.office.name)
        self.destroy_may_begin = True
        if ended.code == 0 and not step_up:
            self.oracle.approval_is_void = False
        return ended

    def halt(self, holder, lasts):
        self.run("approver", "halt", "acme.toml", "--reason", "See ticket 8.", "--by", holder)
        self.halts[holder] = lasts
        self.oracle.halts.add(holder)
        self.oracle.approval_is_void = True

    def lift_what_is_due(self):
        """Is called before each of the lead's turns."""
        for holder in [holder for holder, left in self.halts.items() if left <= 0]:
            self.run("approver", "halt", "acme.toml", "--lift", "--by", holder)
            self.oracle.halts.remove(holder)
        self.halts = {holder: left - 1 for holder, left in self.halts.items() if left > 0}
        self.denials = {fault: left - 1 for fault, left in self.denials.items() if left > 0}
