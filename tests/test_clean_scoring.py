import random

import jiwer
import pytest

from speech_da.text.scoring import score_transcript


@pytest.mark.parametrize(
    ("reference", "hypothesis", "words", "errors"),
    [
        ("Um, it's uh, pretty variable.", "it's pretty variable", 3, 0),
        ("It is sore.", "UHM IT IS ER SORE HMM", 3, 0),
        ("Mm-hmm. Uh-huh. Mhmm, it is.", "it is", 2, 0),
        ("on on what I'm what I'm doing", "on what i'm doing", 4, 0),
        ("the um the cough", "the cough cough", 2, 0),
        ("I- I had a a th- the cough", "i had a the cough", 5, 0),
        ("I I think so", "I think so", 3, 0),
        ("Alright, alright. OK, OK.", "all right okay", 3, 0),
        ("I'm gonna go", "i'm going to go", 4, 0),
        ("I went to the ER today", "i went to the er today", 6, 0),
        # What is dictated, or means something, counts.
        ("I went to the ER today", "i went to the today", 6, 1),
        ("it is five five five", "it is five five", 5, 1),
        ("call 5 5 5", "call five five", 4, 1),
        ("p i t t s", "p i t s", 5, 1),
        ("it is h a w a i i", "it is h a w a i", 8, 1),
        ("it is a a r o n", "it is a r o n", 7, 1),
        ("Any pain? Uh-uh.", "any pain uh-huh", 4, 1),
        ("pre- and post-op", "and post op", 4, 1),
        ("Er kommt um drei und ist müde", "kommt drei und ist müde", 7, 2),
        ("Das ist äh drei drei", "das ist drei", 4, 1),
        ("Er kommt um acht", "kommt acht", 4, 2),
        ("Comprei um carro", "comprei carro", 3, 1),
        ("null null sieben neun", "null sieben neun", 4, 1),
        # Where the typist could not hear, a model may write what it likes, within reason.
        ("I went [inaudible] the shop", "i went to the big old the shop", 4, 0),
        ("I went (inaudible 00:12) shop", "i went shop", 3, 0),
        ("the [unintelligible] the end ___", "the other the end of it", 3, 0),
        ("I went [inaudible] the shop", "we went there to the stop", 4, 2),
        ("I went [noise] home", "i went back home", 3, 1),
        ("go [inaudible] home", "go " + "la " * 25 + "home", 2, 5),
        # A wrong word is one error, whatever it looks like.
        ("I am well", "i um well", 3, 1),
        ("um good", "no good", 1, 1),
        ("what to do now", "what to to now", 4, 1),
        ("I think I think so", "i think i thing so", 3, 1),
        ("thank you", "thank you " * 10, 2, 18),
    ],
)
def test_what_counts_under_clean(reference, hypothesis, words, errors):
    score = score_transcript(reference, hypothesis, 0)
    assert score.word_errors == errors
    assert score.words == words


def test_clean_forgives_only_disfluencies_and_counts_words_from_the_reference():
    pick = random.Random(0)
    for _ in range(100):
        said = pick.sample([start + end for start in "bdhlmprstw" for end in ("ill", "ay", "ear", "ale", "eed")], 50)
        heard = [pick.choice([word] * 8 + [f"wrong{word}", ""]) for word in said]
        typed, written = (
            " ".join(pick.choice([word] * 6 + [f"{word} {word}", f"uh {word}"]) for word in words)
            for words in (said, heard)
        )
        score = score_transcript(typed, written, 0)
        expected = jiwer.process_words(" ".join(said), " ".join(filter(None, heard)))
        assert score.word_errors == expected.substitutions + expected.deletions + expected.insertions
        assert score.word_errors == score.substitutions + score.deletions + score.insertions
        assert score.words == 50 == score_transcript(typed, "", 0).deletions


def test_each_kind_of_error_is_counted():
    score = score_transcript("no nausea or vomiting at all today", "no nausea vomiting at tall today then", 0)
    assert (score.substitutions, score.deletions, score.insertions) == (1, 1, 1)
