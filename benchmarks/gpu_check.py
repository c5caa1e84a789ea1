"""Checks a GPU: train, adapt, resume, evaluate and transcribe for each family, against the CPU and stock PyTorch.

    python benchmarks/gpu_check.py [--device NAME] [--family NAME]... [--sizes full|tiny] [--json FILE]

The models have their published sizes and random weights, so nothing is downloaded. With --device cpu they are tiny
unless you say otherwise, which checks this script. The exit status is 1 if any check fails.
"""

import argparse
import copy
import gc
import json
import logging
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jiwer
import numpy as np
import torch
import transformers
from random_models import FAMILIES, save_random_model, write_corpus, write_sound
from torch import Tensor, nn
from train_step import PackedBiLSTM

from speech_da import InputError, checkpoint
from speech_da.adaptation import adapt
from speech_da.audio.clips import SAMPLE_RATE, read_clip
from speech_da.batch import Batch
from speech_da.config import Recipe, load_recipe
from speech_da.data.dataset import SpeechDataset
from speech_da.data.plan import Draw
from speech_da.devices import allow_tf32, batch_scale, choose_device
from speech_da.errors import device_memory_advice, is_out_of_device_memory
from speech_da.evaluation import evaluate
from speech_da.inference import Recognizer
from speech_da.manifest import read_manifest, seconds
from speech_da.models.build import Network, load_network
from speech_da.training import train
from speech_da.training.hardware import quieten_lightning, trainer_hardware

DEEPSPEECH = "deepspeech"
RATE = 1e-4
STEPS, RESUMED_STEPS = 8, 2
RECORDING_SECONDS = 45  # long enough to be heard in windows
GRADIENT_VALUES = 20_000  # of each weight are compared
# The greatest relative differences from the CPU. They come from each format's rounding, and not from a card.
FLOAT32, GRADIENT, REDUCED, FAST, CER = 1e-3, 1e-2, 5e-2, 0.2, 5e-2
REDUCED_TYPES = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


class MismatchError(Exception):
    """A wrong answer, where a traceback would say nothing."""


