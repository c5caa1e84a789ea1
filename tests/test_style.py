import pytest

from speech_da.text.style import restyled, style_kept


@pytest.mark.parametrize(
    ("label", "heard", "expected"),
    [
        ("see you on wednesday then", "See you on Wednesday, then.", "See you on Wednesday, then."),
        ("doctor smith paid twenty five dollars", "Dr. Smith paid $25.", "Dr. Smith paid $25."),
        ("one five two oh six", "15206.", "15206."),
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
        ("it cost twenty five dollars", "It cost $35.", "It cost twenty five dollars."),
        ("i think so", "we sink so", "i think so"),
        ("i think so", "", "I think so"),
        ("", "Hello.", ""),
    ],
)
def test_a_label_takes_the_models_style_however_it_was_typed(label, heard, expected):
    assert restyled(label, heard) == restyled(label.upper(), heard) == restyled(expected, heard) == expected


def test_digits_and_words_give_the_same_label():
    for heard in ("Three red bags.", "Tree red bags.", "3 red bags.", "4 red bags."):
        assert restyled("3 red bags!", heard) == restyled("three red bags", heard)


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
    assert style_kept("See Dr. Lee on Wednesday, then.", after) == expected
