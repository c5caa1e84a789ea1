"""One whole adaptation: segment the audio, label it, fit, and judge the result against the starting model."""

import gc
import logging
import math
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from speech_da import checkpoint
from speech_da.adaptation.blend import Blend, BlendedValidation
from speech_da.adaptation.candidates import Candidates
from speech_da.adaptation.deadline import Deadline
from speech_da.adaptation.evidence import LabelFreeScorer
from speech_da.adaptation.labels import PERSON, Label, LabelStore
from speech_da.adaptation.mixture import HELD_OUT
from speech_da.adaptation.plan import Plan, make_plan
from speech_da.adaptation.request import Paths, Request
from speech_da.adaptation.results import judge
from speech_da.adaptation.rounds import IDLE_ROUNDS, Rounds, note_trained_on
from speech_da.adaptation.settings import check_overrides
from speech_da.adaptation.style import in_own_style
from speech_da.adaptation.summary import describe_plan
from speech_da.adaptation.teacher import with_teacher_labels
from speech_da.adaptation.variances import choose_variances
from speech_da.adaptation.verdict import adaptation_rule
from speech_da.decoding.hot_words import phrases_in
from speech_da.errors import InputError
from speech_da.evaluation.results import Results, write_results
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
    teacher: str | Sequence[str] | None = None,
    overrides: Sequence[str] = (),
    devices: int | None = None,
    resume: bool = False,
    wandb: bool = False,
    private: bool = False,
    lm: str | os.PathLike[str] | None = None,
    channel: int | str | None = None,
    hot_words: str | Sequence[str] = (),
    rounds: int | None = None,
    time_limit: float | None = None,
    device: str | None = None,
) -> Results | None:
    """Adapt into the folder `out`, as `speech-da adapt` does. Returns None on ranks after the first.

    `target`, `source`, `labelled` and `dev` are lists of paths, and `overrides` of `KEY=VALUE` settings.
    Self-training's labels favour `hot_words`, of which a single string is one phrase. `time_limit` is in minutes.
    """
    began = time.monotonic()
    overrides = [*overrides, *([] if rounds is None else [f"adapt.rounds={rounds}"])]
    check_overrides(overrides)
    if time_limit is not None and not 0 < time_limit < math.inf:
        raise InputError(f"--time-limit is {time_limit:g}. Give the minutes that the run may take, such as 90.")
    run_folder.require_usable(out := Path(out), resume)  # before the slower checks
    overrides = [*(run_folder.settings_to_resume(out) if resume else ()), *overrides]
    teachers = list(dict.fromkeys(map(str, [teacher] if isinstance(teacher, str | os.PathLike) else teacher or ())))
    data, hearing = (target, labelled, source, dev), (lm, channel, phrases_in(hot_words))
    request = Request(str(model), out, *data, methods, teachers, overrides, devices, *hearing, device, time_limit)
    plan, network = make_plan(request)
    log.info("%s", describe_plan(plan, network))
    with run_folder.claim(out, resume):
        blend = Blend(network, plan.recipe.adapt.blend)
        score_name = _fit(plan, network, _label(plan, network), blend, began, resume, wandb)
        if not is_first_rank():
            return None
        if plan.recipe.pools and plan.recipe.pooling.learn_variances and plan.recipe.selection.rule == "target-dev":
            choose_variances(plan, network)
        del network
        plan.limits = replace(plan.limits, output_frames=None)  # which is a method of the encoder
        gc.collect()  # the network and the optimiser's state, before two more models are opened
        return_freed_memory()
        blend.apply_to(out / checkpoint.BEST)
        results = judge(plan, score_name)
        write_results(out / checkpoint.RESULTS, results)
        write_evaluation_report(results, out / REPORT, str(out), private)
        return results


def _label(plan: Plan, network: Network) -> LabelStore:
    """Makes the labels that stay as they are through the run: people's and teachers'."""
    out, teachers, chosen = plan.request.out, plan.request.teachers, plan.chosen
    if is_first_rank():
        if not (out / run_folder.RECIPE).exists():
            run_folder.write_recipe(out, plan.recipe)  # marks the folder as a run's, should labelling be cut short
        plan.segments.write({"target": chosen.target, "held_out": chosen.held_out})
    store = LabelStore(out)
    for maker, rows in groupby(chosen.labelled, lambda row: row.model_labelled or PERSON):
        store.add(maker, given := list(rows), [Label(row.text) for row in given])
    has_lm = plan.recipe.objectives.self_training.language_model != "none"

    def english(teacher: str) -> bool:
        return plan.writes_english and (has_lm or is_whisper(teacher))

    with plan.listening(network) as start:
        if plan.limits.vocabulary.has_style:
            chosen = in_own_style(chosen, start, plan.limits, store)
        if teachers:
            taught = with_teacher_labels(chosen.target, teachers, start, plan.limits, english, store)
            chosen = replace(chosen, target=taught)
    note_trained_on(store, [row for row in chosen.labelled + chosen.target if row.text is not None])
    plan.chosen = chosen
    return store


def _fit(plan: Plan, network: Network, store: LabelStore, blend: Blend, began: float, resume: bool, wandb: bool) -> str:
    """Returns the name of the label-free score."""
    recipe, mixture, request = plan.recipe, plan.mixture, plan.request
    in_rounds = bool(recipe.adapt.rounds)
    data = Rounds(plan, network, store) if in_rounds else mixture.data_module(recipe, plan.limits, plan.narrow_source)
    with seeded(recipe.seed):
        module = assemble_module(recipe, network, data.domains, plan.label_search, in_rounds).train()
    held_out = {clip.name: clip for clip in plan.chosen.held_out}
    scorer = module.scorers[HELD_OUT] = LabelFreeScorer(network.head, plan.search, network.encoder, held_out)
    candidates = Candidates(scorer, store, blend.share)
    selection = recipe.selection
    if in_rounds and not selection.patience:
        selection = selection.model_copy(update={"patience": IDLE_ROUNDS})
    rule = adaptation_rule(selection, candidates, mixture.validation, has_dev=bool(request.dev))
    watchers = [BlendedValidation(blend), candidates, ReturnFreedMemory()]
    if request.time_limit:
        watchers.append(Deadline(began + 60 * request.time_limit))
    run = partial(fit, resume=resume, wandb=wandb, watchers=watchers, validate_first=True)
    run(recipe, module, data, rule, request.out, plan.hardware)
    return scorer.name
