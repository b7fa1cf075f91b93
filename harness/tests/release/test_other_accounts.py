"""0.1.0 begins an offboarding with its buckets in another account, which its file had no way to name."""

import pytest

from tests.support.accounts import new_account_id
from tests.support.office import WAITING
from tests.support.sandbox import new_bucket, open_to


@pytest.fixture
def owner(office, controls, release):
    """The other account's id, once 0.1.0 has exported and scheduled the key's deletion."""
    theirs = controls.root_of(owner := new_account_id())
    store, export, worm = (
        open_to(theirs, new_bucket(theirs, ObjectLockEnabledForBucket=locked), office.account_id)
        for locked in (False, False, True)
    )
    office.config["evidence"]["bucket"] = worm
    office.save(store={"bucket": store}, export={"bucket": export, "key": office.control_key})
    today, office.zygote = office.zygote, release
    office.go_on()
    office.zygote = today
    assert office.key_state == "PendingDeletion"
    return owner


def test_it_goes_on_once_the_account_is_named(office, owner):
    assert "name that account there as `account_id`" in office.apply(expect=2).text
    for table in (office.tenant["store"], office.tenant["export"], office.config["evidence"]):
        table["account_id"] = owner
    office.save()
    assert "evidence, export.account_id, store.account_id" in office.apply(expect=2).text
    office.apply("--accept-changes", expect=0)
    assert len(office.rows("export")) == 1


@pytest.mark.parametrize("who", ["lead", "approver"])
def test_a_halt_and_an_abort_do_not_wait_for_that(office, owner, who):
    assert "a halt does not stop KMS" in office.run(who, "halt", "acme.toml", expect=1).text
    ended = office.run(who, "offboard", "abort", "acme.toml")
    assert (office.key_state, ended.code) == ("Enabled", 2 if who == "lead" else WAITING), ended.text
