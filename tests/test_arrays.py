"""Audio from a program's memory, and one model shared between threads."""

import copy
import io
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import torch
from media import encode
from support import say
from test_accent_adapters import with_random_adapters

import speech_da
from speech_da import InputError
from speech_da.audio.arrays import samples_of
from speech_da.inference import Recognizer
from speech_da.inference.batching import AbandonedError, Batcher

RATE = 16000


@pytest.fixture(scope="module")
def model(trained):
    return Recognizer.load(trained, vad=False)


def wav(samples, rate=RATE, subtype="PCM_16"):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format="WAV")
    return file.getvalue()


@pytest.mark.parametrize(("kind", "subtype"), [("uint8", "PCM_U8"), ("<i2", "PCM_16"), ("<i4", "PCM_32")])
def test_integers_mean_what_they_do_in_a_wav(kind, subtype):
    data = wav(say("ab ca"), subtype=subtype)
    stored, expected = np.frombuffer(data[44:], kind), soundfile.read(io.BytesIO(data), dtype="float32")[0]
    forms = [stored, torch.tensor(stored), stored.astype(stored.dtype.newbyteorder())]
    for form in forms + [stored.astype(np.int32), torch.tensor(stored.tolist())] * (kind == "<i2"):
        np.testing.assert_allclose(samples_of(form, RATE, None, "a"), expected, atol=1e-7)


def test_every_form_of_audio_gives_the_words_of_its_file(model, tmp_path, monkeypatch):
    samples, path = say("ab ca", 44100), tmp_path / "a.wav"
    path.write_bytes(wav(samples, 44100, "FLOAT"))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    expected, stereo = model.words(path), np.stack([samples, samples])
    assert [word.text for word in expected] == ["ab", "ca"]
    with path.open("rb") as file:
        for form in (path.read_bytes(), bytearray(path.read_bytes()), file, (samples, 44100), (44100, samples)):
            assert model.words(form) == expected
    for form in (samples, stereo, stereo.T, samples[None], torch.tensor(samples, requires_grad=True)):
        assert model.words(form, sample_rate=44100) == expected
    assert model.transcribe(torch.tensor(samples).bfloat16(), sample_rate=44100) == "ab ca"
    assert model.transcribe(encode(tmp_path / "a.m4a", samples, 44100, "aac", "mp4").read_bytes()).startswith("ab ca")
    assert not list(scratch.iterdir())


def test_a_channel_is_found_in_either_order(model):
    call = np.stack([say("ab ca"), say("c bac")])
    for array in (call, call.T):
        assert [model.transcribe(array, channel=n, sample_rate=RATE) for n in (0, 1)] == ["ab ca", "c bac"]


