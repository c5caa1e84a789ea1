import random
import runpy
from pathlib import Path

import pytest

from speech_da.text.scoring import score_transcript
from speech_da.text.style import restyled


@pytest.mark.parametrize(
    ("label", "heard", "expected"),
    [
        ("see you on wednesday then", "See you on Wednesday, then.", "See you on Wednesday, then."),
        ("doctor smith paid twenty five dollars", "Dr. Smith paid $25.", "Dr. Smith paid $25."),
        ("one five two oh six", "15206.", "15206."),
        ("six eight three three seven", "6 eight3-37.", "68337."),
        ("enter sixty four", "Enter 6four.", "Enter 64."),
        ("enter sixty nine", "Enter sixt9.", "Enter 69."),
        ("enter sixty nine", "Enter sixty nine.", "Enter 69."),
        ("an iphone twelve for five dollars", "An iPhone12 for $5.", "An iPhone12 for $5."),
        ("p i t t", "P-i-t-t.", "P-i-t-t."),
        ("worry is part of life", "Prayer is part of life.", "Worry is part of life."),
        ("what an end to the day", "What an end to today?", "What an end to the day?"),
        ("then i'll go home", "Then all go, hum!", "Then I'll go, home!"),
        ("so check it out now", "Check it out.", "So check it out now."),
        ("so i went", "I went.", "So I went."),
        ("check it", "Well, check it out.", "Check it."),
        ("yes we can", "Yes. He can.", "Yes. We can."),
        ("ask the man", "Ask Dr. man.", "Ask the man."),
        ("ask smith now", "Ask Smyth now.", "Ask Smith now."),
        ("i know you just as well", "I know you Jabz as well.", "I know you just as well."),
        ("it cost twenty five dollars", "It cost $35.", "It cost $25."),
        ("i think so", "we sink so", "i think so"),
        ("i think so", "", "I think so"),
        ("", "Hello.", ""),
        ("on may third or wednesday", "On May 4th or when stay.", "On May 3rd or Wednesday."),
        ("he said go away", 'He said, "No way."', 'He said, "Go away."'),
        ("go to the u s now", "Go to the U.S.", "Go to the U.S. now."),
        ("e l g i n", "Elgon.", "E l g i n."),
        ("at nine a m on may third", "At 9 a.m. on May 3rd.", "At 9 a.m. on May 3rd."),
        ("今天天气很好我们走", "今天天汽很好、我们走。", "今天天气很好、我们走。"),
        ("il est déjà là", "Il est deja là !", "Il est déjà là !"),
    ],
)
def test_a_label_takes_the_models_style_however_it_was_typed(label, heard, expected):
    assert restyled(label, heard) == restyled(label.upper(), heard) == restyled(expected, heard) == expected


def test_digits_and_words_give_the_same_label():
    for heard in ("Three red bags.", "Tree red bags.", "3 red bags.", "4 red bags."):
        assert restyled("3 red bags!", heard) == restyled("three red bags", heard)


def test_a_model_without_digits_gets_the_reading_that_it_heard():
    assert restyled("Enter 131.", "Enter one thirty won.", digits=False) == "Enter one thirty one."


def test_another_languages_number_is_not_spelled_in_english():
    assert restyled("tengo 3 bolsas", "Tengo tres bolsas.") == "Tengo 3 bolsas."


def test_the_words_never_change():
    draw = random.Random(0)
    written = ["I", "a", "cat,", "Dog.", "$25", "twenty", "five", "3rd", "Dr.", "p-i-t", '"so', 'no?"', "-", "it's"]
    spoken = ["i", "a", "cat", "dog", "twenty", "five", "dollars", "third", "doctor", "p", "t", "so", "no", "it's"]
    for _ in range(300):
        label, heard = (" ".join(draw.choices(words, k=draw.randrange(8))) for words in (spoken, written))
        assert score_transcript(label, restyled(label, heard), 0).word_errors == 0, (label, heard)
        assert restyled(label.upper(), heard) == restyled(label, heard)


def test_a_name_that_the_model_missed_keeps_its_capitals():
    assert restyled("We met Xiaoming [noise] at NASA.", "We met showing at nicer.") == "We met Xiaoming at NASA."


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ("See Dr. Lee on Wednesday, then.", (7, 7)),
        ("see dr lee on wednesday then", (0, 7)),
        ("See Dr. Li on wednesday, then?", (4, 6)),
        ("", (0, 0)),
    ],
)
def test_style_kept_counts_capitals_and_marks_on_shared_words(after, expected):
    style_kept = runpy.run_path(Path(__file__).parents[1] / "benchmarks/style_kept.py")["style_kept"]
    assert style_kept("See Dr. Lee on Wednesday, then.", after) == expected


@pytest.mark.parametrize(
    ("label", "heard", "expected"),
    [
        ("an x-ray today", "An ex ray today.", "An x-ray today."),
        ("the follow-up visit", "The follow-app visit.", "The follow-up visit."),
        ("my mother-in-law came", "My motherland came.", "My mother-in-law came."),
        ("an x-ray today", "an extra today", "an x ray today"),
        ("Hier ist die Myon-Kammer größer.", "Hier ist die Mionenkammer größer.", "Hier ist die Myon-Kammer größer."),
        ("Der Samen keimt verzögert.", "Der samen keimt verzögert.", "Der Samen keimt verzögert."),
    ],
)
def test_a_misheard_word_keeps_its_hyphens_and_a_german_noun_its_capital(label, heard, expected):
    assert restyled(label, heard) == expected
