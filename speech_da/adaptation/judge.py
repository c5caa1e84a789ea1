"""The last stage: the kept model against the starting one, and the files that say how it did."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from speech_da import checkpoint
from speech_da.about import About
from speech_da.adaptation import evidence
from speech_da.adaptation.candidates import dev_sample
from speech_da.adaptation.fit import Fitted
from speech_da.adaptation.inputs import TRAINED_ON
from speech_da.adaptation.mixture import Mixture
from speech_da.adaptation.plan import Plan
from speech_da.adaptation.segment import Clips
from speech_da.adaptation.start import add_learning_weights, add_pooled_adapters, as_module
from speech_da.adaptation.variances import choose_variances
from speech_da.adaptation.verdict import Verdict
from speech_da.audio.identity import Shared, Speech, portable
from speech_da.evaluation.results import FORMAT_VERSION, Results, evaluate, write_results
from speech_da.inference import Recognizer
from speech_da.manifest import seconds, speaker_of, write_manifest
from speech_da.models.build import Network, load_network
from speech_da.training.frozen import compacted, frozen_names
from speech_da.training.hardware import own_device, world_size


def judge(plan: Plan, clips: Clips, fitted: Fitted) -> Results:
    """Writes the model, once, with what it was trained on and the results."""
    out, network, results = plan.request.out, *_measured(plan, clips, fitted)
    # Checkpoints were compared on a sample of dev, and in the training's precision.
    if fitted.step and plan.recipe.selection.rule == "target-dev" and (results["overall"]["change"]["wer"] or 0) > 0:
        objection = f"its WER on all of dev rose from {results['overall']['baseline']['wer']:.1%} to "
        objection += f"{results['overall']['wer']:.1%}"
        candidates = [{**c, "objection": objection} if c["step"] == fitted.step else c for c in fitted.candidates]
        del network
        return judge(plan, clips, Fitted(0, {}, [], candidates))
    model = as_module(network)
    stored = {"state_dict": model.cpu().state_dict(), "global_step": fitted.step, checkpoint.KEY: network.about.data}
    frozen, best = frozen_names(model, network.about), out / checkpoint.BEST
    checkpoint.write_checkpoint(best, compacted(stored, frozen, best) if frozen else stored)
    write_manifest(out / TRAINED_ON, [portable(row) for row in fitted.trained_on if row.text is not None])
    results["adaptation"] = _account(plan, clips, fitted)
    write_results(out / checkpoint.RESULTS, results)
    return results


def _measured(plan: Plan, clips: Clips, fitted: Fitted) -> tuple[Network, Results]:
    """The kept model as it will ship, which is the start's weights under those that changed, and its scores on dev."""
    recipe, request, device = plan.recipe, plan.request, str(own_device(plan.hardware))
    network = load_network(request.model, trainable=True)
    add_learning_weights(network, recipe)
    add_pooled_adapters(network, recipe, [*clips.labelled, *clips.source])
    as_module(network).load_state_dict(fitted.weights, strict=False)
    model = Recognizer(network.encoder, network.head, device)
    model.learned = plan.learned | Speech(fitted.trained_on)
    about = network.about = About(plan.about | network.about.structure, vocabulary=asdict(network.head.vocabulary))
    about.format_version, about.recipe, about.learned = checkpoint.FORMAT_VERSION, recipe, model.learned.to_json()
    about.selection = Verdict.of(recipe, bool(request.dev)).describe(fitted.step, evidence.score_name(plan.search))
    if fitted.step and (share := recipe.adapt.blend) != 1:
        about.blend = share
        about.selection += f" Its weights were moved {1 - share:.0%} of the way back to the starting model's."
    if fitted.step and recipe.pools and recipe.pooling.learn_variances and recipe.selection.rule == "target-dev":
        assert about.accent_adapters
        chosen = choose_variances(model, about.accent_adapters["variances"], dev_sample(clips.dev, plan))
        about.variances = about.accent_adapters["variances"] = chosen
        listed = ", ".join(f"{variance:.2g}" for variance in chosen)
        about.selection += f" The same clips chose its variances, from the shared level down: {listed}."
    model.selection = about.selection
    if not clips.dev:
        return network, {"format_version": FORMAT_VERSION, "selection": about.selection}
    return network, evaluate(model, clips.dev, Recognizer.load(request.model, device))


def _account(plan: Plan, clips: Clips, fitted: Fitted) -> dict[str, Any]:
    request, recipe, judges = plan.request, plan.recipe, clips.dev or clips.held_out
    batches = fitted.candidates[-1]["step"] * recipe.trainer.accumulate  # a run may end before it has heard all
    heard = batches * Mixture.of(clips, recipe, world_size(plan.hardware)).seconds_a_batch("target")
    learned = plan.learned | Speech(fitted.trained_on)
    return {
        "model": request.model,
        "teachers": list(request.teachers),
        "lm": plan.about.lm,
        "model_labelled_by": sorted({u.model_labelled for u in (*clips.target, *clips.labelled) if u.model_labelled}),
        "reviews": [str(Path(path).absolute()) for path in request.labelled if Path(path).is_dir()],
        "rule": recipe.selection.rule,
        "selected_step": fitted.step,
        "minutes": {use: seconds(rows) / 60 for use, rows in vars(clips).items()},
        "target_minutes_given": plan.target_seconds_given / 60,
        "target_minutes_heard": min(seconds(clips.target), heard) / 60,
        "judging_speakers": len(set(map(speaker_of, judges))),
        "judging_speakers_trained_on": len({speaker_of(u) for u in judges if learned.shares(Shared.SPEAKER, u)}),
        "label_free_score": evidence.score_name(plan.search),
        "candidates": list(fitted.candidates),
    }
