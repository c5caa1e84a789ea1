"""One whole adaptation: choose the audio, say the plan, fit, and compare the result with the starting model."""

import gc
import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from speech_da import checkpoint
from speech_da.adaptation.blend import blend_with_start
from speech_da.adaptation.candidates import Candidates
from speech_da.adaptation.evidence import LabelFreeScorer
from speech_da.adaptation.mixture import HELD_OUT
from speech_da.adaptation.plan import Plan, make_plan
from speech_da.adaptation.request import Paths, Request
from speech_da.adaptation.results import judge
from speech_da.adaptation.settings import check_overrides
from speech_da.adaptation.style import in_own_style
from speech_da.adaptation.summary import describe_plan
from speech_da.adaptation.teacher import with_teacher_labels
from speech_da.adaptation.verdict import adaptation_rule
from speech_da.decoding.hot_words import phrases_in
from speech_da.evaluation.results import Results, write_results
from speech_da.inference import Recognizer
from speech_da.models.build import Network
from speech_da.models.whisper import is_whisper
from speech_da.report import write_evaluation_report
from speech_da.report.page import REPORT
from speech_da.training import folder as run_folder
from speech_da.training.build import assemble_module, seeded
from speech_da.training.fit import fit
from speech_da.training.hardware import is_first_rank
from speech_da.training.memory import ReturnFreedMemory, return_freed_memory

log = logging.getLogger(__name__)


def adapt(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    target: Paths = (),
    source: Paths = (),
    labelled: Paths = (),
    dev: Paths = (),
    methods: Sequence[str] = (),
    teacher: str | None = None,
    overrides: Sequence[str] = (),
    devices: int | None = None,
    resume: bool = False,
    wandb: bool = False,
    private: bool = False,
    lm: str | os.PathLike[str] | None = None,
    channel: int | str | None = None,
    hot_words: str | Sequence[str] = (),
) -> Results | None:
    """Adapt into the folder `out`, as `speech-da adapt` does. Returns None on ranks after the first.

    `target`, `source`, `labelled` and `dev` are lists of paths, and `overrides` of `KEY=VALUE` settings.
    Self-training's labels favour `hot_words`, of which a single string is one phrase.
    """
    check_overrides(overrides)
    run_folder.require_usable(out := Path(out), resume)  # before the slower checks
    overrides = [*(run_folder.settings_to_resume(out) if resume else ()), *overrides]
    data, phrases = (target, labelled, source, dev), phrases_in(hot_words)
    request = Request(str(model), out, *data, methods, teacher, overrides, devices, lm, channel, phrases)
    plan, network = make_plan(request)
    log.info("%s", describe_plan(plan, network))
    with run_folder.claim(out, resume):
        _label(plan, network)
        scorer = _fit(plan, network, resume, wandb)
        if not is_first_rank():
            return None
        del network
        gc.collect()  # the optimiser's state, before two more models are opened
        return_freed_memory()
        blend_with_start(out / checkpoint.BEST, model, plan.recipe.adapt.blend)
        results = judge(plan, scorer)
        write_results(out / checkpoint.RESULTS, results)
        write_evaluation_report(results, out / REPORT, str(out), private)
        return results


def _label(plan: Plan, network: Network) -> None:
    out, teacher = plan.request.out, plan.request.teacher
    if is_first_rank() and not (out / run_folder.RECIPE).exists():
        run_folder.write_recipe(out, plan.recipe)  # marks the folder as a run's, should labelling be cut short
    student = Recognizer(network.encoder, network.head, plan.hardware["accelerator"] if is_first_rank() else "cpu")
    if plan.limits.vocabulary.has_style:
        plan.chosen = in_own_style(plan.chosen, student, plan.limits, out)
    if teacher:
        has_lm = plan.recipe.objectives.self_training.language_model != "none"
        english = plan.writes_english and (has_lm or is_whisper(teacher))
        taught = with_teacher_labels(plan.chosen.target, teacher, student, plan.limits, english, out)
        plan.chosen = replace(plan.chosen, target=taught)


def _fit(plan: Plan, network: Network, resume: bool, wandb: bool) -> LabelFreeScorer:
    """Returns what scored the held-out audio."""
    recipe, mixture = plan.recipe, plan.mixture
    data = mixture.data_module(recipe, plan.limits, plan.narrow_source)
    with seeded(recipe.seed):
        module = assemble_module(recipe, network, data.domains, plan.label_search).train()
    scorer = module.scorers[HELD_OUT] = LabelFreeScorer(network.head, plan.search)
    candidates = Candidates(scorer)
    rule = adaptation_rule(recipe.selection, candidates, mixture.validation)
    run = partial(fit, resume=resume, wandb=wandb, watchers=[candidates, ReturnFreedMemory()], validate_first=True)
    run(recipe, module, data, rule, plan.request.out, plan.hardware)
    return scorer
