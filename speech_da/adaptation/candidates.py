"""Measures checkpoints against the starting model, which is a candidate too, and holds the one that is kept."""

import logging
import random
from collections.abc import Mapping, Sequence
from typing import Any, cast

from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from speech_da.adaptation import evidence
from speech_da.adaptation.evidence import Evidence
from speech_da.adaptation.label import Labelled
from speech_da.adaptation.plan import Plan
from speech_da.adaptation.rounds import Lessons
from speech_da.adaptation.start import learning_weights, listening
from speech_da.adaptation.store import Label, LabelStore, model_at
from speech_da.adaptation.verdict import Verdict
from speech_da.manifest import Utterance, take
from speech_da.models.build import Network
from speech_da.text.scoring import Score, error_rates
from speech_da.training.distributed import shared_out
from speech_da.training.module import AdaptationModule

log = logging.getLogger(__name__)

Weights = dict[str, Tensor]
_IDLE_ROUNDS = 2  # in a row end self-training, unless `selection.patience` is set: one alone is often chance
_STEADY = 0.04  # audio alone gained nothing at 0.7% and 2.1%, and a quarter at 7.6%
_LITTLE_TO_GIVE = (
    "Audio alone has little to give: the model is sure of this speech, and only %.1f%% of its words change when it is "
    "slowed. Typed-up transcripts (--labelled) and documents (--text) give more. Ctrl-C stops the run."
)


class Candidates(Callback):
    """`history` holds the figures of each checkpoint by step, from step 0. It is made while `network` is the start.

    A checkpoint is measured and kept as it would ship: moved back towards the start by `adapt.blend` (Wortsman et al.
    2022). `weights` are those that learn, and `lessons` what self-training had been taught by then.
    """

    def __init__(self, plan: Plan, labelled: Labelled, network: Network, store: LabelStore, taught: Lessons) -> None:
        self._plan, self._network, self._store, self._taught = plan, network, store, taught
        self._clips, self._search = labelled.clips, labelled.search
        self._verdict = Verdict.of(plan.recipe, bool(plan.request.dev))
        self._start = _copied(learning_weights(network)) if plan.recipe.adapt.blend != 1 else {}
        self._start_evidence: list[Evidence] = []
        self._dev_scores: list[Score] = []
        self.history: dict[int, dict[str, Any]] = {}
        self.step, self.weights, self.lessons = 0, Weights(), Lessons()

    def state_dict(self) -> dict[str, Any]:
        kept = {"step": self.step, "weights": self.weights, "lessons": self.lessons, "taught": self._taught}
        return {"history": self.history, "start": list(map(tuple, self._start_evidence)), **kept}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "weights" in state:  # an earlier release's figures are measured again
            self.history, self._start_evidence = state["history"], [Evidence(*clip) for clip in state["start"]]
            self.step, self.weights, self.lessons = state["step"], state["weights"], state["lessons"]
            self._taught |= state["taught"]

    def offer(self, step: int, trained: Mapping[str, Tensor] | None = None) -> None:
        """Measures the network as it stands, or with the weights of a stored checkpoint."""
        live = learning_weights(self._network)
        as_it_stood = _copied(live) if trained or self._start else {}
        for name, weight in live.items() if as_it_stood else ():
            weight.copy_(self._blended(name, (trained or as_it_stood)[name].cpu()))
        figures = self.history[step] = {"step": step, **self._measure(step)}
        if step:
            figures["objection"] = self._verdict.objection(self.history[0], figures)
            if not figures["objection"] and self._verdict.rank(figures) < self._verdict.rank(self.history[self.step]):
                self.step, self.weights, self.lessons = step, _copied(live), dict(self._taught)
        for name, values in as_it_stood.items():
            live[name].copy_(values)
        if not step and not self._clips.labelled and figures.get("instability", 1) < _STEADY:
            log.warning(_LITTLE_TO_GIVE, 100 * figures["instability"])
        shown = {"wer": "dev WER", "drift": "characters changed", "source_wer": "source WER"}
        line = ", ".join(f"{name} {figures[key]:.1%}" for key, name in shown.items() if key in figures)
        rejection = f". It is rejected, since {figures['objection']}." if figures.get("objection") else ""
        if step or figures.keys() & {"wer", "source_wer"}:
            log.info("Step %d of %d: %s%s", step, self._plan.recipe.trainer.max_steps, line, rejection)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.global_step:
            self._log(trainer)

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        step, recipe = trainer.global_step, self._plan.recipe
        is_due = trainer.should_stop or step == trainer.max_steps or step % recipe.trainer.validate_every_steps == 0
        if not is_due or (batch_idx + 1) % trainer.accumulate_grad_batches:
            return
        self.offer(step)
        self._log(trainer)
        module = cast(AdaptationModule, module)
        patience = recipe.selection.patience or (_IDLE_ROUNDS if recipe.objectives.self_training.weight else None)
        if step < trainer.max_steps and sum(other > self.step for other in self.history) == patience:
            module.about.stopped_early = True
        trainer.should_stop |= step == trainer.max_steps or bool(module.about.stopped_early)
        module.dev_scores = {"dev": self._dev_scores} if self._dev_scores else {}
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            callback.on_validation_end(trainer, module)

    def _blended(self, name: str, trained: Tensor) -> Tensor:
        # A new adapter's second matrix is zero, so to blend that alone scales the adapter's output.
        is_new = "adapter.down." in name and self._start and not self._start[name.replace(".down.", ".up.")].any()
        return trained if is_new or not self._start else self._start[name].lerp(trained, self._plan.recipe.adapt.blend)

    def _measure(self, step: int) -> dict[str, Any]:
        plan, clips, figures = self._plan, self._clips, dict[str, Any]()
        with listening(self._network, plan.hardware) as model:
            if clips.dev:
                self._dev_scores = shared_out(dev_sample(clips.dev, plan), model.score)
                figures |= error_rates(self._dev_scores)
            if clips.source_dev:
                figures["source_wer"] = error_rates(shared_out(clips.source_dev, model.score))["wer"]
                figures["source_is_model_labelled"] = all(u.model_labelled for u in clips.source_dev)
            if clips.held_out:
                found = shared_out(clips.held_out, lambda share: evidence.gather(model, share, self._search))
                self._start_evidence = self._start_evidence or found
                figures |= evidence.against(self._start_evidence, found, clips.held_out)
                self._store.add(model_at(step), clips.held_out, [Label(e.hypothesis) for e in found])
        return figures

    def _log(self, trainer: Trainer) -> None:
        figures = self.history[trainer.global_step].items()
        for logger in trainer.loggers:
            numbers = {f"candidate/{key}": value for key, value in figures if isinstance(value, float)}
            logger.log_metrics(numbers, step=max(0, trainer.global_step - 1))


def dev_sample(dev: Sequence[Utterance], plan: Plan) -> list[Utterance]:
    """Enough to compare checkpoints on. The kept one is then scored on all."""
    return take(random.Random(plan.recipe.seed).sample(dev, len(dev)), 60 * plan.recipe.adapt.held_out_minutes)


def _copied(weights: Mapping[str, Tensor]) -> Weights:
    return {name: weight.to("cpu", copy=True) for name, weight in weights.items()}
