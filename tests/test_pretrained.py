import copy
import itertools
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers
from pretrained_support import KINDS, TOKENS, save_tiny_model, transformers_output, transformers_outputs
from support import say

import speech_da
from speech_da import InputError
from speech_da.audio.clips import read_clip
from speech_da.batch import Batch, Encoded
from speech_da.heads import CTCHead
from speech_da.inference import Recognizer
from speech_da.inference.suta import suta_loss
from speech_da.manifest import Utterance, read_manifest
from speech_da.models import pretrained
from speech_da.models.build import load_network
from speech_da.text import Vocabulary


def noise(samples):
    return np.random.default_rng(samples).normal(0.01, 0.1, samples).astype(np.float32)


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_equals_transformers_clip_by_clip(tmp_path, kind):
    folder = save_tiny_model(tmp_path / "model", kind, normalise=kind != "wavlm")
    clips, rows = [noise(samples) for samples in (16000, 3000, 14500, 15000, 15040, 15200, 40000)], []
    for number, clip in enumerate(clips):
        soundfile.write(tmp_path / f"{number}.wav", clip, 16000, "FLOAT")
        rows.append(Utterance(str(tmp_path / f"{number}.wav"), len(clip) / 16000))
    model = speech_da.load(folder, "cpu")
    ((order, _, encoded),) = model.encode(rows)
    references = list(transformers_outputs(folder, clips))
    for row, log_probs, length in zip(order, encoded.log_probs, encoded.lengths, strict=True):
        expected, text = references[row]
        torch.testing.assert_close(log_probs[:length], expected, atol=1e-4, rtol=0)
        assert model.transcribe(rows[row].audio_filepath) == text != ""


def test_the_real_wav2vec2_equals_transformers_on_real_speech():
    manifest = Path(os.environ.get("SPEECH_DA_DATA", "absent")) / "speech" / "sentences" / "CN" / "dev.jsonl"
    if not manifest.exists():
        pytest.skip("$SPEECH_DA_DATA does not hold speech/sentences")
    name, rows = "facebook/wav2vec2-base-960h", read_manifest(manifest)[:3]
    expected = [transformers_output(name, read_clip(row))[1] for row in rows]
    assert speech_da.load(name, fast=False).transcripts(rows) == expected


def test_recomputing_activations_changes_no_gradient(tmp_path, monkeypatch):
    encoder = speech_da.load(save_tiny_model(tmp_path), "cpu").encoder.train()
    batch = Batch.from_rows([torch.from_numpy(noise(samples)) for samples in (8000, 3000, 7500)])

    def gradients():
        encoded = encoder(batch)
        loss = (encoded.hidden[encoded.valid][:, 0] + encoded.layer(1)[encoded.valid][:, 1]).sum()
        return torch.autograd.grad(loss, list(encoder.parameters()))

    kept = gradients()
    monkeypatch.setattr(pretrained, "_RECOMPUTE_OVER_FRAMES", 0)
    torch.testing.assert_close(gradients(), kept)


@pytest.mark.parametrize(("text", "frames"), [("ab", 4), ("aa", 3), ("aa", 4), ("a", 1), ("", 2)])
def test_the_loss_accepts_a_closing_space_or_none(text, frames):
    vocabulary = Vocabulary((" ", "A", "B", ""), blank=3, may_close_with_space=True)
    log_probs = torch.randn(frames, 4, generator=torch.Generator().manual_seed(0)).log_softmax(1).requires_grad_()
    likelihood = sum(
        log_probs[range(frames), path].sum().exp()
        for path in map(list, itertools.product(range(4), repeat=frames))
        if "".join(vocabulary.symbols[s] for s, _ in itertools.groupby(path)) in (text.upper(), f"{text.upper()} ")
    )
    batch = Batch.from_rows([torch.zeros(1)], [vocabulary.encode(text)])
    encoded = Encoded(torch.zeros(1, frames, 1), torch.tensor([frames]), log_probs=log_probs[None])
    total = CTCHead(1, vocabulary)(encoded, batch).total
    torch.testing.assert_close(total, -likelihood.log())
    assert torch.autograd.grad(total, log_probs)[0].isfinite().all()


def test_a_vocabulary_keeps_its_own_letters():
    french = Vocabulary(("", " ", "C", "A", "F", "É", "E"))
    assert french.decode(french.encode("Café, cafè!")) == "CAFÉ CAFE"


def test_windows_of_a_long_recording_join_to_its_own_frames(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "long.wav", noise(16000 * 130), 16000)
    model, parts = Recognizer.load(save_tiny_model(tmp_path / "model"), vad=False), []
    monkeypatch.setattr(model, "_decode", lambda log_probs, start: parts.append((start, len(log_probs))) or [])
    model.transcribe(tmp_path / "long.wav")
    starts, frames = zip(*parts, strict=True)
    assert sum(frames) == model.encoder.output_frames(16000 * 130)
    assert starts == pytest.approx(0.02 * np.cumsum([0, *frames[:-1]]))


def test_models_that_cannot_transcribe_are_refused(tmp_path):
    with pytest.raises(InputError, match="no weights for lm_head"):
        speech_da.load(save_tiny_model(tmp_path / "bare", model_class=transformers.AutoModel))
    transformers.WhisperConfig().save_pretrained(tmp_path / "whisper")
    with pytest.raises(InputError, match="--teacher"):
        load_network(tmp_path / "whisper")
    weights = save_tiny_model(tmp_path / "cut") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:999])
    with pytest.raises(InputError, match="cannot be opened as a Hugging Face model"):
        speech_da.load(tmp_path / "cut")


def test_suta_loss_follows_its_definition():
    logits = torch.randn(9, 4, generator=torch.Generator().manual_seed(1)).double() * 3
    p = (logits / 2.5).softmax(1).numpy()
    entropy = -(p * np.log(p)).sum(1)
    weights = 1 + np.exp(-entropy)
    confusion = p.T @ np.diag(len(p) * weights / weights.sum()) @ p
    confusion /= confusion.sum(1, keepdims=True)
    expected = 0.3 * entropy[p.argmax(1) != 0].mean() + 0.7 * (confusion.sum() - confusion.trace()) / 4
    assert suta_loss(logits.log_softmax(1), blank=0).item() == pytest.approx(expected)
    assert suta_loss(torch.tensor([[0.0, -500.0]] * 3), blank=0).isfinite()


@pytest.mark.parametrize("own", [False, True])
def test_suta_lowers_its_loss_and_leaves_no_trace(tmp_path, trained, own):
    model = trained if own else save_tiny_model(tmp_path / "model")
    rows = []
    for text in ("ab ca", "cb"):
        soundfile.write(tmp_path / f"{text}.wav", say(text), 16000)
        rows.append(Utterance(str(tmp_path / f"{text}.wav"), len(text) / 10))
    plain, adaptive = speech_da.load(model, "cpu"), speech_da.load(model, "cpu", suta=True)
    weights = copy.deepcopy(adaptive.encoder.state_dict())

    def last_output(recognizer, rows):
        *_, (_, _, encoded) = recognizer.encode(rows)
        return encoded.log_probs[0, : encoded.lengths[0]]

    blank, after = 0 if own else len(TOKENS) - 1, last_output(adaptive, rows)
    assert suta_loss(after, blank) < suta_loss(last_output(plain, rows[1:]), blank)
    assert torch.equal(after, last_output(adaptive, rows[1:]))
    torch.testing.assert_close(adaptive.encoder.state_dict(), weights, atol=0, rtol=0)
