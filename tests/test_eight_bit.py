"""8-bit layers, against float32 and against exact integer sums."""

import copy
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import torch
import transformers
from pretrained_support import KINDS, save_tiny_model
from torch import nn

from speech_da import precision
from speech_da.batch import Batch, Voice
from speech_da.inference import Recognizer
from speech_da.kernels import products
from speech_da.kernels.rounding import round_rows
from speech_da.models import eight_bit
from speech_da.models.build import load_network
from speech_da.models.eight_bit import EightBitLinear, to_eight_bit
from speech_da.models.finetuning import add_accent_adapters, add_adapters, choose_weights
from speech_da.precision import has_fast_eight_bit

pytestmark = pytest.mark.skipif(not has_fast_eight_bit("cpu"), reason="this processor has no 8-bit kernels")
CLIPS = [torch.randn(n, generator=torch.Generator().manual_seed(n)) / 10 for n in (9000, 8300, 8700)]


def error(found, expected):
    return float((found - expected).norm() / expected.norm())


@torch.no_grad()
def hidden(encoder, clips=CLIPS, accent=None):
    encoded = encoder.eval()(replace(Batch.from_rows(clips), voices=[Voice(accent)] * len(clips)))
    return torch.cat([row[:length] for row, length in zip(encoded.hidden, encoded.lengths, strict=True)])


def with_adapters(folder):
    network = load_network(save_tiny_model(folder, "granite"))
    add_adapters(network.encoder, 4)
    for name, weight in network.encoder.named_parameters():
        if name.endswith("adapter.up.weight"):
            nn.init.normal_(weight, std=0.3)
    return network


@pytest.mark.parametrize(("inputs", "outputs", "frames"), [(256, 64, 7), (48, 33, 1), (7, 5, 3), (1024, 200, 50)])
def test_a_layer_is_close_to_float_at_any_loudness(inputs, outputs, frames):
    torch.manual_seed(0)
    weight, bias = torch.randn(outputs, inputs), torch.randn(outputs)
    loudness = torch.logspace(-6, 6, frames)[:, None]
    rows = torch.randn(frames, inputs)
    found = EightBitLinear(weight, None)(rows * loudness) / loudness
    assert 0 < error(found, rows @ weight.T) < 0.02
    assert EightBitLinear(weight * 0, bias)(rows * 0).equal(bias.expand(frames, -1))


@pytest.mark.parametrize(("width", "stages"), [(7, 0), (6, 1), (96, 5), (1024, 5)])
def test_the_kernel_rounds_a_hadamard_rotation_to_the_nearest_step(width, stages):
    draw, block = np.random.default_rng(width), 2**stages
    rows, factors = draw.normal(size=(9, width)).astype(np.float32), draw.lognormal(size=width).astype(np.float32)
    round_rows(rows, factors, stages, False, steps := np.empty(rows.shape, np.uint8), scales := np.empty(9, np.float32))
    blocks = (rows * factors).astype(float).reshape(9, -1, block) @ scipy.linalg.hadamard(block)
    expected = blocks.transpose(0, 2, 1).reshape(9, width)
    np.testing.assert_allclose(scales, np.abs(expected).max(axis=1) / 127, rtol=1e-5)
    assert np.abs(steps - 128.0 - expected / scales[:, None]).max() < 0.501


def test_a_frame_that_is_no_number_gives_none():
    rows = torch.ones(3, 32).index_put((torch.tensor([0, 1]), torch.tensor([4, 5])), torch.tensor([np.nan, np.inf]))
    assert EightBitLinear(torch.ones(2, 32), None)(rows).isfinite().tolist() == [[False] * 2, [False] * 2, [True] * 2]


def test_a_few_large_channels_do_not_drown_the_rest():
    torch.manual_seed(0)
    weight, rows = torch.randn(64, 512), torch.randn(20, 512)
    rows[:, [3, 200]] *= 300
    weight[:, [3, 200]] /= 100
    step = rows.abs().amax(dim=1, keepdim=True) / 127
    assert error((rows / step).round() * step @ weight.T, rows @ weight.T) > 0.3
    assert error(EightBitLinear(weight, None)(rows), rows @ weight.T) < 0.03


