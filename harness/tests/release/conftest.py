import os

import pytest

from tests.release.install import install, started


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """Release 0.1.0. Under xdist, the workers share one installation."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with started(install(shared / "release-0.1.0")) as running:
        yield running
