"""The model card of a Hugging Face export. It holds no transcripts, no speakers and no local paths."""

import html
import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from speech_da import checkpoint
from speech_da.about import About
from speech_da.config import Recipe
from speech_da.evaluation.results import Results
from speech_da.metrics import METRICS, describe_normaliser, verdict
from speech_da.models.families import families
from speech_da.report.adaptation import label_free_change, label_free_table, outcome

_AUDIO = {
    "target": "Untranscribed target audio",
    "labelled": "Transcribed target audio",
    "source": "Transcribed source audio",
    "held_out": "Untranscribed, held out from training",
    "dev": "Transcribed dev audio, held out from training",
}
_USE = """\
## Use

```python
from transformers import pipeline

print(pipeline("automatic-speech-recognition", "FOLDER_OR_NAME")("clip.wav")["text"])
```

Transcribe one clip at a time, since padding can change the output. The licence of the starting model applies.
If the model has a `masked_spec_embed`, which only masking during fine-tuning uses, it is newly drawn at random."""


def model_card(model: str, about: About, results: Results, accent: str | None) -> str:
    """`about` is the checkpoint's, and `results` are its own or empty."""
    recipe = about.recipe if about.stated_settings else None
    start = (about.adapted_from or recipe.pooling.start) if recipe else model
    header = ["---", "library_name: transformers", "pipeline_tag: automatic-speech-recognition", "tags: [speech-da]"]
    header += [f'base_model: "{checkpoint.split_language(start)[0]}"', "---"] if _is_hub_name(start) else ["---"]
    if recipe:
        parts = [f"# {_name(start)}, adapted with speech-da", "## How it was adapted"]
        parts += [*_adaptation(start, recipe, about, results, accent), "## Scores", *_scores(recipe, results, accent)]
    else:
        parts = [f"# {_name(start)}", "speech-da exported this model as it was, and neither adapted nor scored it."]
    return "\n\n".join(["\n".join(header), *parts, _USE]) + "\n"


def _adaptation(start: str, recipe: Recipe, about: About, results: Results, accent: str | None) -> list[str]:
    run = results.get("adaptation", {})
    facts = {
        "Starting model": _name(start) + ("" if _is_hub_name(start) else ", a local model") + _revision(about),
        "Method": _method(recipe, run),
        "Weights that learned": _weights(recipe, about, accent),
        "Labels": _labels(recipe, run),
        "Selection": _text(about.selection or ("none: this is the run's latest checkpoint, not its selected one.")),
    }
    parts = ["\n".join(f"- **{name}:** {fact}" for name, fact in facts.items())]
    if not run:
        return [*parts, "The minutes of audio are not recorded with this checkpoint."]
    rows = [[_AUDIO.get(kind, kind), f"{minutes:.1f}"] for kind, minutes in run["minutes"].items() if minutes]
    said = outcome({**run, "model_labelled_by": []}, "the starting model" if run["selected_step"] else "the start")
    return [*parts, _table(["Audio", "Minutes"], rows), _text(" ".join(said))]


def _revision(about: About) -> str:
    revision = (about.pretrained or {}).get("revision")
    return f", from revision {_text(revision)}" if revision else ""


def _method(recipe: Recipe, run: Results) -> str:
    objectives, minutes = recipe.objectives, run.get("minutes", {})
    methods = {
        "training on a teacher's labels": run.get("teacher"),
        "fine-tuning on transcripts": minutes.get("labelled"),
        f"{recipe.pooling.method} adapters for accents": recipe.pools,
        "self-training": objectives.self_training.weight,
        "an adversarial accent head": objectives.adversarial.weight,
        "reconstruction": objectives.reconstruction.weight,
        "source replay": minutes.get("source"),
    }
    return " + ".join(name for name, used in methods.items() if used) or "fine-tuning"


def _weights(recipe: Recipe, about: About, accent: str | None) -> str:
    if recipe.pools:
        learned = "low-rank adapters"
    else:
        over_mel = bool(about.pretrained and families()[about.pretrained["config"]["model_type"]].adapters_alone)
        learned = {
            "all": "all" if recipe.adapt.front_end or over_mel else "all but the convolutional front end",
            "top": f"the top {recipe.adapt.top_layers} layers and the output layer",
            "adapters": "low-rank adapters" + ("" if over_mel else ", layer norms and the output layer"),
        }[recipe.adapt.weights]
    if about.accent_adapters:
        whose = f"for {_text(accent)}" if accent else "that all accents share"
        return f"{learned}. The adapters {whose} are merged into the weights."
    return f"{learned}. The adapters are merged into the weights." if about.adapter_rank else f"{learned}."


