import copy
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech_da.data_prep.clips import Clip
from speech_da.data_prep.splits import SplitPlan, assign_splits, limit_hours

ROWS = st.lists(st.tuples(st.integers(0, 11), st.integers(0, 400), st.integers(1, 20)), min_size=1, max_size=120)


def make_clips(rows):
    """From (speaker, sentence, seconds). Even speakers are US, and odd ones CN."""
    return [
        Clip(f"/x/y/{n}.wav", "", f"text {sentence}", f"s{speaker}", duration=seconds, accent=("US", "CN")[speaker % 2])
        for n, (speaker, sentence, seconds) in enumerate(rows)
    ]


def split(clips, settled=None, **plan):
    clips = copy.deepcopy(clips)
    assign_splits(clips, SplitPlan(**plan), settled or {})
    return clips


def places(clips):
    return {clip.audio: None if clip.unused else clip.split for clip in clips}


def is_disjoint(clips, key):
    used = [clip for clip in clips if not clip.unused]
    return len({(getattr(clip, key), clip.split) for clip in used}) == len({getattr(clip, key) for clip in used})


@given(ROWS, st.integers(0, 99), st.randoms())
def test_speakers_stay_together_in_any_row_order(rows, seed, random):
    clips = split(make_clips(rows), seed=seed)
    assert is_disjoint(clips, "speaker")
    assert places(split(random.sample(make_clips(rows), len(rows)), seed=seed)) == places(clips)


@given(ROWS, st.integers(0, 99))
def test_three_speakers_fill_three_splits_and_train_is_never_empty(rows, seed):
    clips = split(make_clips(rows), seed=seed, by="speaker")
    assert not any(clip.unused for clip in clips)
    for accent in {clip.accent for clip in clips}:
        own = [clip for clip in clips if clip.accent == accent]
        splits = {clip.split for clip in own}
        assert "train" in splits and len(splits) == min(3, len({clip.speaker for clip in own}))


@given(st.integers(3, 12), st.integers(3, 30), st.integers(0, 99))
def test_shared_prompts_are_kept_apart(speakers, prompts, seed):
    clips = split(make_clips([(2 * s, p, 3) for s in range(speakers) for p in range(prompts)]), seed=seed)
    assert is_disjoint(clips, "speaker") and is_disjoint(clips, "text")
    assert set(places(clips).values()) == {"train", "dev", "test", None}


@pytest.mark.parametrize(("dev", "test"), [(0.1, 0.1), (0, 0.2)])
def test_shares_hold_for_each_accent_and_the_seed_matters(dev, test):
    clips = make_clips([(n % 100, n, 4) for n in range(1000)])
    counts = Counter((clip.accent, clip.split) for clip in split(clips, dev=dev, test=test))
    for accent in ("US", "CN"):
        assert [counts[accent, name] for name in ("train", "dev", "test")] == [400, 500 * dev, 500 * test]
    assert places(split(clips, dev=dev, test=test, seed=1)) != places(split(clips, dev=dev, test=test))


def test_a_sources_own_test_split_stays_and_dev_comes_from_train():
    clips = make_clips([(2 * (n % 20), n, 4) for n in range(200)])
    for clip in clips:
        clip.split = "test" if clip.speaker in ("s0", "s2") else "train"
    after = split(clips)
    assert {clip.speaker for clip in after if clip.split == "test"} == {"s0", "s2"}
    assert Counter(clip.split for clip in after)["dev"] == 20 and is_disjoint(after, "speaker")


def test_a_speaker_from_an_earlier_source_keeps_their_split():
    clips = split(make_clips([(2 * (n % 10), n, 4) for n in range(50)]), settled={("US", "s4"): "test"})
    assert {clip.split for clip in clips if clip.speaker == "s4"} == {"test"}


@given(ROWS)
def test_balancing_brings_each_accent_within_a_clip_of_the_smallest(rows):
    def train_seconds(clips):
        totals = Counter()
        for clip in clips:
            totals[clip.accent] += clip.duration * (clip.split == "train" and not clip.unused)
        return totals.values()

    clips = split(make_clips(rows), by="speaker")
    smallest = min(train_seconds(clips))
    limit_hours(clips, 0, None, balance=True)
    assert all(total > 0 and abs(total - smallest) < 20 for total in train_seconds(clips))
    assert all(clip.split == "train" for clip in clips if clip.unused)


@given(ROWS, st.integers(0, 99))
def test_the_letter_case_of_a_speaker_changes_nothing(rows, seed):
    clips, settled = make_clips(rows), {("US", "s0"): "test"}
    expected = places(split(clips, settled, seed=seed, by="speaker"))
    for clip in clips[::2]:
        clip.speaker = clip.speaker.upper()
    assert places(split(clips, {("US", "S0"): "test"}, seed=seed, by="speaker")) == expected
