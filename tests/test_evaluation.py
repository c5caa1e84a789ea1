import numpy as np
import pytest
import scipy.stats

from speech_da.evaluation.results import summarise
from speech_da.intervals import ratio_interval
from speech_da.manifest import Utterance
from speech_da.metrics import verdict
from speech_da.text.scoring import score_transcript


def test_interval_agrees_with_scipys_bootstrap_over_speakers():
    random = np.random.default_rng(0)
    words = random.integers(5, 20, (30, 10))
    errors = random.binomial(words, random.uniform(0, 0.8, (30, 1)))
    expected = scipy.stats.bootstrap(
        (errors.sum(axis=1), words.sum(axis=1)),
        lambda e, w, axis: e.sum(axis) / w.sum(axis),
        paired=True,
        method="percentile",
        rng=random,
    ).confidence_interval
    speakers = np.repeat(np.arange(30), 10)
    actual = ratio_interval(errors.ravel(), words.ravel(), speakers)
    assert actual == pytest.approx(expected, abs=0.007)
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
