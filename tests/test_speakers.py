"""Who said what."""

import json
import random
import stat
from itertools import groupby

import docx
import librosa
import numpy as np
import pytest
import soundfile
import torch
from adapt_support import clips_for
from support import write_files
from voice_support import VOICES, Scripted, converse, sentence

from speech_da import InputError
from speech_da.adaptation import voices as found_voices
from speech_da.alignment import read_transcribed
from speech_da.audio.identity import Speech
from speech_da.evaluation import evaluate
from speech_da.evaluation.results import write_results
from speech_da.evaluation.speakers import speaker_errors
from speech_da.evaluation.tables import format_results
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance
from speech_da.review.sampling import draw_sample
from speech_da.speakers import encoder
from speech_da.speakers.clusters import unit, voices_among
from speech_da.text.punctuation import tidied
from speech_da.text.transcript import Word, text_of

TWO = ["Ana", "Bo", "Ana", "Bo"]


def turns(words):
    return [speaker for speaker, _ in groupby(word.speaker for word in words)]


def typed(words, names=None):
    return "".join(f"{(names or {}).get(n, n)}: {text_of(own)}\n" for n, own in groupby(words, lambda w: w.speaker))


@pytest.fixture
def talk(tmp_path, monkeypatch):
    """Makes a conversation, which any model then hears."""

    def make(name, order, **options):
        words = converse(tmp_path / name, order, **options)
        monkeypatch.setattr(Recognizer, "load", lambda *_, **__: Scripted(words))
        return tmp_path / name, words

    return make


def test_a_print_is_the_published_networks_output_for_librosas_mel_bands_alone_or_in_a_batch():
    samples = sentence("Ana", random.Random(0))[1]
    clip = samples[:20000] * 10 ** (-30 / 20) / np.sqrt(np.mean(samples[:20000] ** 2))
    power = np.abs(librosa.stft(clip, n_fft=400, hop_length=160)) ** 2
    bands = torch.tensor(librosa.filters.mel(sr=16000, n_fft=400, n_mels=40) @ power).T
    weights, lstm = torch.load(encoder._weights_file(), "cpu")["model_state"], torch.nn.LSTM(40, 256, 3)
    lstm.load_state_dict({name[5:]: value for name, value in weights.items() if name.startswith("lstm.")})
    expected = (weights["linear.weight"] @ lstm(bands)[1][0][-1] + weights["linear.bias"]).relu().detach()
    with torch.autocast("cpu", torch.bfloat16):  # as within a run
        found = encoder.voice_encoder().prints([samples, 9 * clip, samples[:0], np.zeros(9, np.float32)])
    np.testing.assert_allclose(found[1], expected / expected.norm(), atol=1e-4)
    assert np.isfinite(found).all()


@pytest.mark.parametrize("count", range(1, 7))
def test_the_voices_among_noisy_prints_are_counted_and_a_few_strays_are_none(count):
    draw = np.random.default_rng(count)
    voices = unit(draw.normal(size=(count, 256)) + 1.3 * draw.normal(size=256))
    truth = draw.permutation(np.repeat(np.arange(count), draw.integers(5, 60, count)))
    prints = np.vstack([unit(voices[truth] + draw.normal(0, 0.035, (len(truth), 256))), unit(draw.random((1, 256)))])
    for given in (None, count):
        labels = (prints @ voices_among(prints, np.full(len(prints), 2.0), given).T).argmax(axis=1)[:-1]
        assert len(set(zip(labels, truth, strict=True))) == len(set(labels)) == count


@pytest.mark.parametrize(
    ("order", "speakers"), [(["Bo"] * 4, "auto"), (TWO, "auto"), ([*VOICES] * 2, "AUTO"), (TWO, 2)]
)
def test_each_word_has_its_speaker(talk, order, speakers):
    path, said = talk("a.wav", order)
    numbers = {name: f"Speaker {n}" for n, name in enumerate(dict.fromkeys(order), start=1)}
    for audio in (path, soundfile.read(path)):
        words = Scripted(said).words(audio, speakers=speakers)
        assert [(w.text, w.speaker) for w in words] == [(w.text, numbers[w.speaker]) for w in said]


def test_a_given_number_holds_and_silence_has_no_speakers(talk):
    path, said = talk("a.wav", TWO)
    assert turns(Scripted(said).words(path, speakers=1)) == ["Speaker 1"]
    assert len(set(turns(Scripted(said).words(path, speakers=3)))) == 3
    assert Scripted([]).words(path, speakers=2) == [] and turns(Scripted(said[:1]).words(path, speakers=4))


