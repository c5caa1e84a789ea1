"""Holds `adapt`'s label-free evidence against transcripts that it never saw. `shifts.py` prints the result."""

from pathlib import Path
from statistics import mean, median

from speech_da.adaptation.segment import SEGMENTS
from speech_da.adaptation.store import LABELS, model_at
from speech_da.adaptation.verdict import label_free_objection
from speech_da.audio.identity import clip_id
from speech_da.manifest import Utterance, read_manifest
from speech_da.terminal import format_table
from speech_da.text.scoring import error_rates, score_transcript

Run = list[dict]  # each checkpoint's evidence and its `true_wer`, from the starting model on

WORSE_POINTS, BETTER_SHARE = 0.005, 0.1


def passes(checkpoint: dict) -> bool:
    return not label_free_objection(checkpoint)


def with_true_wer(folder: Path, candidates: list[dict], train: list[Utterance]) -> Run:
    """On the held-out audio. A run that had none gives nothing."""
    truth, labels = {clip_id(row): row.text for row in train}, read_manifest(folder / LABELS)
    segments = read_manifest(folder / SEGMENTS)
    held_out = {row.extra["clip_id"] for row in segments if row.extra["use"] == "held_out"} & truth.keys()

    def wer(step: int) -> float:
        heard = {clip_id(row): row.text for row in labels if row.extra["by"] == model_at(step)}
        return error_rates([score_transcript(truth[clip], heard[clip], 0) for clip in held_out])["wer"]

    return [candidate | {"true_wer": wer(candidate["step"])} for candidate in candidates if held_out]


def mistakes(runs: list[Run]) -> str:
    pairs = [(run[0]["true_wer"], checkpoint) for run in runs for checkpoint in run[1:]]
    worse = [c for start, c in pairs if c["true_wer"] > start + WORSE_POINTS]
    better = [c for start, c in pairs if c["true_wer"] < (1 - BETTER_SHARE) * start]

    def score_alone(checkpoint: dict) -> bool:
        return passes(checkpoint | {"instability_change_ci": checkpoint["label_free_change_ci"]})

    header = [f"Of {len(pairs)} checkpoints", f"Passes, of {len(worse)} worse", f"Rejects, of {len(better)} better"]
    rules = {"As it is": passes, "Without instability": score_alone}
    rows = [[name, sum(map(rule, worse)), len(better) - sum(map(rule, better))] for name, rule in rules.items()]
    return format_table(header, [list(map(str, row)) for row in rows])


def latest_against_lowest(runs: list[Run]) -> str:
    """What `selection.prefer_latest` is worth, in the runs where it changes the choice."""
    passing = [sound for run in runs if (sound := list(filter(passes, run[1:])))]
    choices = [(sound[-1], min(sound, key=lambda c: c["label_free_score"])) for sound in passing]
    changes = [latest["true_wer"] - lowest["true_wer"] for latest, lowest in choices if latest is not lowest]
    if not changes:
        return "The latest checkpoint that passes always has the lowest score."
    return (
        f"The latest that passes is not the lowest in {len(changes)} of {len(choices)} runs. It is better in "
        f"{sum(change < 0 for change in changes)}, and changes WER by {100 * mean(changes):+.1f} points on average."
    )


def as_estimates(runs: list[Run]) -> str:
    """Whether a multiple of a measure could stand for WER. The multiple is fitted to these runs, which flatters it."""
    checkpoints, rows = [c for run in runs for c in run if c["true_wer"] and not c.get("collapse")], []
    for measure in ("label_free_score", "instability"):
        ratios = [c["true_wer"] / max(c[measure], 1e-3) for c in checkpoints]
        near = sum(abs(median(ratios) / ratio - 1) <= 1 / 3 for ratio in ratios)
        spread = f"{min(ratios):.1f} to {max(ratios):.1f}"
        rows.append([measure, f"{median(ratios):.1f}", spread, f"{near} of {len(ratios)}"])
    return format_table(["Measure", "True WER over it: median", "Range", "Within a third"], rows)
