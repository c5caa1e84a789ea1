"""A results document as text for the terminal."""

from speech_da.evaluation.results import Results
from speech_da.terminal import format_table

_METRICS = (("wer", "WER %", 100), ("cer", "CER %", 100), ("ctc_loss", "CTC loss", 1))
# Fewer speakers all move the same way by chance more than 5% of the time, and the bootstrap cannot see that.
_GROUPS_FOR_A_VERDICT = 6


def format_results(results: Results) -> str:
    summaries = [*results["domains"].items(), ("overall", results["overall"])]
    header = ["Accent", "Clips", "Speakers", *(title for _, title, _ in _METRICS)]
    rows = [[name, str(s["utterances"]), str(s["speakers"] or "-"), *_cells(s)] for name, s in summaries]
    parts = [format_table(header, rows), ""]
    if "change" in results["overall"]:
        header = ["Accent", "Baseline WER %", *(f"{title} change" for _, title, _ in _METRICS), "WER is"]
        rows = [
            [name, f"{100 * s['baseline']['wer']:.1f}", *_cells(s["change"], "+"), verdict(s["change"])]
            for name, s in summaries
        ]
        parts += [format_table(header, rows), ""]
    by_clip = [name for name, s in summaries if s["resampled"] == "utterances"]
    exception = f" (over clips for {', '.join(by_clip)})" if by_clip else ""
    parts.append(f"Brackets: 95% bootstrap intervals over speakers{exception}. CTC loss: nats per clip.")
    for model, count in results.get("model_labelled_references", {}).items():
        parts.append(f"{count} references were model-labelled by {model}. Errors there only show disagreement with it.")
    for key, label in (("selection", "Checkpoint"), ("baseline_selection", "Baseline")):
        if results.get(key):
            parts.append(f"{label}: {results[key]}")
    return "\n".join(parts)


def verdict(change: Results) -> str:
    """Claims a difference only when the paired interval excludes zero."""
    if change["groups"] < _GROUPS_FOR_A_VERDICT:
        return "too few to tell"
    low, high = change["wer_ci"]
    return "better" if high < 0 else "worse" if low > 0 else "not clearly different"


def _cells(figures: Results, sign: str = "") -> list[str]:
    cells = []
    for key, _, scale in _METRICS:
        value, interval = figures[key], figures[f"{key}_ci"]
        cell = "-" if value is None else f"{scale * value:{sign}.1f}"
        if interval:
            cell += f" [{scale * interval[0]:{sign}.1f}, {scale * interval[1]:{sign}.1f}]"
        cells.append(cell)
    return cells
