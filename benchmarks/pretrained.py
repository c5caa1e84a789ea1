"""Scoring and a fine-tuning step on a Hugging Face model, beside plain transformers.

    python benchmarks/pretrained.py MANIFEST [--model NAME] [--seconds 120] [--steps 4] [--json FILE]

Scoring runs from the audio files to WER, with --fast, against `transformers.pipeline` on one clip at a time. The step
trains all but the convolutions on the same batches of about 10 s, against transformers' own loss and AdamW in float32.
The sides take turns, and each counts at its fastest.
"""

import argparse
import json
import random
import time
from collections.abc import Callable
from pathlib import Path

import torch
import transformers

from speech_da.audio.clips import SAMPLE_RATE, read_clip
from speech_da.config import load_recipe
from speech_da.data.dataset import SpeechDataset
from speech_da.data.plan import BatchPlan, Pool
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, read_manifest, seconds, take
from speech_da.models.build import build_augment, load_network
from speech_da.models.finetuning import choose_weights
from speech_da.precision import has_fast_bfloat16
from speech_da.text.scoring import error_rates, score_transcript
from speech_da.training.build import assemble_module

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TURNS = 2


def side_by_side(ours: Callable[[], float], stock: Callable[[], float]) -> dict[str, float]:
    """Each side returns a figure that shows it did the same work."""
    times: dict[str, list[float]] = {"": [], "stock_": []}
    figures = {}
    for _ in range(TURNS):
        for name, work in (("", ours), ("stock_", stock)):
            start = time.perf_counter()
            figures.setdefault(f"{name}figure", work())
            times[name].append(time.perf_counter() - start)
    fastest = {f"{name}seconds": min(taken) for name, taken in times.items()}
    return {"speedup": fastest["stock_seconds"] / fastest["seconds"], **fastest, **figures}


def scoring(name: str, rows: list[Utterance]) -> dict[str, float]:
    """The figure is WER."""
    recognizer = Recognizer.load(name, DEVICE, fast=True)
    pipeline = transformers.pipeline("automatic-speech-recognition", name, device=DEVICE)

    def stock() -> float:
        texts = [pipeline({"raw": read_clip(row), "sampling_rate": SAMPLE_RATE})["text"] for row in rows]
        return error_rates([score_transcript(row.text, text, 0) for row, text in zip(rows, texts, strict=True)])["wer"]

    return side_by_side(lambda: error_rates(recognizer.score(rows))["wer"], stock) | {"audio_seconds": seconds(rows)}


def stepping(name: str, rows: list[Utterance], steps: int) -> dict[str, float]:
    """The figure is the last batch's CTC loss for each label, which the sides' random masks move."""
    recipe, network = (
        load_recipe("adapt/pretrained", ["objectives.self_training.weight=0"]),
        load_network(name, trainable=True),
    )
    network.encoder.augment = build_augment(recipe)
    choose_weights(network.encoder, network.head, "all", 0, front_end=False)
    module = assemble_module(recipe, network, ["target"], None).to(DEVICE).train()
    size = round(recipe.adapt.batch_seconds * len(rows) / seconds(rows))
    plan = BatchPlan([Pool(range(len(rows)), size)], [row.duration for row in rows], 0)
    dataset = SpeechDataset(rows, network.head.vocabulary)
    batches = [dataset[plan.batch(index)].to(DEVICE) for index in range(steps)]

    model = transformers.AutoModelForCTC.from_pretrained(name, ctc_loss_reduction="mean", layerdrop=0.0).to(DEVICE)
    model.train().freeze_feature_encoder()
    torch.nn.init.uniform_(model.base_model.masked_spec_embed)  # some checkpoints lack it
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)

    def ours(batch) -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=has_fast_bfloat16(DEVICE)):
            loss = module.head(module(batch), batch)
        return loss.total / loss.count

    def stock(batch) -> torch.Tensor:
        clips = [row[:length].cpu().numpy() for row, length in zip(batch.inputs, batch.lengths, strict=True)]
        inputs = extractor(clips, sampling_rate=SAMPLE_RATE, padding=True, return_tensors="pt").to(DEVICE)
        is_label = torch.arange(batch.targets.shape[1], device=DEVICE) < batch.target_lengths[:, None]
        return model(**inputs, labels=batch.targets.masked_fill(~is_label, -100)).loss

    def trainer(loss_of: Callable, optimizer: torch.optim.Optimizer) -> Callable[[], float]:
        def run() -> float:
            for batch in batches:
                (loss := loss_of(batch)).backward()
                torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
                optimizer.step()
                optimizer.zero_grad()
            return loss.item()

        return run

    plain = torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], recipe.optimizer.learning_rate)
    audio = sum(int(batch.lengths.sum()) for batch in batches) / SAMPLE_RATE
    return side_by_side(trainer(ours, module.configure_optimizers()), trainer(stock, plain)) | {"audio_seconds": audio}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--seconds", type=float, default=120, help="of audio to score")
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    rows = read_manifest(arguments.manifest)
    results = {
        "device": f"{DEVICE}, {torch.get_num_threads()} threads",
        "bfloat16": has_fast_bfloat16(DEVICE),
        "evaluate": scoring(arguments.model, take(random.Random(0).sample(rows, len(rows)), arguments.seconds)),
        "adapt_step": stepping(arguments.model, rows, arguments.steps),
    }
    print(text := json.dumps(results, indent=2))
    if arguments.json:
        arguments.json.write_text(text + "\n")


if __name__ == "__main__":
    main()
