"""One whole adaptation: choose the audio, say the plan, fit, and compare the result with the starting model."""

import gc
import hashlib
import logging
import os
import string
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from speech_da import checkpoint
from speech_da.adaptation import settings
from speech_da.adaptation.blend import blend_with_start
from speech_da.adaptation.candidates import Candidates
from speech_da.adaptation.evidence import Evidence, LabelFreeScorer
from speech_da.adaptation.inputs import Chosen, Paths, choose, read_given
from speech_da.adaptation.line import check_line
from speech_da.adaptation.mixture import HELD_OUT, Mixture
from speech_da.adaptation.summary import describe_plan
from speech_da.adaptation.teacher import is_whisper, with_teacher_labels
from speech_da.channels import parse_channel
from speech_da.config import Recipe
from speech_da.data.checks import Limits
from speech_da.errors import InputError
from speech_da.evaluation.results import FORMAT_VERSION, Results, evaluate, write_results
from speech_da.inference import Recognizer
from speech_da.inference.beam_search import BeamSearch
from speech_da.inference.english import english
from speech_da.manifest import Utterance, seconds, take
from speech_da.models.build import Network, build_augment, load_network
from speech_da.models.finetuning import add_adapters, choose_weights
from speech_da.report import write_evaluation_report
from speech_da.report.page import REPORT
from speech_da.training import folder as run_folder
from speech_da.training.accents import add_pooling
from speech_da.training.build import assemble_module, check_layers, seeded
from speech_da.training.fit import fit
from speech_da.training.hardware import is_first_rank, trainer_hardware, world_size
from speech_da.training.memory import ReturnFreedMemory, return_freed_memory
from speech_da.training.pseudo_labels import LabelSearch

log = logging.getLogger(__name__)

_PROBE_SECONDS = 30
_ENGLISH_SHARE = 0.5  # of the starting model's words; at 50% WER it is still about 0.8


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
) -> Results | None:
    """Adapt into the folder `out`, as `speech-da adapt` does. Returns None on ranks after the first.

    `target`, `source`, `labelled` and `dev` are lists of paths, and `overrides` of `KEY=VALUE` settings.
    """
    out = Path(out)
    objectives = settings.objectives_of(methods or ["self-training" if target else "fine-tuning"])
    settings.check_overrides(overrides)
    if is_first_rank():
        run_folder.require_usable(out, resume)  # before the slower checks
    overrides = [*(run_folder.settings_to_resume(out) if resume else ()), *overrides]
    given = read_given(target, labelled, source, dev, parse_channel(channel))
    whisper = is_whisper(teacher) if teacher else False
    network = load_network(model, trainable=True)
    recipe = network.sized_like(settings.adaptation_recipe(network, objectives, given, overrides))
    check_layers(recipe, network.encoder)
    hardware = trainer_hardware(recipe, devices)
    limits = Limits(network.head.vocabulary, recipe.data.max_seconds, network.encoder.output_frames)
    own_search = _open_language_model(lm, network, recipe) if lm else None
    chosen = _usable(choose(given, recipe, limits), recipe, teacher)
    narrow_source = check_line(given, chosen, recipe, mixing_by_default=channel is None)
    # Steps are counted as for one device: the learning rate and the teacher's half-life were tuned by steps.
    alone = Mixture.of(chosen, recipe, devices=1).seconds_a_batch("target", "labelled")
    recipe = settings.with_length(recipe, seconds(chosen.target + chosen.labelled), alone)
    mixture = Mixture.of(chosen, recipe, world_size(hardware))
    if (shared := mixture.seconds_a_batch("target", "labelled")) > alone:
        log.info("A batch grows from %.0f to %.0f s of audio, to give each device a clip.", alone, shared)

    start = Recognizer(network.encoder, network.head, hardware["accelerator"] if is_first_rank() else "cpu")
    start.require_short_enough(chosen.dev)
    is_english, pace = _listen(start, chosen, recipe, hardware["precision"])
    has_lm = is_english and recipe.objectives.self_training.language_model != "none"
    search = own_search or (BeamSearch(network.head.vocabulary, english()) if has_lm else None)
    candidates = Candidates(recipe, scorer := LabelFreeScorer(network.head, search))
    _prepare(network, recipe, str(model), chosen, lm)
    expected = pace * (mixture.cost(recipe, bool(teacher)) + 2 * seconds(chosen.dev))
    log.info("%s", describe_plan(network, out, recipe, given, chosen, teacher, has_lm, hardware, expected))

    with ExitStack() as stack:
        if is_first_rank():
            stack.enter_context(run_folder.claim(out, resume))
            if not (out / run_folder.RECIPE).exists():  # marks the folder as a run's, should labelling be cut short
                run_folder.write_recipe(out, recipe)
        if teacher:
            taught = with_teacher_labels(chosen.target, teacher, start, limits, is_english if whisper else has_lm, out)
            chosen = replace(chosen, target=taught)
            mixture = Mixture.of(chosen, recipe, world_size(hardware))
        data = mixture.data_module(recipe, limits, narrow_source)
        saved = run_folder.resume_point(out, recipe, data.fingerprint()) if resume else None
        if saved and saved["start_digest"] != network.about["start_digest"]:
            raise InputError(f"{out} was started from {saved['adapted_from']}. Use that model, or another --out.")
        if saved and saved.get("lm_digest") != network.about.get("lm_digest"):
            raise InputError(f"{out} was started with another --lm, or with none. Use the same, or another --out.")
        if not run_folder.is_finished(out, recipe, saved):
            with seeded(recipe.seed):
                module = assemble_module(recipe, network, data.domains, search).train()
            module.scorers[HELD_OUT] = scorer
            watchers = [candidates, ReturnFreedMemory()]
            fit(recipe, module, data, candidates, out, hardware, saved, wandb, watchers, validate_first=True)
            del module
        if not is_first_rank():
            return None
        del network, start, data
        gc.collect()  # the optimiser's state, before two more models are opened
        return_freed_memory()
        blend_with_start(out / checkpoint.BEST, model, recipe.adapt.blend)
        results = _results(model, out, recipe, chosen, teacher, scorer, hardware["accelerator"])
        write_results(out / checkpoint.RESULTS, results)
        write_evaluation_report(results, out / REPORT, str(out), private)
        return results


