"""Stores tiny, untrained files of every kind as the installed release writes them, with what it reads from them.

python tests/stored/make.py FOLDER [KIND...]
"""

import json
import os
import shutil
import sys
from pathlib import Path

import soundfile

sys.path.insert(0, str(Path(__file__).parents[1]))

import example_support
import pretrained_support
from stored_support import output_of
from support import say, write_files, write_rows

from speech_da.cli import app

STEPS = "trainer={max_steps: 2, precision: 32, accelerator: cpu, validate_every_steps: 2}"


def run(*arguments, settings=()):
    app([*arguments, *(part for setting in settings for part in ("--set", setting))], standalone_mode=False)


def speech():
    """A prepared corpus, and a whole run on it."""
    for accent, pitch in (("US", 1), ("CN", 1.1)):
        Path("corpus", accent).mkdir(parents=True)
        for split, text in (("train", "ab"), ("dev", "bc"), ("test", "ca")):
            soundfile.write(f"corpus/{accent}/{split}.wav", say(text, 8000, pitch), 8000, "ULAW")
            row = {"audio_filepath": f"{split}.wav", "duration": 0.2, "text": text, "speaker": split, "accent": accent}
            write_rows(Path("corpus", accent, f"{split}.jsonl"), [row])
    sizes = ["model={conv_channels: 3, conv_width: 1, hidden_size: 2, layers: 1, stride: 1}", "data.batch_size=1"]
    sizes += ["objectives={adversarial: {hidden_size: 2, layer: 1}, reconstruction: {layer: 1}}"]
    run("train", "accent/dauto", "--data", "corpus", "--out", "speech", settings=[STEPS, *sizes])
    return "corpus/CN/test.wav"


def adapted():
    pretrained_support.SIZES |= {"hidden_size": 4, "num_hidden_layers": 1, "intermediate_size": 4, "conv_dim": [4] * 7}
    pretrained_support.save_tiny_model(Path("start"))
    data = ["--labelled", "corpus/CN/train.jsonl", "--dev", "corpus/CN/dev.jsonl"]
    settings = [STEPS, "adapt={weights: adapters, adapter_rank: 1, batch_seconds: 0.2}", "selection.rule=last"]
    run("adapt", "start", *data, "--out", "adapted", settings=settings)
    shutil.rmtree("start")
    return "corpus/CN/test.wav"


def pieces():
    """Mostly frozen, so its `last.ckpt` needs its `best.ckpt`."""
    pretrained_support.SIZES |= {"hidden_size": 4, "intermediate_size": 4}
    pretrained_support.KINDS["granite"][1].update(head_dim=2, context_size=4, max_position_embeddings=4)
    pretrained_support.save_tiny_model(Path("start"), "granite")
    data = ["--labelled", "corpus/CN/train.jsonl", "--dev", "corpus/CN/dev.jsonl"]
    settings = [STEPS, "adapt={adapter_rank: 1, batch_seconds: 0.2}", "selection.rule=last"]
    run("adapt", "start", *data, "--out", "pieces", settings=[*settings, "optimizer.learning_rate=0.1"])
    shutil.rmtree("start")
    return "corpus/CN/test.wav"


def onnx():
    run("export", "adapted", "--format", "onnx", "--out", "onnx", "--check", "corpus/CN/test.wav")
    return "corpus/CN/test.wav"


def texts():
    example_support.write_table(Path("texts.csv"), example_support.review_rows(20))
    settings = [STEPS, "classifier.hidden_sizes=2", "examples.vocabulary=12", "data={source: books, target: kitchen}"]
    settings += ["objectives.adversarial.hidden_size=2"]
    run("train", "reviews/amazon", "--data", "texts.csv", "--out", "texts", settings=settings)
    Path("texts.csv").unlink()
    return "great love plot"


def tags():
    sentences = "\n".join(f"saw O\n{name}\n{number} O\n" for number, name in enumerate(["Ann B-PER", "Rome B-LOC"] * 8))
    write_files(Path("tagged"), {"news/all.conll": sentences, "chat/all.conll": sentences.replace("saw", "met")})
    run("train", "pooling/ner", "--data", "tagged", "--out", "tags", settings=["pooling.rounds=1"])
    shutil.rmtree("tagged")
    return "saw Rome"


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    os.chdir(sys.argv[1])
    for kind in sys.argv[2:] or ["speech", "adapted", "pieces", "onnx", "texts", "tags"]:
        given = globals()[kind]()
        for unused in [
            *Path(kind).glob("logs"),
            *Path(kind).glob(".*"),
            *Path(kind).glob("*.html"),
            *Path(kind).glob("*.jsonl"),
        ]:
            shutil.rmtree(unused) if unused.is_dir() else unused.unlink()
        if kind not in ("speech", "pieces"):  # these show resuming, and weights that lie in another file
            Path(kind, "last.ckpt").unlink(missing_ok=True)
        Path(kind, "expected.json").write_text(json.dumps({"input": given, **output_of(kind, given)}) + "\n")
