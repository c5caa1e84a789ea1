"""Holds `adapt`'s label-free evidence against transcripts that it never saw. `shifts.py` prints the result."""

from pathlib import Path

from speech_da.adaptation.segment import SEGMENTS
from speech_da.adaptation.store import LABELS, model_at
from speech_da.adaptation.verdict import label_free_objection
from speech_da.audio.identity import clip_id
from speech_da.manifest import Utterance, read_manifest
from speech_da.text import normalise
from speech_da.text.scoring import error_rates, score_transcript

Run = list[dict]  # each checkpoint's evidence and its `true_wer`, from the starting model on

WORSE_POINTS, BETTER_SHARE = 0.005, 0.1


def passes(checkpoint: dict) -> bool:
    return not label_free_objection(checkpoint)


def with_true_wer(folder: Path, candidates: list[dict], train: list[Utterance]) -> Run:
    """On the held-out audio. A run that had none gives nothing. What was heard is stored normalised."""
    if not (folder / LABELS).exists():
        return []
    truth, labels = {clip_id(row): row.text for row in train}, read_manifest(folder / LABELS)
    segments = read_manifest(folder / SEGMENTS)
    held_out = {row.extra["clip_id"] for row in segments if row.extra["use"] == "held_out"} & truth.keys()

    def wer(step: int) -> float:
        heard = {clip_id(row): row.text for row in labels if row.extra["by"] == model_at(step)}
        return error_rates([score_transcript(normalise(truth[clip]), heard[clip], 0) for clip in held_out])["wer"]

    return [candidate | {"true_wer": wer(candidate["step"])} for candidate in candidates if held_out]


def mistakes(runs: list[Run]) -> str:
    pairs = [(run[0]["true_wer"], checkpoint) for run in runs for checkpoint in run[1:]]
    worse = [c for start, c in pairs if c["true_wer"] > start + WORSE_POINTS]
    better = [c for start, c in pairs if c["true_wer"] < (1 - BETTER_SHARE) * start]
    passed, rejected = sum(map(passes, worse)), len(better) - sum(map(passes, better))
    return (
        f"Of {len(pairs)} checkpoints, the label-free verdict passes {passed} of the {len(worse)} that are worse, "
        f"and rejects {rejected} of the {len(better)} that are better."
    )
