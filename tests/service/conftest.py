from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from camn_service.http.app import create_app
from camn_service.settings import Settings
from tests.waiting import wait_until


@pytest.fixture
def make_client(tiny_home):
    with ExitStack() as stack:

        def make(base_url="http://testserver", **settings):
            settings = Settings(**{"home": tiny_home, "default_model": "tiny", **settings})
            return stack.enter_context(TestClient(create_app(settings), base_url))

        yield make


@pytest.fixture
def client(make_client):
    """It is warm, so a test that patches the model does not race with the warm-up."""
    client = make_client()
    wait_until(lambda: client.get("/readyz").is_success)
    return client
