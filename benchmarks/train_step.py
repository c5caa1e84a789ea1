"""A whole DAuto training step, beside the same model and losses on a packed `nn.LSTM`.

    python benchmarks/train_step.py [--json FILE] [--data CORPUS] [--steps 16] [--profile] [--set KEY=VALUE]

It trains `accent/dauto` on a CPU and `accent/paper` on a GPU, through Lightning, on batches that are already in memory.
The sides take turns on the same batches from the same weights, and the baseline has its fastest precision. Without
--data or $SPEECH_DA_DATA, the clips are noise, with lengths like those of the `passage` corpus.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from speech_da.batch import Batch
from speech_da.config import Recipe, load_recipe
from speech_da.data import SpeechDataModule
from speech_da.kernels.bilstm import BiLSTM
from speech_da.manifest import Utterance, write_manifest
from speech_da.training import build_data, build_module
from speech_da.training.fit import ENDLESS
from speech_da.training.hardware import quieten_lightning, trainer_hardware

TURNS = 2  # of each side; a batch counts at its fastest


class PackedBiLSTM(nn.Module):
    """The layer as deepspeech.pytorch has it, with the weights of one of ours."""

    def __init__(self, ours: BiLSTM) -> None:
        super().__init__()
        one_way = ours.left_to_right
        self.lstm = nn.LSTM(one_way.input_size, one_way.hidden_size, batch_first=True, bidirectional=True)
        backwards = {f"{name}_reverse": value for name, value in ours.right_to_left.state_dict().items()}
        self.lstm.load_state_dict(one_way.state_dict() | backwards)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(inputs, lengths.cpu(), batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], batch_first=True, total_length=inputs.shape[1])[0]


class Stopwatch(Callback):
    def __init__(self) -> None:
        self.seconds: list[float] = []
        self.losses: list[float] = []

    def on_train_batch_start(self, *_: Any) -> None:
        self._start = time.perf_counter()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.losses.append(float(trainer.callback_metrics["train/loss"]))  # which waits for a GPU
        self.seconds.append(time.perf_counter() - self._start)


def run(recipe: Recipe, data: SpeechDataModule, batches: list[Batch], stock: bool, precision: str) -> Stopwatch:
    module, watch = build_module(recipe, data), Stopwatch()
    if stock:
        module.encoder.lstms = nn.ModuleList(map(PackedBiLSTM, module.encoder.lstms))
    Trainer(
        **{**trainer_hardware(recipe, 1), "precision": precision},
        max_steps=len(batches),
        gradient_clip_val=recipe.trainer.clip_norm,
        callbacks=[watch],
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    ).fit(module, torch.utils.data.DataLoader(batches, batch_size=None))  # type: ignore[arg-type]
    return watch


def write_noise_corpus(folder: Path) -> Path:
    random = np.random.default_rng(0)
    soundfile.write(folder / "noise.wav", random.normal(0, 0.1, 160_000), 16_000)
    for accent in ("US", "CN"):
        lengths = random.lognormal(np.log(2.0), 0.35, 600).clip(0.8, 9).round(2).tolist()
        clips = [Utterance("../noise.wav", seconds, text="ask her " * int(1.5 * seconds)) for seconds in lengths]
        write_manifest(folder / accent / "train.jsonl", clips)
    return folder


def measure(corpus: Path, steps: int, profile: bool, overrides: list[str]) -> dict[str, Any]:
    on_gpu = torch.cuda.is_available()
    name = "accent/paper" if on_gpu else "accent/dauto"
    recipe = load_recipe(name, ["objectives.start=0", "data.workers=0", *overrides])
    data = build_data(recipe, corpus, ENDLESS)
    batches = list(islice(data.train_dataloader(), steps))
    own = trainer_hardware(recipe, 1)["precision"]
    sides = [(False, own), *((True, precision) for precision in dict.fromkeys(["32", own]))]
    turns = [{side: run(recipe, data, batches, *side) for side in sides} for _ in range(TURNS)]
    seconds = {side: statistics.fmean(np.min([turn[side].seconds for turn in turns], axis=0)) for side in sides}
    stock = min(sides[1:], key=seconds.__getitem__)
    if profile:
        with torch.profiler.profile() as profiler:
            run(recipe, data, batches[:4], *sides[0])
        print(profiler.key_averages().table(sort_by=f"self_{'device' if on_gpu else 'cpu'}_time_total", row_limit=16))
    audio = statistics.fmean(int(batch.lengths.sum()) for batch in batches) / 16_000
    return {
        "speedup": seconds[stock] / seconds[sides[0]],
        "device": torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads",
        "precision": own,
        "stock_precision": stock[1],
        "step_seconds": seconds[sides[0]],
        "stock_step_seconds": seconds[stock],
        "audio_seconds_a_step": audio,
        "padding": 1 - 16_000 * audio / statistics.fmean(batch.inputs.numel() for batch in batches),
        "last_loss": turns[0][sides[0]].losses[-1],
        "stock_last_loss": turns[0][stock].losses[-1],
    }


def main() -> None:
    passage = Path(os.environ.get("SPEECH_DA_DATA", "absent")) / "speech" / "passage"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=passage if passage.is_dir() else None)
    parser.add_argument("--steps", type=int, default=16, help="16 take one batch from each bucket of lengths")
    parser.add_argument("--profile", action="store_true", help="list the operations that take longest")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    quieten_lightning()
    with tempfile.TemporaryDirectory() as folder:
        corpus = arguments.data or write_noise_corpus(Path(folder))
        results = measure(corpus, arguments.steps, arguments.profile, arguments.set)
    print(text := json.dumps({**results, "clips": "real" if arguments.data else "noise"}, indent=2))
    if arguments.json:
        arguments.json.write_text(text + "\n")


if __name__ == "__main__":
    main()
