"""A step that trains adapters, beside the same adapters and batches under transformers and PEFT in float32.

OMP_NUM_THREADS=1 python benchmarks/adapter_step.py MODEL MANIFEST [--steps 2]
"""

import argparse
import copy
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from turns import DEVICE, in_turns

from speech_da.audio.clips import SAMPLE_RATE
from speech_da.batch import Batch
from speech_da.config import load_recipe
from speech_da.data.dataset import SpeechDataset
from speech_da.data.plan import BatchPlan, Pool
from speech_da.manifest import Utterance, read_manifest, seconds
from speech_da.models.build import load_network
from speech_da.models.eight_bit import to_eight_bit
from speech_da.models.finetuning import Adapter, add_adapters, choose_weights
from speech_da.precision import has_fast_bfloat16
from speech_da.training.build import assemble_module

STOCK = "transformers"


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
        raise SystemExit("The step is compared with PEFT. Run `pip install peft`.") from None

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
    figures, losses = in_turns({STOCK: trainer(STOCK, stock, model)} | sides, batches, warm_up)
    for side in figures:
        figures[side]["loss"] = losses[side][-1]
    for side in list(modules)[1:]:
        cosine = torch.cosine_similarity(first_gradients[side], first_gradients["speech-da"], dim=0)
        figures[side]["gradient_cosine"] = float(cosine)
    return {"audio_seconds": sum(int(batch.lengths.sum()) for batch in batches) / SAMPLE_RATE, **figures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--steps", type=int, default=2)
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    print(json.dumps(stepping(arguments.model, read_manifest(arguments.manifest), arguments.steps), indent=2))


if __name__ == "__main__":
    main()
