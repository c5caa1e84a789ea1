"""Choosing a device, sharing cards among processes, and what differs from one system to the next."""

import errno
import logging
import pickle
import random
from itertools import islice
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import pytest
import torch
from pretrained_support import save_tiny_model
from simulated_gpu import simulated_gpu
from support import edit_rows, tiny_recipe, train_arguments
from torch.utils.data import DataLoader

from speech_da import InputError
from speech_da.batch import Batch
from speech_da.comparison import run as comparison
from speech_da.comparison.workers import slots
from speech_da.data import SpeechDataModule
from speech_da.data.dataset import SpeechDataset, frames_needed
from speech_da.data.disk_cache import read_through_cache
from speech_da.data.plan import Draw
from speech_da.devices import choose_device
from speech_da.errors import is_out_of_device_memory
from speech_da.inference import Recognizer
from speech_da.manifest import read_manifest, read_split
from speech_da.models import DeepSpeech2, pretrained
from speech_da.models.build import load_network
from speech_da.text import Vocabulary
from speech_da.training.hardware import own_device, trainer_hardware, world_size

AUTO = tiny_recipe("trainer={accelerator: auto, precision: auto}")
FAULTS = {
    "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might": "docs/gpu.md",
    "The NVIDIA driver on your system is too old (found version 11040). Please update your": "11040\\). docs/gpu.md",
    "CUDA error: out of memory": "Close the programs",
}


@pytest.fixture(scope="module")
def wav2vec2(tmp_path_factory):
    return load_network(save_tiny_model(tmp_path_factory.mktemp("wav2vec2")))


@pytest.mark.parametrize(("words", "remedy"), FAULTS.items())
def test_a_card_that_is_counted_and_does_not_work(words, remedy, caplog):
    with simulated_gpu(error=RuntimeError(words)), caplog.at_level(logging.WARNING):
        assert choose_device() == choose_device("Auto") == own_device(trainer_hardware(AUTO, 1)) == torch.device("cpu")
        for refused in (lambda: choose_device("cuda"), lambda: trainer_hardware(AUTO, 2)):
            with pytest.raises(InputError, match=f"cannot be used: .*{remedy}.*--device cpu"):
                refused()
    (warning,) = caplog.messages
    assert warning.startswith("Running on the CPU") and words[:20] in warning and "\n" not in warning


def test_a_device_that_is_not_there_is_refused_and_no_card_is_no_warning(caplog):
    with simulated_gpu(cards=0):
        assert choose_device() == choose_device(" CPU ") == torch.device("cpu") and not caplog.messages
        for name, message in [("cuda", "no card was found"), ("mps", "Apple"), ("gpu", "cuda:N"), ("cuda:256", ":N")]:
            with pytest.raises(InputError, match=message):
                choose_device(name)
    with simulated_gpu(), pytest.raises(InputError, match="the last card is cuda:1"):
        choose_device("cuda:2")
    with simulated_gpu("mps"), pytest.raises(InputError, match="build of PyTorch has no CUDA"):
        choose_device("cuda")


def test_each_rank_knows_its_card_before_the_trainer_starts(monkeypatch):
    with simulated_gpu(cards=3):
        alone = trainer_hardware(tiny_recipe(), None, "cuda:2")  # the recipe says cpu
        assert (alone["devices"], world_size(alone), str(own_device(alone))) == ([2], 1, "cuda:2")
        for rank in range(3):
            monkeypatch.setenv("LOCAL_RANK", str(rank))
            assert own_device(trainer_hardware(AUTO, 3)) == torch.device("cuda", rank)
        for devices, device, message in [(4, None, "4 asked for, 3 found"), (2, "cuda:1", "CUDA_VISIBLE_DEVICES")]:
            with pytest.raises(InputError, match=message):
                trainer_hardware(AUTO, devices, device)
    with simulated_gpu("mps"):
        assert [trainer_hardware(AUTO, devices)["accelerator"] for devices in (1, 2)] == ["mps", "cpu"]


@pytest.mark.parametrize(
    ("gpu", "best"),
    [({"capability": (8, 0)}, "bf16-mixed"), ({"capability": (7, 0)}, "16-mixed"), ({"kind": "mps"}, "32")],
)
def test_precision_follows_the_device(gpu, best):
    with simulated_gpu(**gpu):
        assert trainer_hardware(AUTO, 1)["precision"] == best
        if best != "bf16-mixed":
            with pytest.raises(InputError, match="cannot run"):
                trainer_hardware(AUTO.replace({"trainer.precision": "bf16-mixed"}), 1)


