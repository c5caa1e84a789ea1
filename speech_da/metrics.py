"""How each figure is named and printed, and which way is better."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from speech_da.intervals import ENOUGH_GROUPS

NORMALISERS = {
    "clean": "fillers and repeats do not count, and written and spoken forms of the same words are equal",
    "spoken": "written and spoken forms of the same words are equal",
    "plain": "lower case without punctuation or diacritics, and digits differ from words",
}
EDITS = ("substitutions", "deletions", "insertions")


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
    if change["groups"] < ENOUGH_GROUPS:
        return "too few to tell"
    low, high = sorted(map(METRICS[key].loss, change[f"{key}_ci"]))
    found = "better" if high < 0 else "worse" if low > 0 else "not clearly different"
    return f"{found} on these recordings" if change.get("resampled") == "stretches" else found


def counted_rows(results: Mapping[str, Any], once: bool = True) -> dict[int, dict[str, Any]]:
    """The clips behind `overall`, by row: those that were not trained on, unless all were."""
    rows = dict(enumerate(results.get("utterances", ())))
    rows = {number: row for number, row in rows.items() if not row.get("trained_on")} or rows
    return each_once(rows) if once else rows


def each_once(rows: Mapping[int, dict[str, Any]]) -> dict[int, dict[str, Any]]:
    """Less the rows that repeat an earlier one's audio. Results without `sound_id` counted every row."""
    first: dict[object, int] = {}
    for number, row in rows.items():
        part = row.get("channel"), round(row["offset"], 3), round(row["duration"], 3)
        first.setdefault((row.get("sound_id", number), *part), number)
    return {number: rows[number] for number in first.values()}


def describe_normaliser(results: Mapping[str, Any]) -> str:
    """Results that name none were written when there was only the plain one."""
    name = results.get("normaliser", "plain")
    return f"Normaliser: {name} ({NORMALISERS[name]})."
