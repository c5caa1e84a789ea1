"""Training, evaluating and using models of images and texts."""

import json
import subprocess

import numpy as np
import pytest
import torch
from example_support import make_images, review_rows, small_flags, small_recipe, write_table
from support import assert_same_weights, command, logged, stored

import speech_da
from speech_da.linear.task import train

PAIR = ["data.source=books", "data.target=kitchen"]


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("reviews") / "reviews.csv", review_rows())


@pytest.fixture(scope="module")
def text_model(reviews):
    train(small_recipe("reviews/amazon", *PAIR, "trainer.max_steps=100"), reviews, out := reviews.with_name("run"))
    return out


def test_a_text_model_predicts_and_is_evaluated(cli, text_model, reviews, tmp_path):
    (tmp_path / "lines.txt").write_text("great love knife\n\nawful hate pan\n")
    status, out, err = cli("predict", text_model, tmp_path / "lines.txt", "Poor, AWFUL oven", "--format", "json")
    assert status == 0, err
    rows = [json.loads(line) for line in out.splitlines()]
    assert [row["label"] for row in rows] == ["good", "bad", "bad"] and rows[1]["name"].endswith("lines.txt:3")
    assert speech_da.load(text_model).predict("Poor, AWFUL oven")[0]._asdict() == rows[2]

    flipped = [
        [f"{t} new", label if n % 4 else "other", domain] for n, (t, label, domain) in enumerate(review_rows(20))
    ]
    table, results = write_table(tmp_path / "t.csv", flipped), tmp_path / "results.json"
    status, out, err = cli("evaluate", text_model, table, "--json", results, "--baseline", text_model)
    truth = [row[1] for row in flipped]
    accuracy = np.mean(
        [p.label == label for p, label in zip(speech_da.load(text_model).predict(table), truth, strict=True)]
    )
    overall = json.loads(results.read_text())["overall"]
    assert overall["accuracy"] == pytest.approx(accuracy) and 0.65 < accuracy <= 0.75
    assert overall["accuracy_ci"][0] < accuracy < overall["accuracy_ci"][1] and overall["change"]["accuracy"] == 0
    assert "classes that the model lacks" in err and "not clearly different" in out


def test_a_model_of_the_wrong_kind_is_refused_with_the_right_command(cli, text_model, trained, corpus):
    for arguments, message in [
        (("predict", trained, "hello"), "Use `transcribe`"),
        (("transcribe", text_model, corpus / "US/test0.wav"), "Use `predict`"),
        (("predict", text_model, "missing.csv"), "missing.csv: no such file"),
        (("predict", text_model, "reveiws/"), "reveiws: no such file"),
        (("predict", text_model, corpus / "US/test.jsonl"), "a `text` column"),
        (("train", "accent/dauto", "--data", corpus, "--set", "data={source: all, target: all}"), "share an accent"),
    ]:
        status, _, err = cli(*arguments)
        assert status == 2 and message in err


def test_predictions_come_in_the_tables_order_and_only_its_test_rows_are_scored(cli, text_model, tmp_path):
    rows = [["great love" if n < 9 else "awful hate", "good", "ba"[n % 2], "train" if n else "test"] for n in range(12)]
    table = write_table(
        tmp_path / "t.csv", [*rows, ["great", "bad", "a", "test"]], ("text", "label", "domain", "split")
    )
    assert [p.label for p in speech_da.load(text_model).predict(table)] == ["good"] * 9 + ["bad"] * 3 + ["good"]
    assert "marked as test" in cli("evaluate", text_model, table, "--json", tmp_path / "r.json")[2]
    domains = json.loads((tmp_path / "r.json").read_text())["domains"]
    assert {name: (d["examples"], d["accuracy"]) for name, d in domains.items()} == {"a": (1, 0), "b": (1, 1)}


