import random
from itertools import chain, product

import jiwer
import pytest
from num2words import num2words

from speech_da.text import Vocabulary
from speech_da.text.scoring import score_transcript
from speech_da.text.terms import terms_of


def errors(reference, hypothesis, **options):
    return score_transcript(reference, hypothesis, 0, **{"normaliser": "spoken", **options}).word_errors


SAME = """
Dr. Smith paid $25 on the 3rd of May. = doctor smith paid twenty five dollars on the third of may
1984 = nineteen eighty-four | one thousand nine hundred and eighty four | one nine eight four
2005 = two thousand five | twenty oh five
4,900 = forty nine hundred
100 = a hundred
the 1990s = the nineteen nineties
-3.05 = minus three point oh five
$2.50 = two dollars and fifty cents | two dollars fifty
a $5 bill for the 5 km run = a five dollar bill for the five kilometre run
£0.05 = five pence
20 € = twenty euros | €20
$1.5 million = one point five million dollars | $1.5m
50% = fifty per cent | 50 percent
1 1/2 = one and a half | 1½
5-10 kg = five to ten kilograms
20°C = twenty degrees celsius
3:30 p.m. = three thirty p m | half past three PM | 3:30pm
7:00 = seven o'clock
12:05 = twelve oh five
May 3, 2021 = may third twenty twenty one | May 3rd 2021 | 5/3/2021 | 2021-05-03
3 Jan. = the third of january
15206 = one five two oh six | one five two zero six
(412) 268-4418 = four one two two six eight double four one eight | 4122684418
51669 = five sixteen sixty nine
007 = double oh seven
P-i-t-t-s = p i t t s | P. I. T. T. S. | P-i-tt-s
the FBI = the f b i | the F.B.I. | the fbi
vqdb86 = v q d b eighty six
R&D, No. 5 = r and d number five
Mrs. Lee, Main St., OK = missus lee main street okay
"""


@pytest.mark.parametrize("line", SAME.strip().splitlines())
def test_forms_of_the_same_words_are_equal_in_either_direction(line):
    written, others = line.split(" = ")
    for other in others.split(" | "):
        assert (errors(written, other), errors(other, written)) == (0, 0), other


DIFFERENT = """
15 / fifty; 25 / 205; 205 / twenty five; 120 / 10020; $25 / £25; $25 / 25; $2.50 / 250; 1.5 / 15; -5 / 5; 3rd / three
3:30 / 3:13; 9 am / 9 pm; 5% / 5; 3/5/2020 / 5/3/2020; Mr. / Mrs.; 1 / won; 007 / 7; Pitts / p i t t s; it / i t
the rapist / therapist; THE CAT / the c a t; we're / were; oh / zero; um yes / yes; $2 / two dollar
"""


@pytest.mark.parametrize("pair", DIFFERENT.strip().replace("\n", "; ").split("; "))
def test_different_words_stay_different(pair):
    one, other = pair.split(" / ")
    assert errors(one, other) > 0 and errors(other, one) > 0


def test_one_wrong_word_is_one_error():
    reference = "Dr. Smith paid $25 on the 3rd of May."
    for heard in ("DOCTOR SMITH MADE TWENTY FIVE DOLLARS ON THE THIRD OF MAY", "Dr. Smith paid $35 on the 3rd of May."):
        score = score_transcript(reference, heard, 0)
        assert (score.word_errors, score.words) == (1, 11)
    assert errors("one five two one three", "15214") == 1
    assert errors(reference, "doctor smith made twenty five dollars on the third of may", normaliser="plain") == 6


def test_a_number_equals_its_own_words_and_not_anothers():
    draw = random.Random(0)
    for _ in range(25):
        number = draw.randrange(10 ** draw.randrange(1, 10))
        assert errors(f"{number:,}", num2words(number)) == errors(num2words(number), str(number)) == 0
        other = number + draw.choice([1, 10, 100, 9 * number + 1])
        assert errors(str(number), num2words(other)) > 0 and errors(str(number), str(other)) > 0


def test_errors_are_the_fewest_over_all_readings_and_counts_ignore_the_hypothesis():
    def readings(text):
        slots = [slot for term in terms_of(text) for slot in term.slots]
        return {" ".join(chain(*way)) for way in product(*slots)}

    draw = random.Random(0)
    words = ["21", "$1", "1-2", "one", "two", "twenty", "dollar", "to", "BC", "b", "so"]
    for _ in range(40):
        reference, hypothesis = (" ".join(["so", *draw.choices(words, k=draw.randrange(4))]) for _ in range(2))
        outputs = [jiwer.process_words(*pair) for pair in product(readings(reference), readings(hypothesis))]
        score, silent = (score_transcript(reference, text, 0, normaliser="spoken") for text in (hypothesis, ""))
        assert score.word_errors == min(o.substitutions + o.deletions + o.insertions for o in outputs)
        assert (score.words, score.characters) == (silent.words, silent.characters)
        assert (silent.word_errors, silent.character_errors) == (silent.words, silent.characters)


def test_a_long_recording_scores_as_its_sentences_do():
    pairs = [("call 268-4418 at 3:30", "call two six eight four four one eight at tree thirty"), ("in May", "in may")]
    assert errors(*(" ".join(side * 10) for side in zip(*pairs, strict=True))) == 10


def test_any_text_can_be_scored_and_equals_itself():
    draw = random.Random(0)
    parts = [*"0011259 $€%.,:/-'½<>[é中ก", "May ", "pm", "th", "km", "No. ", "Dr", "s", "9" * 20]
    for _ in range(300):
        text = "".join(draw.choices(parts, k=draw.randrange(10)))
        assert errors(text, text) == 0
        assert score_transcript(text, "", 0).words == errors(text, "")


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("bán cá mới", "bàn cà mời", (3, 3, 3, 10)),
        ("Bán cá", "ba\u0301n ca\u0301", (0, 2, 0, 6)),
        ("мой дом", "мои дом", (1, 2, 1, 7)),
        ("die Maße", "die Masse", (1, 2, 2, 8)),
        ("İyi", "iyi", (0, 1, 0, 3)),
        ("काम करो", "कम करो", (1, 2, 1, 7)),
        ("한국 사람", "한국 사랑", (1, 2, 1, 5)),
        ("今天天气很好。", "今天 天汽 很好", (1, 6, 1, 6)),
        ("かぎ", "かき", (1, 2, 1, 2)),
        ("ไม่ดี", "ไม้ ดี", (1, 2, 1, 5)),
        ("我用iPhone 15", "我用 iphone 15", (0, 4, 0, 11)),
    ],
)
def test_every_script_keeps_the_marks_that_change_its_words(reference, hypothesis, expected):
    score = score_transcript(reference, hypothesis, 0)
    assert (score.word_errors, score.words, score.character_errors, score.characters) == expected


@pytest.mark.parametrize(
    ("letters", "reference", "hypothesis", "expected"),
    [
        ("cafe", "café", "cafe", 0),
        ("cafeé", "café", "cafe", 1),
        ("strae", "Straße", "strasse", 0),
        ("كتب", "كَتَبَ", "كتب", 0),
        ("كتب\u064e", "كَتَبَ", "كتب", 1),
        ("कम", "काम", "कम", 1),
    ],
)
def test_a_model_is_not_blamed_for_diacritics_that_it_lacks(letters, reference, hypothesis, expected):
    assert errors(reference, hypothesis, can_write=Vocabulary(("", " ", *letters)).can_write) == expected
