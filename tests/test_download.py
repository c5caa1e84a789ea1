import hashlib
import io
import tarfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from support import columns, write_noise

from speech_da import InputError
from speech_da.data_prep import download as downloading
from speech_da.data_prep.clips import Archive
from speech_da.data_prep.download import download
from speech_da.data_prep.readers import CORPORA
from speech_da.examples.digits import DOWNLOADS

LARGE = {"a/b.bin": hashlib.shake_128().digest(600_000)}


def packed(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


@pytest.fixture
def server(monkeypatch):
    """Serves one archive on loopback, and hangs up after `most_bytes` of each reply."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    state = SimpleNamespace(starts=[], most_bytes=10**9, ranges=True)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if state.ranges else 0
            state.starts.append(start)
            self.send_response(206 if state.ranges else 200)
            self.send_header("Content-Length", len(state.content) - start)
            self.end_headers()
            self.wfile.write(state.content[start : start + state.most_bytes])

        def log_message(self, *_):
            pass

    def serve(files):
        state.content = packed(files)
        checksum = hashlib.sha256(state.content).hexdigest()
        return Archive(f"http://127.0.0.1:{http.server_port}/corpus.tar.gz", f"sha256:{checksum}")

    state.serve = serve
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        http.shutdown()


def test_download_prepares_once_and_the_folder_can_move(cli, prepare, server, tmp_path, monkeypatch):
    chapter = "LibriSpeech/train-clean-5/19/198/19-198"
    files = {f"{chapter}.trans.txt": b"19-198-0000 HELLO\n"}
    files[f"{chapter}-0000.flac"] = write_noise(tmp_path / "a.flac").read_bytes()
    corpus = replace(CORPORA["librispeech"], archives={"mini": server.serve(files)}, default_parts=("mini",))
    monkeypatch.setitem(CORPORA, "librispeech", corpus)
    for _ in range(2):
        assert columns(prepare("librispeech", "--download"), "text", "speaker", "accent") == [("HELLO", "19", "US")]
    assert server.starts == [0]
    assert cli("check", (tmp_path / "prepared").rename(tmp_path / "moved"))[0] == 0


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_resumes(server, tmp_path, ranges):
    archive, server.most_bytes = server.serve(LARGE), 2**17
    with pytest.raises(InputError, match="Run the command again to resume"):
        download(archive, tmp_path / "corpus")
    assert not (tmp_path / "corpus").exists()
    server.most_bytes, server.ranges = 10**9, ranges
    download(archive, tmp_path / "corpus")
    assert (tmp_path / "corpus/a/b.bin").read_bytes() == LARGE["a/b.bin"]
    assert server.starts[-1] == (3 * 2**17 if ranges else 0)


@pytest.mark.parametrize(
    ("files", "checksum", "limit", "message"),
    [
        ({"a": b"a"}, "md5:" + "0" * 32, 10**6, "does not match its checksum"),
        ({"../outside": b"a"}, None, 10**6, "cannot be unpacked safely"),
        ({"zeros": bytes(10**5)}, None, 10**4, "unpacks to over the limit"),
        (LARGE, None, 10**4, "is over the limit"),
    ],
)
def test_a_bad_archive_is_not_unpacked(server, tmp_path, monkeypatch, files, checksum, limit, message):
    monkeypatch.setattr(downloading, "MAX_ARCHIVE_BYTES", limit)
    archive = server.serve(files)
    with pytest.raises(InputError, match=message):
        download(Archive(archive.url, checksum or archive.checksum), tmp_path / "corpus")
    assert not list(tmp_path.rglob("[!.]*"))


def test_digits_are_fetched_as_they_are_published(server, cli, tmp_path, monkeypatch):
    monkeypatch.setitem(DOWNLOADS, "usps", [server.serve(LARGE)])
    for _ in range(2):
        assert cli("prepare", "digits", "--download", "--part", "USPS", "--out", tmp_path)[0] == 0
    assert [path.name for path in tmp_path.glob("*/*")] == ["corpus.tar.gz"] and server.starts == [0]
    assert (tmp_path / "usps/corpus.tar.gz").read_bytes() == server.content
    assert "pass only --download" in cli("prepare", "digits", "--out", tmp_path)[2]
