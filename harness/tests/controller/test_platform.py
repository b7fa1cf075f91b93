from contextlib import closing

import pytest

from lastrites.rehearsal.fake_platform import FakePlatform
from lastrites.witness.fake_platform import EFFECTS, took_effect
from tests.support.saga import refusal


@pytest.fixture
def platform(tmp_path):
    with closing(FakePlatform(tmp_path / "records")) as records:
        records.onboard("acme")
        records.onboard("neighbour")
        yield records


def test_the_witness_sees_each_step_for_that_tenant_alone_and_only_once_it_is_done(platform):
    assert set(platform.steps) == set(EFFECTS)
    for name, run in platform.steps.items():
        assert not took_effect(platform.path, "acme", name)
        run("acme")
        run("acme")
        run("unknown")
        seen = [took_effect(platform.path, tenant, name) for tenant in ("acme", "neighbour", "unknown")]
        assert seen == [True, False, False]


def test_undoing_gives_back_leases_and_sign_ins(platform):
    for name in platform.undo_steps:
        platform.steps[name]("acme")
    with refusal("no-contract"):
        platform.issue_lease("acme")
    with refusal("org-not-active"):
        platform.sign_in("acme")
    for name, undo in platform.undo_steps.items():
        undo("acme")
        assert not took_effect(platform.path, "acme", name)
    platform.issue_lease("acme")
    platform.sign_in("acme")
