"""Runs the manual's examples, page by page, in a folder of tiny stand-ins for the files that they name."""

import io
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import soundfile
import typer.main
from example_support import make_images, review_rows, write_table
from media import encode
from openpyxl import Workbook
from pretrained_support import save_tiny_model
from review_support import check
from support import read_rows, say, write_files, write_rows
from test_adapt_typed import record
from test_pooled_models import tagged_corpus
from test_prepare_corpora import common_voice
from test_serving import pcm, running

from speech_da.adaptation import settings
from speech_da.cli import app
from speech_da.config import loading
from speech_da.inference import Recognizer
from speech_da.review import server as review_server
from speech_da.serving import server

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text(encoding="utf-8") for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
EXAMPLE = re.compile(r"^```(sh|python|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Only the options of these are checked: they use a network, a cluster or a corpus, or have a test of their own.
NOT_RUN = re.compile(r"--download|--host|^torchrun|^srun|\$SPEECH_DA_DATA|^speech-da demo")
OTHER_PROGRAMS = ("pip ", "make ", "export ", "python benchmarks/")
QUICK = ["trainer={max_steps: 2, precision: 32}", "data.batch_size=4", "adapt={vad: false, minutes: 0.5}"]
QUICK += ["objectives.self_training.language_model=none", "augment.frequency_mask_bins=4", "classifier.hidden_sizes=8"]
QUICK += ["compare.methods=no-adapt", "examples.tasks=[]", "pooling.rounds=1"]
SAMPLES = say("ab ca bac cb abc").astype(np.float32)


@pytest.fixture(scope="module")
def files(published, corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    for name, original in {"MODEL": published, "CORPUS": corpus, "calls": corpus / "CN"}.items():
        shutil.copytree(original, folder / name, ignore=shutil.ignore_patterns("*.jsonl" * (name == "calls")))
    for seed, name in enumerate(["typed-up", "recordings", "june", "new-typed-up"]):
        for number in range(2):
            record(folder / name, f"{name}{number}", 10 * seed + number, typed="typed" in name)
    for name in ("call.wav", "clip.wav"):
        soundfile.write(folder / name, SAMPLES, 16000)
    encode(folder / "call.mp3", np.concatenate([SAMPLES, np.zeros(16000), SAMPLES[::-1]] * 2), 16000, "mp3")
    for name, accent in (("mandarin", "CN"), ("hindi", "IN")):
        rows = read_rows(corpus / accent / "train.jsonl")
        placed = [row | {"audio_filepath": f"CORPUS/{accent}/{row['audio_filepath']}", "accent": name} for row in rows]
        write_rows(folder / f"{name}.jsonl", placed)
    book = Workbook()
    for row in [("audio", "text"), *((row["audio_filepath"], row["text"]) for row in placed)]:
        book.active.append(row)
    book.save(folder / "calls.xlsx")
    write_table(folder / "reviews.csv", review_rows(30))
    write_table(folder / "more-reviews.csv", review_rows(40))
    (folder / "reviews").mkdir()
    shutil.copy(folder / "reviews.csv", folder / "reviews")
    make_images(folder / "digits")
    tagged_corpus(folder / "ner")
    common_voice(
        folder / "cv-corpus/en", {"validated.tsv": [(name, name, name) for name in ("Mandarin", "us", "indian")]}
    )
    texts = dict.fromkeys(["notes.txt", "documents/a.txt", "new-reviews.txt"], "ab cab ba\nbac cab\nab ca bac\n")
    return write_files(folder, texts | dict.fromkeys(["names.txt", "terms.txt"], "Cab\n"))


def commands_in(block):
    lines = (line.partition(" #")[0].strip() for line in block.replace("\\\n", " ").splitlines())
    return [line for line in lines if line and not line.startswith(OTHER_PROGRAMS)]


def arguments_of(line):
    words = shlex.split(line.replace("ibm-granite/granite-speech-5.0-470m-turboctc", "MODEL"))
    return words[next(n for n, word in enumerate(words) if word in ("speech-da", "speech_da")) + 1 :]


@pytest.mark.parametrize("page", sorted(name for name, text in PAGES.items() if EXAMPLE.search(text)))
def test_every_example_runs(page, files, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    load = loading.load_recipes
    for module in (loading, settings):
        monkeypatch.setattr(module, "load_recipes", lambda recipes, overrides: load(recipes, [*QUICK, *overrides]))
    # Each command opens its model and its port, and would then wait for good. One test server stands in for all.
    monkeypatch.setattr(server, "run", lambda *_: None)
    monkeypatch.setattr(review_server, "serve", correct_every_clip)
    if page == "exporting.md":
        shutil.rmtree("MODEL")
        save_tiny_model(Path("MODEL"), "granite")
    if page == "serving.md":
        shutil.copytree("MODEL", "runs/calls")
    if page == "evaluation.md":
        shutil.copytree("MODEL", "OTHER_MODEL")
    names = {"__name__": "__main__", "MODEL": "MODEL", "samples": SAMPLES, "call": [SAMPLES], "pieces": [pcm(SAMPLES)]}
    names |= {"uploaded_bytes": Path("call.mp3").read_bytes(), "open_file": io.BytesIO(Path("call.wav").read_bytes())}

    with ExitStack() as stack:
        text = PAGES[page]
        if "127.0.0.1:8000" in text:
            served = stack.enter_context(running(Recognizer.load("MODEL", vad=False)))
            text = text.replace("http://127.0.0.1:8000", served.url)
        for kind, block in EXAMPLE.findall(text):
            if kind == "yaml":
                loading.load_recipe(write_files(tmp_path, {"own.yaml": block}) / "own.yaml")
            elif kind == "python":
                exec(block, names)
            for line in commands_in(block) if kind == "sh" else ():
                run(line, cli, monkeypatch)


def correct_every_clip(request, *_):
    for number in range(len(read_rows(request.out / "queue.jsonl"))):
        check(request.out, number, "ab")


def run(line, cli, monkeypatch):
    if line.startswith("curl "):
        assert not shutil.which("curl") or b'"text"' in subprocess.check_output([*shlex.split(line), "--fail", "-s"])
        return
    name, *arguments = arguments_of(line)
    if NOT_RUN.search(line):
        typer.main.get_command(app).commands[name].make_context(name, arguments)
        return
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("call.wav").read_bytes())))
    status, _, err = cli(name, *arguments, *{"serve": ["--port", "0"], "review": ["--no-vad"]}.get(name, []))
    assert status == 0, f"{line}\n{err}"
