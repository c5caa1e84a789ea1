"""Transcribing and an adapter training step on a Hugging Face model, beside transformers and other runtimes.

    python benchmarks/pretrained.py MANIFEST [--model NAME] [--seconds 60] [--steps 2] [--only PART] [--json FILE]

`transcribe` runs from audio files to text: speech-da with and without --fast, transformers' pipeline in float32, and
sherpa-onnx and onnx-asr on `export --format sherpa-onnx --int8`. `step` trains the same adapters on the same batches
with speech-da, and with transformers and PEFT in float32, so it needs `pip install peft`.

The sides take turns every few seconds, so that a busy machine slows them alike. On one CPU thread (OMP_NUM_THREADS=1)
the time is processor time, and otherwise it is wall time.
"""

import argparse
import copy
import json
import random
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from speech_da.audio.clips import SAMPLE_RATE, read_clip
from speech_da.batch import Batch
from speech_da.config import load_recipe
from speech_da.data.dataset import SpeechDataset
from speech_da.data.plan import BatchPlan, Pool
from speech_da.devices import choose_device
from speech_da.export import export
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, read_manifest, seconds, take
from speech_da.models.build import load_network
from speech_da.models.eight_bit import to_eight_bit
from speech_da.models.finetuning import Adapter, add_adapters, choose_weights
from speech_da.precision import has_fast_bfloat16
from speech_da.text.scoring import error_rates, score_transcript
from speech_da.training.build import assemble_module

DEVICE, THREADS = choose_device().type, torch.get_num_threads()
clock = time.process_time if (DEVICE, THREADS) == ("cpu", 1) else time.perf_counter
CLIPS_A_TURN = 8
STOCK = "transformers"

Transcriber = Callable[[Sequence[Utterance]], list[str]]


def in_turns(sides: Mapping[str, Callable], turns: Sequence[Any], warm_up: Any) -> tuple[dict, dict]:
    """Each side's time and speedup, and what it returned at each turn."""
    taken, outputs = dict.fromkeys(sides, 0.0), {name: [] for name in sides}
    for work in sides.values():
        work(warm_up)
    for turn in turns:
        for name, work in sides.items():
            start = clock()
            outputs[name].append(work(turn))
            taken[name] += clock() - start
    return {name: {"seconds": own, "speedup": taken[STOCK] / own} for name, own in taken.items()}, outputs


def other_runtimes(folder: Path) -> dict[str, Transcriber]:
    """Each takes one clip at a time."""
    import onnx_asr
    import onnxruntime
    import sherpa_onnx

    is_nemo, kinds = (folder / "vocab.txt").exists(), sherpa_onnx.OfflineRecognizer
    opening = kinds.from_nemo_ctc if is_nemo else kinds.from_omnilingual_asr_ctc
    sherpa = opening(str(folder / "model.onnx"), str(folder / "tokens.txt"), num_threads=THREADS)

    def by_sherpa(row: Utterance) -> str:
        (stream := sherpa.create_stream()).accept_waveform(SAMPLE_RATE, read_clip(row))
        sherpa.decode_stream(stream)
        return stream.result.text

    sides: dict[str, Transcriber] = {"sherpa-onnx": lambda rows: list(map(by_sherpa, rows))}
    if is_nemo:
        (options := onnxruntime.SessionOptions()).intra_op_num_threads = THREADS
        model = onnx_asr.load_model("nemo-conformer-ctc", folder, sess_options=options)
        sides["onnx-asr"] = lambda rows: [model.recognize(read_clip(row)) for row in rows]
    return sides


def transcribing(name: str, rows: list[Utterance], exported: Path) -> dict[str, Any]:
    sides = {"speech-da --fast": Recognizer.load(name, DEVICE, fast=True).transcripts, **other_runtimes(exported)}
    plain = Recognizer.load(name, DEVICE)
    pipeline = transformers.pipeline("automatic-speech-recognition", name, device=DEVICE, dtype=torch.float32)
    share_weights(plain.encoder.backbone, pipeline.model)
    sides["speech-da"] = plain.transcripts
    sides[STOCK] = lambda turn: [pipeline(read_clip(row))["text"] for row in turn]
    rows = sorted(rows, key=lambda row: row.duration)
    turns = [rows[start : start + CLIPS_A_TURN] for start in range(0, len(rows), CLIPS_A_TURN)]
    figures, outputs = in_turns(sides, turns, rows[:1])
    for side, texts in outputs.items():
        heard = zip(rows, (text for turn in texts for text in turn), strict=True)
        figures[side]["wer"] = error_rates([score_transcript(row.text, text, 0) for row, text in heard])["wer"]
    return {"audio_seconds": seconds(rows), **figures}


def share_weights(backbone: torch.nn.Module, model: Any) -> torch.nn.Module:
    """Spares a copy in memory. Returns transformers' own backbone."""
    stock = model.encoder if hasattr(model, "ctc_head") else model.base_model
    stock.load_state_dict(backbone.state_dict(), strict=False, assign=True)
    model.tie_weights()
    return stock


