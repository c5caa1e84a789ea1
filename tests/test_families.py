"""Every family through `adapt`, and the vocabularies that their tokenizers give."""

import json
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile
import tokenizers
import torch
import transformers
from conftest import real_data
from pretrained_support import SIZES, TOKENS, save_tiny_model, transformers_output, transformers_outputs
from safetensors.torch import load_file, save_file
from support import assert_same_weights, edit_rows, logged, read_rows, say, stored

import speech_da
from speech_da import InputError
from speech_da.adaptation import adapt
from speech_da.audio.clips import read_clip
from speech_da.batch import Batch
from speech_da.evaluation import evaluate
from speech_da.export import export
from speech_da.manifest import Utterance, read_manifest
from speech_da.models import SpecAugment, vocabularies
from speech_da.models.build import load_network
from speech_da.models.row_random import RowRandom
from speech_da.models.whisper import Whisper
from speech_da.training.checkpoints import AtomicCheckpointIO

QUICK = ["trainer={max_steps: 2, precision: 32, accelerator: cpu, validate_every_steps: 2}", "adapt.batch_seconds=2"]
QUICK += ["objectives.self_training.language_model=none", "selection.rule=last", "logging.every_steps=1"]
QUICK += ["adapt.vad=false", "optimizer.learning_rate=0.01"]
CLIP = say("abc cab").astype(np.float32) + np.random.default_rng(0).normal(0, 0.01, 11200).astype(np.float32)


@pytest.fixture(scope="module")
def granite(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("granite"), "granite")


@torch.no_grad()
def output_of(model):
    network = load_network(model)
    return network.head.log_probs(network.encoder.eval()(Batch.from_rows([torch.from_numpy(CLIP)])))[0]


@pytest.mark.parametrize(
    ("kind", "weights"),
    [
        *[("granite", weights) for weights in ("adapters", "top", "all")],
        *[(kind, "adapters") for kind in ("parakeet", "lasr", "w2v-bert-strided")],
        *[(kind, "all") for kind in ("data2vec", "wav2vec2-conformer")],
    ],
)
def test_every_objective_trains_a_model_that_returns_to_transformers(kind, weights, corpus, tmp_path):
    start, run = save_tiny_model(tmp_path / "start", kind), tmp_path / "run"
    data = {"target": [corpus / "CN/train.jsonl"], "source": [corpus / "US/dev.jsonl"]}
    adapt(start, run, methods=["self-training+dauto"], overrides=[*QUICK, f"adapt.weights={weights}"], **data)
    assert all(logged(run, f"train/{name}_loss") for name in ("ctc", "adversarial", "reconstruction"))
    (optimizer,) = stored(run)["optimizer_states"]  # under DDP, a weight without a gradient would be an error
    assert len(optimizer["state"]) == sum(len(group["params"]) for group in optimizer["param_groups"])
    before = output_of(start)
    shutil.rmtree(start)
    export(run, tmp_path / "out", "huggingface")
    after = transformers_output(tmp_path / "out", CLIP)[0]
    torch.testing.assert_close(output_of(run), after, atol=2e-4, rtol=0)
    assert (after - before).abs().max() > 1e-3


def test_accent_adapters_serve_a_conformer(granite, corpus, tmp_path):
    labelled = [corpus / accent / "train.jsonl" for accent in ("CN", "IN")]
    adapt(granite, tmp_path / "run", labelled=labelled, methods=["hierarchical"], overrides=QUICK)
    export(tmp_path / "run", tmp_path / "out", "huggingface", accent="CN")  # which checks it against the run
    assert not output_of(tmp_path / "out").allclose(output_of(tmp_path / "run"), atol=1e-5)


def test_frozen_weights_are_stored_once_as_they_came_and_the_run_resumes(granite, corpus, tmp_path, monkeypatch):
    settings = [*QUICK, "trainer={max_steps: 4, checkpoint_every_steps: 2}", "selection.rule=target-dev"]
    options = {"target": [corpus / "CN/train.jsonl"], "dev": [corpus / "IN/dev.jsonl"], "overrides": settings}
    adapt(granite, run := tmp_path / "run", **options)
    original, best, last = load_file(granite / "model.safetensors"), stored(run, "best.ckpt"), stored(run)
    for name, weight in original.items():
        kept = best["state_dict"][name.replace("encoder.", "encoder.backbone.", 1).replace("ctc_head", "head.output")]
        assert kept.equal(weight.to(kept.dtype)) and (kept.dtype == torch.bfloat16 or weight.dim() != 2)
    assert all("adapter" in name or ".norm." in name for name in last["state_dict"])
    assert not output_of(run / "last.ckpt").allclose(output_of(granite), atol=1e-3)
    with pytest.raises(InputError, match=r"frozen weights are in its run's best\.ckpt"):
        speech_da.load(shutil.copy(run / "last.ckpt", tmp_path))

    save = AtomicCheckpointIO.save_checkpoint

    def save_then_crash(self, checkpoint, path, storage_options=None):
        save(self, checkpoint, path, storage_options)
        assert str(path).endswith("best.ckpt")

    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setattr(AtomicCheckpointIO, "save_checkpoint", save_then_crash)
        adapt(granite, tmp_path / "broken", **options)
    assert stored(tmp_path / "broken")["global_step"] == 2
    adapt(granite, tmp_path / "broken", resume=True, **options)
    assert_same_weights(tmp_path / "broken", run)


