import random

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from speech_da.text import Vocabulary

LETTERS = "'abcdefghijklmnopqrstuvwxyz"


def word_pieces(characters, merges=(), with_bytes=False):
    tokens = ["<blank>", "▁", *characters, *map("".join, merges), *(f"<0x{n:02X}>" for n in range(256 * with_bytes))]
    tokenizer = Tokenizer(models.BPE({token: n for n, token in enumerate(tokens)}, list(merges), byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.enable_truncation(2)
    return Vocabulary(tuple(token.replace("▁", " ") for token in tokens), tokenizer=tokenizer.to_str())


def symbols(vocabulary, text):
    return [vocabulary.symbols[label] for label in vocabulary.encode(text)]


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("3 red bags", "three red bags"),
        ("Mr. Lee paid $25, or 5%", "mr lee paid twenty five dollars or five percent"),
        ("R&D in 1984 [noise 2]", "r and d in nineteen eighty four"),
        ("on May 3 at 3:05 pm", "on may third at three oh five p m"),
        ("zip 15213, -2", "zip one five two one three minus two"),
    ],
)
def test_an_english_model_gets_its_numbers_spelled_out(label, expected):
    for vocabulary in (Vocabulary(), word_pieces(LETTERS)):
        assert vocabulary.decode(vocabulary.encode(label)) == expected
        assert not vocabulary.unknown_characters([label])


def test_digits_stay_if_the_model_has_them_and_are_never_english_in_another_language():
    digits, french = Vocabulary(("", " ", *LETTERS, *"0123456789")), Vocabulary(("", " ", "é", *LETTERS))
    assert digits.decode(digits.encode("3 bags, $4")) == "3 bags four dollars"
    assert french.decode(french.encode("3 sacs")) == "sacs" and french.unknown_characters(["3 sacs"]) == {"3": 1}


def test_word_pieces_are_cut_by_their_tokenizer_in_their_own_case():
    merges = [("h", "i"), ("▁", "c"), ("▁c", "h")]
    assert symbols(word_pieces(LETTERS, merges), "Chip!") == [" c", "hi", "p"]
    assert symbols(word_pieces(LETTERS.upper()), "Hi!") == [" ", "H", "I"]


def test_a_model_with_style_keeps_what_it_can_write():
    vocabulary = word_pieces(f"{LETTERS}{LETTERS[1:].upper()}é.,")
    label = "Émile\u2019s soft\u00adware, <door slams> naïve; Ж."
    assert vocabulary.has_style and vocabulary.decode(vocabulary.encode(label)) == "émile's software, naive ."
    assert vocabulary.unknown_characters([label]) == {"ж": 1}


def test_bytes_spell_anything():
    vocabulary, draw = word_pieces(LETTERS, with_bytes=True), random.Random(0)
    for _ in range(50):
        text = " ".join("".join(draw.choices("aZ3é中ж$?", k=3)) for _ in range(draw.randrange(4)))
        assert vocabulary.decode(vocabulary.encode(text)) == text and not vocabulary.unknown_characters([text])


def test_symbols_of_several_letters_are_taken_whole():
    vocabulary = Vocabulary(("", " ", "<unk>", "ch", "sh", *"aiops"))
    assert symbols(vocabulary, "A chip shop") == ["a", " ", "ch", "i", "p", " ", "sh", "o", "p"]
    assert vocabulary.unknown_characters(["chic"]) == {"c": 1}


def test_phonemes_are_read_between_spaces():
    vocabulary = Vocabulary(("", " t", " tʃ", " e", " z"))
    assert symbols(vocabulary, "tʃ e [noise] z, t") == [" tʃ", " e", " z", " t"]
    assert vocabulary.unknown_characters(["t k"]) == {"k": 1}


def test_marks_that_are_symbols_of_their_own_are_trained():
    assert symbols(Vocabulary(("", " ", "a", "ẹ", "\u0301")), "Á ẹ\u0301") == ["a", "\u0301", " ", "ẹ", "\u0301"]
