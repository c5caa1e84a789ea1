"""Temporary copies of users' audio."""

import io
import multiprocessing
import os
import signal
import sys
import tempfile
from contextlib import ExitStack

import numpy as np
import pytest
import soundfile
from media import encode, sweep

from speech_da.audio import scratch
from speech_da.audio.clips import audio_seconds, read_audio, seekable
from speech_da.audio.sources import as_file, written
from speech_da.manifest import Utterance

RATE = 16000
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="stands in for the other systems")


@pytest.fixture(params=[True, False], ids=["unnamed", "named"])
def folder(request, tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr(scratch, "_HAS_UNNAMED_FILES", request.param)
    return folder


def test_a_killed_process_leaves_no_audio_and_a_living_one_keeps_its_own(folder, tmp_path):
    mp3 = encode(tmp_path / "a.mp3", sweep(RATE), RATE, "libmp3lame")

    def be_killed():
        with ExitStack() as stack:
            stack.enter_context(as_file(io.BytesIO(mp3.read_bytes()), "upload"))
            stack.enter_context(written(sweep(RATE), "array"))
            stack.enter_context(seekable(Utterance(str(mp3), 3)))
            os.kill(os.getpid(), signal.SIGKILL)

    (process := multiprocessing.get_context("fork").Process(target=be_killed)).start()
    process.join(30)
    assert process.exitcode == -signal.SIGKILL
    assert len(list(folder.iterdir())) == (0 if scratch._HAS_UNNAMED_FILES else 3)
    with written(sweep(RATE, 1), "one") as one, written(sweep(RATE, 2), "two") as two:
        assert (audio_seconds(one), audio_seconds(two)) == (1, 2)
    assert not list(folder.iterdir())


def test_a_copy_is_not_taken_for_the_one_before_it(folder):
    for rate in (8000, 16000) * 10:
        soundfile.write(file := io.BytesIO(), np.zeros(800), rate, format="WAV")
        with as_file(io.BytesIO(file.getvalue()), "upload") as path:
            assert audio_seconds(path) == 800 / rate


@pytest.mark.parametrize(("seconds", "title"), [(0.05, None), (3, None), (3, "x" * 2**21)], ids=["short", "", "tag"])
def test_an_mp3_needs_no_name(folder, tmp_path, capfd, seconds, title):
    tags = {} if title else {"id3v2_version": "0", "write_xing": "0"}
    mp3 = encode(tmp_path / "a.mp3", sweep(RATE, seconds), RATE, "libmp3lame", title=title, **tags)
    with as_file(io.BytesIO(mp3.read_bytes()), "upload") as path:
        np.testing.assert_array_equal(read_audio(path), read_audio(mp3))
    assert not capfd.readouterr().err
