from dataclasses import replace

import librosa
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from speech_da.batch import Batch, length_mask
from speech_da.kernels.bilstm import BiLSTM
from speech_da.models import DeepSpeech2, SpecAugment
from speech_da.models.row_random import RowRandom
from speech_da.models.spectrogram import LogSpectrogram


@given(st.lists(st.integers(1, 10), min_size=1, max_size=13), st.sampled_from([BiLSTM.end_to_end, BiLSTM.side_by_side]))
def test_bilstm_equals_a_packed_lstm_in_outputs_and_gradients(lengths, layout):
    torch.manual_seed(0)
    ours, stock = BiLSTM(3, 4), nn.LSTM(3, 4, batch_first=True, bidirectional=True)
    twins = dict(ours.left_to_right.named_parameters())
    twins |= {f"{name}_reverse": weight for name, weight in ours.right_to_left.named_parameters()}
    stock.load_state_dict(twins)
    inputs, lengths = torch.randn(len(lengths), 10, 3, requires_grad=True), torch.tensor(lengths)
    valid = length_mask(lengths, 10)
    packed = stock(pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False))[0]
    expected = pad_packed_sequence(packed, batch_first=True, total_length=10)[0][valid]
    actual = layout(ours, inputs, lengths)[valid]
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual.square().sum(), [inputs, *twins.values()]),
        torch.autograd.grad(expected.square().sum(), [inputs, *stock.parameters()]),
    )


def test_spectrogram_matches_librosa():
    samples = np.random.default_rng(0).normal(0, 0.1, 4001).astype(np.float32)
    power = np.abs(librosa.stft(samples, n_fft=320, hop_length=160, pad_mode="constant").T) ** 2
    expected = np.log(power + power.mean() / 1000)
    expected -= expected.mean(axis=0)
    features, lengths = LogSpectrogram()(torch.from_numpy(samples)[None], torch.tensor([4001]))
    assert features.shape == (1, 26, 161) and lengths.tolist() == [26]
    np.testing.assert_allclose(features[0], expected / expected.std(), atol=1e-3)


@given(st.lists(st.integers(1, 3000), min_size=2, max_size=4), st.integers(1, 4), st.integers(1, 6), st.booleans())
def test_a_clip_gets_the_same_output_alone_and_in_a_batch(lengths, stride, width, training):
    torch.manual_seed(0)
    model = DeepSpeech2(8, width, stride, 4, dropout=0.3, augment=SpecAugment()).train(training)
    clips = [torch.randn(length) for length in lengths]
    together = model(replace(Batch.from_rows(clips), seeds=range(len(clips))))
    for row, clip in enumerate(clips):
        alone = model(replace(Batch.from_rows([clip]), seeds=[row]))
        frames = alone.hidden.shape[1]
        assert frames == together.lengths[row] == model.output_frames(len(clip))
        torch.testing.assert_close(together.hidden[row, :frames], alone.hidden[0], atol=1e-3, rtol=0)
        torch.testing.assert_close(
            together.reconstruction_target[row, :frames], alone.reconstruction_target[0], atol=1e-4, rtol=0
        )


@pytest.mark.parametrize("training", [False, True])
def test_augmentation_acts_in_training_only_and_spares_the_reconstruction_target(training):
    model = DeepSpeech2(8, hidden_size=4, dropout=0, augment=SpecAugment()).train(training)
    batch = Batch.from_rows([torch.randn(8000)])
    one, other = model(replace(batch, seeds=[1])), model(replace(batch, seeds=[2]))
    assert torch.equal(one.hidden, other.hidden) != training
    assert torch.equal(one.reconstruction_target, other.reconstruction_target)


def test_masks_keep_to_their_sizes_and_to_the_clip():
    batch = replace(Batch.from_rows([torch.ones(1)] * 200), seeds=range(200))
    masked = SpecAugment(1, 20, 1, 0.2)(torch.ones(200, 100, 161), torch.full((200,), 50), RowRandom(batch)) == 0
    frames, bins = masked.all(dim=2), masked.all(dim=1)
    assert frames.sum(dim=1).max() == 10 and bins.sum(dim=1).max() == 20
    assert not frames[:, 50:].any()


def test_digital_silence_gives_finite_outputs():
    assert DeepSpeech2(8, hidden_size=4)(Batch.from_rows([torch.zeros(3000)])).hidden.isfinite().all()
