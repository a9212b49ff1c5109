from urllib.parse import urlsplit

from fastapi.testclient import TestClient
from playwright.sync_api import expect

from camn_service.http.app import create_app
from camn_service.settings import Settings


def test_the_reference_opens_with_no_key_and_no_internet_and_can_authorize(browser, tmp_path):
    client, outside = TestClient(create_app(Settings(home=tmp_path, admin_keys="secret"))), []

    def answer(route, request):
        url = urlsplit(request.url)
        if url.netloc != "localhost":
            outside.append(request.url)
            return route.abort()
        response = client.request(request.method, url.path, headers=request.headers)
        return route.fulfill(
            status=response.status_code, headers=dict(response.headers), body=response.content
        )

    with browser.new_context() as context:
        context.route("**", answer)
        page = context.new_page()
        page.goto("http://localhost/docs")
        page.locator(".btn.authorize").click()
        page.get_by_label("auth-bearer-value").fill("secret")
        page.get_by_label("Apply credentials").first.click()
        page.locator(".close-modal").click()
        operation = page.locator("#operations-status-metrics")
        operation.locator(".opblock-summary-control").click()
        operation.get_by_role("button", name="Try it out").click()
        operation.get_by_role("button", name="Execute").click()
        expect(operation.locator(".live-responses-table")).to_contain_text("camn_queue_depth")
    assert outside == []