def stepping(name: str, rows: list[Utterance], steps: int) -> dict[str, Any]:
    """No side masks or drops anything, so `loss`, the last batch's for each label, shows that they do the same work."""
    try:
        import peft
    except ImportError:
        raise SystemExit("The step is compared with PEFT. Run `pip install peft`, or pass --only transcribe.") from None

    network = load_network(name, trainable=True)
    recipe = load_recipe("adapt/pretrained", ["objectives.self_training.weight=0", "adapt.batch_seconds=16"])
    model = transformers.AutoModelForCTC.from_pretrained(name, dtype=torch.float32, ctc_loss_reduction="sum")
    backbone, rank = share_weights(network.encoder.backbone, model), recipe.adapt.adapter_rank
    adapted = set(network.encoder.adapter_sites())
    sites = [site for site, layer in network.encoder.backbone.named_modules() if layer in adapted]
    model.requires_grad_(False)
    peft.inject_adapter_in_model(peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=sites), backbone)
    model.to(DEVICE).eval()
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)

    add_adapters(network.encoder, rank)
    choose_weights(network.encoder, network.head, "adapters", 0, front_end=False)
    for site in sites:
        adapter: Adapter = network.encoder.backbone.get_submodule(site).adapter
        backbone.get_submodule(site).lora_A["default"].load_state_dict(adapter.down.state_dict())
    modules = {"speech-da": assemble_module(recipe, network, ["target"], None).to(DEVICE).train()}
    frozen = {id(weight): weight for weight in modules["speech-da"].parameters() if not weight.requires_grad}
    if to_eight_bit((twin := copy.deepcopy(modules["speech-da"], frozen)).encoder, training=True):
        modules["speech-da, frozen layers in 8 bits"] = twin

    size = round(recipe.adapt.batch_seconds * len(rows) / seconds(rows))
    plan = BatchPlan([Pool(range(len(rows)), size)], [row.duration for row in rows], 0)
    dataset = SpeechDataset(rows, network.head.vocabulary)
    warm_up, *batches = (dataset[plan.batch(index)].to(DEVICE) for index in range(steps + 1))

    def ours(module: Any, batch: Batch) -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=has_fast_bfloat16(DEVICE)):
            loss = module.head(module(batch), batch)
        return loss.total / loss.count

    def stock(batch: Batch) -> torch.Tensor:
        clips = [row[:length].cpu().numpy() for row, length in zip(batch.inputs, batch.lengths, strict=True)]
        inputs = extractor(clips, sampling_rate=SAMPLE_RATE, padding=True, return_tensors="pt").to(DEVICE)
        is_label = torch.arange(batch.targets.shape[1], device=DEVICE) < batch.target_lengths[:, None]
        padding = model.config.pad_token_id if hasattr(model, "ctc_head") else -100
        return model(**inputs, labels=batch.targets.masked_fill(~is_label, padding)).loss / is_label.sum()

    first_gradients = {}

    def trainer(side: str, loss_of: Callable, learner: torch.nn.Module) -> Callable[[Batch], float]:
        weights = [weight for weight in learner.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(weights, recipe.optimizer.learning_rate, weight_decay=0)

        def step(batch: Batch) -> float:
            (loss := loss_of(batch)).backward()
            if side not in first_gradients:
                first_gradients[side] = torch.cat([weight.grad.flatten() for weight in weights]).double()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            optimizer.zero_grad()
            return loss.item()

        return step

    sides = {side: trainer(side, partial(ours, module), module) for side, module in modules.items()}
    figures, losses = in_turns(sides | {STOCK: trainer(STOCK, stock, model)}, batches, warm_up)
    for side in figures:
        figures[side]["loss"] = losses[side][-1]
    for side in list(modules)[1:]:
        cosine = torch.cosine_similarity(first_gradients[side], first_gradients["speech-da"], dim=0)
        figures[side]["gradient_cosine"] = float(cosine)
    return {"audio_seconds": sum(int(batch.lengths.sum()) for batch in batches) / SAMPLE_RATE, **figures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--seconds", type=float, default=60, help="of audio to transcribe")
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--only", choices=["transcribe", "step"])
    parser.add_argument("--exported", type=Path, help="the model's sherpa-onnx export, if there is one already")
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    rows, name = read_manifest(arguments.manifest), arguments.model
    results: dict[str, Any] = {"device": f"{DEVICE}, {THREADS} threads", "bfloat16": has_fast_bfloat16(DEVICE)}
    if arguments.only != "transcribe":
        results["step"] = stepping(name, rows, arguments.steps)
    if arguments.only != "step":
        with tempfile.TemporaryDirectory() as scratch:
            if not arguments.exported:
                export(name, scratch, "sherpa-onnx", int8=True)
            sample = take(random.Random(0).sample(rows, len(rows)), arguments.seconds)
            results["transcribe"] = transcribing(name, sample, arguments.exported or Path(scratch))
    print(text := json.dumps(results, indent=2))
    if arguments.json:
        arguments.json.write_text(text + "\n")


if __name__ == "__main__":
    main()
