"""The last stage: the kept model against the starting one, and the files that say how it did."""

import copy
import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from torch import nn

from speech_da import checkpoint
from speech_da.about import About
from speech_da.adaptation import evidence
from speech_da.adaptation.aligning import typed_words
from speech_da.adaptation.candidates import dev_sample
from speech_da.adaptation.decoders import decoder_for, without_text
from speech_da.adaptation.fit import Fitted
from speech_da.adaptation.inputs import TRAINED_ON
from speech_da.adaptation.label import Labelled
from speech_da.adaptation.mixture import Mixture
from speech_da.adaptation.plan import Plan
from speech_da.adaptation.segment import Clips
from speech_da.adaptation.start import add_learning_weights, add_pooled_adapters, as_module, narrow_frozen_weights
from speech_da.adaptation.variances import choose_variances, use_variances
from speech_da.adaptation.verdict import Verdict
from speech_da.audio.identity import Shared, Speech, portable
from speech_da.data_prep.formats.review import is_review
from speech_da.decoding.decoder import Decoder
from speech_da.evaluation.results import FORMAT_VERSION, Results, evaluate, write_results
from speech_da.inference import Recognizer
from speech_da.manifest import seconds, speaker_of, write_manifest
from speech_da.models.build import Network, load_network
from speech_da.models.decoders import decoder_of
from speech_da.precision import widen
from speech_da.training.frozen import compacted, frozen_names
from speech_da.training.hardware import own_device, world_size

log = logging.getLogger(__name__)


def judge(plan: Plan, labelled: Labelled, fitted: Fitted) -> Results:
    """Writes the model, once, with its decoder, what it was trained on and the results."""
    out, clips = plan.request.out, labelled.clips
    network, recognizer = _as_it_ships(plan, labelled, fitted)
    is_scored = bool(clips.dev) and plan.recipe.selection.rule == "target-dev"
    heard = clips.dev if is_scored else without_text(clips.held_out or clips.target or clips.labelled)
    results = _measured(plan, clips, recognizer, decoder := decoder_for(plan, recognizer, heard))
    # Checkpoints and decoders were compared on a sample of dev.
    if is_scored and _rose(results) and decoder != (earlier := decoder_of(plan.request.model) or Decoder()):
        reason = f"With {decoder.describe()}, {_rose(results)}, so the start's decoder was kept."
        log.warning("%s", reason)
        results = _measured(plan, clips, recognizer, decoder := replace(earlier, reason=reason))
    if is_scored and fitted.step and (objection := _rose(results)):
        candidates = [{**c, "objection": objection} if c["step"] == fitted.step else c for c in fitted.candidates]
        del network, recognizer
        return judge(plan, labelled, Fitted(0, {}, [], candidates))
    model = as_module(network)
    stored = {"state_dict": model.cpu().state_dict(), "global_step": fitted.step, checkpoint.KEY: network.about.data}
    frozen, best = frozen_names(model, network.about), out / checkpoint.BEST
    checkpoint.write_checkpoint(best, compacted(stored, frozen, best) if frozen else stored)
    write_manifest(out / TRAINED_ON, [portable(row) for row in fitted.trained_on if row.text is not None])
    decoder.write(out)
    results["adaptation"] = _account(plan, labelled, fitted) | {"decoder": decoder.describe()}
    write_results(out / checkpoint.RESULTS, results)
    return results


def _measured(plan: Plan, clips: Clips, model: Recognizer, decoder: Decoder) -> Results:
    if not clips.dev:
        return {"format_version": FORMAT_VERSION, "selection": model.selection}
    log.info("Scoring the result and the starting model on %.1f minutes of dev speech.", seconds(clips.dev) / 60)
    model.use_decoder(decoder)
    return evaluate(model, clips.dev, Recognizer.load(plan.request.model, str(model.device), fast=plan.fast))


