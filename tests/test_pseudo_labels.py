import itertools
import math
import string

import numpy as np
import pytest
import torch
from torch import nn

from speech_da.batch import Batch, Encoded
from speech_da.decoding.beam_search import BeamSearch
from speech_da.decoding.english import english
from speech_da.heads import CTCHead
from speech_da.models import DeepSpeech2, SpecAugment
from speech_da.objectives import SelfTraining
from speech_da.text import Vocabulary
from speech_da.training.pseudo_labels import CTCLabeller


class Bigrams:
    words = ("a", "b", "ab", "ba", "aa")
    order, word_count = 2, 100_000
    prefixes = dict.fromkeys(words, -1.0)

    def log_prob(self, word, history):
        known = word in self.words or word == "</s>"
        return -(sum(map(ord, word + history[0])) % 7) / 2 if known else None


@pytest.mark.parametrize("seed", range(10))
def test_beam_search_finds_what_brute_force_does(seed):
    symbols, model = ("a", "b", " ", ""), Bigrams()
    log_probs = np.log(np.random.default_rng(seed).dirichlet([2] * 4, size=6)).astype(np.float32)

    def scored(path):
        words = "".join(symbols[symbol] for symbol, _ in itertools.groupby(path)).split()
        pairs = itertools.pairwise(["<s>", *words, "</s>"])
        language = sum(-20 - len(w) if (p := model.log_prob(w, (before,))) is None else p for before, w in pairs)
        return log_probs[range(6), path].sum() + 0.5 * language + len(words) - 0.3 * path.count(3), " ".join(words)

    best = max(map(scored, map(list, itertools.product(range(4), repeat=6))))[1]
    search = BeamSearch(Vocabulary(symbols, 3), model, weight=0.5, word_bonus=1, beams=1000, blank_penalty=0.3)
    assert search(log_probs) == best


def test_a_hesitant_model_keeps_its_words():
    vocabulary, text = Vocabulary(), "oil prices rose"
    probabilities = np.full((len(text), 29), 1e-9)
    probabilities[:, 0], probabilities[range(len(text)), vocabulary.encode(text)] = 0.45, 0.55
    free, charged = (BeamSearch(vocabulary, english(), blank_penalty=n)(np.log(probabilities)) for n in (0, 2))
    assert charged == text and len(free) < len(text)


def heard(*texts, sure=0.999):
    """The output of a model that says each text, where "[ai]" wavers from a to i."""
    vocabulary, rows = Vocabulary(), []
    for text in texts:
        frames = []
        for choices in (
            part
            for index, run in enumerate(text.replace("]", "[").split("["))
            for part in ([run] if index % 2 else run)
        ):
            frame = torch.full((29,), 1e-9)
            frame[[vocabulary.symbols.index(choice) for choice in choices]] = torch.tensor(
                [0.6, 0.4] if choices[1:] else [sure]
            )
            frames += [frame.log(), torch.eye(29)[0].clamp(min=1e-9).log()]
        rows.append(torch.stack([torch.eye(29)[0].clamp(min=1e-9).log(), *frames]))
    log_probs = nn.utils.rnn.pad_sequence(rows, batch_first=True)
    return Encoded(log_probs, torch.tensor([len(row) for row in rows]), log_probs=log_probs)


def test_english_mends_a_wavering_word_and_leaves_a_clear_name():
    head = CTCHead(1)
    labeller = CTCLabeller(head, BeamSearch(head.vocabulary, english()))
    encoded = heard("oil pr[ai]ces rose", "call xiaoqiong today", "")
    assert CTCLabeller(head).texts(encoded) == ["oil praces rose", "call xiaoqiong today", None]
    assert labeller.texts(encoded) == ["oil prices rose", "call xiaoqiong today", None]
    assert english().known_share(["Oil praces rose, sharply"]) == 0.75
    assert set("".join(english().prefixes)) == set(string.ascii_lowercase + "'")


def test_doubtful_labels_are_left_out():
    head = CTCHead(1)
    search, encoded = BeamSearch(head.vocabulary, english()), heard("pr[ai]ces", "prices")
    assert CTCLabeller(head, min_confidence=0.95).texts(encoded) == [None, "prices"]
    assert CTCLabeller(head, search, max_disagreement=0.1).texts(encoded) == [None, "prices"]
    assert CTCLabeller(head, search)(encoded, [5, 6]) == [None, head.vocabulary.encode("prices")]


def test_the_student_learns_the_teachers_reading_of_clean_audio():
    torch.manual_seed(0)
    encoder, head = DeepSpeech2(8, 3, 2, 8, 1, augment=SpecAugment()), CTCHead(16)
    objective = SelfTraining(encoder, head, CTCLabeller(head)).train()
    clean, sped_up = [torch.randn(8000), torch.randn(6000)], [torch.randn(9000), torch.randn(7000)]
    with torch.no_grad():
        labels = head.output(encoder.eval()(Batch.from_rows(clean[1:])).hidden)[0].argmax(1).unique_consecutive()
        head.output.weight.normal_()  # the student moves on, and the teacher does not
    labels = torch.tensor(head.vocabulary.encode(head.vocabulary.decode(labels.tolist())))
    batch = Batch.from_rows(sped_up, [[3], None])
    batch.clean_inputs = clean
    encoded = encoder.train()(batch)
    encoded.log_probs = head.log_probs(encoded)
    loss = objective(encoded, batch)
    expected = nn.functional.ctc_loss(encoded.log_probs[1], labels, encoded.lengths[1], torch.tensor(len(labels)))
    torch.testing.assert_close(loss.total / loss.count, expected)


def test_the_teacher_keeps_half_its_weight_over_a_half_life():
    encoder, head = nn.Linear(1, 1), CTCHead(1)
    encoder.bias.requires_grad_(False)
    objective = SelfTraining(encoder, head, CTCLabeller(head), half_life_steps=5)
    start = encoder.weight.item()
    encoder.weight.data += 1
    for _ in range(5):
        objective.after_step()
    assert math.isclose(objective.teacher_encoder.weight.item(), start + 0.5, abs_tol=1e-6)
    assert objective.teacher_encoder.bias is encoder.bias and encoder.weight.requires_grad
    objective.progress = 0  # not started yet
    objective.after_step()
    assert objective.teacher_encoder.weight == encoder.weight
