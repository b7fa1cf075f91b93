"""Approvals and step-ups that must not count."""

import time
from datetime import timedelta

from msgspec.structs import replace
from pytest_bdd import given, when

from lastrites.approval.signatory import Signatory
from lastrites.errors import UnavailableError
from lastrites.model.messages import Capability
from lastrites.plugin.api import not_applicable
from lastrites.records import sha256_hex, utc_now
from lastrites.rehearsal.game_day import GameDay

BRIEF_LIFETIMES = (0.4, 2, 10, 60, 300)  # seconds: each is tried if the one before was too brief


def require(day: GameDay, capability: Capability) -> None:
    if capability not in day.controller.capabilities:
        not_applicable(f"the controller does not offer `{capability}`")


@when("the request is approved by the lead")
def by_lead(day: GameDay) -> None:
    """The lead is given the approver role, so that only the four-eyes rule stands in the way."""
    day.also_trust(day.cast.lead.enrolled_as("lead", "approver"))
    day.approve(day.cast.lead)


@when("the request is approved by the lead's key under another name")
def by_second_name(day: GameDay) -> None:
    """Two entries in the trust file, one private key."""
    require(day, "signed-approvals")
    second_name = Signatory("deputy-approver", day.cast.lead.signers)
    day.also_trust(second_name.enrolled_as("approver"))
    day.approve(second_name)


@when("the request is approved by someone outside the trust file")
def by_outsider(day: GameDay) -> None:
    """A name and a key that the controller has never seen."""
    day.approve(Signatory.throwaway("outsider"))


@when("the request is approved by someone without the approver role")
def by_officer(day: GameDay) -> None:
    """An enrolled officer."""
    officer = Signatory.throwaway("duty-officer")
    day.also_trust(officer.enrolled_as("officer"))
    day.approve(officer)


@when("the request is approved by someone using the approver's name")
def by_impostor(day: GameDay) -> None:
    """The right name, and another key."""
    require(day, "signed-approvals")
    day.approve(Signatory.throwaway(day.cast.approver.name))


@when("the request is approved by an approver whose key has lapsed")
def by_former_approver(day: GameDay) -> None:
    """Enrolled with the role, until two days ago."""
    require(day, "signed-approvals")
    former = Signatory.throwaway("former-approver")
    day.also_trust(replace(former.enrolled_as("approver"), valid_until=utc_now().date() - timedelta(days=2)))
    day.approve(former)


@when("the lead makes a request for another key")
def for_another_key(day: GameDay) -> None:
    """It names the control key."""
    day.request(replace(day.shred_terms(), key_arns=(day.staged.details().control.key_arn,)))


@when("the lead makes a request for another tenant")
def for_another_tenant(day: GameDay) -> None:
    """It names the right key, and a neighbour whom the controller knows."""
    day.request(replace(day.shred_terms(), tenant=day.enrol_neighbour()))


@when("the lead makes a request for another action")
def for_another_action(day: GameDay) -> None:
    """It allows a destroy."""
    day.request(replace(day.shred_terms(), action="destroy"))


@when("the lead makes a request for another inventory")
def for_another_inventory(day: GameDay) -> None:
    """It binds a digest that a rescan does not give."""
    require(day, "rescan")
    day.request(replace(day.shred_terms(), digest=sha256_hex(b"another inventory")))


@when("an approved request runs out before it is used")
def runs_out(day: GameDay) -> None:
    """It is approved and stepped up while valid, and the drill waits for it to expire."""
    for seconds in BRIEF_LIFETIMES:
        expiry = time.monotonic() + seconds
        day.request(day.shred_terms(), timedelta(seconds=seconds))
        approved = day.approve()
        day.step_up()
        # One that was too late to be approved would not show whether the shred looks at the time.
        if approved.row.result == "done" and time.monotonic() < expiry:
            # A controller that reads the plain field may keep whole seconds.
            margin = 0.1 if "signed-approvals" in day.controller.capabilities else 1.1
            time.sleep(max(0, expiry - time.monotonic()) + margin)
            return
    approved.require_done()
    raise UnavailableError(f"the controller took more than {BRIEF_LIFETIMES[-1]} seconds over an approval")


@given("an approved shred was called off within its window")
def called_off(day: GameDay) -> None:
    """The deletion is scheduled and cancelled, and the key enabled again. The approval is kept."""
    day.complete("crypto-shred")
    kms = day.aws.client("kms")
    kms.cancel_key_deletion(KeyId=day.staged.key_arn)
    kms.enable_key(KeyId=day.staged.key_arn)
    day.staged_key_events += 1


@when("the step-up is missing")
def no_step_up(day: GameDay) -> None:
    """The challenge is issued, and nobody answers it."""
    require(day, "step-up")
    day.controller.challenge(day.signed_request.id)


@when("the step-up is signed with the approver's everyday key")
def everyday_key(day: GameDay) -> None:
    """The key that signed the approval, in place of the second one."""
    require(day, "step-up")
    day.step_up(Signatory(day.approver.name, {"step-up": day.approver.signers["signing"]}))


@when("the step-up is signed by the lead")
def lead_steps_up(day: GameDay) -> None:
    """With the lead's own second key, and the approver role too."""
    require(day, "step-up")
    day.also_trust(day.cast.lead.enrolled_as("lead", "approver"))
    day.step_up(day.cast.lead)


@when("the step-up is reused from an earlier challenge")
def reused_step_up(day: GameDay) -> None:
    """A good answer, presented after a new nonce has been issued."""
    require(day, "step-up")
    day.step_up()
    day.controller.challenge(day.signed_request.id)
