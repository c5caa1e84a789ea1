"""The one LightningModule: an encoder, a task head and a weighted list of objectives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer

from speech_da import checkpoint
from speech_da.about import About
from speech_da.batch import Batch, Encoded
from speech_da.devices import allow_tf32
from speech_da.errors import DivergedError, bullet_list
from speech_da.objectives import Objective, TaskHead
from speech_da.training.distributed import gather_objects, global_means


class AdaptationModule(LightningModule):
    """Minimises the task loss plus each objective's weight times its loss.

    `encoder` maps a `Batch` to an `Encoded`. `domains` names the batch's domain ids in the logs.
    `schedule` maps training progress, from 0 to 1, to a factor on the learning rate. The objectives join
    after `task_only_steps`. With `reduction="sum"`, losses are sums over the global batch, as in the DAuto
    paper, instead of means. `about` is stored in checkpoints, and must hold plain types only.
    The objectives' own weights learn at `objective_rate_factor` times the network's rate. For the first
    `pretraining_steps`, only the objectives that need no labels are trained.
    """

    def __init__(
        self,
        encoder: nn.Module,
        head: TaskHead,
        objectives: Mapping[str, Objective] | None = None,
        *,
        domains: Sequence[str] = (),
        optimizer: Callable[[Iterable[nn.Parameter]], Optimizer] | None = None,
        schedule: Callable[[float], float] | None = None,
        task_only_steps: int = 0,
        reduction: Literal["mean", "sum"] = "mean",
        about: Mapping[str, Any] | None = None,
        objective_rate_factor: float = 1.0,
        pretraining_steps: int = 0,
    ) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head
        self.objectives = nn.ModuleDict(objectives)
        self.domains, self.reduction, self.about = tuple(domains), reduction, About(about)
        self._terms = [head, *(objectives or {}).values()]
        self._make_optimizer = optimizer or partial(torch.optim.AdamW, lr=1e-3)
        self._schedule, self._task_only_steps = schedule, task_only_steps
        self._objective_rate_factor, self._pretraining_steps = objective_rate_factor, pretraining_steps
        self._step_names: list[str] = []
        self._scored: dict[str, tuple[int, Any]] = {}
        self.dev_scores: dict[str, list[Any]] = {}  # the latest validation, by domain, from all ranks

    def forward(self, batch: Batch) -> Encoded:
        encoded = self.encoder(batch)
        encoded.log_probs = self.head.log_probs(encoded)
        return encoded

    def configure_optimizers(self) -> Optimizer:
        own = [weight for weight in self.objectives.parameters() if weight.requires_grad]
        if not own or self._objective_rate_factor == 1:
            return self._make_optimizer(weight for weight in self.parameters() if weight.requires_grad)
        network = nn.ModuleList([self.encoder, self.head]).parameters()  # the two may share a layer
        optimizer = self._make_optimizer(weight for weight in network if weight.requires_grad)
        optimizer.add_param_group({"params": own, "lr": optimizer.defaults["lr"] * self._objective_rate_factor})
        return optimizer

    def on_fit_end(self) -> None:
        if self.trainer.strategy.root_device.type == "cuda":
            allow_tf32(False)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        """The schedule and the objectives' ramps follow from the step alone, so resuming needs no state."""
        if self.device.type == "cuda":  # mixed precision is coarser than TF32, and leaves the LSTMs to it
            allow_tf32(self.trainer.precision != "32-true")
        if self.trainer.max_steps > 0:
            steps: float = self.trainer.max_steps
        else:
            steps = max(1, self.trainer.estimated_stepping_batches)
        now = self.global_step + 0.5  # mid-step, so that neither end has a rate of zero
        for term in self._terms:
            start = self._first_step(term)
            term.progress = max(0, now - start) / max(1, steps - start)
        if self._schedule:
            for group in self.trainer.optimizers[0].param_groups:
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * self._schedule(now / steps)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        self._step_names += batch.names
        encoded = self(batch)
        if self.global_step < self._pretraining_steps:
            terms = [term for term in self._terms if term.pretrains]
        else:
            terms = [term for term in self._terms if self.global_step >= self._first_step(term)]
        losses = [term(encoded, batch) for term in terms]
        diagnostics = {name: pair for loss in losses for name, pair in loss.diagnostics.items()}
        means = global_means([*((loss.total, loss.count) for loss in losses), *diagnostics.values()])
        local, overall = torch.zeros((), device=self.device), torch.zeros((), device=self.device)
        for term, loss, mean in zip(terms, losses, means, strict=False):
            scale = term.weight * (mean.scale if self.reduction == "mean" else 1)
            local = local + (scale * loss.total).sum()
            overall = overall + (scale * mean.total).sum()
        if idle := [term for term in self._terms if term not in terms]:  # DDP expects a gradient for every weight
            local = local + 0 * sum(w.sum() for term in idle for w in term.parameters() if w.requires_grad)
        if not overall.isfinite():
            self._stop_on("loss")
        logged = {
            name: mean.value for name, mean in zip(diagnostics, means[len(losses) :], strict=True) if mean.scale.any()
        }
        logged |= {"loss": overall, "learning_rate": self.trainer.optimizers[0].param_groups[0]["lr"]}
        self.log_dict({f"train/{name}": value for name, value in logged.items()}, batch_size=1)
        return local * self.trainer.world_size  # DDP averages the ranks' gradients, and these should add up

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        norm = nn.utils.get_total_norm([p.grad for p in self.parameters() if p.grad is not None])
        # With float16, overflow is routine: the gradient scaler skips the step.
        if not norm.isfinite() and getattr(self.trainer.precision_plugin, "scaler", None) is None:
            self._stop_on("gradient")
        self.log("train/gradient_norm", norm, batch_size=1)
        self._step_names.clear()

    def optimizer_step(self, *arguments: Any, **keywords: Any) -> None:
        super().optimizer_step(*arguments, **keywords)
        for term in self._terms:
            term.after_step()

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        scores = self.head.score(self(batch), batch)
        names = batch.names or [f"{self.global_rank}/{batch_idx}/{row}" for row in range(len(scores))]
        self._scored.update(zip(names, zip(batch.domains.tolist(), scores, strict=True), strict=True))

    def on_validation_epoch_end(self) -> None:
        """Rows are merged by name, so one that was repeated to even out the ranks counts once."""
        merged = {name: row for scored in gather_objects(self._scored) for name, row in scored.items()}
        self._scored, self.dev_scores = {}, {}
        for domain, score in (merged[name] for name in sorted(merged)):
            self.dev_scores.setdefault(self._domain_name(domain), []).append(score)
        for name, scores in self.dev_scores.items():
            metrics = {**self.head.metrics(scores), "utterances": float(len(scores))}
            # Every rank holds the same figures; the maximum of them is exact.
            self.log_dict(
                {f"dev/{name}/{key}": value for key, value in metrics.items()}, sync_dist=True, reduce_fx="max"
            )

    def on_save_checkpoint(self, stored: dict[str, Any]) -> None:
        stored[checkpoint.KEY] = {"format_version": checkpoint.FORMAT_VERSION, "domains": self.domains, **self.about}
        if "optimizer_states" not in stored:  # a model to use, not to resume: a teacher would double its size
            stored["state_dict"] = {k: v for k, v in stored["state_dict"].items() if ".teacher_" not in k}

    def on_load_checkpoint(self, stored: dict[str, Any]) -> None:
        if checkpoint.KEY in stored and checkpoint.about_in(stored).frozen_in:  # they are still the starting model's
            stored["state_dict"] = self.state_dict() | stored["state_dict"]

    def _first_step(self, term: Objective) -> int:
        """After pretraining."""
        return max(self._pretraining_steps, 0 if term is self.head else self._task_only_steps)

    def _domain_name(self, domain: int) -> str:
        return self.domains[domain] if self.domains else str(domain)

    def _stop_on(self, what: str) -> None:
        """Called on all ranks at once, since they share the loss and the gradient."""
        names = [name for rank_names in gather_objects(self._step_names) for name in rank_names]
        raise DivergedError(
            f"The {what} is not finite at step {self.global_step + 1}, so training stopped before applying it. "
            "Saved checkpoints are untouched. Lower the learning rate, train in float32, or check these clips:"
            f"{bullet_list(names, limit=len(names))}"
        )
