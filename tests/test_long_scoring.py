"""Typed-up recordings, scored whole from saved transcripts. Word n of each is spoken at n / 4 seconds."""

import base64
import io
import json
import random
import re
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from support import read_rows, say

from speech_da.alignment import read_transcribed
from speech_da.errors import InputError
from speech_da.evaluation import evaluate
from speech_da.evaluation.tables import format_results
from speech_da.metrics import verdict
from speech_da.report import write_evaluation_report

RATE, WORDS = 8000, 480
VOCABULARY = [a + b + c for a in "bdfgklmnprst" for b in "aeiou" for c in ("lk", "mp", "nt", "sk", "ft", "rn")]


def talk(seed, count=WORDS):
    """Some words are far commoner than others, as in speech."""
    return random.Random(seed).choices(VOCABULARY, [1 / (n + 5) for n in range(len(VOCABULARY))], k=count)


def misheard(words, share, seed=0):
    pick = random.Random(seed)
    return [f"wrong{word}" if pick.random() < share else word for word in words]


@pytest.fixture
def folders(tmp_path):
    """Writes `typed/` and a folder of timed JSON for each model. A recording's pitch is 200 Hz plus ten a second."""

    def write(typed, **models):
        for name, texts in {"typed": typed, **models}.items():
            (tmp_path / name).mkdir(exist_ok=True)
            for n, words in enumerate(texts):
                if name == "typed":
                    time = np.arange(RATE * WORDS // 4) / RATE
                    sound = np.sin(2 * np.pi * (200 + 5 * time) * time) / (2 + n)
                    soundfile.write(tmp_path / name / f"visit{n}.wav", sound, RATE)
                    (tmp_path / name / f"visit{n}.txt").write_text(" ".join(words))
                else:
                    timed = [{"text": w, "start": k / 4, "end": k / 4 + 0.2} for k, w in enumerate(words) if w]
                    document = {"text": " ".join(filter(None, words)), "words": timed}
                    (tmp_path / name / f"visit{n}.json").write_text(json.dumps(document))
        return read_transcribed(tmp_path / "typed"), *(tmp_path / name for name in models)

    return write


def test_two_recordings_get_an_interval_and_a_verdict_that_says_what_it_covers(folders):
    said = [talk(0), talk(1)]
    new, old = ([misheard(words, share, n) for n, words in enumerate(said)] for share in (0.05, 0.2))
    rows, model, baseline = folders(said, new=new, old=old)
    results = evaluate(model, rows, baseline, "spoken")
    overall, errors = results["overall"], sum(word.startswith("wrong") for words in new for word in words)
    assert (overall["wer"], overall["substitutions"], overall["utterances"]) == (errors / 960, errors, 2)
    assert overall["wer_ci"][0] < overall["wer"] < overall["wer_ci"][1] < 0.1
    assert overall["change"]["groups"] == 8 and verdict(overall["change"]) == "better on these recordings"
    assert "cover these recordings, and not new speakers" in format_results(results)
    assert evaluate(model, rows, normaliser="spoken")["overall"]["wer_ci"] == overall["wer_ci"]


def test_a_recordings_stretches_add_up_to_it(folders):
    pick, said = random.Random(0), [[*talk(0, 470), "$25", "um", "1984"]]
    heard = [[pick.choice([word] * 5 + ["", "odd", f"{word} uh", f"{word} extra"]) for word in said[0]]]
    rows, model = folders(said, new=heard)
    [row] = evaluate(model, rows)["utterances"]
    for key in ("words", "word_errors"):
        assert sum(stretch[key] for stretch in row["stretches"]) == row[key]
    assert " ".join(stretch["hypothesis"] for stretch in row["stretches"]) == row["hypothesis"]


def test_the_report_plays_each_term_and_stretch_at_its_place(folders, tmp_path):
    said = talk(0)
    said[400], old = "Salbutamol", [*said[:400], "Salbutamol", *said[401:]]
    new = [*said[:100], "Ventolin", *said[101:400], "sell butter mall", *said[401:]]
    rows, model, baseline = folders([said], new=[new], old=[old])
    results = evaluate(model, rows, baseline, terms=["salbutamol", "Ventolin"])
    false, missed = results["terms"]["errors"]
    assert (missed["term"], missed["heard"], missed["offset"]) == (
        "salbutamol",
        "sell butter mall",
        pytest.approx(98, abs=0.3),
    )
    assert (false["error"], false["said"], false["offset"]) == ("falsely_written", said[100], 23)
    assert results["terms"]["baseline_errors"] == [] and "sell butter mall" in format_results(results)

    write_evaluation_report(results, path := tmp_path / "report.html", "new")
    spans = []
    for sound in re.findall(r"data:audio/mpeg;base64,([^\"]+)", path.read_text()):
        samples, rate = soundfile.read(io.BytesIO(base64.b64decode(sound)))
        start = (np.abs(np.fft.rfft(samples[:rate])).argmax() - 200) / 10 - 0.5
        spans.append((start, start + len(samples) / rate))
    for (start, end), (second, longest) in zip(spans, [(100, 6), (25, 6), (100, 20), (25, 20)], strict=True):
        assert start < second < end < start + longest
    write_evaluation_report(results, path, "new", private=True)
    assert "1 missed of 1 said" in path.read_text()
    assert not re.search("(?i)salbutamol|ventolin|butter|visit0|data:audio|in new|in old", path.read_text())


@pytest.mark.parametrize("skip", [range(0, 60), range(200, 260), range(420, 480)])
def test_a_passage_that_the_typist_skipped_is_left_out_for_both(folders, skip):
    said = talk(0)
    typed = [word for n, word in enumerate(said) if n not in skip]
    new = [word * (not 100 <= n < 140) for n, word in enumerate(said)]  # it drops 40 words, and they count
    old = misheard(said, 0.1)
    rows, model, baseline = folders([typed], new=[new], old=[old])
    results = evaluate(model, rows, baseline, "spoken")
    overall, wrong = results["overall"], sum(word.startswith("wrong") for n, word in enumerate(old) if n not in skip)
    assert (overall["words"], overall["deletions"], overall["wer"]) == (420, 40, 40 / 420)
    assert overall["baseline"]["wer"] == wrong / 420
    assert "1 passage of 60 words, which both models heard" in format_results(results)
    assert results["utterances"][0]["transcript"] == " ".join(filter(None, new))


@pytest.mark.parametrize(
    ("new", "old"),
    [(talk(1, 40), []), (talk(1, 40), ["y" * 5 + word[0] for word in talk(2, 40)]), (["la", "di"] * 20,) * 2],
)
def test_words_that_a_model_made_up_count(folders, new, old):
    said = talk(0, 400)
    rows, model, baseline = folders(
        [said], **{k: [said[:200] + v + said[200:]] for k, v in (("new", new), ("old", old))}
    )
    assert evaluate(model, rows, baseline, "spoken")["overall"]["insertions"] == 40


def test_another_recordings_transcript_is_refused_and_a_bad_model_is_not(folders):
    said = [talk(0), talk(1)]
    bad = {"bad": [misheard(words, 0.9) for words in said], "mute": [[], []], "lost": [["bolk"] * 300] * 2}
    rows, *models = folders(said, **bad)
    assert [evaluate(model, rows)["overall"]["wer"] > 0.85 for model in models] == [True] * 3
    rows, model = folders([said[0], talk(2)], good=said)
    for scored in (rows, rows[1:]):
        with pytest.raises(InputError, match=r"^\S*visit1.txt: does not match what is heard in \S*visit1.wav"):
            evaluate(model, scored)


def test_the_command_scores_other_tools_transcripts_without_torch(cli, folders, tmp_path):
    folders([["no", "nausea", "or", "vomiting"]] * 3)
    (saved := tmp_path / "saved").mkdir()
    (saved / "visit0.TXT").write_text("No nausea\nor vomiting.", encoding="utf-16")
    (saved / "visit1.wav.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nno nausea\n")
    assert "has no transcript of" in cli("evaluate", saved, tmp_path / "typed")[2]
    whisper = {"text": " no not or vomiting", "segments": [{"text": " no not or vomiting", "start": 0, "end": 2}]}
    (saved / "visit2.json").write_text(json.dumps(whisper))
    (terms := tmp_path / "terms.txt").write_text("nausea\n")
    arguments = ["evaluate", saved, tmp_path / "typed", "--terms", terms, "--json", results := tmp_path / "r.json"]
    program = "import atexit, sys, speech_da.cli as c; atexit.register(lambda: print('torch' in sys.modules)); c.main()"
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("False\n") and "1 missed of 3 said" in done.stdout
    assert json.loads(results.read_text())["overall"]["wer"] == 3 / 12
    status, out, _ = cli("evaluate", results, tmp_path / "typed", "--baseline", saved)
    assert status == 0 and "+0.0" in out and "1 missed of 3 said" in out
    assert "no option can decode" in cli("evaluate", results, tmp_path / "typed", "--suta")[2]
    assert "is the reference itself" in cli("evaluate", tmp_path / "typed", tmp_path / "typed")[2]
    assert "holds no transcripts" in cli("evaluate", saved / "visit2.json", tmp_path / "typed")[2]


def test_a_model_and_its_saved_transcripts_agree_on_a_typed_folder(cli, trained, corpus, tmp_path):
    words = [word for row in read_rows(corpus / "US/train.jsonl") for word in row["text"].split()] * 4
    (typed := tmp_path / "typed").mkdir()
    soundfile.write(typed / "long.wav", say(" ".join(words)), 16000)
    (typed / "long.txt").write_text(" ".join([*words[:-20], "zebra", *words[-19:]]))
    (terms := tmp_path / "terms.txt").write_text("zebra")
    saved, options = tmp_path / "saved", ["--no-vad", "--terms", terms, "--json", tmp_path / "r.json"]
    assert cli("transcribe", trained, typed / "long.wav", "--no-vad", "--format", "json", "--out", saved)[0] == 0
    status, out, err = cli("evaluate", trained, typed, "--baseline", saved, *options)
    assert status == 0 and "greedy, --no-vad, float32 for the model; the transcripts saved in saved" in out, err
    results = json.loads((tmp_path / "r.json").read_text())
    [error], second = results["terms"]["errors"], len(say(" ".join(words[:-20]))) / 16000
    assert results["overall"]["change"]["wer"] == 0 and error["heard"] == words[-20]
    assert error["offset"] == pytest.approx(second - 2, abs=0.5)
