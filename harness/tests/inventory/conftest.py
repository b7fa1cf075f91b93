import pytest

from lastrites.inventory.s3 import executor as walk
from lastrites.inventory.s3 import head_client as wire
from lastrites.inventory.s3 import shards
from tests.support.inventory import Tenant


@pytest.fixture
def tenant(aws):
    return Tenant.healthy(aws)


@pytest.fixture
def small_pages(monkeypatch):
    """A few versions then take many pages, and many shards."""
    monkeypatch.setattr(shards, "PAGE_SIZE", 3)
    monkeypatch.setattr(walk, "CUT_AFTER_SECONDS", 0)


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between HEADs, which are noted and not taken."""
    asked = []
    monkeypatch.setattr(wire, "sleep", asked.append)
    return asked
