import pytest

from camn import InputError
from camn_service.settings import Settings, load_settings, misspelt_variables

PAGE = ("/", "/static/main.js", "/docs", "/docs/swagger-ui.css", "/openapi.json")


@pytest.fixture
def guarded(make_client):
    return make_client(api_keys="first, second")


def test_every_route_but_the_open_ones_needs_a_key(guarded):
    schema = guarded.get("/openapi.json").json()
    routes = [(method, path) for path, each in schema["paths"].items() for method in each]
    others = [("get", path) for path in ("/absent", "/static/x", "/docs/x", *PAGE)]
    refused = {
        path for method, path in routes + others if guarded.request(method, path).status_code == 401
    }
    assert {path for _, path in routes + others} - refused == {"/healthz", "/readyz", *PAGE}
    for method, path in routes:
        assert ("security" in schema["paths"][path][method]) == (path in refused)


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Authorization": "Bearer first"}, None),
        ({"Authorization": "bearer second"}, None),
        ({"X-API-Key": "second", "Authorization": "Bearer hub-token"}, None),
        ({}, "missing_api_key"),
        ({"Authorization": "Basic first"}, "missing_api_key"),
        ({"X-API-Key": "firs"}, "invalid_api_key"),
        ({"X-API-Key": ""}, "invalid_api_key"),
        ({"X-API-Key": "first, second"}, "invalid_api_key"),
        ({"X-API-Key": "fïrst".encode()}, "invalid_api_key"),
    ],
)
def test_keys(headers, code, guarded):
    answer = guarded.get("/indexes", headers=headers)
    assert (answer.status_code, answer.json().get("code")) == (401 if code else 200, code)
    assert ("www-authenticate" in answer.headers) == bool(code)


@pytest.mark.parametrize("name", [f"CAMN_{name.upper()}" for name in Settings.model_fields])
def test_a_bad_setting_is_named_and_no_secret_is_shown(name, monkeypatch):
    if name in ("CAMN_DEFAULT_MODEL", "CAMN_REDIS_PASSWORD"):  # the store and Redis judge these
        name = "CAMN_API_KEYS"
    monkeypatch.setenv(name, __file__ if name == "CAMN_HOME" else "two words")
    with pytest.raises(InputError, match=name) as caught:
        load_settings()
    if name in ("CAMN_API_KEYS", "CAMN_ADMIN_KEYS", "CAMN_REDIS_URL"):
        assert "words" not in str(caught.value)


def test_a_slip_does_not_leave_the_server_open_in_silence(monkeypatch):
    monkeypatch.setenv("CAMN_API_KEY", "secret")
    monkeypatch.setenv("CAMN_SERVICE_HOST", "set by Kubernetes")
    (warning,) = misspelt_variables()
    assert warning.endswith("Did you mean CAMN_API_KEYS?")
    monkeypatch.setenv("CAMN_API_KEYS", " , ")
    with pytest.raises(InputError, match="CAMN_API_KEYS"):
        load_settings()
