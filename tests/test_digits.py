import random
import string

import pytest
import torch
from num2words import num2words

from speech_da.batch import Encoded
from speech_da.heads import CTCHead
from speech_da.text import Vocabulary
from speech_da.text.digits import in_digits, is_torn
from speech_da.text.scoring import score_transcript
from speech_da.training.pseudo_labels import CTCLabeller


@pytest.mark.parametrize(
    ("spoken", "written"),
    [
        ("Enter sixty nine.", "Enter 69."),
        ("One five two oh six.", "15206."),
        ("Four, twenty eight, seventy one.", "4, 28, 71."),
        ("October first, nineteen sixty nine was cold", "October 1st, 1969 was cold"),
        ("you may first ask on the twenty second", "you may first ask on the 22nd"),
        ("a thirty second wait", "a 30 second wait"),
        ("Oh, one of them is a forty-five-year-old.", "Oh, one of them is a 45-year-old."),
        ("It was thirty seven point five at nine thirty.", "It was 37.5 at 9:30."),
        ("five dollars, or twenty percent of twenty five million", "$5, or 20% of 25 million"),
        ("Take two twenty milligram tablets for two three days.", "Take two 20 milligram tablets for two three days."),
        ("one twenty over eighty", "120 over 80"),
        ("How long? Ten fifteen.", "How long? 10 15."),
        ("I was twenty oh I see", "I was 20 oh I see"),
        ("3 days of 5 mg, and 1 of B12.", "Three days of 5 mg, and one of B12."),
        ("We saw Twenty One Pilots for one tenth of it.", "We saw Twenty One Pilots for one tenth of it."),
        ("tengo 3 bolsas y ten cuidado por la calle", "tengo 3 bolsas y ten cuidado por la calle"),
    ],
)
def test_both_ways_to_write_a_number_become_one(spoken, written):
    assert in_digits(spoken) == in_digits(written) == written


def test_an_amount_in_words_becomes_its_digits():
    draw = random.Random(0)
    for number in (draw.randrange(10, 10 ** draw.randint(2, 6)) for _ in range(200)):
        assert in_digits(f"pay {num2words(number).replace(',', '')} now").replace(",", "") == f"pay {number} now"


def test_what_is_said_never_changes():
    draw = random.Random(0)
    words = (
        "a and oh one two, five nine ten nineteen twenty sixty hundred thousand million point second tenth at dollars"
    )
    for _ in range(500):
        text = " ".join(draw.choices(words.split(), k=draw.randrange(1, 7)))
        assert score_transcript(text, in_digits(text), 0).word_errors == 0, text


def test_a_torn_number_is_told_from_a_code():
    assert all(map(is_torn, ["sixt9", "Nin4.", "eight23", "196enxty nine", "6ty", "2hundred", "5thousand"]))
    assert not any(map(is_torn, ["fynp97", "B12", "an iPhone12", "the 1st, 22nd and 4th", "1990s", "5mg", "mp3"]))


def test_labels_have_one_form_and_no_torn_number():
    vocabulary = Vocabulary(("", *f" .{string.ascii_letters}{string.digits}"))
    texts = [text.ljust(20) for text in ("Enter 69.", "Enter sixty nine.", "Enter sixt9.")]
    paths = torch.tensor([[n for letter in text for n in (vocabulary.symbols.index(letter), 0)] for text in texts])
    log_probs = (20.0 * torch.nn.functional.one_hot(paths, len(vocabulary))).log_softmax(dim=2)
    head, encoded = CTCHead(1, vocabulary), Encoded(log_probs, torch.tensor([40] * 3), log_probs=log_probs)
    assert CTCLabeller(head).texts(encoded) == ["Enter 69.", "Enter 69.", None]
    assert CTCLabeller(head, student=Vocabulary()).texts(encoded) == ["Enter 69.", "Enter sixty nine.", None]
