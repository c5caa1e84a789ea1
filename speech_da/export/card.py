"""The model card of an export. It holds no transcripts, no speakers and no local paths."""

import html
import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any

from huggingface_hub import ModelCardData

from speech_da import checkpoint
from speech_da.about import About, Ancestor
from speech_da.config import Recipe
from speech_da.evaluation.results import Results
from speech_da.evaluation.tables import format_results
from speech_da.models.decoders import decoder_of
from speech_da.models.families import families
from speech_da.models.lineage import CARD_KEY, labellers, lineage_of, short_name
from speech_da.report.adaptation import label_free_change, label_free_table, outcome
from speech_da.terminal import format_table

_AUDIO = {
    "target": "Untranscribed target audio",
    "labelled": "Transcribed target audio",
    "source": "Transcribed source audio",
    "source_dev": "Transcribed source audio, held out to measure forgetting",
    "held_out": "Untranscribed, held out from training",
    "dev": "Transcribed dev audio, held out from training",
}
_USE = """\
## Use

```python
from transformers import pipeline

print(pipeline("automatic-speech-recognition", "FOLDER_OR_NAME")("clip.wav")["text"])
```

Transcribe one clip at a time, since padding can change the output.
If the model has a `masked_spec_embed`, which only masking during fine-tuning uses, it is newly drawn at random."""
_SHERPA_USE = """\
## Use

```python
import sherpa_onnx, soundfile

recogniser = sherpa_onnx.OfflineRecognizer.{call}
samples, rate = soundfile.read("clip.wav", dtype="float32")
stream = recogniser.create_stream()
stream.accept_waveform(rate, samples)
recogniser.decode_stream(stream)
print(stream.result.text)
```"""


def model_card(model: str, about: About, results: Results, accent: str | None, sherpa_call: str | None = None) -> str:
    """`about` is the checkpoint's, and `results` are its own or empty. `sherpa_call` opens a sherpa folder."""
    lineage = lineage_of(about, model)
    title = f"# {_text(lineage[0]['name'])}"
    if not about.stated_settings:
        parts = [
            f"# {_text(short_name(model))}",
            "speech-da exported this model as it was, and neither adapted nor scored it.",
        ]
    elif len(lineage) == 1:
        parts = [f"{title}, trained with speech-da", "## Scores", *_scores(about.recipe, results, accent)]
    else:
        parts = [f"{title}, adapted with speech-da", "## How it was adapted"]
        parts += [*_adaptation(lineage, about, results, accent), "## Scores", *_scores(about.recipe, results, accent)]
    parts += ["## Decoding", left] if (left := left_behind(model)) else []
    use = _SHERPA_USE.format(call=sherpa_call) if sherpa_call else _USE
    header = _header(lineage, "sherpa-onnx" if sherpa_call else "transformers")
    return "\n\n".join([header, *parts, "## Lineage and licence", *_lineage(lineage), use]) + "\n"


def left_behind(model: str) -> str:
    """What an export lacks of its run, if anything."""
    if not (decoder := decoder_of(model)) or decoder.is_greedy:
        return ""
    return (
        f"This export holds the weights alone, and decodes greedily. It leaves behind its run's decoder, which is "
        f"{decoder.describe()}, so it may make more errors than the run does."
    )


def _header(lineage: Sequence[Ancestor], library: str) -> str:
    """The base and the licence are the nearest that there are."""
    fields: dict[str, Any] = {CARD_KEY: list(lineage)}
    for ancestor in lineage:
        if ancestor.get("on_hub"):
            fields["base_model"] = checkpoint.split_name(ancestor["name"]).place
    fields |= next((ancestor["licence"] for ancestor in reversed(lineage) if ancestor.get("licence")), {})
    data = ModelCardData(
        library_name=library, pipeline_tag="automatic-speech-recognition", tags=["speech-da"], **fields
    )
    return f"---\n{data.to_yaml()}\n---"


