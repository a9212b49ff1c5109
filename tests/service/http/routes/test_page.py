"""The page in a real Chromium, against a real server that wants a key."""

import json
import os
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.server import running_server
from tests.drawings import disc, png
from tests.tiny import decode, encode, scene

PHOTO = encode(scene(0, 300, 200)[0])
NAME = "it's; <img src=x onerror=alert(1)> $(a).png"
HAND_OVER = """([kind, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], kind + ".png"));
    const options = { dataTransfer: data, clipboardData: data, bubbles: true, cancelable: true };
    document.body.dispatchEvent(new (kind === "drop" ? DragEvent : ClipboardEvent)(kind, options));
}"""


@pytest.fixture(scope="module")
def server(tiny_home):
    variables = {"CAMN_HOME": str(tiny_home), "CAMN_DEFAULT_MODEL": "tiny", "CAMN_API_KEYS": "key"}
    with running_server(variables) as server:
        server.client.headers["X-API-Key"] = "key"
        yield server


@pytest.fixture
def locked(browser, server):
    """The page before a key is given. No script may fail, and no request may go elsewhere."""
    faults, address = [], str(server.client.base_url)
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        page.on("request", lambda request: address in request.url or faults.append(request))
        page.goto(address)
        yield page
    assert faults == []


@pytest.fixture
def page(locked):
    give_key(locked, "key")
    return settled(locked)


def give_key(page, key):
    page.get_by_role("dialog").get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def settled(page):
    expect(page.locator("body")).to_have_attribute("data-tasks", "")
    return page


def pick(page, button, name, data):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).press("Enter")
    chooser.value.set_files({"name": name, "mimeType": "image/png", "buffer": data})
    expect(page.get_by_text(name).first.or_(page.get_by_role("alert")).first).to_be_visible()
    settled(page)


def download(page, title, folder=None):
    page.get_by_role("combobox", name="What to export").select_option(title)
    with page.expect_download() as started:
        page.get_by_role("button", name="Download").click()
    if folder:
        started.value.save_as(folder / started.value.suggested_filename)
    return started.value.path().read_bytes()


def run_copied_command(page, folder):
    page.get_by_role("button", name="Copy curl command").click()
    expect(page.get_by_role("status")).to_have_text("Copied.")
    before, command = set(folder.iterdir()), page.evaluate("navigator.clipboard.readText()")
    env = os.environ | {"API_KEY": "key", "no_proxy": "127.0.0.1"}
    subprocess.run(["bash", "-c", command], cwd=folder, env=env, check=True)
    (written,) = set(folder.iterdir()) - before
    return written.read_bytes()


def test_it_asks_for_the_key_until_it_is_right(locked):
    give_key(locked, "wrong")
    expect(locked.get_by_text("That key was refused.")).to_be_visible()
    give_key(locked, "key")
    expect(locked.get_by_label("Model")).to_have_value("tiny")
    locked.reload()
    expect(locked.get_by_label("Index")).to_have_value("default")


def test_labels_attention_and_episodes(page, server, tmp_path):
    pick(page, "Choose a photo", NAME, PHOTO)
    expected = server.client.post("/segment", content=PHOTO).json()
    rows = [f"{each['name']}{each['fraction']:.1%}" for each in expected["classes"]]
    expect(page.get_by_role("listitem")).to_have_text(rows)  # one is `red <ball>`
    expect(page.locator("#photo-name")).to_contain_text(NAME)
    page.get_by_label("Opacity").fill("20")
    expect(page.locator("#labels")).to_have_css("opacity", "0.2")

    stage = page.locator("#labels-stage")
    box = stage.bounding_box()
    stage.click(position={"x": 0.9 * box["width"], "y": 0.9 * box["height"]})
    stage.press("Shift+ArrowUp")
    name, _, x, y = settled(page).locator("#under-point").inner_text().replace(",", "").split()
    assert (name, int(x), int(y)) == ("grass", pytest.approx(270, abs=2), pytest.approx(146, abs=2))

    last = page.locator("#attention").screenshot()
    page.get_by_label("Episode 3").press("ArrowRight")
    expect(page.get_by_text("of the labels differ from episode 3")).to_be_visible()
    assert page.locator("#attention").screenshot() != last
    attention = server.client.get(f"/attention?id={expected['id']}&x={x}&y={y}&episode=1")
    assert download(page, "Attention") == attention.content
    page.get_by_label("Snap to edges").check()
    labels = server.client.post("/segment?episodes=1&refine=crf&format=png", content=PHOTO).content
    assert download(settled(page), "Label map") == labels
    (tmp_path / NAME).write_bytes(PHOTO)
    assert run_copied_command(page, tmp_path) == labels
    assert json.loads(download(page, "COCO"))["images"][0]["file_name"] == NAME
    assert {decode(download(page, each)).size for each in ("Overlay", "Confidence")} == {(300, 200)}

    page.get_by_label("Model").select_option("plain")
    expect(page.get_by_role("group", name="Episodes")).to_be_hidden()
    expect(page.get_by_role("alert")).to_be_hidden()


