"""The review's server, and its page in Chromium. Each test asks only a server that it started."""

import io
import re
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np
import pytest
import soundfile
import uvicorn
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from review_support import TEXTS, arguments, check, labelled, make_review
from support import command, read_rows, write_rows

from speech_da.data_prep.formats.review import Review
from speech_da.data_prep.formats.review_sheet import Decision
from speech_da.review.app import make_app

HOSTILE = "<img src=x onerror=window.hit=1> </textarea> &amp;"


@pytest.fixture
def review(tmp_path):
    return make_review(tmp_path, [*TEXTS[:3], HOSTILE])


@pytest.fixture
def client(review):
    with TestClient(make_app(review, "secret"), base_url="http://127.0.0.1:1/secret") as client:
        yield client


def clips_of(client):
    return [f"clips/{clip['id']}" for clip in client.get("queue").json()["clips"]]


def test_the_seconds_before_a_clip_come_from_its_recording(client, review):
    rows = read_rows(review.out / "queue.jsonl")
    write_rows(review.out / "queue.jsonl", [rows[0] | {"offset": 1.5, "duration": 0.5}, *rows[1:]])
    late, at_the_start = (client.get(f"{clip.replace('clips', 'before')}.wav") for clip in clips_of(client)[:2])
    heard, recorded = soundfile.read(io.BytesIO(late.content))[0], soundfile.read(rows[0]["audio_filepath"])[0][:24000]
    assert len(heard) == 24000 and np.corrcoef(heard, recorded)[0, 1] > 0.99 and at_the_start.status_code == 404


def test_the_token_the_host_and_the_origin_are_all_needed(client, review):
    clip, change = clips_of(client)[0], {"status": "checked", "text": "no"}
    for path in ("", "queue", "summary", "page.js", f"{clip}.wav"):
        assert client.get(path).status_code == 200
        for start in ("", "secre/", "secrets/", "s%C3%A9cret/"):
            assert client.get(f"http://127.0.0.1:1/{start}{path}").status_code == 403
    for headers in ({"host": "other.test:1"}, *({"origin": each} for each in ("null", "http://127.0.0.1:2"))):
        assert client.get("queue", headers=headers).status_code == 403
        assert client.post(clip, json=change, headers=headers).status_code == 403
    for path in ("queue.jsonl", "..%2Fapp.py", "clips/0.wav", "clips/..%2F..%2Faudio%2F0.wav", "docs", "openapi.json"):
        assert client.get(path).status_code == 404
    assert client.post("clips/0", json=change).status_code == 404
    for bad, status in [({"status": "open"}, 422), ({"text": "a" * 2001}, 422), ({"text": "a" * 70_000}, 413)]:
        assert client.post(clip, json=change | bad).status_code == status
    assert labelled(review.out) == {}
    assert client.post(clip, json=change, headers={"origin": "http://127.0.0.1:1"}).status_code == 200
    assert "default-src 'none'" in client.get("").headers["content-security-policy"]


def test_no_decision_is_replaced_unseen(client, review):
    clips = clips_of(client)

    def post(n, status, text="", replaces=None):
        return client.post(clips[n], json={"status": status, "text": text, "replaces": replaces}).status_code

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: post(n, "checked", f" text\n{n}\0"), range(4))) == [200] * 4
    assert [post(0, "checked", "other"), post(0, "unusable"), post(0, "skipped")] == [409, 409, 200]
    assert labelled(review.out) == {n: f"text {n}" for n in range(4)}
    assert [post(0, "checked", "other", ["checked", "text 0"]), post(1, "unusable", "", ["checked", "text 1"])] == [
        200
    ] * 2
    assert post(1, "checked", "text 1", ["checked", "text 1"]) == 409
    assert labelled(review.out) == {0: "other", 2: "text 2", 3: "text 3"}
    assert [row["replaces"] for row in read_rows(review.out / "history.jsonl")[4:]] == ["text 0", "text 1"]


