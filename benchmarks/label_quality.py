"""Whose labels are best: the model's own, a language model's reading of them, a second model's or Whisper's.

    python benchmarks/label_quality.py MANIFEST... [--every 2] [--no-whisper]

Prints the errors of each kind of label on transcribed clips. Use dev splits.
"""

import argparse
from pathlib import Path

import torch
from shifts import MODELS

from speech_da.adaptation.whisper import WhisperTeacher
from speech_da.decoding.beam_search import BeamSearch
from speech_da.decoding.doubt import doubt_of
from speech_da.decoding.english import english
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, read_manifest
from speech_da.terminal import format_table
from speech_da.text.scoring import error_rates, score_transcript
from speech_da.text.style import restyled

WHISPER = "openai/whisper-large-v3-turbo"

Labels = dict[int, str]  # by row


def heard_by(model: Recognizer, clips: list[Utterance]) -> tuple[Labels, dict[int, Labels], list[int]]:
    """Greedy labels, the language model's for each blank penalty, and the rows from the surest on."""
    vocabulary, greedy, doubt, searched = model.head.vocabulary, {}, {}, {0: {}, 1: {}}
    search = BeamSearch(vocabulary, english())
    for rows, _, encoded in model.encode(clips):
        greedy.update(zip(rows, model.head.transcripts(encoded), strict=True))
        for row, log_probs, frames in zip(rows, encoded.log_probs.cpu(), encoded.lengths, strict=True):
            doubt[row] = doubt_of(log_probs[:frames], vocabulary.blank)
            for penalty, labels in searched.items():
                labels[row] = search.with_blank_penalty(penalty)(log_probs[:frames].numpy())
    return greedy, searched, sorted(doubt, key=doubt.get)


def kinds_of_label(clips: list[Utterance], whisper: bool) -> dict[str, Labels]:
    own, searched, surest = heard_by(Recognizer.load(MODELS["granite"]), clips)
    other = Recognizer.load(MODELS["parakeet"]).transcripts(clips)
    agreed = {row: text for row, text in own.items() if not score_transcript(text, other[row], 0).word_errors}
    kinds = {
        "Granite, greedy": own,
        **{f"With the language model, blank penalty {penalty}": labels for penalty, labels in searched.items()},
        "Parakeet, greedy": dict(enumerate(other)),
        "Where the two agree": agreed,
        "As many that Granite doubts least": {row: own[row] for row in surest[: len(agreed)]},
    }
    if whisper:
        texts = WhisperTeacher(WHISPER, torch.device("cpu"), english=True)(clips, [own[row] for row in sorted(own)])
        kinds[WHISPER] = {row: restyled(text, own[row]) if text else "" for row, text in enumerate(texts)}
    return kinds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifests", type=Path, nargs="+")
    parser.add_argument("--every", type=int, default=1, help="Use only every so many rows.")
    parser.add_argument("--no-whisper", action="store_true", help="It takes most of the time.")
    arguments = parser.parse_args()
    for manifest in arguments.manifests:
        clips, table = read_manifest(manifest)[:: arguments.every], []
        for name, labels in kinds_of_label(clips, not arguments.no_whisper).items():
            rates = error_rates([score_transcript(clips[row].text, text, 0) for row, text in labels.items()])
            table.append([name, str(len(labels)), f"{100 * rates['wer']:.1f}", f"{100 * rates['cer']:.1f}"])
        print(f"{manifest}\n{format_table(['Labels', 'Clips', 'WER', 'CER'], table)}\n", flush=True)


if __name__ == "__main__":
    main()
