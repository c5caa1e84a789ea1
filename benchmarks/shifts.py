"""Runs default `adapt` over shifts and models, and prints WER before and after, on the shift and on US speech.

    python benchmarks/shifts.py OUT granite/mandarin/audio 'parakeet/*/audio'

A cell is MODEL/SHIFT/GIVEN. Finished cells are kept in OUT, and a stopped one goes on. With no cell named, it prints
those that are finished. Choose settings with --split dev, and never on the telephone or indian shifts.
"""

import argparse
import json
import os
import random
import subprocess
import sys
from dataclasses import replace
from fnmatch import fnmatch
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
import verdicts
from adapt_process import run_adapt
from rapidfuzz.distance import Levenshtein
from style_kept import style_kept

from speech_da.audio.clips import SAMPLE_RATE, read_clip
from speech_da.audio.identity import clip_id
from speech_da.audio.telephone import through_telephone
from speech_da.data_prep.formats.review import Review
from speech_da.data_prep.formats.review_sheet import Decision
from speech_da.decoding.english import english
from speech_da.evaluation.results import summarise
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, read_manifest, take, write_manifest
from speech_da.terminal import format_table
from speech_da.text.scoring import Score, score_transcript

MODELS = {
    "granite": "ibm-granite/granite-speech-5.0-470m-turboctc",
    "parakeet": "nvidia/parakeet-ctc-0.6b",
    "wav2vec2": "facebook/wav2vec2-base-960h",
}
_BRIEFLY = ["--target", "all.jsonl", "--set", "adapt.minutes=8"]
GIVEN = {
    "audio": ["--target", "all.jsonl"],
    "teacher": ["--target", "all.jsonl", "--teacher", MODELS["granite"]],
    "transcripts": ["--labelled", "ten-minutes.jsonl"],
    "review": ["--labelled", "review"],  # five minutes that `review` picks, corrected with the corpus's transcripts
    "both": ["--target", "all.jsonl", "--labelled", "ten-minutes.jsonl"],
    "all-transcripts": ["--labelled", "transcribed.jsonl"],
    # Only clinic has documents, and transcripts as they were typed.
    "documents": ["--text", "notes"],
    "everything": ["--target", "all.jsonl", "--labelled", "typed-up", "--text", "notes"],
    # These are made to do harm, to see whether the verdict catches it.
    "high-rate": [*_BRIEFLY, "--set", "optimizer.learning_rate=0.004"],
    "bad-teacher": [*_BRIEFLY, "--teacher", MODELS["wav2vec2"]],
}
ROOM_SECONDS, ROOM_SNR_DB = 0.5, 10
RARE_LETTERS, RARE_NATS = 5, -13.5


def in_a_noisy_room(samples: np.ndarray) -> np.ndarray:
    """Echoes as loud as the direct sound that fall by 60 dB in `ROOM_SECONDS`, and low-pitched noise."""
    generator, taps = np.random.default_rng(len(samples)), int(ROOM_SECONDS * SAMPLE_RATE)
    echoes = generator.normal(size=taps) * np.logspace(0, -3, taps)
    heard = samples + scipy.signal.fftconvolve(samples, echoes / np.linalg.norm(echoes))[: len(samples)]
    noise = scipy.signal.lfilter([1], [1, -0.9], generator.normal(size=len(samples)))
    heard += noise * heard.std() / noise.std() * 10 ** (-ROOM_SNR_DB / 20)
    return heard * min(1, 0.9 / np.abs(heard).max())


SHIFTS = {
    "mandarin": ("sentences/CN", None),
    "telephone": ("sentences/CN", through_telephone),
    "room": ("sentences/CN", in_a_noisy_room),
    "spelling": ("spelling/US", None),
    "indian": ("sentences/IN", None),
    "us": ("sentences/US", None),
    "clinic": ("clinic", None),
    "german": ("german", None),
}


