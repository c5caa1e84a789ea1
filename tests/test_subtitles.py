import random
import re
from itertools import pairwise

import pytest

from speech_da.text.subtitles import as_srt, as_vtt
from speech_da.text.transcript import Word


def timed(text):
    """Each word takes 0.3 s, and a "_" is a pause of a second."""
    words, now = [], 0.0
    for word in text.split():
        words += [Word(word, now, now + 0.3, 1)] * (word != "_")
        now += 1 if word == "_" else 0.3
    return words


def cues(words):
    """Each cue's start, end and text."""
    found = re.findall(
        r"00:(\d\d):([\d,]+) --> 00:(\d\d):([\d,]+)\n(.+(?:\n.+)?)", as_srt(words, within=(0, words[-1].end + 9))
    )
    return [(seconds(*cue[:2]), seconds(*cue[2:4]), cue[4]) for cue in found]


def seconds(minutes, rest):
    return 60 * int(minutes) + float(rest.replace(",", "."))


@pytest.mark.parametrize(
    "broken",
    [
        "It rained. We stayed in.",
        "When the long meeting ended, / we all went home for the night.",
        "Yesterday we all went to see Dr. Smith / in his new office downtown.",
        "she walked slowly along the river / and thought about the old house",
        "We left the house at dawn, / before the others woke. | The road was empty, / and the fields were all white.",
        "Yes. _ I think so.",
        "well _ _ _ | that is all",
    ],
)
def test_cues_fill_two_lines_and_break_at_punctuation_pauses_and_phrases(broken):
    expected = [" ".join(cue.replace("_", "").split()).replace(" / ", "\n") for cue in broken.split("|")]
    assert [text for _, _, text in cues(timed(re.sub("[|/]", "", broken)))] == expected


def test_a_script_without_spaces_is_cut_at_its_punctuation():
    phrases = ["今天早上我们去公园散步。", "天气很好路上的人不多、", "中午在河边的小店吃面和饺子。"]
    shown = cues([Word("".join(phrases), 0, 11.1, 1)])
    assert [text for _, _, text in shown] == phrases and (shown[0][0], shown[-1][1]) == (0, 11.5)


def test_a_cue_holds_its_words_sound_and_stays_until_it_is_read_within_its_recording():
    assert cues([Word("No.", 5, 5.1, 1)]) == [(4.75, 5.75, "No.")]
    assert "00:00:04,300 --> 00:00:05,300" in as_srt([Word("No.", 5, 5.1, 1)], within=(0, 5.3))
    assert "00:00:04,900 --> 00:00:05,300" in as_srt([Word("No.", 5, 5.1, 1)], within=(4.9, 5.3))


def test_a_cue_names_its_speaker_and_holds_nobody_elses_words():
    words = [Word("any", 1, 1.1, 1, speaker="Ana"), Word("pain?", 1.3, 1.5, 1, speaker="Ana")]
    words.append(Word("no.", 1.9, 2, 1, speaker="R&D"))
    assert cues(words) == [(0.7, 1.7, "Ana: Any pain?"), (1.7, 2.7, "R&D: No.")]
    assert "\n<v Ana>Any pain?\n" in as_vtt(words) and "\n<v R&amp;D>No.\n" in as_vtt(words)


@pytest.mark.parametrize("syllable", ["天", "ไม่", "きっ"])
def test_a_long_stretch_without_spaces_is_cut_between_syllables(syllable):
    shown = cues([Word(syllable * 60, 0, 30, 1)])
    lines = [line for *_, text in shown for line in text.split("\n")]
    assert "".join(lines) == syllable * 60 and all(end - start <= 6.001 for start, end, _ in shown)
    assert all(len(line) <= 42 and line[0] in syllable[0] + "っ" for line in lines)


def test_cues_are_short_and_hold_every_word_once_with_none_alone():
    draw = random.Random(0)
    for _ in range(50):
        text = " ".join(draw.choices(["the", "a", "of", "house", "wonderful", "ran,", "so."], k=draw.randrange(2, 60)))
        shown = cues(timed(text))
        assert " ".join(cue for _, _, cue in shown).split() == text.split()
        assert all(0.999 <= end - start <= 6.001 and " " in cue for start, end, cue in shown)
        assert all(len(line) <= 42 for *_, cue in shown for line in cue.split("\n"))
        assert all(one[1] <= other[0] for one, other in pairwise(shown))