@dataclass
class Checks:
    """Those of one family. Each returns its figures, or raises."""

    family: str
    device: torch.device
    precision: str
    tiny: bool
    folder: Path

    def __post_init__(self) -> None:
        self.clips = max(2, int(4 * batch_scale(self.device)))  # in a batch
        self.corpus = write_corpus(self.folder / "corpus", max(4, self.clips), 1.2 if self.tiny else 6)
        self.rows = read_manifest(self.corpus / "US/train.jsonl")
        self.model, self.run = self.folder / "model", self.folder / "run"
        # A scaler skips steps until it has found its scale.
        self.steps = 4 * STEPS if self.precision == "16-mixed" else STEPS

    def in_order(self) -> list[Callable[[], dict[str, float]]]:
        """The first makes the model that the others need."""
        first = self.train if self.family == DEEPSPEECH else self.build
        return [first, self.gradient, self.adapt, self.resume, self.evaluate, self.transcribe, self.speed]

    def build(self) -> dict[str, float]:
        save_random_model(self.model, FAMILIES[self.family], self.tiny, self.device)
        return {}

    def train(self) -> dict[str, float]:
        """`accent/paper`, stopped and resumed."""
        sizes = ["model={conv_channels: 24, hidden_size: 16}", "data.workers=0"] if self.tiny else ["data.workers=2"]

        def go(steps: int) -> None:
            recipe = load_recipe("accent/paper", [*sizes, f"data.batch_size={self.clips}", *_settings(steps)])
            train(recipe, self.corpus, self.model, resume=True, device=self.device)

        go(self.steps)
        return self._resumed(self.model, go)

    def gradient(self) -> dict[str, float]:
        """One batch's loss and gradient in float32, and its loss in the device's own precision."""
        network, cpu = load_network(self.model, trainable=True), torch.device("cpu")
        batch = self._batch(network, 2)
        expected, wanted = _loss_and_gradient(network, batch, cpu, "32")
        loss, gradient = _loss_and_gradient(network, batch, self.device, "32")
        figures = {
            "loss": _within("the loss", abs(loss / expected - 1), FLOAT32),
            "gradient": _within("the gradient", _distance(gradient, wanted), GRADIENT),
        }
        if self.precision != "32":
            reduced = _loss_and_gradient(network, batch, self.device, self.precision)[0]
            figures["reduced_loss"] = _within(f"the loss in {self.precision}", abs(reduced / expected - 1), REDUCED)
        return figures

    def adapt(self, steps: int | None = None) -> dict[str, float]:
        settings = ["adapt={vad: false, blend: 0.8}", "objectives.self_training.language_model=none"]
        results = adapt(
            self.model,
            self.run,
            target=[self.corpus / "CN/train.jsonl"],
            source=[self.corpus / "US/train.jsonl"],
            dev=[self.corpus / "CN/dev.jsonl"],
            methods=["self-training+dauto"],
            overrides=[*settings, *["adapt.batch_seconds=2"] * self.tiny, *_settings(steps or self.steps)],
            resume=True,
            device=str(self.device),
        )
        before, after = results["overall"]["baseline"]["ctc_loss"], results["overall"]["ctc_loss"]
        if after is None or after == before:
            raise MismatchError(f"adapting took the dev loss from {before} to {after}")
        return {"change_in_loss": after / before - 1}

    def resume(self) -> dict[str, float]:
        if not (self.run / checkpoint.LAST).exists():
            raise MismatchError("adapting left no run to resume")
        return self._resumed(self.run, self.adapt)

    def evaluate(self) -> dict[str, float]:
        """The starting model, which is there even if adapting failed."""
        rows, network = read_manifest(self.corpus / "CN/test.jsonl"), load_network(self.model)

        def scored(device: str, fast: bool = False) -> tuple[float, list[Tensor]]:
            """A random model is nearly uniform, so its loss hides errors that its centred outputs show."""
            model = Recognizer(network.encoder, network.head, device, fast=fast)
            outputs = torch.cat([encoded.log_probs[encoded.valid].cpu() for _, _, encoded in model.encode(rows)])
            return evaluate(model, rows)["overall"]["ctc_loss"], [outputs - outputs.mean(dim=1, keepdim=True)]

        (expected, wanted), (loss, outputs) = scored("cpu"), scored(str(self.device))
        figures = {
            "loss": _within("the loss", abs(loss / expected - 1), FLOAT32),
            "output": _within("the output", _distance(outputs, wanted), FLOAT32),
        }
        if self.device.type != "cpu":
            fast = scored(str(self.device), fast=True)[1]
            figures["fast_output"] = _within("the output under --fast", _distance(fast, wanted), FAST)
        return figures

    def transcribe(self) -> dict[str, float]:
        """A clip as the CPU hears it. A recording in windows and SUTA would take a CPU too long, so they only run."""
        clip, network = self.corpus / "CN/test1.wav", load_network(self.model)
        expected = Recognizer(network.encoder, network.head, "cpu").transcribe(clip)
        recognizer = Recognizer(network.encoder, network.head, str(self.device), vad=False)
        figures = {"cer": _within("the text", jiwer.cer(expected, recognizer.transcribe(clip)), CER)}
        recognizer.transcribe(write_sound(self.folder / "recording.wav", RECORDING_SECONDS, np.random.default_rng(0)))
        recognizer.suta = True
        recognizer.transcribe(self.corpus / "CN/test0.wav")
        return figures

    def speed(self) -> dict[str, float]:
        """Seconds of audio a second, and peak gigabytes. A step is forward and backward through all weights."""
        figures = {}
        for side, open_side in (("", self._ours), ("stock_", self._stock)):
            _free_memory()
            figures |= {side + name: value for name, value in self._measured(*open_side())}
        return figures

    def _measured(self, model: nn.Module, forward: Callable[[], Tensor]) -> Iterator[tuple[str, float]]:
        for name, backward in (("forward", False), ("step", True)):
            times = []
            if self.device.type == "cuda":
                allow_tf32(self.precision != "32")
                torch.cuda.reset_peak_memory_stats(self.device)
            for _ in range(4):  # the first warms up
                began = time.perf_counter()
                with torch.set_grad_enabled(backward), _autocast(self.device, self.precision):
                    total = forward().mean()
                if backward:
                    total.backward()
                    model.zero_grad()
                (total + 0).item()  # queued last, so it waits for all of the above
                times.append(time.perf_counter() - began)
            yield f"{name}_speed", seconds(self.rows[: self.clips]) / statistics.median(times[1:])
            if self.device.type == "cuda":
                yield f"{name}_gigabytes", torch.cuda.max_memory_allocated(self.device) / 2**30

    def _ours(self, packed: bool = False) -> tuple[nn.Module, Callable[[], Tensor]]:
        network = load_network(self.model, trainable=True)
        model, batch = _joined(network).eval(), self._batch(network, self.clips).to(self.device)
        if packed:  # new layers are in training mode, which cuDNN's backward pass needs
            network.encoder.lstms = nn.ModuleList(map(PackedBiLSTM, network.encoder.lstms))
        return model.to(self.device), lambda: network.head.log_probs(network.encoder(batch))

    def _stock(self) -> tuple[nn.Module, Callable[[], Tensor]]:
        """A packed `nn.LSTM`, or transformers' model. That has its features ready beforehand, and ours are timed."""
        if self.family == DEEPSPEECH:
            return self._ours(packed=True)
        model = transformers.AutoModelForCTC.from_pretrained(self.model, dtype=torch.float32).to(self.device)
        extractor = transformers.AutoFeatureExtractor.from_pretrained(self.model)
        clips = list(map(read_clip, self.rows[: self.clips]))
        inputs = extractor(clips, sampling_rate=SAMPLE_RATE, padding=True, return_tensors="pt").to(self.device)
        return model, lambda: model(**inputs).logits.float().log_softmax(dim=2)

    def _batch(self, network: Network, clips: int) -> Batch:
        return SpeechDataset(self.rows, network.head.vocabulary)[list(map(Draw, range(clips)))]

    def _resumed(self, run: Path, go: Callable[[int], Any]) -> dict[str, float]:
        """A GPU's sums vary from run to run, so this looks for continuity, and not for an unbroken run's weights."""
        before, count = _last_state(run)
        go(self.steps + RESUMED_STEPS)
        after, later_count = _last_state(run)
        if not count < later_count <= count + RESUMED_STEPS:
            raise MismatchError(f"the optimiser had counted {count:g} steps, and then {later_count:g}")
        # AdamW moves a weight by less than twice its rate in a step. Going back to the start would move some further.
        moved = max(float((after[name] - before[name]).abs().max()) for name in before) / RATE
        if not 0 < moved < 2 * RESUMED_STEPS:
            raise MismatchError(f"in {RESUMED_STEPS} steps, a weight moved by {moved:.3g} times the learning rate")
        return {"greatest_move_in_rates": moved}


