"""The CRF and the trees, against brute force and CRFsuite."""

from itertools import pairwise, product

import numpy as np
import pycrfsuite
import pytest
import torch
from conftest import real_data
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from torch.nn.utils.rnn import pack_sequence

from speech_da.hierarchy import Hierarchy
from speech_da.linear import crf, fit_weights, trees
from speech_da.linear.conll import as_examples, read_tagged
from speech_da.linear.parser import Parser
from speech_da.linear.sentences import Sentence, as_iob2, entities_in
from speech_da.linear.tagger import Tagger, word_features
from speech_da.models import PartiallyPooled

SEEDS, SCALES = st.integers(0, 10**6), st.sampled_from([0.1, 1, 4])


@given(SEEDS, SCALES, st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(1, 3))
def test_chain_against_every_path(seed, scale, lengths, tags):
    random = np.random.default_rng(seed)
    transitions = random.normal(0, scale, (tags + 1, tags + 1))
    sentences = [random.normal(0, scale, (length, tags)) for length in sorted(lengths, reverse=True)]
    packed = pack_sequence(list(map(torch.tensor, sentences)))
    found = crf.log_partition(packed.data, packed.batch_sizes.tolist(), torch.tensor(transitions))
    for scores, normaliser in zip(sentences, found, strict=True):
        paths = {
            path: scores[range(len(path)), path].sum() + sum(transitions[m] for m in pairwise([tags, *path, tags]))
            for path in product(range(tags), repeat=len(scores))
        }
        assert normaliser.item() == pytest.approx(logsumexp(list(paths.values())))
        assert tuple(crf.viterbi(scores, transitions)) == max(paths, key=paths.get)


def every_tree(words):
    for heads in product(range(words + 1), repeat=words):
        reached = set(range(1, words + 1))
        for _ in range(words):
            reached = {heads[word - 1] for word in reached} - {0}
        if heads.count(0) == 1 and not reached:
            yield heads


TREES = {words: list(every_tree(words)) for words in range(1, 6)}


@given(SEEDS, SCALES, st.integers(1, 5), st.sampled_from([-4, 0, 4]))
def test_trees_against_every_tree(seed, scale, words, root_bonus):
    scores = np.random.default_rng(seed).normal(0, scale, (words, words)) + root_bonus * np.eye(words)
    totals = {heads: sum(scores[w, h - 1 if h else w] for w, h in enumerate(heads)) for heads in TREES[words]}
    assert len(totals) == words ** (words - 1)  # Cayley's formula
    assert trees.log_partition(torch.tensor(scores)[None]).item() == pytest.approx(
        logsumexp(list(totals.values())), abs=1e-6
    )
    assert tuple(trees.best_tree(scores)) == max(totals, key=totals.get)


def test_a_strong_cycle_leaves_the_normaliser_finite():
    scores = torch.tensor([[[0.0, 900, 0], [900, 0, 0], [0, 0, 5]]], requires_grad=True)
    assert torch.autograd.grad(trees.log_partition(scores).sum(), scores)[0].isfinite().all()


def test_the_parsers_probabilities_add_up_to_one():
    words = ("dogs", "chase", "cats", ".")
    tags = {"upos": ("NOUN", "VERB", "NOUN", "PUNCT"), "xpos": ("_",) * 4}
    sentences = [Sentence(words, heads=heads, relations=("dep",) * 4, **tags) for heads in TREES[4]]
    parser = Parser.for_sentences(sentences, min_count=1)
    weights = 0.2 * torch.randn(parser.size, generator=torch.Generator().manual_seed(0))
    losses = [parser.likelihood(as_examples([s], ["s"], "parses")).loss(weights).item() for s in sentences]
    assert np.exp(-np.array(losses)).sum() == pytest.approx(1, abs=1e-4)
    (parsed,) = parser.predict(weights, as_examples(sentences[:1], ["s"], "parses"))
    assert parsed.heads == TREES[4][np.argmin(losses)]


@pytest.mark.parametrize(
    "tags",
    ["B-PER I-PER B-PER O B-LOC B-ORG", "I-PER I-PER B-PER O I-LOC I-ORG", "B-PER E-PER S-PER O S-LOC U-ORG"],
)
def test_tagging_schemes_name_the_same_entities(tags):
    assert entities_in(tags.split()) == [(0, 2, "PER"), (2, 3, "PER"), (4, 5, "LOC"), (5, 6, "ORG")]
    assert " ".join(as_iob2(tags.split())) == "B-PER I-PER B-PER O B-LOC B-ORG"


def test_f1_needs_the_right_span_and_kind():
    def sentence(tags):
        return Sentence(tuple("abcde"), tuple(tags.split()))

    right, found = sentence("B-PER I-PER O B-LOC B-ORG"), sentence("B-PER O B-ORG B-LOC B-LOC")
    ((twice_right, all_seen),) = Tagger([], []).counts([found], as_examples([right], ["s"], "tags"))["f1"]
    precision, recall = 1 / 4, 1 / 3
    assert twice_right / all_seen == pytest.approx(2 * precision * recall / (precision + recall))


def test_one_domain_scores_as_crfsuite_does_on_the_same_features(tmp_path):
    rows = read_tagged(real_data("ner") / "wikipedia" / "wikigold.conll.txt")
    train, test = rows.take(range(0, 1600, 4)), rows.take(range(1, 1600, 4))
    tagger, variance = Tagger.for_sentences(train.inputs, min_count=2), 2.0
    weights = PartiallyPooled(torch.zeros(tagger.size), Hierarchy.of(["wiki"], "separate"), [variance])
    fit_weights(weights, {"wiki": tagger.likelihood(train)}, 60)
    known = set(tagger.features)

    def features(sentence):
        return [[name for name in names if name in known] for names in word_features(sentence.words)]

    everything = {"feature.possible_states": True, "feature.possible_transitions": True}
    trainer = pycrfsuite.Trainer(params={"c2": 1 / (2 * variance), "max_iterations": 100, **everything}, verbose=False)
    for sentence in train.inputs:
        trainer.append(features(sentence), sentence.tags)
    trainer.train(str(tmp_path / "model"))
    (reference := pycrfsuite.Tagger()).open(str(tmp_path / "model"))
    theirs = [Sentence(sentence.words, tuple(reference.tag(features(sentence)))) for sentence in test.inputs]
    ours = tagger.predict(weights(["wiki"])[0].detach(), test)
    scores = [np.divide(*np.sum(tagger.counts(found, test)["f1"], axis=0)) for found in (ours, theirs)]
    assert scores[1] > 0.5 and scores[0] == pytest.approx(scores[1], abs=0.01)
