import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.stats
import soundfile
import torch

import speech_da
from speech_da.audio.identity import Speech
from speech_da.batch import Batch, Encoded
from speech_da.data.checks import Limits
from speech_da.errors import InputError
from speech_da.evaluation.results import evaluate, summarise, write_results
from speech_da.evaluation.tables import format_results
from speech_da.heads.ctc import CTCHead
from speech_da.intervals import ratio_interval
from speech_da.manifest import Utterance, read_manifest
from speech_da.metrics import verdict
from speech_da.text import Vocabulary
from speech_da.text.scoring import score_transcript


def test_interval_is_the_jackknifes_over_speakers():
    random = np.random.default_rng(0)
    words = random.integers(5, 20, (30, 10))
    errors = random.binomial(words, random.uniform(0, 0.8, (30, 1)))
    without_each = [np.delete(errors, n, 0).sum() / np.delete(words, n, 0).sum() for n in range(30)]
    error = scipy.stats.sem(30 * errors.sum() / words.sum() - 29 * np.array(without_each))  # of Tukey's pseudo-values
    expected = scipy.stats.t.interval(0.95, 29, errors.sum() / words.sum(), error)
    speakers = np.repeat(np.arange(30), 10)
    actual = ratio_interval(errors.ravel(), words.ravel(), speakers)
    assert actual == pytest.approx(expected)
    assert actual == ratio_interval(errors.ravel()[::-1], words.ravel()[::-1], speakers[::-1])
    by_clip = ratio_interval(errors.ravel(), words.ravel(), range(300))
    assert np.ptp(by_clip) < np.ptp(actual) / 2


def scores(error_counts):
    return [score_transcript("a " * 10, "a " * (10 - errors), float(errors)) for errors in error_counts]


def rows(speakers, accents=None):
    accents = accents or ["CN"] * len(speakers)
    return [Utterance("a.wav", 1, speaker=s, accent=a) for s, a in zip(speakers, accents, strict=True)]


def test_pairing_shows_a_change_that_the_separate_intervals_hide():
    before, after = scores([1, 9, 2, 8, 5, 3]), scores([0, 8, 1, 7, 4, 2])
    summary = summarise(rows("uvwxyz"), after, before)["overall"]
    assert summary["wer_ci"][1] > summary["baseline"]["wer_ci"][0]
    assert [summary["change"]["wer"], *summary["change"]["wer_ci"]] == pytest.approx([-0.1] * 3)
    assert summary["change"]["ctc_loss"] == -1
    assert verdict(summary["change"]) == "better"
    assert verdict(summarise(rows("uvwxyz"), before, after)["overall"]["change"]) == "worse"
    assert verdict(summarise(rows("uvwxyz"), before, before[::-1])["overall"]["change"]) == "not clearly different"


def test_too_few_speakers_support_no_verdict():
    summary = summarise(rows("xxyy"), scores([0] * 4), scores([1] * 4))["overall"]
    assert summary["change"]["wer_ci"][1] < 0 and verdict(summary["change"]) == "too few to tell"


def test_accents_group_in_any_case():
    results = summarise(rows("wxyz", ["CN", "cn", "IN", None]), scores([1, 3, 5, 7]), None)
    assert {name: s["wer"] for name, s in results["domains"].items()} == {"CN": 0.2, "IN": 0.5, "unknown": 0.7}
    assert results["overall"]["wer"] == 0.4 and results["domains"]["IN"]["wer_ci"] is None


@pytest.mark.parametrize("speakers", [[None] * 4, ["only"] * 4])
def test_without_speakers_to_resample_clips_are(speakers):
    summary = summarise(rows(speakers), scores([1, 3, 5, 7]), None)["overall"]
    assert summary["resampled"] == "utterances"
    assert summary["wer_ci"] == ratio_interval([1, 3, 5, 7], [10] * 4, range(4))


def writing(transcript, letters=""):
    """A recogniser that writes the same for every clip."""
    return SimpleNamespace(
        vocabulary=Vocabulary((*Vocabulary().symbols, *letters)),
        score=lambda clips, _: [score_transcript(clip.text, transcript, 1.0) for clip in clips],
        note_unknown=lambda _: None,
        learned=Speech(),
        **dict.fromkeys(("selection", "search", "suta", "vad", "terms", "bfloat16", "eight_bit")),
    )


@pytest.fixture
def clip(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.zeros(48_000), 16_000)
    return lambda text, duration=3, **more: Utterance(str(path), duration, text=text, **more)


def test_results_name_their_normaliser(clip):
    model, clips = writing("It is $25."), [clip("it is twenty five dollars")]
    spoken, plain = (evaluate(model, clips, normaliser=name) for name in ("spoken", "plain"))
    assert [(r["normaliser"], r["overall"]["wer"]) for r in (spoken, plain)] == [("spoken", 0), ("plain", 3 / 5)]
    assert spoken["utterances"][0]["transcript"] == "It is $25." and "Normaliser: spoken" in format_results(spoken)
    del plain["normaliser"]
    assert "Normaliser: plain" in format_results(plain)
    with pytest.raises(InputError, match="spoken or plain"):
        evaluate(model, clips, normaliser="whisper")


def test_a_diacritic_counts_if_either_model_can_write_it(clip):
    clips = [clip("un café")]
    assert evaluate(writing("un cafe"), clips)["overall"]["wer"] == 0
    overall = evaluate(writing("un cafe"), clips, writing("un café", "é"))["overall"]
    assert (overall["wer"], overall["baseline"]["wer"]) == (0.5, 0)


