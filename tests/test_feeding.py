"""The telephone line, the decoded cache and batches of matched lengths."""

import os
from collections import Counter

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import tiny_recipe, write_noise, write_rows

from speech_da.adaptation import adapt
from speech_da.audio.clips import read_clip
from speech_da.audio.telephone import band_limited, is_narrowband, mu_law, through_telephone
from speech_da.data import disk_cache
from speech_da.data.dataset import SpeechDataset
from speech_da.data.plan import BatchPlan, Draw, MatchedPlan, Pool
from speech_da.manifest import Utterance, read_manifest
from speech_da.text import Vocabulary
from speech_da.training import build_data


def gain(line, hertz):
    tone = (0.3 * np.sin(2 * np.pi * hertz * np.arange(16000) / 16000)).astype(np.float32)
    return line(tone)[1000:-1000].std() / tone.std()


def test_the_line_passes_only_its_band():
    assert [gain(through_telephone, hertz) for hertz in (60, 1000, 3300, 5000)] == pytest.approx([0, 1, 1, 0], abs=0.02)
    assert [gain(band_limited, hertz) for hertz in (60, 3300, 5000)] == pytest.approx([1, 1, 0], abs=0.02)


@given(st.integers(1, 2000))
def test_the_line_keeps_a_clips_length(length):
    samples = np.ones(length, np.float32)
    for line in (band_limited, through_telephone):
        assert (line(samples).shape, line(samples).dtype) == ((length,), np.float32)


def test_mu_law_is_as_noisy_as_libsndfiles(tmp_path):
    for level in (0.02, 0.2):
        samples = np.random.default_rng(0).normal(0, level, 20_000)
        soundfile.write(tmp_path / "a.wav", samples, 8000, "ULAW")
        reference = soundfile.read(tmp_path / "a.wav")[0]
        assert (mu_law(samples) - samples).std() == pytest.approx((reference - samples).std(), rel=0.2)
    assert len(np.unique(mu_law(np.linspace(-2, 2, 10**5)))) == 255


def test_an_upsampled_call_is_narrowband(tmp_path):
    wide, narrow = (read_clip(Utterance(str(write_noise(tmp_path / f"{r}.wav", rate=r)), 1)) for r in (16000, 8000))
    soundfile.write(tmp_path / "upsampled.wav", narrow, 16000)
    upsampled = read_clip(Utterance(str(tmp_path / "upsampled.wav"), 1))
    assert is_narrowband([narrow, upsampled, wide]) and not is_narrowband([wide, wide, narrow])


def test_real_speech_is_not_narrowband(passage):
    assert not is_narrowband(map(read_clip, read_manifest(passage / "CN/train.jsonl")[:15]))


def test_a_share_of_the_draws_is_telephoned_and_the_teacher_hears_them_clean(tmp_path):
    clip = Utterance(str(write_noise(tmp_path / "a.wav", 0.12)), 0.12)
    dataset = SpeechDataset([clip], Vocabulary(), telephone=0.3)
    batch = dataset[[Draw(0, seed) for seed in range(300)]]
    assert np.mean([row.std() < 0.085 for row in batch.inputs]) == pytest.approx(0.3, abs=0.07)
    assert all(np.array_equal(row, read_clip(clip)) for row in [*batch.clean_inputs, dataset[[Draw(0)]].inputs[0]])


@pytest.mark.parametrize(
    ("rate", "setting", "matched"), [(8000, "true", True), (8000, "false", False), (16000, "true", False)]
)
def test_adapt_matches_the_source_to_the_targets_bandwidth(trained, tmp_path, monkeypatch, rate, setting, matched):
    for number in range(3):
        write_noise(tmp_path / "calls" / f"{number}.wav", rate=rate)
    write_rows(
        tmp_path / "s.jsonl", [{"audio_filepath": str(write_noise(tmp_path / "s.wav")), "duration": 1, "text": "a"}]
    )
    seen, read = [], SpeechDataset.__getitem__
    monkeypatch.setattr(SpeechDataset, "__getitem__", lambda *given: seen.append(batch := read(*given)) or batch)
    settings = ["trainer.max_steps=2", "objectives.self_training.language_model=none", "augment.speeds=1"]
    settings += [f"adapt={{match_bandwidth: {setting}, batch_seconds: 2, vad: false}}", "trainer.accelerator=cpu"]
    data = {"target": [tmp_path / "calls"], "source": [tmp_path / "s.jsonl"]}
    adapt(trained, tmp_path / "run", **data, methods=["reconstruction"], overrides=settings)
    source = [row[:16000].numpy() for batch in seen for row in batch.inputs[batch.labelled]]
    assert source and is_narrowband(source) == matched