def test_a_new_decision_is_added_to_the_files_unless_an_editor_has_left_them_otherwise(review):
    check(review.out, 0, "one")
    files = [review.out / name for name in ("queue.jsonl", "labelled.jsonl", "history.jsonl")]
    before = [path.stat().st_ino for path in files]
    check(review.out, 1, "two")
    assert [path.stat().st_ino for path in files] == before
    files[1].write_bytes(files[1].read_bytes().rstrip())
    check(review.out, 2, "three")
    assert labelled(review.out) == {0: "one", 1: "two", 2: "three"} and len(read_rows(files[2])) == 3


def test_a_killed_server_loses_nothing_and_returns_at_its_address(review):
    @contextmanager
    def running():
        with subprocess.Popen(command(*arguments(review)), stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process, httpx.Client(base_url=process.stdout.readline().strip(), trust_env=False, timeout=60)
            finally:
                process.kill()

    with running() as (_, first), first:
        assert first.base_url.host == "127.0.0.1" and len(first.base_url.path) > 30
        assert first.post(clips_of(first)[0], json={"status": "checked", "text": "kept"}).status_code == 200
    assert labelled(review.out) == {0: "kept"} and not (review.out / ".address").stat().st_mode & 0o077
    with running() as (process, second), second:
        assert second.base_url == first.base_url and second.get("queue").json()["clips"][0]["text"] == "kept"
        process.send_signal(signal.SIGTERM)
        assert "speech-da adapt some/model --labelled" in process.stdout.read() and process.wait() == 0


def test_a_taken_port_is_named(cli, review):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = cli(*arguments(review), "--port", taken.getsockname()[1])
    assert status == 2 and "already in use" in err


@pytest.fixture
def open_page(browser, review):
    """Opens another tab. Each must run without an error, and ask for nothing but the review's own address."""
    listener = socket.create_server(("127.0.0.1", 0))
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/secret/"
    server = uvicorn.Server(uvicorn.Config(make_app(review, "secret"), log_config=None, ws="none"))
    (thread := threading.Thread(target=server.run, args=[[listener]])).start()
    context, faults = browser.new_context(), []
    context.add_init_script("window.Audio = class extends Audio { constructor() { super(); window.sound ??= this; } }")
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("request", lambda asked: asked.url.startswith((address, "blob:")) or faults.append(asked.url))
    expect.set_options(timeout=30_000)

    def open_tab():
        page = context.new_page()
        page.goto(address)
        expect(page.get_by_role("textbox")).to_be_focused()
        return page

    yield open_tab
    context.close()
    server.should_exit = True
    thread.join()
    assert faults == []


def press(page, key, then_shows):
    page.keyboard.press(key)
    expect(page.get_by_role("heading", level=2)).to_have_text(then_shows)


def until(page, condition):
    """The page's policy forbids what `wait_for_function` would run."""
    poll = f"const poll = () => (({condition}) ? done(sound.currentTime) : setTimeout(poll, 10)); poll();"
    return page.evaluate(f"new Promise((done, fail) => {{ setTimeout(fail, 30000); {poll} }})")


def listen(page):
    until(page, "sound.played.length && sound.played.end(0) > 1.1 && !sound.paused")


def click(page, *names):
    for name in names:
        page.get_by_role("button", name=name, exact=True).click()


def test_a_whole_review_from_the_keyboard(open_page, review):
    page = open_page()
    box = page.get_by_role("textbox", name="What is said in clip 1 of 4")
    assert page.locator("#marks .doubtful").all_inner_texts() == ["cat"]
    until(page, "sound.readyState > 1")
    place = page.locator("#marks .doubtful").bounding_box()
    page.mouse.click(place["x"] + 8, place["y"] + 8)
    assert until(page, "sound.played.length && sound.paused") >= 1.25  # the word's own times are 0.8 to 0.9 s
    assert page.evaluate("sound.played.start(0)") == pytest.approx(0.6, abs=0.01)
    page.keyboard.press("Alt+s")
    page.keyboard.press("Alt+r")
    assert page.evaluate("[sound.playbackRate, sound.paused, sound.currentTime < 0.6]") == [0.7, False, True]
    page.keyboard.press("Escape")
    assert page.evaluate("sound.paused")

    page.get_by_role("button", name="cat", exact=True).press("Enter")
    page.keyboard.type("hat")
    expect(box).to_have_value("the hat sat")
    assert page.locator("#marks .doubtful").count() == 0 and labelled(review.out) == {}
    page.keyboard.down("Enter")
    expect(page.get_by_role("heading", level=2)).to_have_text("Clip 2 of 4")
    assert labelled(review.out) == {0: "the hat sat"}
    page.keyboard.down("Enter")  # held, and so repeating
    page.keyboard.up("Enter")
    press(page, "Alt+n", "Clip 3 of 4")
    expect(page.get_by_role("status")).to_contain_text("Clip 2 is left for later. Clip 3 of 4. by the door")
    listen(page)
    press(page, "Alt+u", "Clip 4 of 4")
    press(page, "Alt+b", "Clip 3 of 4")
    expect(page.locator("#badge")).to_have_text("Unusable")
    press(page, "Alt+n", "Clip 4 of 4")
    expect(page.locator("#marks")).to_have_text(HOSTILE)
    page.set_viewport_size({"width": 320, "height": 600})
    assert page.evaluate("[window.hit, document.images.length, document.body.scrollWidth]") == [None, 0, 320]
    listen(page)
    press(page, "Enter", "Your work so far is saved")
    assert labelled(review.out) == {0: "the hat sat", 3: HOSTILE}

    page.get_by_role("button", name="Open the skipped clips").press("Enter")
    page.get_by_role("textbox").fill("on the mat")
    press(page, "Enter", "All clips are done")
    expect(page.locator("#findings")).to_contain_text("WER of 33.3%")
    expect(page.locator("#adapt")).to_contain_text(f"speech-da adapt some/model --labelled {review.out}")
    expect(page.locator("#minutes")).to_have_text("0.1 minutes done, 0.0 left")


def test_a_browser_that_wants_a_key_before_any_sound_is_given_one(open_page, review):
    page = open_page()
    until(page, "sound.readyState > 1")
    page.evaluate("() => { sound.play = () => Promise.reject(new DOMException('', 'NotAllowedError')) }")
    page.keyboard.press("Escape")
    expect(page.get_by_role("status")).to_contain_text("Press Enter")
    page.evaluate("delete sound.play")
    page.keyboard.press("Enter")
    expect(page.get_by_role("textbox")).to_be_focused()
    assert until(page, "sound.currentTime") and labelled(review.out) == {}


def test_a_reload_a_lost_server_and_a_second_tab_lose_nothing(open_page, review):
    page, other = open_page(), open_page()
    page.get_by_role("textbox").fill("half typed")
    page.reload()
    expect(page.get_by_role("textbox")).to_have_value("half typed")
    page.evaluate("() => { window.working = fetch; window.fetch = () => Promise.reject(new TypeError()) }")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    page.evaluate("() => { window.fetch = working }")

    other.get_by_role("textbox").fill("from the other tab")
    press(other, "Enter", "Clip 2 of 4")
    check(review.out, 1, "from a third")
    page.keyboard.press("Enter")
    expect(page.locator("#question q")).to_have_text("from the other tab")
    assert labelled(review.out)[0] == "from the other tab"
    page.get_by_role("button", name="Replace it with mine").click()
    expect(page.get_by_role("heading", level=2)).to_have_text("Clip 3 of 4")
    listen(other)
    other.keyboard.press("Enter")
    other.get_by_role("button", name="Keep that").click()
    expect(other.get_by_role("textbox")).to_have_value("from a third")
    assert labelled(review.out) == {0: "half typed", 1: "from a third"}


def test_no_way_of_leaving_a_clip_drops_a_correction(open_page, review):
    page = open_page()
    box, title = page.get_by_role("textbox"), page.get_by_role("heading", level=2)
    box.fill("left by skip")
    press(page, "Alt+n", "Clip 1 of 4")
    press(page, "Enter", "Clip 2 of 4")  # saving has the focus
    box.fill("left by back")
    click(page, "Back", "Save it")
    expect(box).to_have_value("left by skip")
    box.fill("a slip")
    click(page, "Skip", "Discard it")
    expect(title).to_have_text("Clip 3 of 4")
    box.fill("left by finish")
    click(page, "Finish for now", "Save it")
    expect(title).to_have_text("Your work so far is saved")
    assert labelled(review.out) == {0: "left by skip", 1: "left by back", 2: "left by finish"}

    click(page, "Back", "Unusable", "Keep the correction")
    assert labelled(review.out)[2] == "left by finish"
    click(page, "Unusable", "Mark it as unusable")
    expect(title).to_have_text("Clip 4 of 4")
    assert 2 not in labelled(review.out)
    click(page, "Back")
    expect(box).to_have_value("left by finish")


def test_each_tab_has_its_own_typing_and_a_closed_one_hands_it_on(open_page, review):
    page = open_page()
    page.keyboard.press("End")
    page.keyboard.type(" down")
    other = open_page()
    expect(other.get_by_role("textbox")).to_have_value(TEXTS[0])
    with page.expect_event("dialog") as asked:
        page.close(run_before_unload=True)
    with page.expect_event("close"):
        asked.value.accept()
    click(other, "Finish for now")
    expect(other.get_by_role("status")).to_contain_text("not saved yet")
    expect(other.get_by_role("textbox")).to_have_value(f"{TEXTS[0]} down")


def test_a_double_press_decides_one_clip(open_page, review):
    page = open_page()
    page.get_by_label("Play each clip").uncheck()
    page.evaluate("performance.now = () => 0")  # so that the test's own pace does not count
    page.get_by_role("textbox").fill("typed")
    press(page, "Enter", "Clip 2 of 4")
    for key, news in (("Alt+u", "Not marked"), ("Enter", "Not accepted")):
        page.keyboard.press(key)
        expect(page.get_by_role("status")).to_contain_text(news)
    assert len(read_rows(review.out / "history.jsonl")) == 1
    listen(page)
    press(page, "Enter", "Clip 3 of 4")
    assert labelled(review.out) == {0: "typed", 1: TEXTS[1]}


def test_a_slow_save_is_shown_and_an_error_covers_no_button(open_page, review):
    page, held = open_page(), []
    page.set_viewport_size({"width": 360, "height": 480})
    box = page.get_by_role("textbox")
    page.route(re.compile(r"clips/\w+$"), lambda route: held.append(route))
    box.fill("first")
    with page.expect_request(lambda asked: asked.method == "POST"):
        page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Saving…")
    page.keyboard.type(" and more")
    held.pop().continue_()
    expect(page.get_by_role("status")).to_contain_text("not saved yet")
    assert (box.input_value(), labelled(review.out)) == ("first and more", {0: "first"})
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Saving…")
    page.unroute_all(behavior="ignoreErrors")
    expect(page.get_by_role("heading", level=2)).to_have_text("Clip 2 of 4")
    assert labelled(review.out) == {0: "first and more"}

    page.route("**/clips/*", lambda route: route.abort())
    page.keyboard.press("Alt+n")
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    error, buttons = page.get_by_role("alert").bounding_box(), page.locator("#actions").bounding_box()
    assert buttons["y"] + buttons["height"] <= error["y"] <= 481 - error["height"]


def test_a_second_tab_asks_before_it_overrides_unusable(open_page, review):
    page = open_page()
    with Review.changing(review.out) as state:
        state.decide(next(iter(state.queue)), Decision("unusable"))
    page.get_by_role("textbox").fill("typed")
    page.keyboard.press("Enter")
    expect(page.locator("#question")).to_contain_text("marked as unusable elsewhere")
    page.keyboard.press("Enter")
    expect(page.get_by_role("textbox")).to_have_value("typed")
    click(page, "Keep that")
    expect(page.locator("#badge")).to_have_text("Unusable")
    assert labelled(review.out) == {}