def _labels(recipe: Recipe, run: Results) -> str:
    sentences = []
    if recipe.objectives.self_training.weight:
        sentences.append("Untranscribed audio was model-labelled by a moving average of this model.")
    if run.get("lm"):
        sentences.append(f"Those labels were decoded with the language model {_text(run['lm'])}.")
    if labellers := sorted({*run.get("model_labelled_by", ()), *filter(None, [run.get("teacher")])}):
        sentences.append(f"It trained on audio that was model-labelled by {', '.join(map(_name, labellers))}.")
    elif not run:
        sentences.append("Whether its transcripts were model-labelled is not recorded with this checkpoint.")
    elif run["minutes"]["labelled"] or run["minutes"]["source"]:
        sentences.append("None of the transcripts that it was given was marked as model-labelled.")
    return " ".join(sentences) or "It trained on none."


def _scores(recipe: Recipe, results: Results, accent: str | None) -> list[str]:
    if not results:
        return ["None are recorded for this checkpoint. A run's results describe its `best.ckpt` only."]
    parts = _error_rates(recipe, results) if "overall" in results else _label_free(results["adaptation"])
    if recipe.pools and recipe.pooling.method != "pooled":
        whose = f"those for {_text(accent)}" if accent else "the shared ones"
        parts.append(
            "Each clip was scored with the adapters of its own accent, and of its speaker if there were any. "
            f"This export holds only {whose}, so it may score differently."
        )
    return parts


def _error_rates(recipe: Recipe, results: Results) -> list[str]:
    split, wer, cer = results.get("split", "dev"), METRICS["wer"], METRICS["cer"]
    header = ["Accent", "Clips", "WER %", "CER %"]
    if "change" in results["overall"]:
        header += ["Starting model's WER %", "WER change", "WER is"]
    rows = []
    for name, summary in [*results["domains"].items(), ("overall", results["overall"])]:
        row = [name, str(summary["utterances"]), wer.show(summary["wer"], summary["wer_ci"]), cer.show(summary["cer"])]
        if change := summary.get("change"):
            row += [wer.show(summary["baseline"]["wer"]), wer.show(change["wer"], change["wer_ci"], "+")]
            row.append(verdict(change))
        rows.append(row)
    notes = [f"Brackets are 95% bootstrap intervals, over {results['overall']['resampled']} for the overall row."]
    notes.append(describe_normaliser(results))
    if split == "dev" and recipe.selection.rule in ("target-dev", "source-dev"):
        notes.append("Dev also chose the checkpoint, which flatters it a little.")
    for labeller, count in results.get("model_labelled_references", {}).items():
        notes.append(f"{count} references were model-labelled by {_name(labeller)}, and show only agreement with it.")
    return [f"Measured on the run's {_text(split)} speech.", _table(header, rows), " ".join(notes)]


def _label_free(run: Results) -> list[str]:
    header, *rows = label_free_table(run)
    lead = "**WER was not measured**, since the run had no dev transcripts. This is label-free evidence"
    lead += " on held-out audio, which is not WER."
    if not run["selected_step"]:
        lead += " These weights are those of the Before column."
    return [lead, _table(header, rows), *label_free_change(run)]


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [list(map(_text, header)), ["---"] * len(header), *(list(map(_text, row)) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _is_hub_name(model: str) -> bool:
    return checkpoint.is_huggingface(model) and not Path(checkpoint.split_language(model)[0]).exists()


def _name(model: str) -> str:
    """A local model goes by the last part of its path, or by its run's."""
    path = PureWindowsPath(model)  # which takes both kinds of slash
    last = path.parent.name if path.name in (checkpoint.BEST, checkpoint.LAST) else path.name
    return _text(model if _is_hub_name(model) else last or path.name or "unnamed")


def _text(text: str) -> str:
    """Markdown that shows `text` as it is, on one line."""
    return re.sub(r"[\\`*_\[\]|~#$@]|:(?=//)", r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))
