"""Exports, run by sherpa-onnx, onnx-asr and plain onnxruntime."""

import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers
from pretrained_support import save_tiny_model, transformers_output, transformers_outputs
from rapidfuzz.distance import Levenshtein
from support import read_rows

import speech_da
from speech_da import InputError
from speech_da.batch import Batch
from speech_da.export import export, onnx_files, sherpa, small_weights
from speech_da.models import onnx_runtime
from speech_da.models.build import load_network
from speech_da.models.eight_bit import to_eight_bit
from speech_da.text import Vocabulary

SPEECH = Path(speech_da.__file__).with_name("export") / "speech/sense-and-sensibility-0880.flac"
SAMPLES = soundfile.read(SPEECH, dtype="float32")[0]


def talkative(folder, kind):
    """A random model writes the same symbol throughout, unless what is constant is taken out of its scores."""
    save_tiny_model(folder, kind)
    model = transformers.AutoModelForCTC.from_pretrained(folder, dtype=torch.float32)
    model.ctc_head.bias.data -= transformers_output(folder, SAMPLES)[0].mean(dim=0)
    model.save_pretrained(folder)
    return folder


def heard_by_sherpa(folder, samples, monkeypatch):
    """By the lines in the folder's own card."""
    pytest.importorskip("sherpa_onnx")
    monkeypatch.chdir(folder)
    soundfile.write("clip.wav", samples, 16000, "FLOAT")
    exec(re.search(r"```python\n(.*?)```", Path("README.md").read_text(), re.S)[1], names := {})
    return names["stream"].result


def test_parakeet_runs_in_sherpa_and_in_onnx_asr(tmp_path, monkeypatch):
    onnx_asr = pytest.importorskip("onnx_asr")
    model = talkative(tmp_path / "model", "parakeet")
    monkeypatch.setattr(onnx_files, "_ONE_FILE_BYTES", 0)  # as for the real one, whose weights lie beside the graph
    export(model, out := tmp_path / "out", "sherpa-onnx", check=[SPEECH])
    assert (out / "model.onnx.data").stat().st_size > 50_000
    clips = [SAMPLES, SAMPLES[:20_001]]
    texts = [text for _, text in transformers_outputs(model, clips)]
    found = onnx_asr.load_model("nemo-conformer-ctc", out).recognize(clips)
    assert [text.split() for text in found] == [text.split() for text in texts] and len(texts[0]) > 15
    # Its features are not quite NeMo's, which a random model feels more than a trained one.
    assert Levenshtein.normalized_distance(heard_by_sherpa(out, SAMPLES, monkeypatch).text, texts[0]) < 0.4


@pytest.mark.parametrize("kind", ["wav2vec2", "granite"])
def test_other_families_run_in_sherpa_with_true_times(kind, tmp_path, monkeypatch):
    model = (talkative if kind == "granite" else save_tiny_model)(tmp_path / "model", kind)
    samples = (SAMPLES - SAMPLES.mean()) / SAMPLES.std() * 0.05
    soundfile.write(tmp_path / "levelled.wav", samples, 16000, "FLOAT")
    export(model, tmp_path / "out", "sherpa-onnx", check=[tmp_path / "levelled.wav"])
    result = heard_by_sherpa(tmp_path / "out", samples / 3, monkeypatch)
    log_probs, text = transformers_output(model, samples)
    assert result.text.split() == text.replace("<unk>", "").split() and len(text) > 15
    path = log_probs.argmax(dim=1).tolist()
    silent = transformers.AutoTokenizer.from_pretrained(model).convert_tokens_to_ids(["<unk>", "<pad>"])
    starts = [n for n, label in enumerate(path) if label not in silent and [label] != path[n - 1 : n]]
    assert result.timestamps == pytest.approx([n * {"wav2vec2": 0.02, "granite": 0.08}[kind] for n in starts], abs=1e-4)


