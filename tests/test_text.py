import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech_da.text import Vocabulary, normalise
from speech_da.text.scoring import error_rates, score_transcript


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("Please, call STELLA!", "please call stella"),
        ("It\u2019s \u201cwell-known\u201d\u2026", "it's well known"),
        ("'Tis the dogs' 'bone'", "tis the dogs bone"),
        ("  caf\u00e9\tna\u00efve\u00a0\n", "cafe naive"),
        ("\uff28\uff49\uff07\uff53 soft\u00adware", "hi's software"),
        ("50% of $3 & #more", "50% of $3 & more"),
        ("\u0928\u092e\u0938\u094d\u0924\u0947", "\u0928\u092e\u0938\u094d\u0924\u0947"),
        ("?!", ""),
        ("so[Background noise]it <UNK> is (well) a < b > c", "so it is well a < b > c"),
        ("so <background noise> it {breath} is < door slams >", "so it is"),
    ],
)
def test_normalise(written, expected):
    assert normalise(written) == expected


@given(st.text())
def test_normalising_twice_changes_nothing(text):
    assert normalise(normalise(text)) == normalise(text)


@given(st.text("abcxyzABC' -,."))
def test_decoding_undoes_encoding(text):
    assert Vocabulary().decode(Vocabulary().encode(text)) == normalise(text)


def test_vocabulary_is_the_papers():
    assert len(Vocabulary()) == 29
    assert Vocabulary().encode("a'b z") == [3, 1, 4, 2, 28]


def test_unknown_characters_are_dropped_and_counted():
    assert Vocabulary().encode("a \u03c9 b") == Vocabulary().encode("a b")
    assert Vocabulary().unknown_characters(["A ~~, b!", "$1", "\u03c9 2"]) == {"~": 2, "\u03c9": 1, "2": 1}
    assert Vocabulary().unknown_characters(["A 11, b!", "$1"], spell=False) == {"1": 3, "$": 1}


def edit_distance(left, right):
    row = list(range(len(right) + 1))
    for i, a in enumerate(left, start=1):
        previous, row = row, [i]
        for j, b in enumerate(right):
            row.append(min(previous[j] + (a != b), previous[j + 1] + 1, row[j] + 1))
    return row[-1]


words = st.lists(st.sampled_from(["a", "be", "sea", "see"]), max_size=6)


@given(words, words)
def test_errors_are_edit_distances(reference, hypothesis):
    score = score_transcript(" ".join(reference).upper() + ".", " ".join(hypothesis), 1.0, normaliser="spoken")
    assert (score.words, score.word_errors) == (len(reference), edit_distance(reference, hypothesis))
    assert score.character_errors == edit_distance(" ".join(reference), " ".join(hypothesis))


def test_rates_sum_edits_and_skip_infinite_losses():
    scores = [score_transcript("a", "b", 4.0), score_transcript("a b c", "a b c", float("inf"))]
    assert error_rates(scores) == {"wer": 1 / 4, "cer": 1 / 6, "ctc_loss": 4.0}


@given(st.text(st.characters(max_codepoint=127)))
def test_the_quick_path_for_ascii_agrees_with_the_general_one(text):
    assert normalise(text) == normalise(f"{text}\N{NO-BREAK SPACE}")
    assert Vocabulary().unknown_characters([text]) == Vocabulary().unknown_characters([f"{text}\N{NO-BREAK SPACE}"])
