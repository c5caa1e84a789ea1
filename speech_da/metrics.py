"""How each figure is named and printed, and which way is better."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

NORMALISERS = {
    "clean": "fillers and repeats do not count, and written and spoken forms of the same words are equal",
    "spoken": "written and spoken forms of the same words are equal",
    "plain": "lower case without punctuation or diacritics, and digits differ from words",
}
# Fewer speakers all move the same way by chance more than 5% of the time, and the bootstrap cannot see that.
_GROUPS_FOR_A_VERDICT = 6


class Metric(NamedTuple):
    name: str
    percent: bool
    higher_is_better: bool = False
    digits: str = ".1f"

    @property
    def title(self) -> str:
        return self.name[0].upper() + self.name[1:] + (" %" if self.percent else "")

    def loss(self, value: float) -> float:
        """Lower is better."""
        return -value if self.higher_is_better else value

    def show(self, value: float | None, interval: Sequence[float] | None = None, sign: str = "") -> str:
        if value is None:
            return "-"
        text = f"{100 * value if self.percent else value:{sign}{self.digits}}"
        return f"{text} [{', '.join(self.show(bound, None, sign) for bound in interval)}]" if interval else text


METRICS = {
    "wer": Metric("WER", percent=True),
    "cer": Metric("CER", percent=True),
    "ctc_loss": Metric("CTC loss", percent=False),
    "accuracy": Metric("accuracy", percent=True, higher_is_better=True),
    "f1": Metric("F1", percent=True, higher_is_better=True),
    "uas": Metric("UAS", percent=True, higher_is_better=True),
    "las": Metric("LAS", percent=True, higher_is_better=True),
    "rmse": Metric("RMSE", percent=False, digits=".4g"),
}


def metrics_in(figures: Mapping[str, Any]) -> list[str]:
    """The headline comes first."""
    return [key for key in METRICS if key in figures]


def verdict(change: Mapping[str, Any]) -> str:
    """Claims a difference in the headline figure only when its paired interval excludes zero."""
    key = metrics_in(change)[0]
    if change[key] is None:
        return "not measured"
    if change["groups"] < _GROUPS_FOR_A_VERDICT:
        return "too few to tell"
    low, high = sorted(map(METRICS[key].loss, change[f"{key}_ci"]))
    return "better" if high < 0 else "worse" if low > 0 else "not clearly different"


def counted_rows(results: Mapping[str, Any]) -> dict[int, dict[str, Any]]:
    """The clips behind `overall`, by row: those that were not trained on, unless all were."""
    rows = dict(enumerate(results.get("utterances", ())))
    return {number: row for number, row in rows.items() if not row.get("trained_on")} or rows


def describe_overlap(results: Mapping[str, Any]) -> list[str]:
    """What the scored speech has in common with the training audio of the model, or of its baseline."""
    lines, clips = [], len(results.get("utterances", ()))
    if (seen := results.get("trained_on")) and seen["utterances"] == clips:
        lines.append("Every one of these clips was trained on, so the figures say nothing about new speech.")
    elif seen:
        lines.append(
            f"{seen['utterances']} of the {clips} clips were trained on. They are scored apart, at "
            f"{METRICS['wer'].show(seen['wer'])}% WER, and count in no other figure."
        )
    if familiar := results.get("same_speaker"):
        lines.append(
            f"Same speaker: {familiar} of the {clips} clips share a speaker or a recording with the training audio, "
            "so new speakers may do worse."
        )
    return lines


def describe_normaliser(results: Mapping[str, Any]) -> str:
    """Results that name none were written when there was only the plain one."""
    name = results.get("normaliser", "plain")
    return f"Normaliser: {name} ({NORMALISERS[name]})."


def describe_decoding(results: Mapping[str, Any], private: bool = False) -> list[str]:
    """A line for the model and one for any baseline, unless it was decoded greedily, and lines on any hot words."""

    def described(used: Mapping[str, Any]) -> str:
        if not used["lm"]:
            return "greedy"
        name = "a language model" if private else PurePath(used["lm"]).name
        return f"beam search with {name}, weight {used['weight']:g}, word bonus {used['word_bonus']:g}"

    labels = {"decoding": "Decoding", "baseline_decoding": "Baseline's decoding"}
    is_searched = results.get("decoding", {}).get("lm")
    lines = [f"{label}: {described(results[key])}." for key, label in labels.items() if is_searched and key in results]
    return lines + _describe_hot_words(results.get("overall", {}), private)


def _describe_hot_words(overall: Mapping[str, Any], private: bool) -> list[str]:
    def shares(figures: Mapping[str, Any]) -> str:
        named = {name: figures[f"hot_word_{name}"] for name in ("recall", "precision")}
        return ", ".join(
            f"{name} {'not measured' if share is None else f'{share:.1%}'}" for name, share in named.items()
        )

    if "hot_word_recall" not in overall:
        return []
    before = f" (the baseline's: {shares(overall['baseline'])})" if "baseline" in overall else ""
    missed = ", ".join(f"{phrase} x{count}" for phrase, count in list(overall["hot_words_missed"].items())[:20])
    return [
        f"Hot words: {shares(overall)}{before}.",
        *([f"Most often missed: {missed}."] if missed and not private else []),
    ]