def test_a_comparison_uses_every_card_or_the_one_named(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")

    def workers(asked, devices=None):
        found = slots(comparison._device(AUTO, devices, asked), devices, 9)
        return [(slot.device, slot.card) for slot in found]

    with simulated_gpu():
        assert (workers(None), workers("cuda:1")) == ([("cuda", "3"), ("cuda", "5")], [("cuda", "5")])
        assert workers("cpu", 2) == [("cpu", None)] * 2
        with pytest.raises(InputError, match="3 asked for, 2 found"):
            workers(None, 3)
    with simulated_gpu("mps"):
        assert (workers(None, 1), workers("mps")) == ([("cpu", None)], [("mps", None)])


def test_batches_follow_the_cards_memory(wav2vec2, corpus, monkeypatch):
    monkeypatch.setattr("speech_da.inference.recognizer.SCORING_SECONDS", 1)
    monkeypatch.setattr(pretrained, "_GROUP_FRAMES", 50)
    monkeypatch.setattr(pretrained, "_RECOMPUTE_OVER_FRAMES", 100)
    clips, encoder, groups, found = read_manifest(corpus / "US/dev.jsonl"), wav2vec2.encoder, [], {}
    with encoder.blocks()[0].register_forward_pre_hook(lambda _, inputs: groups.append(len(inputs[0]))):
        for gigabytes in (4, 80):
            with simulated_gpu(gigabytes=gigabytes):
                batches = len(list(Recognizer(encoder, wav2vec2.head).encode(clips)))
                groups.clear()
                encoder.train()(Batch.from_rows([torch.randn(8000)] * 4).to("cuda")).hidden.sum().backward()
                found[gigabytes] = batches, list(groups)
                encoder.cpu(), wav2vec2.head.cpu()
    assert found == {4: (5, [1] * 8), 80: (1, [4])}  # the small card computes each clip again for the backward pass


def test_a_full_card_gives_a_remedy(cli, corpus, tmp_path, monkeypatch):
    def fill(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    monkeypatch.setattr(DeepSpeech2, "forward", fill)
    status, _, err = cli(*train_arguments(corpus, tmp_path))
    assert status == 2 and "lower data.batch_size and raise trainer.accumulate" in err and "Traceback" not in err
    full = ["MPS backend out of memory (MPS allocated: 8 GB)", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling"]
    assert [is_out_of_device_memory(RuntimeError(words)) for words in [*full, "size mismatch"]] == [True, True, False]


def test_evaluate_reports_mistakes_before_it_loads_a_model(cli, trained, own_corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(Recognizer, "load", None)
    good, absent = own_corpus / "US/dev.jsonl", tmp_path / "absent"
    edit_rows(own_corpus / "CN/dev.jsonl", audio_filepath="gone.wav")
    edit_rows(own_corpus / "IN/dev.jsonl", text=None)
    for arguments, message in [
        *(([good, option, absent], "absent") for option in ("--lm", "--hot-words", "--baseline")),
        ([good, absent], "absent: no such file"),
        ([own_corpus / "CN/dev.jsonl"], "gone.wav"),
        ([own_corpus / "IN/dev.jsonl"], "scoring"),
        ([good, "--json", good / "results.json"], "is a file, not a folder"),
        ([good, "--device", "gpu"], "is no device"),
    ]:
        status, _, err = cli("evaluate", trained, *arguments)
        assert status == 2 and message in err, err

    def refuse(**_):  # permissions do not stop an administrator
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    assert "cannot write in" in cli("evaluate", trained, good, "--report", absent / "report.html")[2]


def test_spawned_workers_get_no_model_and_load_the_same_batches(wav2vec2, corpus):
    rows, encoder, vocabulary = read_split(corpus, ["US"], "train"), wav2vec2.encoder, wav2vec2.head.vocabulary
    options = {"vocabulary": vocabulary, "speeds": (0.9, 1.1), "output_frames": encoder.output_frames}
    data = SpeechDataModule(rows, dev=rows, batch_size=2, **options)
    loader = data.train_dataloader()
    for dataset in (loader.dataset, data.val_dataloader().dataset):
        assert b"speech_da.models" not in bytes(ForkingPickler.dumps(dataset, pickle.HIGHEST_PROTOCOL))
    draws = list(islice(loader.sampler, 2))
    spawned = DataLoader(loader.dataset, None, sampler=draws, num_workers=1, multiprocessing_context="spawn")
    assert [batch.inputs.tolist() for batch in spawned] == [batch.inputs.tolist() for batch in islice(loader, 2)]


def test_a_clip_is_sped_up_exactly_when_its_text_still_fits(corpus):
    clips, vocabulary, outcomes = read_manifest(corpus / "US/dev.jsonl"), Vocabulary(), set()
    for hop in random.Random(0).sample(range(600, 1600), 20):
        dataset = SpeechDataset(clips, vocabulary, speeds=[1.25], output_frames=lambda n, hop=hop: n // hop)
        for row, clip in enumerate(clips):
            samples = round(clip.duration * 16000)
            outcomes.add(fits := samples * 4 // 5 // hop >= frames_needed(vocabulary.encode(clip.text)))
            assert dataset[[Draw(row, 0)]].lengths[0] == (samples * 4 // 5 if fits else samples)
    assert outcomes == {True, False}


def test_a_cached_clip_that_another_worker_holds_open_is_no_error(corpus, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    clip = read_manifest(corpus / "US/dev.jsonl")[0]
    monkeypatch.setattr(Path, "replace", refuse)
    assert len(read_through_cache(clip, tmp_path)) == round(clip.duration * 16000) and not list(tmp_path.glob("*/*"))