def _usable(chosen: Chosen, recipe: Recipe, teacher: str | None) -> Chosen:
    """Refuses options that do not go together. Target audio that nothing would learn from only judges the result."""
    if not chosen.target and (teacher or recipe.adapts):
        raise InputError("--teacher and every --method but fine-tuning learn from untranscribed audio. Pass --target.")
    if recipe.selection.rule == "target-dev" and not chosen.dev:
        raise InputError("selection.rule is target-dev, which needs transcripts. Pass --dev.")
    if recipe.selection.rule == "label-free" and not chosen.held_out:
        raise InputError("selection.rule is label-free, which needs untranscribed audio. Pass --target.")
    if recipe.objectives.adversarial.weight and not chosen.source:
        raise InputError("objectives.adversarial needs a second accent. Pass --source.")
    if teacher or recipe.adapts:
        return chosen
    if not chosen.labelled:
        raise InputError("Fine-tuning needs transcripts. Pass --labelled or --teacher, or another --method.")
    return replace(chosen, target=[])


def _open_language_model(path: str | os.PathLike[str], network: Network, recipe: Recipe) -> LabelSearch:
    from speech_da.inference.lm_search import LMSearch

    if not recipe.objectives.self_training.weight or recipe.objectives.self_training.language_model != "auto":
        raise InputError(
            "--lm decodes the labels of self-training. Pass --target and that --method, and leave "
            "objectives.self_training.language_model alone."
        )
    return LMSearch(network.head.vocabulary, path)


def _listen(start: Recognizer, chosen: Chosen, recipe: Recipe, precision: str) -> tuple[bool, float]:
    """Whether the model writes English, and the seconds that a second of audio takes to transcribe."""
    sample = take(chosen.held_out or chosen.dev, _PROBE_SECONDS)
    with torch.autocast(start.device.type, enabled=precision != "32"):
        start.transcripts(sample[:1])  # the first call is slower
        began = time.perf_counter()
        heard = start.transcripts(sample)
    pace = (time.perf_counter() - began) / seconds(sample)
    if recipe.objectives.self_training.language_model == "english":
        return True, pace
    letters = {symbol.lower() for symbol in start.head.vocabulary.symbols if len(symbol) == 1 and symbol.isalpha()}
    return letters == set(string.ascii_lowercase) and english().known_share(heard) >= _ENGLISH_SHARE, pace


def _prepare(network: Network, recipe: Recipe, name: str, chosen: Chosen, lm: str | os.PathLike[str] | None) -> None:
    """Sets which weights learn, and what the run's checkpoints say of their origin."""
    adapt = recipe.adapt
    digest = hashlib.sha256(network.head.output.weight.detach().cpu().numpy().tobytes()).hexdigest()
    network.about = {**network.structure, "adapted_from": name, "start_digest": digest}
    if lm:
        with Path(lm).open("rb") as file:
            network.about |= {"lm": Path(lm).name, "lm_digest": hashlib.file_digest(file, "sha256").hexdigest()}
    network.encoder.augment = build_augment(recipe)
    with seeded(recipe.seed):
        if recipe.pools:
            add_pooling(network, recipe, chosen.labelled + chosen.source)
            return
        if adapt.weights == "adapters" and "adapter_rank" not in network.about:
            add_adapters(network.encoder, adapt.adapter_rank)
            network.about["adapter_rank"] = adapt.adapter_rank
    choose_weights(network.encoder, adapt.weights, adapt.top_layers, adapt.front_end)


def _results(
    model: str | os.PathLike[str],
    out: Path,
    recipe: Recipe,
    chosen: Chosen,
    teacher: str | None,
    scorer: LabelFreeScorer,
    device: str,
) -> Results:
    best, last = (checkpoint.read_checkpoint(out / name) for name in (checkpoint.BEST, checkpoint.LAST))
    model_labelled = sorted({u.model_labelled for u in chosen.target + chosen.labelled if u.model_labelled})
    adaptation: dict[str, Any] = {
        "model": str(model),
        "teacher": teacher,
        "lm": last[checkpoint.KEY].get("lm"),
        "model_labelled_by": model_labelled,
        "rule": recipe.selection.rule,
        "selected_step": best["global_step"],
        "minutes": {name: seconds(rows) / 60 for name, rows in vars(chosen).items()},
        "label_free_score": scorer.name,
        "candidates": list(last["callbacks"][Candidates.__qualname__]["history"].values()),
    }
    results = {"format_version": FORMAT_VERSION, "selection": best[checkpoint.KEY]["selection"]}
    if chosen.dev:
        results = evaluate(Recognizer.load(out, device), chosen.dev, Recognizer.load(model, device))
    elif "blend" in best[checkpoint.KEY]:  # no candidate is quite the model that was kept
        heard = (_evidence(Recognizer.load(name, device), scorer, chosen.held_out) for name in (model, out))
        adaptation["blended"] = scorer.against(*heard)
    return {**results, "adaptation": adaptation}


def _evidence(model: Recognizer, scorer: LabelFreeScorer, clips: Sequence[Utterance]) -> list[Evidence]:
    return [clip for _, batch, encoded in model.encode(clips) for clip in scorer.score(encoded, batch)]
