import pytest

from support.api_client import ApiClient


@pytest.fixture
def api(sandbox):
    return ApiClient(sandbox)


@pytest.fixture
def api_on_any_store(on_any_store):
    return ApiClient(on_any_store)