def test_the_disk_cache_decodes_once_and_follows_the_file(tmp_path, monkeypatch):
    path, decoded = write_noise(tmp_path / "a.flac", rate=22050, channels=2), []
    monkeypatch.setattr(disk_cache, "read_clip", lambda clip: decoded.append(clip) or read_clip(clip))
    clips = [Utterance(str(path), 0.5), Utterance(str(path), 0.5, 0.25), Utterance(str(path), 0.5, channel=1)]

    def check(decodings):
        for clip in clips:
            assert np.array_equal(disk_cache.read_through_cache(clip, tmp_path / "cache"), read_clip(clip))
        assert len(decoded) == decodings

    check(3)
    check(3)
    os.truncate(next((tmp_path / "cache").glob("*/*.npy")), 200)
    check(4)
    write_noise(tmp_path / "b.flac", 2, channels=2).replace(path)
    check(7)


def test_the_disk_cache_changes_no_batch(corpus, tmp_path):
    cached = tiny_recipe(f"data.disk_cache={tmp_path}", "data.cache_megabytes=0")
    batches = [next(iter(build_data(recipe, corpus).train_dataloader())) for recipe in (tiny_recipe(), cached, cached)]
    assert list(tmp_path.glob("*/*.npy")) and all(torch.equal(batches[0].inputs, batch.inputs) for batch in batches)


def test_matched_batches_have_little_padding_and_reach_every_source_row():
    random = np.random.default_rng(0)
    durations = [*random.lognormal(0.7, 0.35, 800).round(1), *random.lognormal(1.0, 0.35, 600).round(1)]
    pools = [Pool(range(800), 8), Pool(range(800, 1400), 8)]

    def padding(batches):
        heard = [[durations[draw.row] for draw in batch] for batch in batches]
        return 1 - sum(map(sum, heard)) / sum(len(batch) * max(batch) for batch in heard)

    matched, plain = (list(map(plan(pools, durations, 0).batch, range(2000))) for plan in (MatchedPlan, BatchPlan))
    assert padding(matched) < 0.05 < 0.15 < padding(plain)
    counts = Counter(draw.row for batch in matched for draw in batch[:8])
    assert len(counts) == 800 and max(counts.values()) < 60
    assert all(len({draw.batch_seed for draw in batch}) == 1 for batch in matched)


@given(st.integers(1, 30), st.integers(1, 9), st.integers(1, 4), st.integers(0, 100))
def test_a_matched_batch_is_the_same_on_any_number_of_devices(rows, size, devices, index):
    durations, pools = (
        [1 + row % 7 for row in range(rows + 5)],
        [Pool(range(rows), size), Pool(range(rows, rows + 5), 3)],
    )
    plan = MatchedPlan(pools, durations, 0)
    whole = plan.batch(index)
    assert sorted(draw for rank in range(devices) for draw in plan.batch(index, rank, devices)) == sorted(whole)
    assert len(whole) == size + 3 and whole[:size] == MatchedPlan(pools[:1], durations, 0).batch(index)


def test_joined_clips_keep_to_their_domain_and_their_text_follows_their_sound(tmp_path):
    rows = []
    for level, text in enumerate(["a", "b", "c", None], start=1):
        soundfile.write(tmp_path / f"{level}.wav", np.full(1600, level / 8), 16000)
        rows.append(Utterance(str(tmp_path / f"{level}.wav"), 0.1, text=text))
    dataset = SpeechDataset(rows, Vocabulary(), [0, 0, 1, 1], joined=0.5)
    batch = dataset[[Draw(seed % 4, seed) for seed in range(200)]]
    assert set(batch.references) == {"a", "b", "a a", "a b", "b a", "b b", "c", "c c", ""}
    assert (batch.lengths > 1600).float().mean() == pytest.approx(0.5, abs=0.1)
    for samples, text, labelled in zip(batch.inputs, batch.references, batch.labelled, strict=True):
        heard = " ".join("abcd"[round(8 * float(level)) - 1] for level in samples[samples > 0][::1600])
        assert heard == text if labelled else set(heard.split()) == {"d"}
    assert dataset[[Draw(0)] * 9].lengths.tolist() == [1600] * 9
