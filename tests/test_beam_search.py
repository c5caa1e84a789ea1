"""The beam search on word pieces and bytes, fed in pieces, and with hot words."""

import contextlib
import itertools
import string

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from speech_da import InputError
from speech_da.decoding.beam_search import BeamSearch, Shortlist
from speech_da.decoding.english import english
from speech_da.decoding.hot_words import read_hot_words
from speech_da.decoding.words import timed_words
from speech_da.inference.windows import joined, windows_of
from speech_da.manifest import Utterance
from speech_da.text import Vocabulary
from speech_da.text.transcript import Word, text_of

LETTERS = Vocabulary(("", " ", *"'ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
_PIECES = "_Oil _oil _pr aces ices _rose _Rose _by _3 _three 5 % . , ' s _? _caf <0xC3> <0xA9> _call _Shaw _X iao _Ming"
_PIECES += " ming _Zo e _bank _of _off _China"
PIECES = Vocabulary(("", *(piece.replace("_", " ") for piece in _PIECES.split())))


def heard(vocabulary, *frames):
    """Log probabilities. A frame is a sure symbol, or a dictionary of symbols and their probabilities."""
    probabilities = np.full((len(frames), len(vocabulary)), 1e-12, np.float32)
    for row, frame in zip(probabilities, frames, strict=True):
        for symbol, probability in (frame if isinstance(frame, dict) else {frame: 1}).items():
            row[vocabulary.symbols.index(symbol)] = probability
    return np.log(probabilities)


def noise(seed, frames, vocabulary):
    logits = 4 * np.random.default_rng(seed).normal(size=(frames, len(vocabulary))).astype(np.float32)
    logits[:, 0] += 6
    return torch.from_numpy(logits).log_softmax(1).numpy()


def test_the_language_model_mends_words_and_leaves_capitals_marks_and_digits():
    first = [{" Oil": 0.6, " oil": 0.4}, " pr", {"aces": 0.7, "ices": 0.3}, " rose", {",": 0.6, "": 0.4}, " by"]
    number = [{" 3": 0.8, " three": 0.2}, {".": 0.6, "": 0.4}, "5", {"%": 0.6, "": 0.4}, {"": 0.6, ",": 0.4}, "."]
    search = BeamSearch(PIECES, english())
    for penalty in (0, 1):
        assert search.with_blank_penalty(penalty)(heard(PIECES, *first, *number)) == "Oil prices rose, by 3.5%."


def spoken(text):
    """A vocabulary of these pieces, with "_" for a space."""
    return Vocabulary(("", *(piece.replace("_", " ") for piece in text.split())))


def test_a_mumbled_passage_does_not_shrink_to_something_fluent():
    vocabulary = spoken("_No _not _your _fond _only .")
    frames = [" No", "", " not", {" your": 0.55, "": 0.3}, "", {" fond": 0.6, " only": 0.25, "": 0.15}, "."]
    for weight in (0.25, 0.5, 1):
        words = BeamSearch(vocabulary, english(), weight, 1, blank_penalty=0).words(heard(vocabulary, *frames))
        assert len(words) == 4 and words[2].text == "your" and words[3].confidence <= 0.6


def test_no_word_is_made_up_to_round_off_a_sentence_that_was_cut():
    vocabulary = spoken("_Ask _her _to _be _You _you _need _a _bag .")
    search = BeamSearch(vocabulary, english(), 0.5, 1, blank_penalty=0)
    assert search(heard(vocabulary, " Ask", " her", " to", {"": 0.4, " be": 0.1}, ".")) == "Ask her to."


@pytest.mark.parametrize("hot_words", [[], ["Denver"]])
def test_two_spellings_of_a_number_are_not_mixed(hot_words):
    vocabulary = spoken("_In _the _70 _se vent ie s _eight _8 2 _twenty 3. _three _10 hrs _pr aces ices _in _den er")
    search = BeamSearch(vocabulary, hot_words=hot_words) if hot_words else None

    def text(*frames):
        return text_of(timed_words(torch.from_numpy(heard(vocabulary, *frames)), vocabulary, search, 0, 0.08))

    seventies = [{" 70": 0.6, " se": 0.4}, {"vent": 0.55, "": 0.45}, {"": 0.7, "ie": 0.3}, "s"]
    assert text(" In", " the", *seventies) == "In the 70s"
    assert text(" pr", {"aces": 0.6, "ices": 0.4}, " in", " the", *seventies) == "praces in the 70s"
    assert text({" eight": 0.6, " 8": 0.4}, {"2": 0.55, " twenty": 0.4}, {"3.": 0.67, " three": 0.3}) == "823."
    assert text(" In", " 10", "hrs") == "In 10hrs"


def test_a_term_keeps_the_capitals_of_a_sentence_and_of_a_model():
    vocabulary = spoken("_Sp _sp ut um om . _cop d")
    search = BeamSearch(vocabulary, terms=["sputum", "COPD"])
    ending = ["ut", {"om": 0.7, "um": 0.3}]
    assert search(heard(vocabulary, " Sp", *ending, ".", " cop", "d", " sp", *ending)) == "Sputum. COPD sputum"
    assert BeamSearch(LETTERS, terms=["sputum"])(heard(LETTERS, *"A SPUT", {"O": 0.7, "U": 0.3}, "M")) == "A SPUTUM"


@pytest.mark.parametrize("term", ["bronchodilator", "bronchodilators"])
def test_a_term_leaves_singular_and_plural_as_they_were_heard(term):
    search, start = BeamSearch(LETTERS, terms=[term]), [*"BRON", {"K": 0.6, "C": 0.4}, *"HODILATOR"]
    assert search(heard(LETTERS, *start, {"": 0.9, "S": 0.1})) == "BRONCHODILATOR"
    assert search(heard(LETTERS, *start, {"": 0.1, "S": 0.9})) == "BRONCHODILATORS"


def test_a_digit_does_not_make_glued_words_cheap():
    assert BeamSearch(PIECES, english())(heard(PIECES, " Zo", "ming", {" 3": 0.7, "5": 0.3})) == "Zoming 3"


def test_pieces_and_bytes_make_timed_words_with_their_marks():
    frames = ["", " caf", {"<0xC3>": 0.5}, "<0xA9>", "", {",": 0.1}, " Rose", " Rose", "", " ?", " pr", "ices", "", "."]
    log_probs = torch.from_numpy(heard(PIECES, *frames))
    expected = [Word("café,", 10.08, 10.32, 0.5), Word("Rose ?", 10.48, 10.64, 1), Word("prices.", 10.8, 10.96, 1)]
    for search in (None, BeamSearch(PIECES), BeamSearch(PIECES, english())):
        assert list(timed_words(log_probs, PIECES, search, 10, 0.08)) == expected


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([LETTERS, PIECES]))
def test_without_help_the_search_is_greedy(seed, vocabulary):
    log_probs = noise(seed, 20, vocabulary)
    greedy = vocabulary.decode(symbol for symbol, _ in itertools.groupby(log_probs.argmax(1)))
    assert BeamSearch(vocabulary)(log_probs) == greedy


@pytest.mark.parametrize("vocabulary", [LETTERS, PIECES], ids=["letters", "pieces"])
@pytest.mark.parametrize("has_model", [False, True])
def test_feeding_in_any_pieces_gives_the_words_of_the_whole(vocabulary, has_model):
    hot_words = ["Oil Rose", "Xiaoming", "Ab", "Zoe", "A B"]
    search = BeamSearch(vocabulary, english() if has_model else None, beams=4, hot_words=hot_words, hot_word_bonus=15)
    early = []
    for seed in range(5):
        log_probs, stream = noise(seed, 80, vocabulary), search.stream(3, 0.08)
        cuts = np.sort(np.random.default_rng(seed).integers(0, 80, 30))
        early += (words := [word for piece in np.split(log_probs, cuts) for word in stream.feed(piece)])
        assert words + stream.finish() == search.words(log_probs, 3, 0.08)
    assert early


def test_a_large_vocabulary_is_read_from_a_shortlist():
    vocabulary = Vocabulary(("", *(f" w{number}" for number in range(999))))
    log_probs = noise(0, 30, vocabulary)
    shortlist = Shortlist.of(log_probs)
    assert np.array_equal(np.sort(shortlist.log_probs), np.sort(log_probs)[:, -128:])
    greedy = vocabulary.decode(symbol for symbol, _ in itertools.groupby(log_probs.argmax(1)))
    assert BeamSearch(vocabulary)(shortlist) == greedy
    assert BeamSearch(vocabulary)(np.full_like(log_probs, np.nan)) == ""


@pytest.mark.parametrize("seed", range(5))
def test_windows_of_pieces_are_cut_between_words(seed, monkeypatch):
    monkeypatch.setattr("speech_da.decoding.words.is_torn", lambda _: False)  # mending looks at the whole part
    monkeypatch.setattr("speech_da.decoding.words.tidied", list)  # and tidying at the next word
    whole = torch.from_numpy(noise(seed, 900, PIECES))
    windows = windows_of(Utterance("a.wav", 72), 0.08)
    outputs = [(w, whole[round(w.clip.offset / 0.08) :][: round(w.clip.duration / 0.08)]) for w in windows]
    parts = list(joined(outputs, PIECES, 0.08))
    words = [word for start, part in parts for word in timed_words(part, PIECES, None, start, 0.08)]
    assert len(parts) == 5 and words == list(timed_words(whole, PIECES, None, 0, 0.08))


@pytest.mark.parametrize(
    ("hot_word", "frames", "expected"),
    [
        ("Xiaoming", [" call", {" Shaw": 0.9, " X": 0.05}, {"": 0.9, "iao": 0.05}, " Ming", "."], "call Xiaoming."),
        ("Xiaoming", [" call", " Shaw", " Ming", "."], "call Shaw Ming."),
        ("XiaoMing", [" X", "iao", "ming", "'", "s", " bank"], "XiaoMing's bank"),
        ("Zoë", [" call", " Zo", "e", ","], "call Zoë,"),
        ("CAFÉ", [" caf", "<0xC3>", "<0xA9>"], "CAFÉ"),
        ("Bank of China", [" bank", {" off": 0.9, " of": 0.1}, " China"], "Bank of China"),
        ("Bank of China", [" call", {" off": 0.6, " of": 0.4}, " bank"], "call off bank"),
        ("Price", [" pr", "ices"], "prices"),
        ("Ming", [" X", "iao", "ming"], "Xiaoming"),
    ],
)
def test_hot_words_in_pieces(hot_word, frames, expected):
    vocabulary = Vocabulary((*PIECES.symbols, *"hzkbn"))
    assert BeamSearch(vocabulary, hot_words=hot_word)(heard(vocabulary, *frames)) == expected


STYLED = Vocabulary(("", *f" .'{string.ascii_letters}"))
TERMS = ["U.S.", "IT", ".NET", "C#", "Will", "The Who", "WeWork", "ZU", "AWS", "PostgreSQL", "Bank of China"]


def spelled(vocabulary, text):
    return heard(vocabulary, *(frame for letter in text for frame in (letter, "")))


@pytest.mark.parametrize("has_model", [False, True])
@pytest.mark.parametrize(
    "said", ["Tell us about it.", "It's a net gain of vitamin C", "we work as we will", "ask the who and why", "zu"]
)
def test_ordinary_words_that_sound_like_hot_words_stay(said, has_model):
    for vocabulary, text in ((STYLED, said), (LETTERS, said.upper().rstrip("."))):
        search = BeamSearch(vocabulary, english() if has_model else None, weight=0.3, hot_words=TERMS)
        assert search(spelled(vocabulary, text)) == text


def test_a_term_is_respelled_where_it_is_rare_or_the_model_gave_it_capitals():
    log_probs = spelled(STYLED, "the US bank of china runs postgresql on aws and NET")
    assert BeamSearch(STYLED, hot_words=TERMS)(log_probs) == "the U.S. Bank of China runs PostgreSQL on AWS and .NET"


@pytest.mark.parametrize(("chance", "expected"), [(0.001, "A CONVERSATION"), (0.1, "A CONSERVATION")])
def test_a_long_hot_word_does_not_overrule_a_sure_common_one(chance, expected):
    v, s = {"V": 1 - chance, "S": chance}, {"S": 1 - chance, "V": chance}
    search = BeamSearch(LETTERS, hot_words="Conservation")
    assert search(heard(LETTERS, *"A CON", v, *"ER", s, *"ATION")).upper() == expected


def test_a_hot_phrase_in_letters_has_a_time_for_each_word():
    log_probs = heard(LETTERS, *"TO NEW", "", {"Y": 0.1, "J": 0.9}, *"ORK")
    assert BeamSearch(LETTERS, hot_words="New York").words(log_probs) == [
        Word("TO", 0, 2, 1),
        Word("New", 3, 6, 1),
        Word("York", 7, 11, 0.1),
    ]


def test_a_long_list_finds_its_name_and_spares_other_words():
    names = ["".join(letters).title() for letters in np.random.default_rng(0).choice(list("aeiklmnorst"), (20_000, 8))]
    log_probs = heard(LETTERS, *"ASK KOWAL", {"Z": 0.9, "S": 0.1}, *"KI TO ANSWER")
    assert BeamSearch(LETTERS, hot_words=[*names, "Kowalski"])(log_probs) == "ASK Kowalski TO ANSWER"


def test_a_phrase_that_the_model_cannot_write_is_named_and_left_out(caplog):
    assert BeamSearch(LETTERS, hot_words=["R2D2", "Ravi"])(heard(LETTERS, *"RAVI")) == "Ravi"
    assert "'R2D2' holds '2'" in caplog.text


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    return tmp_path_factory.mktemp("hot") / "names.txt"


def test_a_hot_word_file_as_people_save_it(names):
    names.write_bytes("\ufeffZoë \r\n\r\n  Bank\u00a0of  China\t\r\n---\rC#\nZoë".encode())
    assert read_hot_words(names) == ["Zoë", "Bank of China", "C#"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n \n", "names.txt: holds no hot words"),
        (b"Ravi\nAnna\t10", "names.txt:2: has columns"),
        (b"Ravi, " * 30, "names.txt:1: has columns or over 100"),
        ("Ravi".encode("utf-16-le"), "names.txt:1: holds control"),
        (b"Zo\xeb\x81", "not UTF-8"),
    ],
)
def test_a_bad_hot_word_file_is_named(names, content, message):
    names.write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_hot_words(names)


@given(st.binary(max_size=20) | st.text("aßİ'’-. \n\u0301\ufb01中2", max_size=12).map(str.encode))  # noqa: RUF001
def test_any_hot_word_file_gives_a_search_or_a_message(names, content):
    names.write_bytes(content)
    for vocabulary in (LETTERS, PIECES):
        with contextlib.suppress(InputError):
            BeamSearch(vocabulary, hot_words=read_hot_words(names), hot_word_bonus=30)(noise(0, 3, vocabulary))
