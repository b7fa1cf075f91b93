"""Nothing is written to a bucket in another account, unless the tenant's file names that account."""

import pytest

from tests.support.accounts import new_account_id
from tests.support.office import WAITING
from tests.support.sandbox import new_bucket, open_to


@pytest.mark.parametrize(("table", "code"), [("store", 2), ("evidence", 2), ("export", 3)])
def test_a_bucket_in_another_account_must_be_named(office, controls, table, code):
    theirs = controls.root_of(owner := new_account_id())
    bucket = new_bucket(theirs, ObjectLockEnabledForBucket=table == "evidence")
    office.tenant["export"] = {"bucket": new_bucket(office.aws), "key": office.control_key}
    settings = (office.config | office.tenant)[table]
    settings["bucket"] = open_to(theirs, bucket, office.account_id)
    office.save()

    assert f"s3://{bucket} does not belong to the account" in office.apply(expect=code).text
    if table == "store":
        office.lead("note", "acme.toml", "See ticket 7.", expect=2)
        assert "NO halt was recorded" in office.lead("halt", "acme.toml", expect=2).text
    assert not theirs.client("s3").list_objects_v2(Bucket=bucket)["KeyCount"]

    settings["account_id"] = owner
    office.save()
    assert "done      export (observed)" in office.apply("--accept-changes", expect=WAITING).text


def test_an_export_to_another_tenants_bucket_is_refused(office):
    office.tag(bucket := new_bucket(office.aws), tenant="globex")
    office.save(export={"bucket": bucket, "key": office.control_key})
    assert "is another tenant's" in office.apply(expect=1).text
    assert not office.s3.list_objects_v2(Bucket=bucket)["KeyCount"]