def test_a_list_is_batched_and_keeps_its_order(model, tmp_path, monkeypatch):
    texts, sizes = ["abc cab ba", "a b", " ".join(["abc cb"] * 60), "c bac"], []
    (tmp_path / "a.wav").write_bytes(wav(say(texts[1])))
    encode_batch = model._encode
    monkeypatch.setattr(model, "_encode", lambda batch: sizes.append(len(batch.lengths)) or encode_batch(batch))
    audio = [say(texts[0]), tmp_path / "a.wav", say(texts[2]), (say(texts[3], 8000), 8000)]
    assert model.transcribe(audio, sample_rate=RATE) == texts and sizes[-1] == 3
    assert model.transcribe([]) == [] and model.transcribe((tmp_path / "a.wav",)) == ["a b"]


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [
        (np.zeros(800), None, "sample_rate=16000"),
        (np.zeros(800), 16, "from 4000"),
        (np.zeros(0), RATE, "no samples"),
        (np.full(800, np.nan), RATE, "not finite"),
        (np.full(800, 9000.0), RATE, "Divide 16-bit values"),
        (np.full(800, 2**20), RATE, "int32"),
        (np.zeros((2, 2, 800)), RATE, "shape"),
        (np.zeros((100, 800)), RATE, "100 channels"),
        ([0.1, 0.2], RATE, "Item 0 of the list: is of type float"),
        ([wav(say("a")), b"not audio"], None, "Item 1 of the list: cannot be decoded"),
        (bytes(4000), RATE, "frombuffer"),
        (wav(np.full(800, 1e30), subtype="FLOAT"), None, "too large"),
        (io.BytesIO(), None, "read to its end"),
        (io.StringIO("a"), None, '"rb"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named(model, audio, rate, message):
    with pytest.raises(InputError, match=message):
        model.transcribe(audio, sample_rate=rate)


def test_a_rate_in_the_accents_place_is_named(model):
    with pytest.raises(InputError, match="sample_rate="):
        model.transcribe(np.zeros(800), 8000)


def test_threads_keep_their_own_accents(trained, model):
    shared = Recognizer(with_random_adapters(trained), model.head)
    shared.encoder.conv.register_forward_hook(lambda *_: time.sleep(0.002))  # lets another thread in, if any can come

    def hear(accent):
        return shared.words(say("abc ab"), accent, sample_rate=RATE)

    alone = list(map(hear, accents := ["CN", "IN", None]))
    assert alone[0] != alone[1] != alone[2] != alone[0]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(hear, accents * 6)) == alone * 6


def test_a_model_can_still_be_copied(model):
    assert copy.deepcopy(model).transcribe(say("ab ca"), sample_rate=RATE) == "ab ca"


def test_waiting_clips_make_one_batch_less_the_abandoned_and_a_bad_one_spoils_no_other(model):
    own, sizes, go = copy.copy(model), [], threading.Event()

    def outputs(clips):
        sizes.append(len(clips))
        go.wait(30)
        if any(clip.voice.accent == "bad" for clip in clips):
            raise MemoryError
        return model._outputs(clips)

    own._outputs, texts = outputs, ["a b", "ab ca", "c bac", "b a", "c a"]
    batcher, events = Batcher(own), [threading.Event() for _ in texts]
    with ThreadPoolExecutor(5) as pool:
        heard = []
        for number, (text, event) in enumerate(zip(texts, events, strict=True)):
            accent = "bad" if number == 4 else None
            heard.append(pool.submit(batcher.recognizer(event).transcribe, (say(text), RATE), accent))
            while not sizes or len(batcher._waiting) < number:
                time.sleep(0.001)
        events[3].set()
        go.set()
    batcher.close()
    assert [each.result() for each in heard[:3]] == texts[:3] and sizes == [1, 3, 1, 1, 1]
    assert [type(each.exception()) for each in heard[3:]] == [AbandonedError, MemoryError]


def test_mistakes_are_reported_before_a_model_loads(cli, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(Recognizer, "load", lambda *_, **__: pytest.fail("The model was loaded."))
    (audio := tmp_path / "a.wav").write_bytes(wav(say("a")))
    (tmp_path / "out/a.txt").mkdir(parents=True)
    (tmp_path / "lm.arpa").write_text("\\data\\\nngram 1=1\n\n\\1-grams:\n-1 a\n\n\\end\\\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"not audio" * 100)))
    for arguments, message in (
        ([audio, "--lm", "absent.arpa"], "absent.arpa"),
        ([audio, "--lm", tmp_path / "lm.arpa", "--lm-weight", "-1"], "from 0 to 100"),
        ([audio, "--hot-words", "absent.txt"], "absent.txt"),
        ([audio, "--out", audio], "is a file"),
        ([audio, "--out", audio / "below"], "is a file"),
        ([audio, "--out", tmp_path / "out"], "Give another --out"),
        ([audio, "--channel", "1"], "has no channel 1"),
        (["absent.wav"], "no such audio file"),
        ([audio, "--delay", "2"], "apply to a pipe"),
        (["-", audio], "Leave out other audio"),
        (["-", "--delay", "0"], "--delay is 0"),
        (["-"], "add --sample-rate"),
    ):
        status, out, err = cli("transcribe", trained, *arguments)
        assert (status, out) == (2, "") and message in err, err
    with pytest.raises(InputError, match=r"absent\.arpa"):
        speech_da.load(trained, lm="absent.arpa")
