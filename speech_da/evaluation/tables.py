"""A results document as text for the terminal."""

from speech_da.evaluation.results import Results
from speech_da.metrics import METRICS, describe_decoding, describe_normaliser, describe_overlap, metrics_in, verdict
from speech_da.terminal import format_table


def format_results(results: Results) -> str:
    summaries = [*results["domains"].items(), ("overall", results["overall"])]
    if seen := results.get("trained_on"):
        is_all = seen["utterances"] == len(results["utterances"])
        summaries = [(name + " (trained on)" * is_all, figures) for name, figures in summaries]
        summaries += [] if is_all else [("trained on", seen)]
    keys = metrics_in(results["overall"])
    headline, titles, is_speech = METRICS[keys[0]], [METRICS[key].title for key in keys], "wer" in keys
    domain = "Accent" if is_speech else "Domain"
    counts = {"utterances": "Clips", "speakers": "Speakers"} if is_speech else {"examples": "Examples"}
    rows = [[name, *(str(s[count] or "-") for count in counts), *_cells(s)] for name, s in summaries]
    parts = [format_table([domain, *counts.values(), *titles], rows), ""]
    if "change" in results["overall"]:
        header = [domain, f"Baseline {headline.title}", *(f"{title} change" for title in titles)]
        rows = [
            [name, headline.show(s["baseline"][keys[0]]), *_cells(s["change"], "+"), verdict(s["change"])]
            for name, s in summaries
        ]
        parts += [format_table([*header, f"{headline.title.removesuffix(' %')} is"], rows), ""]
    if is_speech:
        usual = results["overall"]["resampled"]
        others = [f"{_units(s['resampled'])} for {name}" for name, s in summaries if s["resampled"] != usual]
        exception = f" (over {', '.join(others)})" if others else ""
        parts.append(f"Brackets: 95% bootstrap intervals over {_units(usual)}{exception}. CTC loss: nats per clip.")
        parts += describe_overlap(results)
        parts.append(describe_normaliser(results))
    else:
        parts.append("Brackets: 95% bootstrap intervals over examples.")
    for model, count in results.get("model_labelled_references", {}).items():
        parts.append(f"{count} references were model-labelled by {model}. Errors there only show disagreement with it.")
    for key, label in (("selection", "Checkpoint"), ("baseline_selection", "Baseline")):
        if results.get(key):
            parts.append(f"{label}: {results[key]}")
    return "\n".join([*parts, *describe_decoding(results)])


def _units(resampled: str) -> str:
    return resampled.replace("utterances", "clips")


def _cells(figures: Results, sign: str = "") -> list[str]:
    return [METRICS[key].show(figures[key], figures[f"{key}_ci"], sign) for key in metrics_in(figures)]
