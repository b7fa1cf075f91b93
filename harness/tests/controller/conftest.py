import pytest

from tests.support.saga import Bench, new_tenant


@pytest.fixture
def tenant(aws, account_id):
    return new_tenant(aws, account_id)


@pytest.fixture
def bench(aws, tenant):
    made = Bench(aws, tenant)
    yield made
    made.dependencies.store.close()