class Benchmark:
    def __init__(self, out: Path, split: str, settings: list[str]) -> None:
        self.out, self.split, self.settings = out.absolute(), split, settings
        self.speech = Path(os.environ["SPEECH_DA_DATA"]).absolute() / "speech"

    def rows(self, shift: str, split: str) -> list[Utterance]:
        corpus, change = SHIFTS[shift]
        rows, folder = read_manifest(self.speech / corpus / f"{split}.jsonl"), self.out / "audio" / shift / split
        if not change:
            return rows
        if not (manifest := folder / "manifest.jsonl").exists():
            folder.mkdir(parents=True, exist_ok=True)
            for number, row in enumerate(rows):
                soundfile.write(folder / f"{number}.flac", change(read_clip(row)).clip(-1, 1), SAMPLE_RATE)
            write_manifest(manifest, [replace(u, audio_filepath=f"{n}.flac", offset=0.0) for n, u in enumerate(rows)])
        return read_manifest(manifest)

    def run(self, cell: str) -> None:
        (model, shift, given), folder = cell.split("/"), self.out / cell
        train = self.rows(shift, "train")
        kept = folder / "cost.json"
        cost = json.loads(kept.read_text()) if kept.exists() else {"processor": 0, "gigabytes": 0, "finished": False}
        if not cost.pop("finished", True):
            write_manifest(folder / "all.jsonl", [replace(row, text=None) for row in train])
            write_manifest(folder / "ten-minutes.jsonl", take(random.Random(0).sample(train, len(train)), 600))
            write_manifest(folder / "transcribed.jsonl", train)
            if shift == "clinic":
                lay_out_as_a_user(self.speech / shift, folder, train)
            if given == "review":
                play_the_reviewer(MODELS[model], folder, train)
            status, usage = run_adapt([MODELS[model], *GIVEN[given], "--out", "run", "--resume"], self.settings, folder)
            cost["processor"] += (usage.ru_utime + usage.ru_stime) / 60
            cost["gigabytes"] = max(cost["gigabytes"], usage.ru_maxrss / 2**20)
            kept.write_text(json.dumps(cost | {"finished": not status}))
            if status:
                sys.exit(f"{cell} failed.")
        results = json.loads((folder / "run/results.json").read_text())["adaptation"]
        checkpoints = verdicts.with_true_wer(folder / "run", results["candidates"], train)
        figures = cost | {"settings": self.settings, "checkpoints": checkpoints}
        for key, name, split in (("us", "us", "test-unseen"), ("shift", shift, self.split)):
            rows = self.rows(name, split)
            before = transcripts(MODELS[model], rows, self.out / model / f"{name}-{split}.json")
            after = transcripts(str(folder / "run"), rows, folder / f"{name}-{split}.json")
            scores = [[score_transcript(u.text, t, 0) for u, t in zip(rows, ts, strict=True)] for ts in (after, before)]
            figures[key] = summarise(rows, *scores)["overall"]
            figures[key]["rare_missed"] = [sum(map(rare_words_missed, each)) for each in scores[::-1]]
            figures[key]["style"] = np.sum(list(map(style_kept, before, after)), axis=0).tolist()
        (folder / f"{self.split}.json").write_text(json.dumps(figures))

    def report(self) -> None:
        paths = sorted(self.out.glob(f"*/*/*/{self.split}.json"))
        cells = {path.parent.relative_to(self.out).as_posix(): json.loads(path.read_text()) for path in paths}
        header = ["Cell", "Before", "After", "Change", "Cut", "Rare words missed", "US change", "Style kept"]
        header += ["Core minutes", "GB"]
        print(
            format_table(header, [[" ".join([name, *cell["settings"]]), *row_of(cell)] for name, cell in cells.items()])
        )
        if runs := [cell["checkpoints"] for cell in cells.values() if cell["checkpoints"]]:
            print(f"\n{verdicts.mistakes(runs)}")


def lay_out_as_a_user(corpus: Path, folder: Path, train: list[Utterance]) -> None:
    (folder / "typed-up").mkdir(exist_ok=True)
    links = {folder / "notes": corpus / "notes"}
    for audio in (Path(row.audio_filepath) for row in train):
        links |= {folder / "typed-up" / path.name: path for path in (audio, corpus / f"transcripts/{audio.stem}.txt")}
    for link, path in links.items():
        link.unlink(missing_ok=True)
        link.symlink_to(path)


def rare_words_missed(score: Score) -> int:
    """Those of the reference that are long, and rare or unknown in general English, and were not heard in place."""
    said = score.reference.split()
    wrong = (said[e.src_pos] for e in Levenshtein.editops(said, score.hypothesis.split()) if e.tag != "insert")
    return sum(len(word) >= RARE_LETTERS and (english().log_prob(word, ()) or -99) < RARE_NATS for word in wrong)


def play_the_reviewer(model: str, folder: Path, train: list[Utterance]) -> None:
    command = [sys.executable, "-m", "speech_da", "review", model, "all.jsonl", "--out", "review", "--minutes", "5"]
    subprocess.run([*command, "--sheet"], cwd=folder, stdout=sys.stderr, check=True)
    truth = {clip_id(row): row.text for row in train}
    with Review.changing(folder / "review") as review:
        for clip in review.queue:  # one that was cut from a longer row has no transcript of its own
            review.decide(clip, Decision("checked", truth[clip]) if clip in truth else Decision("skipped"))


def transcripts(model: str, rows: list[Utterance], kept: Path) -> list[str]:
    if not kept.exists():
        kept.write_text(json.dumps(opened(model).transcripts(rows)))
    return json.loads(kept.read_text())


opened = lru_cache(maxsize=1)(Recognizer.load)


def row_of(cell: dict) -> list[str]:
    def change(figures: dict) -> str:
        low, high = figures["change"]["wer_ci"]
        return f"{100 * figures['change']['wer']:+.1f} [{100 * low:+.1f}, {100 * high:+.1f}]"

    shift, (kept, marks) = cell["shift"], cell["us"]["style"]
    before, after = shift["baseline"]["wer"], shift["wer"]
    rates = [f"{100 * before:.1f}", f"{100 * after:.1f}", change(shift), f"{1 - after / before:.0%}"]
    rates.append("{} to {}".format(*shift["rare_missed"]))
    style = f"{kept / marks:.0%}" if marks else ""
    return [*rates, change(cell["us"]), style, f"{cell['processor']:.0f}", f"{cell['gigabytes']:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("cells", nargs="*", help=" / ".join(", ".join(part) for part in (MODELS, SHIFTS, GIVEN)))
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--set", action="append", default=[], help="Passed to `adapt`. Use another OUT for each.")
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments.out, arguments.split, arguments.set)
    for pattern in arguments.cells:
        if not (cells := [name for name in map("/".join, product(MODELS, SHIFTS, GIVEN)) if fnmatch(name, pattern)]):
            parser.error(f"{pattern} matches no cell")
        for cell in cells:
            benchmark.run(cell)
            opened.cache_clear()
    benchmark.report()


if __name__ == "__main__":
    main()