def test_empty_references_have_no_error_rate(clip, caplog):
    clips = [clip("", 0.5, offset=n / 2, speaker=name) for n, name in enumerate("uvwxyz")]
    results = evaluate(writing("a b c"), clips, writing("a"))
    assert results["overall"]["wer"] is results["overall"]["cer_ci"] is results["overall"]["change"]["wer"] is None
    assert "not measured" in format_results(results) and "the model wrote 18 words" in caplog.text


def test_a_row_that_repeats_anothers_audio_counts_once(clip, caplog):
    first, second = clip("yes", 1, accent="US"), clip("no", 1, offset=1, accent="US")
    results = evaluate(writing("yes"), [first, second, second, replace(second, accent="part")])
    assert (results["overall"]["wer"], results["overall"]["utterances"], len(results["utterances"])) == (0.5, 2, 4)
    assert {name: s["wer"] for name, s in results["domains"].items()} == {"US": 0.5, "part": 1}
    assert "2 of the 4 rows repeat" in format_results(results) and "at 1 s repeats" in caplog.text


def test_the_terms_are_those_given_or_the_runs_or_the_hot_words(clip):
    model, clips = writing("hello"), [clip("Ravi Anna Zoe")]
    model.search = SimpleNamespace(settings={"hot_words": ["Zoe"]})
    assert evaluate(model, clips)["overall"]["hot_words_missed"] == {"Zoe": 1}
    model.terms = ["Anna"]
    assert evaluate(model, clips)["overall"]["hot_words_missed"] == {"Anna": 1}
    assert evaluate(model, clips, terms=["Ravi"])["overall"]["hot_words_missed"] == {"Ravi": 1}


def test_one_line_says_how_each_was_decoded(clip):
    model, baseline = writing("a"), writing("b")
    assert "Decoding: greedy, for both." in format_results(evaluate(model, [clip("a")], baseline))
    model.suta = True
    baseline.search = SimpleNamespace(settings={"lm": "run/notes.arpa", "weight": 0.25, "word_bonus": 1})
    assert (
        "Decoding: greedy, --suta for the model; beam search with notes.arpa (weight 0.25, word bonus 1) for the "
        "baseline." in format_results(evaluate(model, [clip("a")], baseline))
    )


def test_a_recogniser_scores_greedy_clips_under_the_default_normaliser(trained, corpus):
    model, row = speech_da.load(trained), read_manifest(corpus / "US/test.jsonl")[0]
    [score], [with_filler] = model.score([row]), model.score([replace(row, text=f"uh {row.text}")])
    assert (with_filler.words, with_filler.word_errors) == (score.words, score.word_errors)


def test_saved_results_score_as_their_model_did(clip, tmp_path):
    clips = [clip("un café", 1), clip("le thé est là", 1, offset=1)]
    for letters in ("", "é"):
        write_results(path := tmp_path / "r.json", first := evaluate(writing("un cafe", letters), clips))
        assert evaluate(path, clips[::-1])["overall"]["wer"] == first["overall"]["wer"] == (4 + bool(letters)) / 6
    with pytest.raises(InputError, match="no transcript of 1 of the 3 clips"):
        evaluate(path, [*clips, clip("more", 1, offset=2)])


def test_a_row_that_ends_long_before_its_file_is_named(clip, caplog):
    whole = {"whole_file": True, "origin": "test.jsonl:7"}
    for clips in ([clip("a", 2.7, **whole)], [clip("a", 1)], [clip("a", 1, **whole), clip("a", 2, offset=1)]):
        evaluate(writing("a"), clips)
    assert "end before" not in caplog.text
    evaluate(writing("a"), [clip("a", 1, **whole)])
    assert "test.jsonl:7" in caplog.text and "the duration is 1.00 s, but the file holds 3.00 s" in caplog.text


@pytest.mark.parametrize("may_close", [False, True])
def test_a_text_that_cannot_fit_is_kept_out_of_the_loss(may_close, monkeypatch):
    longest, ctc_loss = [], torch.nn.functional.ctc_loss

    def watched(log_probs, targets, frames, lengths, **options):
        longest.append(int(lengths.max()))
        return ctc_loss(log_probs, targets, frames, lengths, **options)

    monkeypatch.setattr(torch.nn.functional, "ctc_loss", watched)
    encoded = Encoded(torch.zeros(2, 3, 1), torch.tensor([3, 3]), log_probs=torch.full((2, 3, 29), -math.log(29)))
    batch = Batch.from_rows([torch.zeros(1)] * 2, [[3, 2] * 1000, [3, 4, 5]])
    scored = CTCHead(1, Vocabulary(may_close_with_space=may_close)).score(encoded, batch)
    assert [score.ctc_loss for score in scored] == [None, pytest.approx(3 * math.log(29))] and max(longest) <= 4


def test_a_label_never_trains_without_its_number():
    def why(vocabulary, text, frames=100):
        return Limits(vocabulary, 30, lambda _: frames).why_untrainable(Utterance("a.wav", 1, text=text))

    english, french = Vocabulary(), Vocabulary((*Vocabulary().symbols, "é"))
    assert why(english, "3 red bags") is why(french, "trois sacs") is None
    assert "cannot write '3'" in why(french, "3 sacs") and "cannot write '5%'" in why(english, "il y a 5%")
    assert why(english, "77", frames=13) is None and "CTC needs 13" in why(english, "77", frames=12)
