"""A hub model's commit is recorded, and can be chosen. The hub is its cache on disk, read offline."""

import huggingface_hub
import pytest
import torch
from pretrained_support import save_tiny_model
from safetensors.torch import load_file, save_file

from speech_da.checkpoint import split_name
from speech_da.errors import InputError
from speech_da.export.card import model_card
from speech_da.models import huggingface
from speech_da.models.build import load_network
from speech_da.models.lineage import labellers

OLD, NEW = "a" * 40, "b" * 40
BIAS_AND_LICENCE = {OLD: (1.0, "mit"), NEW: (2.0, "cc-by-nc-4.0")}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    folder = tmp_path / "models--maker--base"
    for commit, (bias, licence) in BIAS_AND_LICENCE.items():
        files = save_tiny_model(folder / "snapshots" / commit)
        weights = load_file(files / "model.safetensors")
        weights["lm_head.bias"] = torch.full_like(weights["lm_head.bias"], bias)
        save_file(weights, files / "model.safetensors", {"format": "pt"})
        (files / "README.md").write_text(f"---\nlicense: {licence}\n---\n")
    (folder / "refs").mkdir()
    (folder / "refs/main").write_text(NEW)
    (folder / "refs/v1.0").write_text(OLD)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    huggingface._commit.cache_clear()
    return folder


@pytest.mark.parametrize(("suffix", "commit"), [("", NEW), ("@v1.0", OLD), (f"@{OLD}", OLD)])
def test_weights_and_licence_are_those_of_the_recorded_commit(repository, suffix, commit):
    network = load_network(name := f"maker/base{suffix}")
    card = huggingface_hub.ModelCard(model_card(name, network.about, {}, None))
    assert (network.head.output.bias[0].item(), card.data.license) == BIAS_AND_LICENCE[commit]
    assert card.data.base_model == "maker/base" and f"1. maker/base, from revision {commit}," in card.text


def test_a_branch_that_moves_changes_neither_a_run_nor_its_card(repository):
    about = load_network("maker/base").about
    (repository / "refs/main").write_text(OLD)
    assert load_network("maker/base").head.output.bias[0] == 2
    assert huggingface_hub.ModelCard(model_card("maker/base", about, {}, None)).data.license == "cc-by-nc-4.0"


def test_a_card_names_a_teacher_once_with_its_commit(repository):
    run = {"teachers": [str(huggingface.pinned("maker/base:hi"))], "model_labelled_by": ["maker/base:hi", "a/b"]}
    assert labellers(run) == ["a/b", f"maker/base@{NEW}:hi"]


def test_a_revision_that_is_not_there_is_refused(repository):
    with pytest.raises(InputError, match="maker/base@v2"):
        load_network("maker/base@v2")
    with pytest.raises(InputError, match="Leave @main out"):
        load_network(f"{repository / 'snapshots' / OLD}@main")


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("a/b@v1.0:fra", ("a/b", "v1.0", "fra")),
        ("a/b:cmn-script_simplified@refs/pr/3", ("a/b", "refs/pr/3", "cmn-script_simplified")),
        ("here@home", ("here@home", None, None)),
        ("here@home:fra", ("here@home", None, "fra")),
    ],
)
def test_a_name_may_have_a_revision_and_a_language(tmp_path, monkeypatch, name, parts):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here@home").mkdir()
    assert split_name(name) == parts