def _lineage(lineage: Sequence[Ancestor]) -> list[str]:
    lines = []
    for number, ancestor in enumerate(lineage, start=1):
        facts = [_described(ancestor)]
        if method := ancestor.get("method"):
            facts.append(f"made by {_text(method)}")
        if others := ancestor.get("model_labelled_by"):
            facts.append(f"on audio that was model-labelled by {_text(', '.join(others))}")
        if licence := ancestor.get("licence"):
            facts.append(f"under the licence {_text(', '.join(licence.values()))}")
        lines.append(f"{number}. {', '.join(facts)}.")
    notes = ["Each model started from the one above it, and the last is this one. Their licences apply to it."]
    if lineage[0].get("lost"):
        notes.append(f"{_text(lineage[0]['name'])} was not found, so what it came from is unknown.")
    if not lineage[0].get("licence") and lineage[0].get("method") is None:
        notes.append(f"**No licence is recorded for {_text(lineage[0]['name'])}**: look it up before you share this.")
    for ancestor in lineage:
        if ancestor.get("on_hub") and ancestor.get("licence") and not ancestor.get("revision"):
            notes.append(
                f"The revision of {_text(ancestor['name'])} is not recorded, and its licence may have differed."
            )
    return ["\n".join(lines), " ".join(notes)]


def _described(ancestor: Ancestor) -> str:
    is_local = not ancestor.get("on_hub") and "/" not in ancestor["name"]
    revision = f", from revision {_text(revision)}" if (revision := ancestor.get("revision")) else ""
    return _text(ancestor["name"]) + (", a local model" if is_local else "") + revision


def _adaptation(lineage: Sequence[Ancestor], about: About, results: Results, accent: str | None) -> list[str]:
    recipe, run = about.recipe, results.get("adaptation", {})
    facts = {"Starting model": _described(lineage[-2]), "Method": _text(lineage[-1]["method"])}
    if run.get("selected_step") != 0:
        facts |= {"Weights that learned": _weights(recipe, about, accent), "Labels": _labels(recipe, run)}
    facts["Selection"] = _text(about.selection or "none: this is the run's latest checkpoint, not its selected one.")
    facts |= {_AUDIO.get(use, use): f"{minutes:.1f} min" for use, minutes in run.get("minutes", {}).items() if minutes}
    listed = "\n".join(f"- **{name}:** {fact}" for name, fact in facts.items())
    if not run:
        return [listed, "The minutes of audio are not recorded with this checkpoint."]
    said = outcome({**run, "model_labelled_by": []}, "the starting model" if run["selected_step"] else "the start")
    return [listed, _text(" ".join(said))]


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
        sentences.append("Untranscribed audio was model-labelled by this model itself, as it learned.")
    if run.get("lm"):
        sentences.append(f"Those labels were decoded with the language model {_text(run['lm'])}.")
    if others := labellers(run):
        sentences.append(f"It trained on audio that was model-labelled by {_text(', '.join(others))}.")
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
    references = Counter[str]()
    for labeller, count in results.get("model_labelled_references", {}).items():
        references[short_name(labeller)] += count
    split = results.get("split", "dev")
    lead = f"Measured on the run's {_text(split)} speech."
    if split == "dev" and recipe.selection.rule in ("target-dev", "source-dev"):
        lead += " Dev also chose the checkpoint, which flatters it a little."
    public = results | {"model_labelled_references": references, "terms": {}}  # those quote the transcripts
    return [lead, _verbatim(format_results(public))]


def _label_free(run: Results) -> list[str]:
    header, *rows = label_free_table(run)
    lead = "**WER was not measured**, since the run had no dev transcripts. This is label-free evidence"
    lead += " on held-out audio, which is not WER."
    if not run["selected_step"]:
        lead += " These weights are those of the Before column."
    return [lead, _verbatim(format_table(header, rows)), *label_free_change(run)]


def _verbatim(text: str) -> str:
    return textwrap.indent(text, " " * 4)


def _text(text: str) -> str:
    """Markdown that shows `text` as it is, on one line."""
    return re.sub(r"[\\`*_\[\]|~#$@]|:(?=//)", r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))