@pytest.mark.parametrize(
    ("sides", "channels"),
    [
        ({"Ana": [0, 1], "Bo": [1, 0]}, [1, 0]),
        ({"Ana": [1, 0.1], "Bo": [0.1, 1]}, [0, 1]),  # each microphone also picks up the other
        ({"Ana": [1, 0], "Bo": [1, 0]}, [None, None]),
        ({"Ana": [1, 0.8], "Bo": [0.8, 1]}, [None, None]),
    ],
)
def test_channels_that_differ_are_the_speakers(talk, sides, channels):
    path, said = talk("a.wav", TWO, sides=sides)
    words = Scripted(said).words(path, speakers="auto")
    assert text_of(words) == text_of(said) and turns(words) == ["Speaker 1", "Speaker 2"] * 2
    assert [channel for channel, _ in dict.fromkeys((w.channel, w.speaker) for w in words)] == channels


def test_every_format_names_its_speakers_and_is_read_back_as_model_labelled(cli, trained, talk, tmp_path):
    for kind in ("text", "srt", "vtt", "docx", "json"):
        path, said = talk(f"{kind}/a.wav", TWO)
        options = ["--speakers", "auto", "--names", "Dr Osei,", "--format", kind, "--out", path.parent]
        assert cli("transcribe", trained, path, *options)[0] == 0
        if kind == "json":
            words = json.loads(path.with_suffix(".json").read_text())["words"]
            assert [w["speaker"] for w in words] == [{"Ana": "Dr Osei", "Bo": "Speaker 1"}[w.speaker] for w in said]
            continue
        rows = read_transcribed(path.parent)
        assert " ".join(row.text for row in rows).lower() == text_of(said) and all(row.model_labelled for row in rows)
    paragraphs = (tmp_path / "text/a.txt").read_text().strip().split("\n\n")
    assert paragraphs[0].startswith(f"[00:00:00] Dr Osei: {said[0].text.capitalize()} ") and len(paragraphs) == 4
    body = docx.Document(tmp_path / "docx/a.docx").paragraphs[2:]
    marked = [run.text for paragraph in body for run in paragraph.runs if run.font.highlight_color]
    assert [paragraph.text for paragraph in body] == paragraphs and marked == [w.text for w in said if w.confidence < 1]
    (tmp_path / "text/a.txt").write_text("\n\n".join(paragraphs).replace("Speaker 1", "Bo"))
    assert read_transcribed(tmp_path / "text")[0].model_labelled


def test_a_voice_that_was_named_once_is_known_next_time_and_a_stranger_is_not(cli, trained, talk, tmp_path):
    file, (first, said) = tmp_path / "voices.json", talk("a.wav", TWO)
    Scripted(said).words(first, speakers=2, names=["Bo", "Ana"], voices=file)  # a slip, which is then put right
    assert cli("transcribe", trained, first, "--names", "Ana, Bo", "--voices", file)[0] == 0
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    before, (second, _) = file.read_bytes(), talk("b.wav", ["Bo", "Cy", "Ana"] * 2, seed=1)
    out = cli("transcribe", trained, second, "--speakers", "auto", "--voices", file)[1]
    assert [line[11:].partition(":")[0] for line in out.split("\n\n")] == ["Bo", "Speaker 1", "Ana"] * 2
    assert file.read_bytes() == before


