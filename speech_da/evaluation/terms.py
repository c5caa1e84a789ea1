"""The part of a results document about names and terms."""

from collections.abc import Mapping, Sequence
from functools import cache

from speech_da.evaluation.summary import Results
from speech_da.evaluation.timeline import Timeline
from speech_da.manifest import Utterance
from speech_da.text.columns import same_places
from speech_da.text.scoring import Score
from speech_da.text.term_errors import HotWordScore, TermError, TermFinder

_MARGIN_SECONDS = 2.0


def term_results(
    terms: Sequence[str], rows: Mapping[int, Utterance], by_model: Sequence[Sequence[Score]]
) -> tuple[Results, list[Results]]:
    """The document's `terms`, and each model's figures. `rows` are those that count, by their number."""
    finder = TermFinder(terms)

    @cache
    def timeline(number: int) -> Timeline:
        return Timeline(rows[number], [scores[number] for scores in by_model])

    def listed(number: int, score: Score, errors: Sequence[TermError]) -> list[Results]:
        places = same_places(score.reference.split(), score.counted.split()).tolist() if errors else []
        return [
            {
                "term": error.term,
                "error": "missed" if error.is_missed else "falsely_written",
                "said": error.said,
                "heard": error.heard,
                "row": number,
                **timeline(number).span(range(places[error.places[0]], places[error.places[-1]] + 1), _MARGIN_SECONDS),
            }
            for error in errors
        ]

    document: Results = {"listed": list(terms)}
    figures = []
    for prefix, scores in zip(("", "baseline_"), by_model, strict=False):
        found = {number: finder.errors(scores[number].reference, scores[number].hypothesis) for number in rows}
        document[f"{prefix}said"] = said = sum(count for count, _ in found.values())
        document[f"{prefix}errors"] = [
            each for n, (_, errors) in found.items() for each in listed(n, scores[n], errors)
        ]
        rates = HotWordScore.of(said, [error for _, errors in found.values() for error in errors])
        figures.append(
            {"hot_word_recall": rates.recall, "hot_word_precision": rates.precision, "hot_words_missed": rates.missed}
        )
    return document, figures
