"""A model card keeps the base model and its licence however runs are chained."""

import shutil
from pathlib import Path

import huggingface_hub
import pytest
import torch
from pretrained_support import save_tiny_model

from speech_da import checkpoint
from speech_da.about import About
from speech_da.config import load_recipe
from speech_da.export import export
from speech_da.export.card import model_card
from speech_da.models.build import load_network
from speech_da.models.lineage import continued, labellers, lineage_of, method_of

BASE = About(pretrained={"config": {"model_type": "parakeet_ctc"}, "revision": "abc123"})
SELF_TRAINING = load_recipe(
    "adapt/pretrained", ["objectives.adversarial.weight=0", "objectives.reconstruction.weight=0"]
)


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """It has one model, and the tests work in a folder of their own."""
    (card := tmp_path / "card.md").write_text("---\nlicense: cc-by-4.0\n---\n# Base\n")

    def download(model, name, revision=None):
        if model != "maker/base" or not card.exists():
            raise OSError("not there")
        return card

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    return card


def run_from(start, about, out, old=False):
    """What `adapt` stores, or what it did before lineages."""
    about = about.structure if old else continued(about, start)
    about.adapted_from, about.recipe, about.format_version = start, SELF_TRAINING, 2
    Path(out).mkdir(parents=True)
    torch.save({checkpoint.KEY: about.data}, Path(out, "best.ckpt"))
    return checkpoint.about_in(checkpoint.read_checkpoint(Path(out, "best.ckpt")))


def card_of(model, about):
    return huggingface_hub.ModelCard(model_card(model, about, {}, None))


@pytest.mark.parametrize("old", [False, True])
def test_a_chain_of_runs_keeps_its_base_and_licence(old, tmp_path, hub):
    first = run_from("maker/base", BASE, "runs/m1", old)
    second = run_from(str(tmp_path / "runs/m1/best.ckpt"), first, "runs/m2", old)
    third = run_from("runs/m2", second, "m3", old)
    if not old:
        shutil.rmtree("runs")
        hub.unlink()
    card = card_of("m3", third)
    assert (card.data.base_model, card.data.license) == ("maker/base", "cc-by-4.0")
    assert "1. maker/base, from revision abc123, under the licence cc-by-4.0.\n2. m1, a local" in card.text
    assert "\n3. m2, a local model, made by self-training.\n4. m3" in card.text
    assert "**Starting model:** m2" in card.text and str(tmp_path) not in card.content


@pytest.mark.parametrize("named", [{"teacher": "a/b"}, {"teachers": ["a/b"]}])
def test_a_teacher_is_named_unless_the_run_kept_its_start(named):
    recipe, kept, rejected = SELF_TRAINING, named | {"selected_step": 5}, named | {"selected_step": 0}
    assert "a teacher's labels" in method_of(recipe, kept) and labellers(kept) == ["a/b"]
    assert "unchanged" in method_of(recipe, rejected) and labellers(rejected) == []


def test_a_licence_that_was_out_of_reach_is_looked_up_again(hub):
    away = hub.rename("away")
    about = run_from("maker/base", BASE, "m1")
    assert "No licence is recorded for maker/base" in card_of("m1", about).text
    away.rename(hub)
    assert card_of("m1", about).data.license == "cc-by-4.0"


@pytest.mark.parametrize("start", ["gone", "runs/gone", "m2"])
def test_an_old_run_says_when_its_start_is_lost(start):
    card = card_of("m2", run_from(start, BASE, "m2", old=True))
    assert card.data.base_model is None and f"{start} was not found" in card.text and "abc123" in card.text


def test_the_lineage_passes_through_an_export(tmp_path):
    folder = save_tiny_model(tmp_path / "exported")
    (folder / "README.md").write_text(card_of("m1", run_from("maker/base", BASE, "m1")).content)
    export(folder, "again", "huggingface")
    card = card_of("m2", run_from("again", load_network("again").about, "m2"))
    assert (card.data.base_model, card.data.license) == ("maker/base", "cc-by-4.0")
    assert "\n2. again, a local model, made by self-training, under the licence cc-by-4.0.\n3. m2" in card.text


@pytest.mark.parametrize(
    ("text", "licence"),
    [
        ("\ufeff---\r\nlicense: mit\r\n---\r\n", {"license": "mit"}),
        ("---\nlicense: [mit, gpl]\nspeech_da_lineage: [3]\n---", {"license": "mit, gpl"}),
        ("---\nlicense: other\nlicense_name: own\n---", {"license": "other", "license_name": "own"}),
        ("---\nbase_model: maker/base\n---", {"license": "cc-by-4.0"}),
        ("---\nlicense: [\n---", {}),
        ("# No header", {}),
    ],
)
def test_a_local_models_card_is_read_as_people_write_it(text, licence):
    Path("config.json").write_text("{}")
    Path("README.md").write_bytes(text.encode())
    assert lineage_of(About(), ".")[0]["licence"] == licence
