from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import edit_rows, read_rows, say, tiny_recipe, write_rows

from speech_da import InputError
from speech_da.config import load_recipe
from speech_da.data.dataset import SpeechDataset
from speech_da.data.plan import BatchPlan, Draw, Pool, batches_by_duration
from speech_da.manifest import Utterance
from speech_da.text import Vocabulary
from speech_da.training import build_data


def make_plan(sizes, batch_size, seed=0):
    durations = np.random.default_rng(0).uniform(1, 10, 1000)
    pools = [Pool(range(500 * number, 500 * number + size), batch_size) for number, size in enumerate(sizes)]
    return BatchPlan(pools, durations, seed), durations


sizes = st.lists(st.integers(1, 300), min_size=2, max_size=2)


@given(sizes, st.integers(1, 9), st.integers(1, 5), st.integers(0, 99))
def test_ranks_together_draw_the_one_rank_batch(sizes, batch_size, world_size, index):
    whole = make_plan(sizes, batch_size)[0].batch(index)
    shares = [make_plan(sizes, batch_size)[0].batch(index, rank, world_size) for rank in range(world_size)]
    assert sorted(draw for share in shares for draw in share) == sorted(whole)
    assert len(whole) == 2 * batch_size


@given(sizes, st.integers(1, 9))
def test_source_draws_do_not_depend_on_the_target_or_on_earlier_batches(sizes, batch_size):
    paired = make_plan(sizes, batch_size)[0]
    in_order = [paired.batch(index)[:batch_size] for index in range(40)]
    alone = make_plan(sizes[:1], batch_size)[0]
    assert [alone.batch(index) for index in reversed(range(40))] == in_order[::-1]


def test_every_row_is_drawn_equally_often_with_little_padding():
    plan, durations = make_plan([256, 128], 4)
    batches = [[draw.row for draw in plan.batch(index)] for index in range(128)]
    counts = Counter(row for batch in batches for row in batch)
    assert counts == {**dict.fromkeys(range(256), 2), **dict.fromkeys(range(500, 628), 4)}
    padded = sum(len(batch) * durations[batch].max() for batch in batches)
    assert sum(durations[batch].sum() for batch in batches) / padded > 0.9
    assert make_plan([256, 128], 4, seed=1)[0].batch(0) != plan.batch(0)


@given(st.lists(st.floats(0.1, 200), max_size=30))
def test_scoring_batches_hold_each_row_once_within_their_budget(durations):
    batches = [[draw.row for draw in batch] for batch in batches_by_duration(durations, 120)]
    assert sorted(row for batch in batches for row in batch) == list(range(len(durations)))
    assert all(len(batch) == 1 or len(batch) * max(durations[row] for row in batch) <= 120 for batch in batches)


def test_batches_pair_labelled_sources_with_unlabelled_targets(corpus):
    data = build_data(tiny_recipe("data.source=US,IN", "data.target=CN"), corpus)
    batches = list(data.train_dataloader())
    assert data.domains == ("US", "IN", "CN") and len(batches) == 8  # 38 source clips, five at a time
    for batch in batches:
        assert batch.labelled.tolist() == [True] * 5 + [False] * 3
        assert batch.target_lengths[5:].tolist() == [0] * 3 and batch.references[5:] == [""] * 3
        assert all(
            f"/{data.domains[d]}/train.jsonl" in name for d, name in zip(batch.domains, batch.names, strict=True)
        )
    assert {int(domain) for batch in batches for domain in batch.domains} == {0, 1, 2}


def test_speed_changes_length_and_pitch_unless_the_text_would_not_fit(tmp_path):
    soundfile.write(tmp_path / "a.wav", say("b", seconds_each=1), 16000)
    clip = Utterance(str(tmp_path / "a.wav"), 1.0, text="abc")
    rows = [clip, replace(clip, text="abcdefghij"), replace(clip, text="")]
    dataset = SpeechDataset(rows, Vocabulary(), speeds=[1.25], output_frames=lambda samples: samples // 1600)
    batch = dataset[[Draw(0, seed=1), Draw(1, seed=1), Draw(2)]]
    assert batch.lengths.tolist() == [12800, 16000, 16000] and batch.labelled.all()
    assert torch.fft.rfft(batch.inputs[0, :12800], n=16000).abs().argmax() == 1500


def test_untrainable_clips_and_unknown_characters_are_named(own_corpus, caplog):
    path = own_corpus / "US" / "train.jsonl"
    rows = read_rows(path)
    rows[2] |= {"duration": 0.25, "text": "aaaaa"}  # 9 frames: five labels and four blanks just fit
    rows[3] |= {"duration": 0.25, "text": "aaaaab"}
    rows[4]["text"] = "a \u03c9\u03c9"
    write_rows(path, rows)
    data = build_data(tiny_recipe(), own_corpus, batches_per_epoch=32)
    assert "Leaving out 1 of 31 US clips" in caplog.text and "train.jsonl:4" in caplog.text
    assert "2 characters are outside the vocabulary ('\u03c9' x2)" in caplog.text
    names = " ".join(name for batch in data.train_dataloader() for name in batch.names)
    assert "US/train.jsonl:3 " in names and "US/train.jsonl:4 " not in names


def test_a_difference_in_sample_rate_is_reported(own_corpus, caplog):
    build_data(tiny_recipe(), own_corpus)
    assert not caplog.text
    for row in read_rows(own_corpus / "CN" / "train.jsonl"):
        soundfile.write(own_corpus / "CN" / row["audio_filepath"], say(row["text"], rate=8000), 8000)
    build_data(tiny_recipe(), own_corpus)
    assert "[16000] Hz and target audio at [8000] Hz" in caplog.text


def test_source_rows_need_text(own_corpus):
    edit_rows(own_corpus / "US" / "train.jsonl", text=None)
    with pytest.raises(InputError, match=r'train.jsonl:1 .*has no "text"'):
        build_data(tiny_recipe(), own_corpus)


def test_real_speech_is_batched_with_little_padding(passage):
    batches = list(
        build_data(
            load_recipe("accent/dauto", ["objectives.start=0"]), passage, batches_per_epoch=16
        ).train_dataloader()
    )
    assert all(batch.labelled.sum() == 16 and batch.inputs.abs().amax(dim=1).min() > 0 for batch in batches)
    assert sum(b.lengths.sum() for b in batches) / sum(b.inputs.numel() for b in batches) > 0.65
