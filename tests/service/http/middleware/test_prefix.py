"""Behind a proxy's path prefix, and called from another site's page."""

import pytest
from playwright.sync_api import expect
from pydantic import ValidationError

from benchmarks.server import running_server
from camn_service.settings import Settings
from tests.browsing import download, pick, settled
from tests.tiny import decode, encode, scene

PHOTO = encode(scene(0)[0])
SITE = {"Origin": "https://shop.example"}


@pytest.mark.parametrize("arrives_with", ["/tools/camn", ""])
def test_routes_answer_whether_or_not_the_proxy_strips_the_prefix(arrives_with, make_client):
    client = make_client(root_path="tools/camn/", api_keys="key")
    for path in ("/", "/static/main.js", "/docs", "/healthz"):
        assert client.get(arrives_with + path).status_code == 200
    assert client.get(f"{arrives_with}/openapi.json").json()["servers"] == [{"url": "/tools/camn"}]
    assert client.post(f"{arrives_with}/segment", content=PHOTO).status_code == 401
    client.headers["X-API-Key"] = "key"
    assert client.post(f"{arrives_with}/segment", content=PHOTO).status_code == 200
    moved = client.get(f"{arrives_with}/models/", follow_redirects=False)
    assert moved.headers["location"] == "/tools/camn/models"


def test_the_bare_prefix_leads_to_the_page_with_no_key(make_client):
    answer = make_client(root_path="/camn", api_keys="key").get("/camn")
    assert (answer.status_code, answer.url.path) == (200, "/camn/")


def test_the_page_and_the_reference_stay_under_the_prefix(browser, tiny_home):
    settings = {"CAMN_HOME": str(tiny_home), "CAMN_DEFAULT_MODEL": "tiny", "CAMN_ROOT_PATH": "/a/b"}
    with running_server(settings) as server, browser.new_context() as context:
        base, asked = str(server.client.base_url.join("/a/b")), []
        context.on("request", lambda request: asked.append(request.url))
        (page := context.new_page()).goto(base)
        pick(settled(page), "Choose a photo", ("a.png", PHOTO))
        assert decode(download(page, "Cut-out")).mode == "RGBA"
        page.goto(f"{base}/docs")
        operation = page.locator("#operations-status-metrics")
        operation.locator(".opblock-summary-control").click()
        for name in ("Try it out", "Execute"):
            operation.get_by_role("button", name=name).click()
        expect(operation.locator(".live-responses-table")).to_contain_text("camn_queue_depth")
    assert [each for each in asked if each.startswith("http") and not each.startswith(base)] == []


def test_a_listed_origin_may_send_a_key_and_read_errors_and_headers(make_client):
    client = make_client(cors_origins="http://a.test, HTTPS://Shop.example:443/", api_keys="key")
    asks = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key"}
    before = client.options("/segment", headers=SITE | asks)
    refused = client.post("/segment", content=PHOTO, headers=SITE)
    answer = client.post("/segment", content=PHOTO, headers=SITE | {"X-API-Key": "key"})
    assert [each.status_code for each in (before, refused, answer)] == [200, 401, 200]
    for each in (before, refused, answer):
        assert each.headers["access-control-allow-origin"] == SITE["Origin"]
    assert "X-Result-Id" in answer.headers["access-control-expose-headers"]
    other = client.get("/healthz", headers={"Origin": "https://other.example"})
    assert "access-control-allow-origin" not in other.headers


def test_cors_is_off_by_default_and_opens_no_write(make_client):
    assert "access-control-allow-origin" not in make_client().get("/models", headers=SITE).headers
    client = make_client("http://localhost", cors_origins="*")
    assert client.delete("/models/absent", headers=SITE).json()["code"] == "cross_site_write"


@pytest.mark.parametrize("given", [{"cors_origins": "shop.example"}, {"root_path": "http://a/b"}])
def test_a_wrong_setting_is_refused(given):
    with pytest.raises(ValidationError, match="Expected"):
        Settings(**given)