def _settings(steps: int) -> list[str]:
    return [
        f"trainer={{max_steps: {steps}, validate_every_steps: 100, checkpoint_every_steps: 100}}",
        f"optimizer={{learning_rate: {RATE}, schedule: constant, warmup: 0, weight_decay: 0}}",
        "selection={rule: last, patience: null}",
    ]


def _last_state(run: Path) -> tuple[dict[str, Tensor], float]:
    """The network's weights, copied so that the file can be replaced, and the optimiser's count of steps."""
    stored = checkpoint.read_checkpoint(run / checkpoint.LAST)
    weights = {name: value for name, value in stored["state_dict"].items() if not name.startswith("objectives.")}
    counts = [float(state["step"]) for state in stored["optimizer_states"][0]["state"].values()]
    return copy.deepcopy({name: w for name, w in weights.items() if w.is_floating_point()}), max(counts, default=0)


def _joined(network: Network) -> nn.Module:
    return nn.ModuleList([network.encoder, network.head])


def _autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, REDUCED_TYPES.get(precision), enabled=precision in REDUCED_TYPES)


def _loss_and_gradient(
    network: Network, batch: Batch, device: torch.device, precision: str
) -> tuple[float, list[Tensor]]:
    model, batch = _joined(network).to(choose_device(device)).eval(), batch.to(device)
    with _autocast(device, precision):
        encoded = network.encoder(batch)
        encoded.log_probs = network.head.log_probs(encoded)
        loss = network.head(encoded, batch)
    (mean := loss.total / loss.count).backward()
    gradient = [
        weight.grad.flatten()[:GRADIENT_VALUES].cpu().clone()
        for weight in model.parameters()
        if weight.grad is not None
    ]
    model.zero_grad()
    return mean.item(), gradient