def test_a_typed_name_is_known_next_time_and_a_role_is_not(cli, trained, talk, tmp_path):
    _, said = talk("typed/a.wav", TWO * 2)
    write_files(tmp_path, {"typed/a.txt": typed(said, {"Bo": "Patient"})})
    status, out, err = cli("align", trained, tmp_path / "typed", "--out", tmp_path / "out", "--voices", tmp_path / "v")
    assert status == 0 and "now knows Ana." in out, err
    assert "\nPatient: " in (tmp_path / "out/a.srt").read_text()
    path, said = talk("b.wav", ["Bo", "Ana"] * 2, seed=1)
    assert turns(Scripted(said).words(path, speakers="auto", voices=tmp_path / "v")) == ["Speaker 1", "Ana"] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--speakers 0", "a number from 1"),
        ("--speakers two", "Give auto"),
        ("--speakers 2 --names A,B,C", "3 names for 2"),
        ("--names Ana,ana", "twice"),
        ("--voices absent.json", "no such file"),
        ("--names Ana --voices notes.txt", "no file of voices"),
        ("b.wav --names Ana", "one recording"),
        ("b.wav --format docx", "Add --out"),
        ("--speakers 2 --channel mix", "Leave out"),
    ],
)
def test_mistakes_are_refused_before_a_model_loads(cli, trained, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(write_files(tmp_path, {"notes.txt": "mine"}))
    monkeypatch.setattr(Recognizer, "load", None)
    for name in ("a.wav", "b.wav"):
        soundfile.write(name, np.zeros(1600), 16000)
    status, _, err = cli("transcribe", trained, "a.wav", *options.split())
    assert status == 2 and message in err and (tmp_path / "notes.txt").read_text() == "mine"


def test_the_share_with_the_wrong_speaker_counts_paired_words_under_the_best_matching():
    said = [(word, "d" if n < 4 else "p") for n, word in enumerate("abcdefgh")]
    assert speaker_errors(said, "a b c d e f g h", "22221111") == (0, 8)
    assert speaker_errors(said, "a x c d um e f g h", "111222232") == (2, 8)
    assert speaker_errors(said, "a b c d e f g h", "11111111") == (4, 8)
    assert speaker_errors(said, "a b c d e f", "111233") == (1, 6)


def test_evaluate_scores_speakers_where_turns_are_named_and_again_from_what_was_saved(talk, tmp_path):
    _, said = talk("typed/a.wav", TWO)
    slipped = [Word(w.text, w.start, w.end, 1, speaker="Bo" if n < 3 else w.speaker) for n, w in enumerate(said)]
    write_files(tmp_path, {"typed/a.txt": typed(slipped), "saved/a.txt": typed(said, {"Ana": "D", "Bo": "P"})})
    results = evaluate(Scripted(said), rows := read_transcribed(tmp_path / "typed"))
    assert results["overall"]["wrong_speaker"] == 3 / len(said) and "Wrong speaker" in format_results(results)
    write_results(tmp_path / "results.json", results)
    again = evaluate(tmp_path / "results.json", rows, tmp_path / "saved")["overall"]
    assert again["wrong_speaker"] == again["baseline"]["wrong_speaker"] == 3 / len(said)


@pytest.fixture(scope="module")
def unnamed(tmp_path_factory):
    """Each clip is a recording, whose file alone tells its voice."""
    folder, draw = tmp_path_factory.mktemp("unnamed"), random.Random(0)
    for number, name in enumerate([*VOICES] * 8):
        soundfile.write(folder / f"{number}-{name}.wav", sentence(name, draw)[1], 16000)
    return folder


def people_in(clips):
    return {clip.audio_filepath.rpartition("-")[2] for clip in clips}


def test_adapt_and_review_hold_out_whole_voices_that_nobody_named(unnamed):
    clips = clips_for("adapt.vad=false", target=[unnamed])
    assert len(people_in(clips.held_out)) == 1 and len(people_in(clips.target) - people_in(clips.held_out)) == 2
    assert len({clip.speaker for clip in clips.target}) == len(people_in(clips.target)) == 2
    rows = [Utterance(str(path), soundfile.info(path).duration) for path in sorted(unnamed.iterdir())]
    sample = draw_sample(rows, [], Speech(), minutes=0.5, listen=1, vad=False)
    assert sample.set_aside and not people_in(sample.set_aside) & people_in(sample.to_hear)


def test_without_a_voice_model_each_recording_is_a_speaker(unnamed, monkeypatch):
    def absent():
        raise InputError("no network")

    monkeypatch.setattr(found_voices, "voice_encoder", absent)
    clips = clips_for("adapt.vad=false", target=[unnamed])
    assert clips.held_out and {clip.speaker for clip in clips.target} == {None}


@pytest.mark.parametrize(
    ("written", "clean"),
    [
        ("chest tightness., And wheezing..", "chest tightness. And wheezing."),
        ("tightness., and bad,, Yeah,,, right,.", "tightness, and bad, Yeah, right."),
        ("Uh,one. Fine.How? Okay.,I see", "Uh, one. Fine. How? Okay. I see"),
        (", hard . ' to breathe ?.", "hard. to breathe?"),
        ("At 9 a.m., Dr. Li paid $1,000.50, etc., well... What?!", None),
        ("See example.com, ASP.NET or a.b/c?id=me, e.g., U.S.A. at 3:30", None),
    ],
)
def test_marks_are_mended(written, clean):
    words = tidied([Word(text, n, n + 1, 1) for n, text in enumerate(written.split())])
    assert text_of(words) == (clean or written) and words == sorted(words, key=lambda word: word.start)
