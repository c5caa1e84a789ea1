"""The third stage: training, with each checkpoint measured against the starting model as it comes."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytorch_lightning import Callback
from torch import Tensor

from speech_da import checkpoint
from speech_da.adaptation.candidates import Candidates
from speech_da.adaptation.label import Labelled
from speech_da.adaptation.plan import Plan
from speech_da.adaptation.rounds import Rounds, trained_on
from speech_da.adaptation.segment import Clips
from speech_da.adaptation.store import LabelStore
from speech_da.adaptation.timing import Deadline
from speech_da.audio.identity import clip_id
from speech_da.manifest import Utterance
from speech_da.models.build import Network
from speech_da.training.build import assemble_module, seeded
from speech_da.training.fit import fit as run_trainer
from speech_da.training.memory import ReturnFreedMemory


@dataclass(frozen=True)
class Fitted:
    """The checkpoint that the verdict kept: its step, the weights that changed, and what it was trained on.

    At step 0 it is the starting model. `candidates` are the figures of every checkpoint, the start's first.
    """

    step: int
    weights: Mapping[str, Tensor]
    trained_on: Sequence[Utterance]
    candidates: Sequence[Mapping[str, Any]]


def fit(plan: Plan, labelled: Labelled, network: Network, store: LabelStore) -> Fitted:
    """Leaves `last.ckpt`, from which it also goes on."""
    recipe, request, clips = plan.recipe, plan.request, labelled.clips
    if not clips.can_train:
        return Fitted(0, {}, [], [])
    data = Rounds(plan, labelled, network, store)
    candidates = Candidates(plan, labelled, network, store, data.taught)
    domains, resume = _catch_up(candidates, plan, clips, data)
    with seeded(recipe.seed):
        module = assemble_module(recipe, network, domains).train()
    module.strict_loading = False  # an earlier release may have stored a moving teacher
    deadline: list[Callback] = [Deadline(request.began + 60 * request.time_limit)] if request.time_limit else []
    watchers = [*deadline, ReturnFreedMemory(), candidates]
    run_trainer(
        recipe, module, data, None, request.out, plan.hardware, resume=resume, wandb=request.wandb, watchers=watchers
    )
    lessons = trained_on(clips, candidates.lessons) if candidates.step else []
    return Fitted(candidates.step, candidates.weights, lessons, list(candidates.history.values()))


def _catch_up(candidates: Candidates, plan: Plan, clips: Clips, data: Rounds) -> tuple[Sequence[str], bool]:
    """Restores what a stopped run had measured, and measures what it had not.

    Returns its domains, and whether there is such a run.
    """
    if not (path := plan.request.out / checkpoint.LAST).exists():
        candidates.offer(0)
        return data.domains, False
    last = checkpoint.read_checkpoint(path)
    candidates.load_state_dict(copy.deepcopy(last["callbacks"][candidates.state_key]))  # the file will be replaced
    if not candidates.history:  # an earlier release kept its choice in `best.ckpt`, and no list of its lessons
        data.taught |= {clip_id(clip): (clip.text, clip.model_labelled) for clip in clips.target}
        candidates.offer(0)
        best = checkpoint.read_checkpoint(kept) if (kept := path.with_name(checkpoint.BEST)).exists() else last
        if 0 < best["global_step"] < last["global_step"] and not checkpoint.about_in(best).blend:
            candidates.offer(best["global_step"], best["state_dict"])
    has_ended = last["global_step"] == plan.recipe.trainer.max_steps or checkpoint.about_in(last).stopped_early
    if has_ended and last["global_step"] not in candidates.history:
        candidates.offer(last["global_step"], last["state_dict"])
    return checkpoint.about_in(last).domains, True
