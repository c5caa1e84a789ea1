"""What an adaptation run tells its user: the plan before, and the evidence after."""

import math

from torch import nn

from speech_da.adaptation.plan import Plan
from speech_da.evaluation.results import Results
from speech_da.evaluation.tables import format_results
from speech_da.manifest import seconds
from speech_da.models.build import Network
from speech_da.report.adaptation import label_free_change, label_free_table, outcome
from speech_da.terminal import format_table
from speech_da.training.hardware import describe_hardware, world_size


def describe_plan(plan: Plan, network: Network) -> str:
    recipe, given, chosen, teacher = plan.recipe, plan.given, plan.chosen, " and ".join(plan.request.teachers)
    restyled = seconds(chosen.labelled + chosen.source) * plan.limits.vocabulary.has_style
    (batch, validation), trainer = plan.mixture.costs(recipe, len(plan.request.teachers)), recipe.trainer
    work = trainer.max_steps * (batch * trainer.accumulate + validation / trainer.validate_every_steps) + validation
    expected_seconds = plan.pace * ((work + restyled) / world_size(plan.hardware) + 2 * seconds(chosen.dev))
    objectives, accents = recipe.objectives, sorted({u.accent or "" for u in chosen.labelled + chosen.source})
    language_model = network.about.lm or (plan.search and "an English language model")
    decoding = f"decoded with {language_model}" if language_model else "greedy"
    rounds = f" in up to {recipe.adapt.rounds} rounds" if (recipe.adapt.rounds or 1) > 1 else ""
    methods = {
        f"labels from {teacher}": teacher,
        "fine-tuning on transcripts": chosen.labelled,
        f"{recipe.pooling.method} adapters for {', '.join(accents)}": recipe.pools,
        f"self-training{rounds} (labels {decoding})": objectives.self_training.weight,
        "adversarial accent head": objectives.adversarial.weight,
        "reconstruction": objectives.reconstruction.weight,
        "source replay": chosen.source,
    }
    audio = [f"{seconds(rows) / 60:.1f} min {name.replace('_', ' ')}" for name, rows in vars(chosen).items() if rows]
    if seconds(given.target) > 60 * (recipe.adapt.minutes + recipe.adapt.held_out_minutes):
        audio[0] += f" (of {seconds(given.target) / 60:.0f}; --time-limit or adapt.minutes sets how much)"
    weights = list(nn.ModuleList([network.encoder, network.head]).parameters())
    learning, total = sum(w.numel() for w in weights if w.requires_grad), sum(w.numel() for w in weights)
    lines = {
        "Method": " + ".join(name for name, used in methods.items() if used),
        "Audio": ", ".join(audio),
        "Training": f"{recipe.trainer.max_steps} steps on {learning / 1e6:.1f}M of {total / 1e6:.1f}M weights; "
        + describe_hardware(plan.hardware)
        + ", frozen layers in 8 bits" * plan.eight_bit,
        "Selection": f"rule {recipe.selection.rule}",
        "Expected time": f"about {math.ceil(expected_seconds / 60)} min" + ", if a teacher is as fast" * bool(teacher),
    }
    title = f"Plan for adapting {plan.request.model} in {plan.request.out}"
    return "\n".join([title, *(f"  {name + ':':<15}{text}" for name, text in lines.items())])


def format_summary(results: Results) -> str:
    run = results["adaptation"]
    parts = outcome(run, run["model"])
    if used := run["target_minutes_heard"]:
        parts.append(f"It drew on {used:.0f} of the {run['target_minutes_given']:.0f} minutes of untranscribed audio.")
    if "overall" in results:
        parts += ["", f"Measured on {run['minutes']['dev']:.1f} min of dev speech:", "", format_results(results)]
        if run["rule"] == "target-dev":
            parts.append("Dev also chose the checkpoint, which flatters it a little. Confirm on other speakers.")
        if run["selected_step"] and (results["overall"]["change"]["wer"] or 0) > 0:
            parts.append("WER rose on these few words. Measure on more before you use this model.")
        return "\n".join(parts)
    header, *rows = label_free_table(run)
    parts += ["", f"Label-free evidence on {run['minutes']['held_out']:.1f} min of held-out audio:", ""]
    parts += [format_table(header, rows), "", *label_free_change(run)]
    parts.append(f"Checkpoint: {results['selection']}")
    parts.append("This is not WER. To measure that, transcribe a few minutes and run `evaluate` with --baseline.")
    if not run["selected_step"] and not run["candidates"][-1].get("collapse"):
        parts.append("Label-free evidence can miss a small gain. Evaluate the run's last.ckpt too.")
    return "\n".join(parts)
