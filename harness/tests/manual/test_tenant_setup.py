"""docs/tenant-setup.md, from before the customer's role exists to a file that `doctor` passes."""

import re
import stat

import pytest

from tests.manual.pages import Reader
from tests.support.accounts import new_account_id
from tests.support.iam import deploy
from tests.support.people import environment_of
from tests.support.sandbox import new_bucket, new_session


@pytest.mark.follows("docs/tenant-setup.md", commands=4)
def test_setting_up_an_offboarding(page, office, controls):
    ops = controls.root_of(ops_id := new_account_id())
    session, lead_arn = new_session(ops, ops_id)
    lead, path = Reader(page, office.home, **environment_of(session)), office.home / f"{office.name}.toml"
    page.stand_ins |= {
        "acme": office.name,
        "KEY_ARN": office.key,
        "CONTROL_ARN": office.control_key,
        "ROLE_ARN": f"arn:aws:iam::{office.account_id}:role/vendor",
        "EXTERNAL_ID": (external_id := "chosen-by-us"),
    }
    with controls.recording() as calls:
        lead.run("--no-scan")
    template = (office.home / page.filled("request/acme-policies/customer-role.json")).read_text()
    assert (calls, "FILL IN" in template) == ([], False)
    deploy(office.aws, template, TrustedPrincipals=[lead_arn], ExternalId=external_id)

    assert external_id not in lead.run("--external-id").stdout
    assert (stat.S_IMODE(path.stat().st_mode), office.data in path.read_text()) == (0o600, True)
    store, worm = new_bucket(ops), new_bucket(ops, ObjectLockEnabledForBucket=True)
    values = iter((office.today, office.today, f"{office.today.year + 2}-01-01", repr(store), repr(worm), 30))
    path.write_text(re.sub(r'"<FILL IN.*"', lambda _: str(next(values)), path.read_text()))

    lead.run("--policies-for")
    assert (office.home / "policies/customer-role.json").read_text() == template
    policy = (office.home / "policies/lead.json").read_text()
    ops.client("iam").put_role_policy(RoleName=lead_arn.split("/")[1], PolicyName="p", PolicyDocument=policy)
    assert f"IAM allows arn:aws:sts::{office.account_id}:assumed-role/vendor" in lead.run("doctor").stdout
