import random
import re

import pytest

from speech_da.text.transcript import Word, as_srt


def timed(text):
    """Each word takes 0.3 s, and a "_" is a pause of a second."""
    words, now = [], 0.0
    for word in text.split():
        words += [Word(word, now, now + 0.3, 1)] * (word != "_")
        now += 1 if word == "_" else 0.3
    return words


def cues(words):
    """Each cue's start, end and text."""
    found = re.findall(r"00:(\d\d):([\d,]+) --> 00:(\d\d):([\d,]+)\n(.*)", as_srt(words))
    return [(seconds(*cue[:2]), seconds(*cue[2:4]), cue[4]) for cue in found]


def seconds(minutes, rest):
    return 60 * int(minutes) + float(rest.replace(",", "."))


@pytest.mark.parametrize(
    "broken",
    [
        "It rained. | We stayed in.",
        "When the long meeting ended, | we all went home for the night.",
        "Yesterday we all went to see Dr. Smith | in his new office downtown.",
        "she walked slowly along the river | and thought about the old house",
        "please send the signed papers | to my office today",
        "Yes. I think so.",
        "good morning _ | how are you",
        "well _ that is all",
        "well _ _ _ | that is all",
    ],
)
def test_cues_break_at_punctuation_pauses_and_phrases(broken):
    expected = [" ".join(cue.replace("_", "").split()) for cue in broken.split("|")]
    assert [text for _, _, text in cues(timed(broken.replace("|", "")))] == expected


def test_a_script_without_spaces_is_cut_at_its_punctuation():
    phrases = ["今天早上我们去公园散步。", "天气很好路上的人不多、", "中午在河边的小店吃面和饺子。"]
    shown = cues([Word("".join(phrases), 0, 11.1, 1)])
    assert [text for _, _, text in shown] == phrases and (shown[0][0], shown[-1][1]) == (0, 11.1)


@pytest.mark.parametrize("syllable", ["天", "ไม่", "きっ"])
def test_a_long_stretch_without_spaces_is_cut_between_syllables(syllable):
    shown = cues([Word(syllable * 60, 0, 30, 1)])
    assert "".join(text for _, _, text in shown) == syllable * 60
    assert all(end - start <= 6.001 and len(text) <= 42 and text[0] in syllable[0] + "っ" for start, end, text in shown)


def test_cues_are_short_and_hold_every_word_once_with_none_alone():
    draw = random.Random(0)
    for _ in range(50):
        text = " ".join(draw.choices(["the", "a", "of", "house", "wonderful", "ran,", "so."], k=draw.randrange(2, 60)))
        shown = cues(timed(text))
        assert " ".join(line for _, _, line in shown) == text
        assert all(end - start <= 6.001 and len(line) <= 42 and " " in line for start, end, line in shown)
