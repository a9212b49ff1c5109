"""The clients here are in-process: no request reaches any of these addresses."""

import pytest
from fastapi import Depends
from fastapi.testclient import TestClient

from camn_service.http.app import create_app
from camn_service.http.writes import require_write_access
from camn_service.settings import Settings

LOCAL, LAN = "http://127.0.0.1:8000", "http://192.0.2.1:8000"
CROSS_SITE = "cross_site_write"


@pytest.fixture
def writer(tmp_path):
    """`writer(...)(url, **headers)` gives the code of a write's refusal, or None."""

    def make(listens_on=None, **settings):
        app = create_app(Settings(home=tmp_path, **settings))
        app.state.listens_on = listens_on
        app.put("/write", dependencies=[Depends(require_write_access)])(lambda: {})

        def write(url, **headers):
            answer = TestClient(app, url).put("/write", headers=headers)
            code = answer.json().get("code")
            assert answer.status_code == (200 if not code else 401 if "api_key" in code else 403)
            return code

        return write

    return make


def test_with_any_key_a_write_needs_an_admin_key(writer):
    write = writer(api_keys="user", admin_keys="root", open_writes=True)
    assert write(LAN, authorization="Bearer root", origin="https://app.example") is None
    assert write(LOCAL, authorization="Bearer user") == "admin_key_required"
    assert write(LOCAL, authorization="Bearer other") == "invalid_api_key"
    assert writer(api_keys="user")(LOCAL, authorization="Bearer user") == "admin_key_required"
    assert writer(admin_keys="root")(LOCAL) == "missing_api_key"


def test_without_keys_only_a_server_on_loopback_writes(writer):
    write = writer()
    assert write(LOCAL) is None
    assert write("http://localhost") is None
    assert write(LAN, host="localhost:8000") == "writes_disabled"
    assert writer(listens_on="0.0.0.0")(LOCAL) == "writes_disabled"
    assert writer(listens_on="::1")(LOCAL, host="[::1]:8000") is None


@pytest.mark.parametrize("open_writes", [False, True])
def test_another_sites_page_cannot_write(open_writes, writer):
    write = writer(open_writes=open_writes)
    assert write(LOCAL, origin=LOCAL) is None
    for origin in ("https://other.example", "null", "", "http://127.0.0.1:3000"):
        assert write(LOCAL, origin=origin) == CROSS_SITE
    for rebound in ("other.example:8000", "localhost.other.example", "127.0.0.1.other.example"):
        assert write(LOCAL, host=rebound, origin=f"http://{rebound}") == "foreign_host"
    assert write(LOCAL, host="nas") == (None if open_writes else CROSS_SITE)


def test_open_writes_let_the_page_write_through_a_published_port(writer):
    write = writer(listens_on="0.0.0.0", open_writes=True)
    for host in ("localhost:9000", "192.0.2.7:9000", "camn:8000", "nas.local"):
        assert write(LAN, host=host, origin=f"http://{host}") is None
    assert write(LAN, host="other.example") is None
    assert write(LAN, host="other.example", origin="http://other.example") == CROSS_SITE


@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "Via"])
def test_without_keys_a_proxy_s_clients_cannot_write(header, writer):
    assert writer()(LOCAL, **{header: "192.0.2.7"}) == "writes_disabled"
    assert writer(admin_keys="root")(LOCAL, **{header: "192.0.2.7", "x-api-key": "root"}) is None


def test_without_keys_a_local_server_answers_no_foreign_name(tmp_path):
    def status(url, host, **settings):
        client = TestClient(create_app(Settings(home=tmp_path, **settings)), url)
        return client.get("/models/voc/file", headers={"host": host, "x-api-key": "a"}).status_code

    assert status(LOCAL, "other.example:8000") == 403
    assert status(LAN, "other.example:8000", publish_host="127.0.0.1") == 403  # under compose
    for host in ("localhost:8000", "[::1]:8000", "camn:8000", "host.docker.internal"):
        assert status(LOCAL, host) == 200
    assert status(LOCAL, "other.example", api_keys="a") == 200
    assert status(LAN, "other.example", publish_host="0.0.0.0") == 200
