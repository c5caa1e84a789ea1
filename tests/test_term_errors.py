import pytest

from speech_da.decoding.hot_words import score_hot_words
from speech_da.text.scoring import score_transcript
from speech_da.text.term_errors import HotWordScore, TermFinder


def test_recall_precision_and_what_is_still_missed():
    references = ["Ravi met Ravi in New York.", "a new yolk", "Zoe", "Anna left"]
    hypotheses = ["ravi met robbie in new york", "a New York", "Zoë", "and a left"]
    score = score_hot_words(["Ravi", "New York", "Zoë", "Anna", "Unsaid"], references, hypotheses)
    assert score == HotWordScore(3 / 5, 3 / 4, {"Ravi": 1, "Anna": 1})
    assert score_hot_words("New York", ["new"], ["york"]) == HotWordScore(None, None, {})


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("take ibuprofen daily", "take i be profen daily", [("ibuprofen", True, "i be profen")]),
        ("take ibuprofen daily", "take daily", [("ibuprofen", True, "")]),
        ("a new profession now", "a ibuprofen now", [("ibuprofen", False, "ibuprofen")]),
        ("so ibuprofen", "ibuprofen then", []),
        ("we use GPT-4 here", "we use g p t four here", []),
        ("we use GPT-4 here", "we use g p t five here", [("GPT-4", True, "g p t five")]),
        ("ibuprofen, um, ibuprofen helps", "ibuprofen helps", []),
        (  # one in the wrong place makes up for nothing
            "ibuprofen is what she told me to take",
            "that is what she told me to ibuprofen",
            [("ibuprofen", True, "that"), ("ibuprofen", False, "ibuprofen")],
        ),
    ],
)
def test_what_stood_in_a_terms_place(reference, hypothesis, expected):
    score = score_transcript(reference, hypothesis, 0)
    _, errors = TermFinder(["ibuprofen", "GPT-4"]).errors(score.reference, score.hypothesis)
    assert [(error.term, error.is_missed, error.heard) for error in errors] == expected