@pytest.mark.parametrize("kernel", [products._MatrixProduct, products._Convolution])
def test_the_largest_sums_do_not_overflow(kernel):
    torch.manual_seed(0)
    weight = torch.cat([torch.ones(1, 64), -torch.ones(1, 64), torch.randn(30, 64).sign(), torch.randn(32, 64)])
    steps, scales = torch.empty(64, 64, dtype=torch.uint8), torch.empty(64)
    round_rows(weight.numpy(), np.ones(64, np.float32), 0, True, steps.numpy(), scales.numpy())
    steps = (steps - 128).view(torch.int8)
    assert (steps[:, ::2].int() + steps[:, 1::2]).abs().max() == 128
    inputs = torch.cat([torch.full((1, 64), 255), torch.randint(2, (20, 64)) * 254 + 1]).to(torch.uint8)
    exact = (inputs.long() - 128) @ steps.long().T * scales
    torch.testing.assert_close(kernel(steps, scales)(inputs), exact, atol=0.01, rtol=0)


@pytest.mark.parametrize("frames", [1, 20, 64, 500])
def test_no_call_packs_the_weights_again(frames, capfd):
    layer = EightBitLinear(torch.randn(1024, 1024), None)
    with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
        layer(torch.randn(frames, 1024))
    on_weights = [line for line in capfd.readouterr().out.splitlines() if ",exec," in line and "s8" in line]
    assert on_weights and not [line for line in on_weights if ",reorder," in line]


@pytest.mark.parametrize("kind", KINDS)
def test_each_family_stays_close_and_ignores_its_batch(kind, tmp_path):
    encoder = load_network(save_tiny_model(tmp_path, kind)).encoder
    expected, weights = hidden(encoder), [weakref.ref(layer.weight) for layer in encoder.eight_bit_layers()]
    assert to_eight_bit(encoder) and to_eight_bit(encoder)
    assert not any(weight() is not None for weight in weights)
    found = hidden(encoder)
    assert 1e-5 < error(found, expected) < 0.03
    torch.testing.assert_close(found, torch.cat([hidden(encoder, [clip]) for clip in CLIPS]), atol=1e-5, rtol=0)


def test_adapters_go_on_working(tmp_path):
    encoder = with_adapters(tmp_path).encoder
    add_accent_adapters(encoder, {"domains": [("CN",), ("US",)], "levels": [(), (0,)]}, False, 4, [1, 1], "gaussian")
    for name, weight in encoder.named_parameters():
        if name.endswith("up.units"):
            nn.init.normal_(weight, std=0.3)
    expected = {accent: hidden(encoder, accent=accent) for accent in ("CN", "US")}
    assert to_eight_bit(encoder) and error(*expected.values()) > 0.2
    assert all(error(hidden(encoder, accent=accent), expected[accent]) < 0.04 for accent in expected)


def test_threads_share_a_model_which_gives_no_gradients(tmp_path):
    to_eight_bit(encoder := with_adapters(tmp_path).encoder)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda clip: hidden(encoder, [clip]), CLIPS * 4))
    torch.testing.assert_close(torch.cat(found), hidden(encoder).repeat(4, 1), atol=1e-5, rtol=0)
    with pytest.raises(RuntimeError, match="no gradients"):
        encoder(Batch.from_rows(CLIPS))


def test_frozen_layers_pass_gradients_and_keep_their_weights(tmp_path):
    network = with_adapters(tmp_path)
    encoder = network.encoder
    assert not to_eight_bit(encoder, training=True)
    choose_weights(encoder, network.head, "adapters", 0, False)
    stored, learning = copy.deepcopy(encoder.state_dict()), [w for w in encoder.parameters() if w.requires_grad]

    def gradient():
        encoded = encoder.train()(Batch.from_rows(CLIPS))
        loss = network.head.log_probs(encoded)[encoded.valid][:, 0].sum()
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, learning)])

    expected = gradient()
    assert to_eight_bit(encoder, training=True)
    assert 1e-4 < error(gradient(), expected) < 0.08
    torch.testing.assert_close(encoder.state_dict(), stored, atol=0, rtol=0)
    assert hidden(copy.deepcopy(encoder)).equal(hidden(encoder))