def test_deepspeech_runs_in_sherpa(cli, trained, corpus, tmp_path, monkeypatch):
    assert cli("export", trained, "--format", "sherpa-onnx", "--int8", "--out", tmp_path)[0] == 0
    row = read_rows(corpus / "US/train.jsonl")[0]
    samples = soundfile.read(corpus / "US" / row["audio_filepath"], dtype="float32")[0]
    assert heard_by_sherpa(tmp_path, samples, monkeypatch).text.strip() == row["text"]


def test_a_family_that_sherpa_would_mishear_is_refused_by_name(tmp_path):
    soundfile.write(tmp_path / "quiet.wav", np.tile(SAMPLES, 4) / 3000, 16000, "FLOAT")
    with pytest.raises(InputError, match="one loudness, which this lasr_ctc model"):
        export(talkative(tmp_path / "m", "lasr"), tmp_path / "out", "sherpa-onnx", check=[tmp_path / "quiet.wav"])
    assert not (tmp_path / "out").exists()


def test_each_token_is_one_word_on_one_line():
    symbols = (" a", "", "<0xC3>", " ", ".\n", "\n", "<unk>", "")
    lines = sherpa._tokens(Vocabulary(symbols, blank=7)).encode(errors="surrogateescape").split(b"\n")
    space = "\u2581".encode()
    expected = [space + b"a", space, b"\xc3", space, b".", space, space, b"<blk>"]
    assert lines == [b"%s %d" % (token, n) for n, token in enumerate(expected)] + [b""]


@pytest.mark.parametrize("kind", ["wav2vec2", "data2vec", "granite", "parakeet", "deepspeech"])
def test_a_batched_graph_gives_each_clip_what_it_gets_alone(kind, trained, tmp_path):
    model = trained if kind == "deepspeech" else save_tiny_model(tmp_path / "model", kind)
    export(model, tmp_path / "out", batched=True, check=[SPEECH])
    network, session = load_network(model), onnx_runtime.open_session(tmp_path / "out/model.onnx", 1)
    for lengths in ([7001], [3000, 40_000, 5, 12_345]):
        rows = np.stack([SAMPLES[n : n + 41_000] for n in range(len(lengths))])  # whose padding is not silent
        found, frames = session.run(["log_probs", "frames"], {"samples": rows, "lengths": np.array(lengths)})
        for row, length, log_probs, count in zip(rows, lengths, found, frames, strict=True):
            with torch.no_grad():
                alone = network.head.log_probs(network.encoder.eval()(Batch.from_rows([torch.tensor(row[:length])])))
            torch.testing.assert_close(torch.tensor(log_probs[:count]), alone[0], atol=3e-3, rtol=0)
    assert speech_da.load(tmp_path / "out").transcribe(SPEECH) == speech_da.load(model).transcribe(SPEECH)


def test_int8_rounds_as_finely_as_fast_does(tmp_path, monkeypatch):
    monkeypatch.setattr(small_weights, "_FEWEST_WEIGHTS_A_SCALE", 1e9)  # or other layers' weights are rounded too
    model = save_tiny_model(tmp_path / "model", "parakeet")
    export(model, tmp_path / "out", int8=True, check=[SPEECH])
    network, batch = load_network(model), Batch.from_rows([torch.from_numpy(SAMPLES[:8000])])
    with torch.no_grad():
        exact = network.head.log_probs(network.encoder.eval()(batch))
        if not to_eight_bit(network.encoder):
            pytest.skip("this processor has no 8-bit kernels")
        fast = network.head.log_probs(network.encoder(batch))
    exported = load_network(tmp_path / "out").encoder(batch).hidden
    assert 0.7 < (exported - exact).norm() / (fast - exact).norm() < 1.3


def test_a_wrong_request_is_refused_before_a_model_loads(cli, tmp_path):
    (tmp_path / "file").write_text("mine")
    for options, message in (
        (["onnx", "--out", tmp_path], "is not empty"),
        (["onnx", "--out", tmp_path / "file/below"], "is a file, not a folder"),
        (["sherpa-onnx", "--batched", "--out", tmp_path / "new"], "--batched applies to --format onnx"),
    ):
        status, _, err = cli("export", tmp_path / "no-model", "--format", *options)
        assert status == 2 and message in err