def _rose(results: Results) -> str | None:
    before, after = results["overall"]["baseline"]["wer"] or 0, results["overall"]["wer"] or 0
    return f"its WER on all of dev rose from {before:.1%} to {after:.1%}" if after > before else None


def _as_it_ships(plan: Plan, labelled: Labelled, fitted: Fitted) -> tuple[Network, Recognizer]:
    """The start's weights, under those that changed."""
    recipe, request, clips, device = plan.recipe, plan.request, labelled.clips, str(own_device(plan.hardware))
    network = load_network(request.model, trainable=True, as_stored=True)
    add_learning_weights(network, recipe)
    add_pooled_adapters(network, recipe, [*clips.labelled, *clips.source])
    widen(as_module(network), but=narrow_frozen_weights(network))
    as_module(network).load_state_dict(fitted.weights, strict=False)
    model = Recognizer.taking(_twin_of(network), device, fast=plan.fast)
    model.learned = plan.learned | Speech(fitted.trained_on)
    about = network.about = About(plan.about | network.about.structure, vocabulary=asdict(network.head.vocabulary))
    about.format_version, about.recipe, about.learned = checkpoint.FORMAT_VERSION, recipe, model.learned.to_json()
    verdict = Verdict.of(recipe, bool(request.dev)).describe(fitted.step, evidence.score_name(labelled.search))
    about.selection = verdict if fitted.candidates else "the starting model, since nothing was trained."
    if fitted.step and (share := recipe.adapt.blend) != 1:
        about.blend = share
        about.selection += f" Its weights were moved {1 - share:.0%} of the way back to the starting model's."
    if fitted.step and recipe.pools and recipe.pooling.learn_variances and recipe.selection.rule == "target-dev":
        assert about.accent_adapters
        chosen = choose_variances(model, about.accent_adapters["variances"], dev_sample(clips.dev, plan))
        use_variances(network.encoder, chosen)
        about.variances = about.accent_adapters["variances"] = chosen
        listed = ", ".join(f"{variance:.2g}" for variance in chosen)
        about.selection += f" The same clips chose its variances, from the shared level down: {listed}."
    model.selection = about.selection
    return network, model


def _twin_of(network: Network) -> Network:
    """It shares the weights' memory, and can be put into 8 bits while `network` stays as it will be written."""
    shared = {id(weight): nn.Parameter(weight.data, False) for weight in as_module(network).parameters()}
    return Network(*copy.deepcopy((network.encoder, network.head), shared), network.about)


def _account(plan: Plan, labelled: Labelled, fitted: Fitted) -> dict[str, Any]:
    request, recipe, clips, heard = plan.request, plan.recipe, labelled.clips, 0.0
    judges = clips.dev or clips.held_out
    if clips.target:
        batches = fitted.candidates[-1]["step"] * recipe.trainer.accumulate  # a run may end before it has heard all
        heard = batches * Mixture.of(clips, recipe, world_size(plan.hardware)).seconds_a_batch("target")
    learned = plan.learned | Speech(fitted.trained_on)
    return {
        "model": request.model,
        "teachers": list(request.teachers),
        "lm": plan.about.lm,
        "model_labelled_by": sorted({u.model_labelled for u in (*clips.target, *clips.labelled) if u.model_labelled}),
        "reviews": [str(Path(path).absolute()) for path in request.labelled if is_review(path)],
        "typed_words": typed_words([*clips.labelled, *clips.dev]),
        "rule": recipe.selection.rule,
        "selected_step": fitted.step,
        "minutes": {use: seconds(rows) / 60 for use, rows in vars(clips).items()},
        "target_minutes_given": plan.target_seconds_given / 60,
        "target_minutes_heard": min(seconds(clips.target), heard) / 60,
        "judging_speakers": len(set(map(speaker_of, judges))),
        "judging_speakers_trained_on": len({speaker_of(u) for u in judges if learned.shares(Shared.SPEAKER, u)}),
        "label_free_score": evidence.score_name(labelled.search),
        "candidates": list(fitted.candidates),
    }
