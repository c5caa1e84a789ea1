"""What an adaptation run tells its user: the plan before, and the evidence after."""

import math

from speech_da.adaptation.plan import Plan
from speech_da.adaptation.segment import Clips
from speech_da.adaptation.settings import checkpoint_count
from speech_da.adaptation.start import as_module
from speech_da.evaluation.results import Results
from speech_da.evaluation.tables import format_results
from speech_da.manifest import seconds
from speech_da.models.build import Network
from speech_da.report.adaptation import label_free_change, label_free_table, outcome
from speech_da.terminal import format_table
from speech_da.training.hardware import describe_hardware

_HOW_TO_MEASURE = "To measure one, type up a recording that the run has not heard, and `evaluate` with --baseline."


def describe_plan(plan: Plan, chosen: Clips, network: Network) -> str:
    recipe, teacher = plan.recipe, " and ".join(plan.request.teachers)
    objectives, accents = recipe.objectives, sorted({u.accent or "" for u in (*chosen.labelled, *chosen.source)})
    rounds = f" in up to {count} rounds" if (count := checkpoint_count(recipe)) > 1 else ""
    methods = {
        f"labels from {teacher}": teacher,
        "fine-tuning on transcripts": chosen.labelled,
        f"{recipe.pooling.method} adapters for {', '.join(accents)}": recipe.pools,
        f"self-training{rounds}": objectives.self_training.weight,
        "adversarial accent head": objectives.adversarial.weight,
        "reconstruction": objectives.reconstruction.weight,
        "source replay": chosen.source,
        "a language model and terms from the documents": plan.request.text,
    }
    audio = [f"{seconds(rows) / 60:.1f} min {name.replace('_', ' ')}" for name, rows in vars(chosen).items() if rows]
    if chosen.target and plan.target_seconds_given > 60 * (recipe.adapt.minutes + recipe.adapt.held_out_minutes):
        audio[0] += f" (of {plan.target_seconds_given / 60:.0f}; --time-limit or adapt.minutes sets how much)"
    weights = list(as_module(network).parameters())
    learning, total = sum(w.numel() for w in weights if w.requires_grad), sum(w.numel() for w in weights)
    lines = {
        "Method": " + ".join(name for name, used in methods.items() if used),
        "Audio": ", ".join(audio),
        "Training": f"{recipe.trainer.max_steps} steps on {learning / 1e6:.1f}M of {total / 1e6:.1f}M weights; "
        + describe_hardware(plan.hardware)
        + ", frozen layers in 8 bits" * plan.eight_bit,
        "Selection": f"rule {recipe.selection.rule}",
        "Expected time": f"about {math.ceil(plan.expected_seconds / 60)} min"
        + ", if a teacher is as fast" * bool(teacher),
    }
    if not chosen.can_train:
        lines = {"Method": lines["Method"], "Training": "none"}
    title = f"Plan for adapting {plan.request.model} in {plan.request.out}"
    return "\n".join([title, *(f"  {name + ':':<15}{text}" for name, text in lines.items())])


def format_summary(results: Results) -> str:
    run = results["adaptation"]
    parts = outcome(run, run["model"])
    if used := run.get("target_minutes_heard"):
        parts.append(f"It drew on {used:.0f} of the {run['target_minutes_given']:.0f} minutes of untranscribed audio.")
    if "overall" in results:
        parts += ["", f"Measured on {run['minutes']['dev']:.1f} min of dev speech:", "", format_results(results)]
        if run["rule"] == "target-dev":
            parts.append("Dev also chose the checkpoint and the decoder, which flatters them a little.")
        if run["selected_step"] and (results["overall"]["change"]["wer"] or 0) > 0:
            parts.append(f"WER rose, which rule {run['rule']} does not heed. Do not use this model.")
        return "\n".join(parts)
    if not run["candidates"]:
        return "\n".join([*parts, f"No gain was measured. {_HOW_TO_MEASURE}"])
    header, *rows = label_free_table(run)
    parts += ["", f"Label-free evidence on {run['minutes']['held_out']:.1f} min of held-out audio:", ""]
    parts += [format_table(header, rows), "", *label_free_change(run)]
    parts += [f"Checkpoint: {results['selection']}", f"This is not WER, and shows no gain. {_HOW_TO_MEASURE}"]
    if not run["selected_step"] and not run["candidates"][-1].get("collapse"):
        parts.append("Label-free evidence can miss a small gain. Evaluate the run's last.ckpt too.")
    return "\n".join(parts)
