import logging
import os
import shutil
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from support import make_corpus, prepared_rows, stored, tiny_recipe

from speech_da.cli import main
from speech_da.training import train

os.environ.update(WANDB_MODE="offline", WANDB_SILENT="true", WANDB_ERROR_REPORTING="false", OMP_NUM_THREADS="1")
torch.set_num_threads(1)  # the models are tiny, and sums then add up in one order in every process
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_state_folder(tmp_path_factory):
    """`transcribe` remembers what it wrote there."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Shared by all tests: read it only."""
    return make_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture
def own_corpus(tmp_path):
    """The same corpus, for a test to change."""
    return make_corpus(tmp_path / "corpus")


@pytest.fixture(scope="session")
def trained(corpus, tmp_path_factory):
    """A run that has learned the corpus's tones."""
    out = tmp_path_factory.mktemp("trained") / "run"
    recipe = tiny_recipe(
        "trainer.max_steps=200",
        "trainer.validate_every_steps=100",
        "trainer.checkpoint_every_steps=100",
        "optimizer.learning_rate=0.01",
        "objectives.adversarial.weight=0.1",
        "augment={speeds: 1, frequency_masks: 0, time_masks: 0}",
    )
    train(recipe, corpus, out)
    return out


@pytest.fixture(scope="session")
def published(trained, tmp_path_factory):
    """That model as a stranger would hand it over, with no record of what it was trained on."""
    folder, model = tmp_path_factory.mktemp("published"), stored(trained, "best.ckpt")
    del model["speech_da"]["learned"]
    torch.save(model, folder / "best.ckpt")
    return folder


def real_data(name):
    folder = Path(os.environ.get("SPEECH_DA_DATA", "absent")) / name
    if not folder.is_dir():
        pytest.skip(f"$SPEECH_DA_DATA does not hold {name}")
    return folder


@pytest.fixture(scope="session")
def passage():
    return real_data("speech/passage")


@pytest.fixture(scope="session")
def formats():
    return real_data("formats")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process, and returns its status, standard output and standard error."""
    log = logging.getLogger("speech_da")
    for attribute in ("handlers", "propagate", "level"):
        monkeypatch.setattr(log, attribute, getattr(log, attribute))

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["speech-da", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def prepare(cli, tmp_path):
    """Runs `prepare` into one folder, and returns all the rows there, each with its `split`."""

    def run(*arguments, out=tmp_path / "prepared"):
        status, _, err = cli("prepare", *arguments, "--out", out)
        assert status == 0, err
        return prepared_rows(out)

    return run


@pytest.fixture
def refused(cli, tmp_path):
    """Runs a `prepare` that must fail without writing a manifest, and returns its message."""

    def run(*arguments):
        status, out, err = cli("prepare", *arguments, "--out", tmp_path / "refused")
        assert (status, out) == (2, "") and not list((tmp_path / "refused").glob("*/*.jsonl")), err
        return err

    return run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, chromium_sandbox=os.geteuid() != 0)