def test_other_encoders_and_processors_are_left_alone(tmp_path, monkeypatch):
    assert not to_eight_bit(nn.Linear(4, 4))
    expected = hidden(encoder := load_network(save_tiny_model(tmp_path)).encoder)
    monkeypatch.setattr(eight_bit, "has_fast_eight_bit", lambda device: False)
    assert not to_eight_bit(encoder) and hidden(encoder).equal(expected)


@pytest.mark.parametrize("samples", [9000, 256 * 1280, 257 * 1280])
def test_parakeets_stored_positions_are_those_that_it_would_compute(samples, tmp_path, monkeypatch):
    quick, plain = (load_network(save_tiny_model(tmp_path / name, "parakeet")).encoder for name in "ab")
    to_eight_bit(quick)
    monkeypatch.setattr(type(plain), "take_shortcuts", lambda self, training: None)
    to_eight_bit(plain)
    positions = plain.backbone.encode_positions(torch.zeros(1, plain.output_frames(samples), 1))
    found, expected = (encoder.blocks()[1].self_attn.relative_k_proj(positions) for encoder in (quick, plain))
    torch.testing.assert_close(found, expected, atol=5e-3, rtol=0)


@pytest.mark.parametrize("kind", ["granite", "parakeet", "wav2vec2"])
def test_two_cores_take_a_clip_each_and_hear_the_same(kind, tmp_path):
    to_eight_bit(encoder := load_network(save_tiny_model(tmp_path, kind)).encoder)
    expected, before, seen = hidden(encoder), torch.get_num_threads(), set()
    encoder.eight_bit_layers()[0].register_forward_hook(lambda *_: seen.add(torch.get_num_threads()))
    torch.set_num_threads(2)
    try:
        torch.testing.assert_close(hidden(encoder), expected, atol=1e-5, rtol=0)
        assert seen == {1} and torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("is_large", "options", "rounds"),
    [
        (True, {}, True),
        (True, {"fast": False}, False),
        (True, {"suta": True}, False),
        (False, {}, False),
        (False, {"fast": True}, True),
    ],
)
def test_a_large_model_is_fast_unless_told_not_to_be(is_large, options, rounds, tmp_path, monkeypatch):
    monkeypatch.setattr(precision, "_LARGE_WEIGHTS", 0 if is_large else 1e9)
    folder = save_tiny_model(tmp_path, "granite")
    model, exact = Recognizer.load(folder, "cpu", **options), hidden(load_network(folder).encoder)
    assert (model.eight_bit, model.bfloat16) == (rounds, False)
    assert hidden(model.encoder).equal(exact) != rounds


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fast", [None, True])
def test_a_model_stored_in_16_bits_is_opened_without_its_float32_form(kind, fast, tmp_path):
    folder = save_tiny_model(tmp_path, kind)
    transformers.AutoModelForCTC.from_pretrained(folder, dtype=torch.bfloat16).save_pretrained(folder)
    expected = load_network(folder).encoder
    if fast:
        to_eight_bit(expected)
    torch.testing.assert_close(hidden(Recognizer.load(folder, "cpu", fast=fast).encoder), hidden(expected))


@pytest.mark.parametrize("exact", [False, True])
def test_commands_round_a_large_model_unless_exact_and_say_so(exact, cli, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(precision, "_LARGE_WEIGHTS", 0)
    model, dev, options = save_tiny_model(tmp_path / "model", "granite"), corpus / "CN/dev.jsonl", ["--exact"] * exact
    given = ["--labelled", corpus / "CN/train.jsonl", "--dev", dev, "--set", "trainer.max_steps=1"]
    status, adapted, plan = cli("adapt", model, *given, "--out", tmp_path / "run", *options)
    assert status == 0 and ("frozen layers in 8 bits" in plan) != exact
    for out in (adapted, cli("evaluate", tmp_path / "run", dev, *options)[1]):
        assert ("float32" in out, "8 bits" in out) == (exact, not exact)
