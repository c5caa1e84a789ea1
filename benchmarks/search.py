"""WER and time of each way to decode, and what a list of hot words gains.

    python benchmarks/search.py MODEL MANIFEST [--every 1] [--lm FILE]... [--others 1000]... [--cache DIR]

The hot words are the manifest's rare words, which are those outside the built-in English model's 5,000 commonest, and
so many other rare words of that model, drawn at random. --cache keeps the model's output, for one model and manifest.
"""

import argparse
import json
import random
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from speech_da.decoding.beam_search import BeamSearch
from speech_da.decoding.english import english
from speech_da.decoding.hot_words import score_hot_words
from speech_da.decoding.lm_search import LMSearch
from speech_da.manifest import Utterance, read_manifest
from speech_da.text import Vocabulary, normalise

COMMON_WORDS = 5000


def heard(model: str, rows: Sequence[Utterance], cache: Path | None) -> tuple[Vocabulary, list[np.ndarray]]:
    """Each row's `[T, classes]`, in float16."""
    if cache and (cache / "vocabulary.json").exists():
        fields, stored = json.loads((cache / "vocabulary.json").read_text()), np.load(cache / "log_probs.npz")
        return Vocabulary(**fields | {"symbols": tuple(fields["symbols"])}), [stored[str(n)] for n in range(len(rows))]
    from speech_da.inference import Recognizer

    recognizer, outputs = Recognizer.load(model), {}
    for positions, _, encoded in recognizer.encode(rows):
        for position, log_probs, length in zip(positions, encoded.log_probs, encoded.lengths, strict=True):
            outputs[str(position)] = log_probs[:length].half().cpu().numpy()
    if cache:
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(cache / "log_probs.npz", **outputs)
        (cache / "vocabulary.json").write_text(json.dumps(asdict(recognizer.head.vocabulary)))
    return recognizer.head.vocabulary, [outputs[str(n)] for n in range(len(rows))]


def hot_word_list(references: Sequence[str], others: int) -> list[str]:
    model = english()
    scores = {word: score for word in model.prefixes if (score := model.log_prob(word, ())) is not None}
    ranked = sorted(scores, key=lambda word: (-scores[word], word))
    said = {word for text in references for word in normalise(text).split()}
    unsaid = [word for word in ranked[COMMON_WORDS:] if word not in said]
    return sorted(said.difference(ranked[:COMMON_WORDS])) + random.Random(0).sample(unsaid, others)


def figures(references: Sequence[str], hypotheses: Sequence[str], hot_words: Sequence[str]) -> dict[str, float]:
    """An error counts against the other words unless the word that was said, or else inserted, is a hot word."""
    listed, words, errors, other_words, other_errors = set(hot_words), 0, 0, 0, 0
    for reference, hypothesis in zip(references, hypotheses, strict=True):
        said, written = normalise(reference).split(), normalise(hypothesis).split()
        edits = Levenshtein.editops(said, written)
        wrong = [written[edit.dest_pos] if edit.tag == "insert" else said[edit.src_pos] for edit in edits]
        words, other_words = words + len(said), other_words + sum(word not in listed for word in said)
        errors, other_errors = errors + len(wrong), other_errors + sum(word not in listed for word in wrong)
    score = score_hot_words(hot_words, references, hypotheses)
    return {
        "wer": round(100 * errors / words, 1),
        "wer_of_other_words": round(100 * other_errors / other_words, 2),
        "hot_words_said": words - other_words,
        "missed": sum(score.missed.values()),
        "precision": round(100 * (score.precision or 0), 1),
        "capitals": sum(map(str.isupper, "".join(hypotheses))),
        "marks": sum(map(".,?!".count, "".join(hypotheses))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--lm", type=Path, action="append", default=[])
    parser.add_argument("--others", type=int, action="append")
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    rows = read_manifest(arguments.manifest)[:: arguments.every]
    references, seconds = [row.text for row in rows], sum(row.duration for row in rows)
    vocabulary, outputs = heard(arguments.model, rows, arguments.cache)
    lists = {others: hot_word_list(references, others) for others in arguments.others or [1000]}

    def greedy(log_probs: np.ndarray) -> str:
        path = log_probs.argmax(axis=1)
        return vocabulary.decode(path[np.diff(path, prepend=-1) != 0].tolist())

    searches = [("greedy", greedy, others) for others in lists]
    searches += [("hot words", BeamSearch(vocabulary, hot_words=lists[others]), others) for others in lists]
    first = next(iter(lists))
    searches.append(("English", BeamSearch(vocabulary, english()), first))
    for path in arguments.lm:
        search = LMSearch(vocabulary, path)
        searches += [
            (path.name, search, first),
            (f"{path.name}, hot words", search.with_hot_words(lists[first]), first),
        ]
    for name, search, others in searches:
        hypotheses, spent = [], 0.0
        for stored in outputs:
            log_probs, began = stored.astype(np.float32), time.process_time()
            hypotheses.append(search(log_probs))
            spent += time.process_time() - began
        results = figures(references, hypotheses, lists[others]) | {"share_of_real_time": round(spent / seconds, 4)}
        print(json.dumps({"decoding": name, "others": others, **results}), flush=True)


if __name__ == "__main__":
    main()