@pytest.mark.parametrize(("network", "self_training"), [("mlp", 0), ("ladder", 0), ("msda", 0), ("msda", 1)])
def test_every_network_learns_a_folder_of_images(cli, tmp_path, network, self_training):
    folder, out = make_images(tmp_path / "images"), tmp_path / "run"
    flags = small_flags("data.source=dark", "data.target=grey", f"classifier.network={network}", "trainer.max_steps=80")
    flags += ["--set", f"objectives.self_training.weight={self_training}"]
    status, _, err = cli("train", "digits/multiclass", "--data", folder, "--out", out, *flags)
    assert status == 0, err
    assert json.loads((out / "results.json").read_text())["domains"]["grey"]["accuracy"] == 1
    assert {p.label for p in speech_da.load(out).predict(folder / "grey/down", folder / "dark/down/3.png")} == {"down"}
    table = cli("evaluate", out, folder)[1].splitlines()
    assert [line.split()[:2] for line in table[2:5]] == [["dark", "16"], ["grey", "40"], ["overall", "56"]]  # less 60%


def test_numbers_are_predicted_on_their_own_scale(tmp_path):
    rows = [[text, "4500,5" if label == "good" else "1500,5", domain] for text, label, domain in review_rows()]
    recipe = small_recipe("reviews/amazon", *PAIR, "examples.labels=numbers", "selection.rule=source-dev")
    recipe = recipe.replace({"trainer.max_steps": 100})
    results = train(recipe, write_table(tmp_path / "prices.csv", rows, delimiter=";"), tmp_path / "run")
    assert results["domains"]["books"]["rmse"] < 600  # the mean would give 1500
    assert speech_da.load(tmp_path / "run").predict("great love plot page author")[0].label == pytest.approx(
        4500, abs=900
    )


def test_a_label_free_run_is_the_same_whatever_the_targets_labels(tmp_path):
    for name, swap in (("true", {}), ("false", {"good": "bad", "bad": "good"})):
        rows = [
            [text, swap.get(label, label) if domain == "kitchen" else label, domain, ("train", "dev", "test")[n % 3]]
            for n, (text, label, domain) in enumerate(review_rows())
        ]
        table = write_table(tmp_path / f"{name}.csv", rows, ("text", "label", "domain", "split"))
        recipe = small_recipe("reviews/amazon", "data.target=kitchen", "objectives.self_training.weight=1")
        train(recipe, table, tmp_path / name)  # its source is `all`
    assert_same_weights(tmp_path / "true", tmp_path / "false", "best.ckpt")


def test_a_run_owns_up_to_a_target_that_is_also_a_source(reviews, tmp_path):
    recipe = small_recipe("reviews/amazon", "data.source=books,kitchen", "data.target=kitchen", "trainer.max_steps=2")
    assert "the source includes kitchen, so labels from there" in train(recipe, reviews, tmp_path)["selection"]


def test_a_target_needs_no_labels(tmp_path):
    rows = [[text, label * (domain == "books"), domain] for text, label, domain in review_rows()]
    results = train(small_recipe("reviews/amazon", *PAIR), write_table(tmp_path / "a.csv", rows), tmp_path / "run")
    assert list(results["domains"]) == ["books"] and "reads no target labels" in results["selection"]


def test_pretraining_uses_reconstruction_alone(reviews, tmp_path):
    settings = ["objectives.pretrain=0.5", "logging.every_steps=1", "trainer.max_steps=6"]
    train(small_recipe("reviews/amazon", *PAIR, *settings), reviews, tmp_path)
    assert list(logged(tmp_path, "train/reconstruction_loss")) == [0, 1, 2, 3, 4, 5]
    assert (
        list(logged(tmp_path, "train/cross_entropy")) == list(logged(tmp_path, "train/adversarial_loss")) == [3, 4, 5]
    )


def test_two_devices_train_the_same_classifier_as_one(reviews, tmp_path):
    settings = [*PAIR, "trainer.max_steps=10"]
    train(small_recipe("reviews/amazon", *settings), reviews, tmp_path / "one")
    arguments = ["train", "reviews/amazon", "--data", reviews, "--out", tmp_path / "two", "--devices", 2]
    subprocess.run(command(*arguments, *small_flags(*settings)), check=True, timeout=200, capture_output=True)
    torch.testing.assert_close(*(stored(tmp_path / run)["state_dict"] for run in ("one", "two")), atol=1e-5, rtol=0)