def _distance(found: list[Tensor], expected: list[Tensor]) -> float:
    differences = [(ours - theirs).norm() for ours, theirs in zip(found, expected, strict=True)]
    return float(torch.stack(differences).norm() / nn.utils.get_total_norm(expected))


def _within(what: str, difference: float, limit: float) -> float:
    if not difference <= limit:
        raise MismatchError(f"{what} differs from the CPU's by {difference:.2g}, and the limit is {limit:g}")
    return difference


def _free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def check_family(checks: Checks) -> Iterator[dict[str, Any]]:
    """A row for each check. One that fails does not stop the others, unless there is no model."""
    for check in checks.in_order():
        row, began = {"family": checks.family, "check": check.__name__, "error": None}, time.perf_counter()
        try:
            row["figures"] = check()
        except (MismatchError, InputError) as error:
            row["error"] = str(error)
        except Exception as error:
            if is_out_of_device_memory(error):
                row["error"] = device_memory_advice("gpu-check")
            else:
                traceback.print_exc()
                row["error"] = f"{type(error).__name__}: {error}".partition("\n")[0]
        _free_memory()
        yield row | {"seconds": time.perf_counter() - began}
        if row["error"] and check.__name__ in ("train", "build"):
            return


def describe(row: dict[str, Any]) -> str:
    figures = row.get("figures", {})
    details = row["error"] or ", ".join(
        f"{name.replace('_', ' ')} {value:.3g}"
        + (f" (stock {figures[f'stock_{name}']:.3g})" if f"stock_{name}" in figures else "")
        for name, value in figures.items()
        if not name.startswith("stock_")
    )
    verdict = "FAILED" if row["error"] else "ok"
    return f"{row['family']:<18} {row['check']:<10} {verdict:<6} {row['seconds']:4.0f} s  {details}"


def main() -> int:
    names = [DEEPSPEECH, *FAMILIES]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps")
    parser.add_argument("--family", action="append", choices=names, help="by default, all")
    parser.add_argument("--sizes", choices=["full", "tiny"], help="by default full, or tiny on the CPU")
    parser.add_argument("--json", type=argparse.FileType("x"), metavar="FILE", help="a new file, for every figure")
    arguments = parser.parse_args()
    try:
        device = choose_device(arguments.device)
    except InputError as error:
        parser.error(str(error))
    if device.type == "cpu" and arguments.device.lower() == "auto":
        parser.error("no GPU works here. To check only this script, pass --device cpu.")
    quieten_lightning()
    logging.getLogger("speech_da").setLevel(logging.ERROR)  # random models draw warnings
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    sizes = arguments.sizes or ("tiny" if device.type == "cpu" else "full")
    precision = trainer_hardware(Recipe(), 1, device)["precision"]
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()
    print(f"{name}, torch {torch.__version__}, precision {precision}, {sizes} sizes", flush=True)
    rows, began = [], time.perf_counter()
    for family in arguments.family or names:
        with tempfile.TemporaryDirectory() as folder:
            for row in check_family(Checks(family, device, precision, sizes == "tiny", Path(folder))):
                print(describe(row), flush=True)
                rows.append(row)
    failed = sum(bool(row["error"]) for row in rows)
    print(
        f"{len(rows) - failed} checks passed and {failed} failed, in {(time.perf_counter() - began) / 60:.1f} minutes."
    )
    if arguments.json:
        with arguments.json as file:
            json.dump(
                {"device": name, "torch": torch.__version__, "precision": precision, "sizes": sizes, "checks": rows},
                file,
                indent=2,
            )
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
