"""Going on from last month's run, against starting afresh on both months.

    python benchmarks/next_month.py OUT [--minutes 10]

May brings Mandarin-accented audio. June brings dictation, with two corrected minutes, so forgetting May would show.
Each month's run hears `--minutes`, and the fresh one twice that. Every model is scored on both dev splits.
"""

import argparse
import random
import sys
from pathlib import Path

from adapt_process import run_adapt
from shifts import MODELS, Benchmark, opened, transcripts

from speech_da.manifest import take, write_manifest
from speech_da.terminal import format_table
from speech_da.text.scoring import error_rates, score_transcript

START, CORRECTED_SECONDS, HELD_OUT_MINUTES = MODELS["granite"], 120, 2
MONTHS = {"may": "mandarin", "june": "spelling"}
JUNE = ["--target", "june.jsonl", "--labelled", "corrections.jsonl"]
RUNS = {  # the arguments, and how many months' audio is heard
    # Two held-out minutes can miss May's gain, and there must be something to forget.
    "may": ([START, "--target", "may.jsonl", "--set", "selection.rule=last"], 1),
    "continued": (["may", *JUNE], 1),
    "continued-with-replay": (["may", *JUNE, "--source", "may/trained-on.jsonl"], 1),
    "afresh": ([START, "--target", "may.jsonl", *JUNE], 2),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments.out, "dev", [])
    out, minutes, table = benchmark.out, arguments.minutes, []
    for month, shift in MONTHS.items():
        random.Random(0).shuffle(rows := benchmark.rows(shift, "train"))
        write_manifest(out / f"{month}.jsonl", take(rows, 60 * (minutes + HELD_OUT_MINUTES)))
    write_manifest(out / "corrections.jsonl", take(rows[::-1], CORRECTED_SECONDS))

    def score(name: str, model: str) -> None:
        table.append([name])
        for shift in MONTHS.values():
            dev = benchmark.rows(shift, "dev")
            heard = transcripts(model, dev, out / f"{name}-{shift}.json")
            scores = [score_transcript(row.text, text, 0) for row, text in zip(dev, heard, strict=True)]
            table[-1].append(f"{100 * error_rates(scores)['wer']:.1f}")
        opened.cache_clear()

    score("start", START)
    for name, (options, months) in RUNS.items():
        if not (out / name / "results.json").exists():
            settings = f"adapt={{minutes: {months * minutes}, held_out_minutes: {HELD_OUT_MINUTES}}}"
            status, _ = run_adapt([*options, "--out", name, "--resume"], [settings], out)
            if status:
                sys.exit(f"{name} failed.")
        score(name, str(out / name))
    print(format_table(["Model", "May's speech", "June's speech"], table))


if __name__ == "__main__":
    main()
