"""The service's page, in a browser."""

import shutil
from contextlib import contextmanager

import docx
import pytest
from playwright.sync_api import expect, sync_playwright
from support import say
from test_serving import KEY, audio, model, no_proxy, running, served
from voice_support import Scripted, converse

__all__ = ["model", "no_proxy", "served"]  # fixtures
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")


@contextmanager
def opened(url, folder):
    (folder / "microphone.wav").write_bytes(audio(say("abc " * 20)))
    microphone = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    microphone.append(f"--use-file-for-fake-audio-capture={folder / 'microphone.wav'}")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser, errors = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=microphone), []
        page = browser.new_page(
            viewport={"width": 390, "height": 700}, permissions=["clipboard-read", "clipboard-write"]
        )
        page.on("pageerror", lambda error: errors.append(error))
        page.clock.install()
        page.goto(url)
        yield page
    assert not errors


def test_a_transcript_outlives_every_attempt_that_fails(served, tmp_path):
    def send(data, message):
        page.set_input_files("#file", {"name": "a.wav", "mimeType": "audio/wav", "buffer": data})
        expect(page.locator("#status")).to_contain_text(message)

    good, uploads = audio(say("ab cab bac")), []
    with opened(served.url, tmp_path) as page:
        page.get_by_label("Speakers in a file").select_option("")
        page.get_by_label("Hot words").fill("<b>, Cab")
        for key, message in (("\u201ckey\u201d", "curly quote"), ("other", "is wrong"), (KEY, "Done.")):
            page.get_by_label("API key").fill(key)
            send(good, message)
        send(b"not audio", "cannot be decoded")
        page.route("**/transcriptions", uploads.append)  # and never answers
        send(bytes(2**20 + 1), "over the limit of 1 MB")
        assert not uploads
        send(good, "a.wav…")
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#status")).to_have_text("Cancelled.")
        expect(page.locator("#words")).to_have_text("ab Cab bac")

        page.get_by_role("button", name="Use the microphone").press("Space")
        expect(page.locator("#words")).to_contain_text("abc abc")
        page.keyboard.press("Space")
        expect(page.locator("#status")).to_have_text("Done.")
        page.get_by_role("button", name="Use the microphone").click()
        expect(page.locator("#unsettled")).to_contain_text("abc")
        page.get_by_role("button", name="Stop").dblclick(delay=100)
        expect(page.locator("#status")).to_have_text("Done.")
        assert not page.locator("#unsettled").text_content()

        page.route_web_socket("**/realtime", lambda _: None)
        page.reload()
        page.get_by_label("API key").fill(KEY)
        page.get_by_role("button", name="Use the microphone").click()
        for _ in range(30):
            page.clock.run_for(5000)
            if "stopped answering" in page.locator("#status").text_content():
                break
            page.wait_for_timeout(100)
        expect(page.locator("#status")).to_contain_text("stopped answering")
        expect(page.get_by_role("button", name="Choose a file")).to_be_enabled()


def test_turns_are_shown_copied_and_downloaded_and_the_last_transcript_comes_back(tmp_path):
    said = converse(tmp_path / "visit.wav", ["Ana", "Bo"] * 2)
    with running(Scripted(said)) as served, opened(served.url, tmp_path) as page:
        page.set_input_files("#file", tmp_path / "visit.wav")
        expect(page.locator(".turn b")).to_have_text(["Speaker A", "Speaker B"] * 2)
        page.get_by_label("Speakers in a file").select_option("")
        page.set_input_files("#file", tmp_path / "visit.wav")
        page.get_by_role("button", name="Bring back").click()
        page.get_by_role("button", name="Copy").click()
        expect(page.locator("#status")).to_have_text("Copied.")
        copied, files = page.evaluate("navigator.clipboard.readText()"), {}
        for kind in ("txt", "docx", "srt", "vtt", "json"):
            page.get_by_label("Format").select_option(kind)
            with page.expect_download() as download:
                page.get_by_role("button", name="Download").click()
            download.value.save_as(files.setdefault(kind, tmp_path / download.value.suggested_filename))
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert copied.startswith("[00:00:00] Speaker A: ") and copied == (tmp_path / "visit.txt").read_text()
    assert [each.text for each in docx.Document(files.pop("docx")).paragraphs[2:]] == copied.strip().split("\n\n")
    assert all("Speaker B" in path.read_text() for path in files.values())
