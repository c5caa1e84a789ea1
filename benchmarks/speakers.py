"""Separate, pooled and hierarchical adapters, for many speakers with a few transcribed clips each.

    python benchmarks/speakers.py OUT $SPEECH_DA_DATA/speech/sentences/CN [--model NAME] [--speakers 12] [--clips 8]

Each method is scored on those speakers' other clips, and on as many from the dev split, whose speakers are new.
Finished methods are kept in OUT.
"""

import argparse
import json
import random
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from speech_da.adaptation import adapt
from speech_da.evaluation.results import summarise
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, read_manifest, write_manifest
from speech_da.terminal import format_table
from speech_da.text.scoring import score_transcript
from speech_da.training.hardware import quieten_lightning

METHODS = ("none", "separate", "pooled", "hierarchical")


def divided(rows: list[Utterance], speakers: int, clips: int) -> tuple[list[Utterance], list[Utterance]]:
    """The clips to learn from, and the same speakers' others, less any whose sentence is among the first."""
    generator, by_speaker = random.Random(0), defaultdict(list)
    for row in generator.sample(rows, len(rows)):
        by_speaker[row.speaker].append(row)
    chosen = generator.sample([own for own in by_speaker.values() if len(own) > clips], speakers)
    taught = [row for own in chosen for row in own[:clips]]
    known = {row.text for row in taught}
    return taught, [row for own in chosen for row in own[clips:] if row.text not in known]


def transcribe_after(method: str, model: str, taught: list[Utterance], scored: list[Utterance], out: Path) -> list[str]:
    if method == "separate":  # which has weights for each accent, so here every speaker is one
        taught, scored = ([replace(row, accent=row.speaker) for row in rows] for rows in (taught, scored))
    if method != "none":
        write_manifest(manifest := out / f"{method}.jsonl", taught)
        settings = ["pooling.speakers=true", "selection.prefer_latest=true"]
        adapt(model, out / method, labelled=[manifest], methods=[method], overrides=settings, resume=True)
    return Recognizer.load(model if method == "none" else out / method).transcripts(scored)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default="ibm-granite/granite-speech-5.0-470m-turboctc")
    parser.add_argument("--speakers", type=int, default=12)
    parser.add_argument("--clips", type=int, default=8)
    arguments = parser.parse_args()
    quieten_lightning()
    train, dev = (read_manifest(arguments.corpus.absolute() / f"{split}.jsonl") for split in ("train", "dev"))
    taught, same = divided(train, arguments.speakers, arguments.clips)
    scored, scores = same + random.Random(0).sample(dev, min(len(dev), len(same))), {}
    arguments.out.mkdir(parents=True, exist_ok=True)
    for method in METHODS:
        if not (kept := arguments.out / f"{method}.json").exists():
            kept.write_text(json.dumps(transcribe_after(method, arguments.model, taught, scored, arguments.out)))
        texts = zip(scored, json.loads(kept.read_text()), strict=True)
        scores[method] = [score_transcript(row.text, text, 0) for row, text in texts]
    table = []
    for name, part in (("Same speakers", slice(len(same))), ("New speakers", slice(len(same), None))):
        for method in METHODS:
            figures = summarise(scored[part], scores["hierarchical"][part], scores[method][part])["overall"]
            change, (low, high) = figures["change"]["wer"], figures["change"]["wer_ci"]
            gap = f"{100 * change:+.1f} [{100 * low:+.1f}, {100 * high:+.1f}]"
            table.append([name, method, str(figures["words"]), f"{100 * figures['baseline']['wer']:.1f}", gap])
    print(format_table(["Scored on", "Adapters", "Words", "WER", "Hierarchical's change"], table, 2))


if __name__ == "__main__":
    main()
