"""A language model through `transcribe`, `evaluate` and `adapt`."""

import json

import pytest
import soundfile
from support import read_rows, say, write_rows

import speech_da
from speech_da import InputError
from speech_da.adaptation import adapt
from speech_da.cli.decoding import Decoding
from speech_da.text.transcript import Word
from speech_da.training.pseudo_labels import CTCLabeller


@pytest.fixture
def lm(cli, corpus, tmp_path):
    assert cli("lm", corpus / "US/train.jsonl", "--out", tmp_path / "words.arpa")[0] == 0
    return tmp_path / "words.arpa"


@pytest.fixture
def only_c(monkeypatch):
    """The search answers "c" to everything, which shows wherever it is used."""
    monkeypatch.setattr("speech_da.decoding.beam_search.BeamSearch.words", lambda *_: [Word("c", 0, 0.1, 1)])


def test_transcribe_and_evaluate_decode_with_it(cli, trained, corpus, lm, tmp_path, only_c):
    clip, test = corpus / "US/test0.wav", corpus / "US/test.jsonl"
    assert (
        cli("transcribe", trained, clip, "--lm", lm)[1]
        == "c\n"
        == speech_da.load(trained, lm=lm).transcribe(clip) + "\n"
    )
    options = ["--lm", lm, "--lm-weight", "2", "--hot-word", "Cab", "--json", tmp_path / "r.json"]
    page = tmp_path / "r.html"
    for baseline, decoded_alike in ((trained, False), (trained / "last.ckpt", True)):
        status, out, _ = cli("evaluate", trained, test, "--baseline", baseline, *options, "--report", page)
        results = json.loads((tmp_path / "r.json").read_text())
        assert status == 0 and "beam search with" in out and ("greedy" in out) != decoded_alike
        assert "beam search with words.arpa" in page.read_text()
        assert results["decoding"].items() >= {"lm": str(lm), "weight": 2, "hot_words": ["Cab"]}.items()
        for row in results["utterances"]:
            assert (row["hypothesis"], row["baseline_hypothesis"]) == ("c", "c" if decoded_alike else row["reference"])
            assert row["ctc_loss"] is not None


def test_the_real_search_reads_a_long_recording_and_is_tuned(cli, trained, corpus, lm, tmp_path):
    text = " ".join(row["text"] for row in read_rows(corpus / "US/train.jsonl") * 3)
    soundfile.write(tmp_path / "long.wav", say(text), 16000)
    dev = corpus / "US/dev.jsonl"
    status, out, err = cli("transcribe", trained, tmp_path / "long.wav", "--no-vad", "--lm", lm, "--tune", dev)
    assert len(text) > 450 and (status, out) == (0, f"{text}\n") and "--lm-weight" in err
    assert "would flatter" in cli("evaluate", trained, dev, "--lm", lm, "--tune", dev)[2]


def test_options_that_do_not_go_together(cli, trained, corpus, lm, tmp_path):
    write_rows(tmp_path / "audio.jsonl", [{"audio_filepath": str(corpus / "US/dev0.wav"), "duration": 0.3}])
    for options, message in (
        (["--lm-weight", "1"], "Add --lm"),
        (["--lm", lm, "--tune", corpus / "US/dev.jsonl", "--word-bonus", "0"], "Leave either"),
        (["--lm", lm, "--tune", tmp_path / "audio.jsonl"], "tuning"),
        (["--lm", tmp_path / "absent.arpa"], "absent.arpa"),
    ):
        status, out, err = cli("transcribe", trained, corpus / "US/test0.wav", *options)
        assert (status, out) == (2, "") and message in err


def test_a_missing_file_is_reported_before_the_model_loads(cli, corpus, tmp_path):
    status, _, err = cli("transcribe", tmp_path / "no-model", corpus / "US/test0.wav", "--lm", tmp_path / "absent.arpa")
    assert status == 2 and "absent.arpa: cannot be read" in err
    with pytest.raises(InputError, match=r"absent\.txt: cannot be read"):
        Decoding(None, None, None, [], None, None, False, False, tmp_path / "absent.txt")


def test_hot_words_need_no_language_model_and_outlast_one(cli, trained, corpus, lm, tmp_path):
    clip, text = corpus / "US/test0.wav", read_rows(corpus / "US/test.jsonl")[0]["text"]
    assert cli("transcribe", trained, clip, "--hot-word", text.upper())[:2] == (0, f"{text.upper()}\n")
    (tmp_path / "names.txt").write_text(text.title())
    model = Decoding(None, None, None, [], None, None, False, False, tmp_path / "names.txt").open(str(trained))
    assert model.transcribe(clip) == text.title()
    assert model.use_language_model(lm)["hot_words"] == [text.title()]
    assert model.use_hot_words(text.upper())["lm"] == str(lm) and model.transcribe(clip) == text.upper()


def test_adapt_makes_its_labels_with_it_and_resumes_only_with_it(published, corpus, lm, tmp_path, monkeypatch, only_c):
    labels, texts = [], CTCLabeller.texts
    monkeypatch.setattr(CTCLabeller, "texts", lambda *given: labels.extend(made := texts(*given)) or made)
    settings = ["trainer={max_steps: 2, accelerator: cpu}", "objectives.self_training.max_disagreement=1"]
    options = {"target": [corpus / "CN/train.jsonl"], "overrides": [*settings, "adapt={batch_seconds: 2, vad: false}"]}
    assert adapt(published, tmp_path / "run", lm=lm, **options)["adaptation"]["lm"] == "words.arpa"
    assert set(labels) == {"c"}
    with pytest.raises(InputError, match="another --lm"):
        adapt(published, tmp_path / "run", resume=True, **options)