def test_labels_train_in_the_models_style_however_they_were_typed(granite, own_corpus, tmp_path, monkeypatch):
    manifest, trained_on = own_corpus / "CN/train.jsonl", []
    monkeypatch.setattr("speech_da.inference.Recognizer.transcripts", lambda _, rows: ["A c."] * len(rows))
    monkeypatch.setattr(
        "speech_da.heads.ctc.CTCHead.forward",
        lambda self, encoded, batch, forward=speech_da.heads.CTCHead.forward: (
            trained_on.append(self.vocabulary.decode(batch.targets[0, : batch.target_lengths[0]].tolist())),
            forward(self, encoded, batch),
        )[1],
    )
    for typed in ("a b", "A B"):
        edit_rows(manifest, text=typed)
        adapt(granite, tmp_path / typed.replace("a", "lower"), labelled=[manifest], overrides=QUICK)
    assert trained_on == ["A b."] * 4
    assert {row["text"] for row in read_rows(tmp_path / "A B/labels.jsonl")} == {"A B", "A c."}


def test_a_mask_hides_a_band_in_all_four_of_granites_copies(granite):
    batch = Batch.from_rows([torch.zeros(1)])
    batch.seeds = [3]
    masked = load_network(granite).encoder.masked(
        torch.ones(1, 5, 320), torch.tensor([5]), SpecAugment(2, 20, 0), RowRandom(batch)
    )
    copies = masked[0].view(20, 80)
    assert (copies == copies[0]).all() and 0 < (copies[0] == 0).sum() <= 40


def test_mms_takes_the_language_after_a_colon(tmp_path):
    folder = save_tiny_model(tmp_path / "mms", "wav2vec2-large")
    settings = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "adapter_attn_dim": 4, **SIZES}
    vocabularies = {"eng": TOKENS, "fra": ["<pad>", "<unk>", "|", *"aébc"], "deu": TOKENS}
    for language in ("fra", "eng"):
        config = transformers.Wav2Vec2Config(vocab_size=len(vocabularies[language]), **settings)
        model = transformers.Wav2Vec2ForCTC(config)
        save_file(
            {name: w.data for name, w in model._get_adapters().items()}, folder / f"adapter.{language}.safetensors"
        )
    model.save_pretrained(folder)
    ids = {language: {token: n for n, token in enumerate(tokens)} for language, tokens in vocabularies.items()}
    (folder / "vocab.json").write_text(json.dumps(ids))
    for name in ("tokenizer_config.json", "added_tokens.json"):
        (folder / name).unlink(missing_ok=True)
    transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json"), target_lang="eng").save_pretrained(folder)

    torch.testing.assert_close(output_of(folder), transformers_output(folder, CLIP)[0], atol=1e-4, rtol=0)
    french = transformers.Wav2Vec2ForCTC.from_pretrained(folder, target_lang="fra", ignore_mismatched_sizes=True)
    expected = french(torch.from_numpy((CLIP - CLIP.mean()) / CLIP.std())[None]).logits[0].log_softmax(dim=1)
    torch.testing.assert_close(output_of(f"{folder}:fra"), expected, atol=1e-4, rtol=0)
    assert load_network(f"{folder}:fra").head.vocabulary.symbols == ("", "<unk>", " ", *"aébc")
    export(f"{folder}:fra", tmp_path / "out", "huggingface")
    for language, message in (("fre", "Did you mean fra"), ("deu", r"Add adapter\.deu")):
        with pytest.raises(InputError, match=message):
            load_network(f"{folder}:{language}")


def test_a_fairseq_model_whose_blank_is_its_start_token(tmp_path):
    folder = save_tiny_model(tmp_path)
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *TOKENS[:26]]
    (folder / "vocab.json").write_text(json.dumps({token: n for n, token in enumerate(tokens)}))
    transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json")).save_pretrained(folder)
    for blank in (0, 1):
        weights = load_file(folder / "model.safetensors")
        weights["lm_head.bias"][blank] += 20 * (1 + blank)
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        assert load_network(folder).head.vocabulary.blank == blank


def test_phonemes_are_words_of_their_own(tmp_path):
    folder = save_tiny_model(tmp_path / "model")
    tokens = ["<pad>", "<s>", "</s>", "<unk>", "tʃ", "t", "ʃ", "əʊ", *"abcdefghjklmnopqrsuvwz"]
    (folder / "vocab.json").write_text(json.dumps({token: n for n, token in enumerate(tokens)}))
    (folder / "added_tokens.json").unlink(missing_ok=True)
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "Wav2Vec2PhonemeCTCTokenizer"}')
    vocabulary = load_network(folder).head.vocabulary
    assert vocabulary.encode("tʃ əʊ t ʃ") == [4, 7, 5, 6] and vocabulary.decode([4, 7, 0, 5]) == "tʃ əʊ t"
    export(folder, tmp_path / "out", "huggingface")
    assert load_network(tmp_path / "out").head.vocabulary == vocabulary