@pytest.mark.parametrize("kind", ["drop", "paste"])
def test_a_photo_can_be_dropped_or_pasted_and_shows_progress(kind, page):
    held = []
    page.route("**/segment?*", lambda route: held.append(route))
    with page.expect_request("**/segment?*"):
        page.evaluate(HAND_OVER, [kind, list(encode(scene(0)[0], "TIFF"))])
    expect(page.get_by_role("progressbar")).to_be_visible()
    held[0].continue_()
    expect(page.locator("#photo-name")).to_contain_text(f"{kind}.png · 64")
    expect(page.locator("#photo")).to_have_js_property("naturalWidth", 64)


def test_the_server_s_errors_show_and_an_expired_result_is_made_again(page, server):
    pick(page, "Choose a photo", "notes.png", b"<b>text</b>")
    expect(page.get_by_role("alert")).to_contain_text("is not a picture")
    page.get_by_role("button", name="Dismiss").click()
    with page.expect_response("**/segment?*") as answer:
        pick(page, "Choose a photo", "a.png", PHOTO)
    server.client.delete(f"/results/{answer.value.headers['x-result-id']}")
    page.locator("#labels-stage").press("ArrowLeft")
    expect(page.get_by_role("alert")).to_contain_text("has expired")
    page.get_by_role("button", name="Try again").click()
    assert decode(download(settled(page), "Attention")).size == (300, 200)


def test_the_generated_shape_by_keyboard(page, tmp_path):
    page.get_by_role("tab", name="Label a photo").press("ArrowRight")
    page.get_by_role("button", name="Clear").press("Enter")
    expect(page.get_by_role("button", name="Fill", exact=True)).to_be_disabled()
    for key in ("Space", *["Shift+ArrowRight"] * 5, "Space", "ArrowDown", "Enter"):
        page.locator("#brush-stage").press(key)
    expect(page.locator("#fill-facts")).to_contain_text("pixels in")
    original, mask = (
        decode(download(page, each, tmp_path)).convert("L") for each in ("Original", "Mask")
    )
    assert mask.getbbox() == pytest.approx((144, 144, 304, 176), abs=1)
    filled = download(page, "Filled")
    assert run_copied_command(page, tmp_path) == filled
    assert (np.asarray(decode(filled).convert("L")) == original).mean() > 0.98


def test_brushing_a_file_and_a_result_on_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 720})
    pick(page, "Choose a photo", "long" * 40 + ".png", PHOTO)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("button", name="Fill a hole in these labels").click()
    expect(page.locator("#shape-name")).to_contain_text("labels.png · 300")

    def brush_and_fill():
        page.locator("#brush-stage").scroll_into_view_if_needed()
        box = page.locator("#brush-stage").bounding_box()
        page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + box["height"] / 2)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + box["height"] / 2, steps=4)
        page.mouse.up()
        page.get_by_role("button", name="Fill", exact=True).click()
        expect(page.locator("#fill-facts")).to_contain_text("pixels in")

    brush_and_fill()
    assert decode(download(page, "Mask")).convert("L").getbbox() == pytest.approx(
        (45, 85, 135, 115), abs=2
    )
    assert decode(download(page, "Filled")).mode == "P"
    filled = page.locator("#after-stage").screenshot()
    page.get_by_label("From the original").fill("0")
    assert page.locator("#after-stage").screenshot() != filled
    pick(page, "Choose a shape", "disc.tif", encode(decode(png(disc())), "TIFF"))
    brush_and_fill()
    assert (np.asarray(decode(download(page, "Filled")), bool) == disc()).mean() > 0.99
    assert page.evaluate("document.documentElement.scrollWidth") == 360