def test_byte_level_pieces_spell_what_their_tokenizer_does():
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(["Café au lait, 你好"] * 3, 270, special_tokens=["<blank>"], show_progress=False)
    tokens = [tokenizer.id_to_token(n) for n in range(tokenizer.get_vocab_size())]
    vocabulary = vocabularies.word_pieces(tokenizer.to_str(), tokens, blank=0)
    for text in ("Café au lait, 你好", "Ünï 世界 <3"):
        assert vocabulary.encode(text) == tokenizer.encode(text).ids
        assert vocabulary.decode(vocabulary.encode(text)) == text


@pytest.mark.parametrize("name", ["ibm-granite/granite-speech-5.0-470m-turboctc", "nvidia/parakeet-ctc-0.6b"])
def test_a_real_model_equals_transformers_on_real_speech(name):
    rows = sorted(read_manifest(real_data("speech/sentences") / "CN/dev.jsonl"), key=lambda u: u.duration)[:5:4]
    try:
        model = speech_da.load(name, "cpu", fast=False)
    except InputError as error:
        if not any(words in str(error) for words in ("cannot be opened as a Hugging Face model", " hub")):
            raise
        pytest.skip("the hub refuses this model")
    ((_, _, encoded),) = model.encode(rows)
    texts = model.head.transcripts(encoded)
    del model
    ((_, _, fast),) = speech_da.load(name, "cpu").encode(rows)
    assert (fast.log_probs.exp() - encoded.log_probs.exp())[encoded.valid].abs().sum(dim=1).mean() < 0.02
    for row, (expected, text) in enumerate(transformers_outputs(name, map(read_clip, rows))):
        torch.testing.assert_close(encoded.log_probs[row, : encoded.lengths[row]], expected, atol=5e-3, rtol=0)
        assert texts[row] == text != ""


def test_word_pieces_serve_times_a_language_model_suta_and_long_recordings(cli, granite, tmp_path):
    soundfile.write(clip := tmp_path / "clip.wav", CLIP, 16000, "FLOAT")
    soundfile.write(tmp_path / "long.wav", np.tile(CLIP, 64), 16000)
    words = speech_da.load(granite).words(clip)
    assert " ".join(word.text for word in words) == transformers_output(granite, CLIP)[1]
    assert all(round(word.start / 0.08, 6).is_integer() and word.start < word.end <= 0.7 for word in words)
    long = json.loads(cli("transcribe", granite, tmp_path / "long.wav", "--no-vad", "--format", "json")[1])["words"]
    assert long[0]["start"] < 1 and long[-1]["end"] > 44 and long == sorted(long, key=lambda word: word["start"])
    (tmp_path / "text.txt").write_text("abc cab\n")
    cli("lm", tmp_path / "text.txt", "--out", tmp_path / "lm.arpa")
    # The model's guesses are random, so at any real weight the language model prefers silence.
    for options in (["--suta"], ["--lm", tmp_path / "lm.arpa", "--lm-weight", 0, "--word-bonus", 1]):
        status, out, err = cli("transcribe", granite, clip, *options)
        assert status == 0 and out.strip(), err


def test_whisper_transcribes_with_times_and_is_scored(cli, tmp_path):
    clip = Path(speech_da.__file__).with_name("export") / "speech/sense-and-sensibility-0880.flac"
    seconds, model = soundfile.info(clip).duration, speech_da.load("openai/whisper-tiny")
    words = model.words(clip)
    assert [word.text for word in words[:3]] == ["He", "was", "not"]
    assert all(0 <= a.start <= a.end <= b.start <= seconds and 0 < a.confidence <= 1 for a, b in pairwise(words))
    overall = evaluate(model, [Utterance(str(clip), seconds, text="he was not an ill disposed young man")])["overall"]
    assert overall["wer"] < 0.4 and (overall["ctc_loss"], overall["too_short_for_ctc"]) == (None, 0)
    status, _, err = cli("transcribe", "openai/whisper-tiny", clip, "--suta")
    assert status == 2 and "need a CTC model" in err


def test_whisper_hears_in_halves_what_its_decoder_cannot_hold():
    paths = sorted((Path(speech_da.__file__).with_name("export") / "speech").glob("*.flac"))
    whisper = Whisper("openai/whisper-tiny", torch.device("cpu"), "en")
    whisper.model.config.max_target_positions = 32  # the two clips hold 30 words
    (words,) = whisper.words([np.concatenate([soundfile.read(path, dtype="float32")[0] for path in paths])])
    assert len(words) >= 27 and words[-1].text.startswith("man")
