import csv
import json
from itertools import product

import numpy as np
import pytest
from example_support import review_rows, small_flags, small_recipe, write_table
from scipy import stats
from support import TINY, read_rows, tiny_recipe
from test_wandb import read_records

import speech_da
from speech_da import InputError
from speech_da.comparison import analysis, compare, pooling
from speech_da.comparison import cell as cells
from speech_da.comparison.plan import LAMBDA, MU, plan_cells
from speech_da.comparison.report.pooling import _verdict
from speech_da.comparison.run import open_task
from speech_da.comparison.search import best_point
from speech_da.comparison.workers import slots
from speech_da.config import load_recipe
from speech_da.errors import DivergedError
from speech_da.examples.heads import Guess
from speech_da.examples.task import ExampleTask
from speech_da.training.checkpoints import AtomicCheckpointIO
from speech_da.training.selection import label_free_score

SMALL = ["data.source=books", "compare.methods=no-adapt,DAuto", "trainer.max_steps=20"]


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    rows = review_rows()
    for row in rows[::7]:  # so that no model scores 1
        row[1] = "good"
    return write_table(tmp_path_factory.mktemp("reviews") / "reviews.csv", rows)


def run_alone(recipe, corpus, folder):
    """The recipe's only cell, in this process."""
    task = open_task(recipe, corpus)
    (cell,) = plan_cells(task.recipe, dict.fromkeys(task.recipe.data.source + task.recipe.data.target, ""))
    folder.mkdir(exist_ok=True)
    cells.run_cell(cell, task, folder, wandb=False, device="cpu")
    return {row["selection"]: row for row in json.loads((folder / "cell.json").read_text())["rows"]}


def test_a_comparison_scores_its_models_and_goes_on_from_where_it_was(cli, reviews, tmp_path):
    arguments = ["compare", "reviews/amazon", "--data", reviews, "--out", tmp_path, "--devices", 2]
    status, out, err = cli(*arguments, *small_flags(*SMALL))
    assert status == 0 and "3 cells" in err, err  # no-adapt is trained once for both targets
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    expected = product(["books", "kitchen"], ["no-adapt", "dauto"], ["target-dev", "label-free"])
    assert sorted((row["target"], row["method"], row["selection"]) for row in rows) == sorted(expected)
    test = open_task(small_recipe("reviews/amazon"), reviews).held_out(["books", "kitchen"], "test")
    for row in rows:
        texts = test[row["target"]]
        labels = [p.label for p in speech_da.load(tmp_path / row["model"]).predict(*texts.inputs)]
        assert row["metrics"]["accuracy"] == pytest.approx(np.mean(np.equal(labels, texts.labels)))
    with (tmp_path / "tables/means.csv").open() as file:
        shown = {row["Method"]: float(row["label-free"]) for row in csv.DictReader(file)}
    assert shown["DAuto"] == rows[-1]["metrics"]["accuracy"] and f"{100 * shown['DAuto']:.1f}" in out

    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cells/*/cell.json")}
    status, _, err = cli(*arguments, *small_flags(*SMALL, "compare.methods=no-adapt,dauto,msda+self-training"))
    assert status == 0 and "5 cells" in err and "3 finished already" in err
    assert written == {path: path.stat().st_mtime_ns for path in written}


def test_a_failed_cell_costs_only_itself_and_cells_warnings_are_passed_on(cli, tmp_path):
    rows = [[t, y, d] if d == "books" else [t, y.replace("bad", "poor"), "Pots, pans"] for t, y, d in review_rows()]
    table, flags = write_table(tmp_path / ".a.csv", rows), small_flags(*SMALL, "objectives.adversarial.layer=5")
    flags += ["--set", 'data.target=["pots, pans"]']
    status, _, err = cli("compare", "reviews/amazon", "--data", table, "--out", tmp_path, *flags)
    assert err.count("Pots, pans has classes that the model lacks") == 1
    results = json.loads((tmp_path / "results.json").read_text())
    assert status == 1 and "Traceback" not in err and {row["method"] for row in results["rows"]} == {"no-adapt"}
    assert [cell["method"] for cell in results["failed"]] == ["dauto"]
    assert "objectives.adversarial.layer is 5" in (tmp_path / "report.html").read_text()


def test_speech_cells_are_grouped_in_wandb(corpus, tmp_path):
    recipe = tiny_recipe("data.source=IN", "data.target=IN", "compare.methods=dann", name="accent/matrix")
    rows = compare(recipe, corpus, tmp_path / "matrix", wandb=True)["rows"]
    assert [set(row["metrics"]) for row in rows] == [{"wer", "cer", "ctc_loss"}] * 2
    assert "target transcripts, so" in rows[0]["rule"] and "rule source-dev" in rows[1]["rule"]
    runs = list(tmp_path.rglob("offline-run-*/*.wandb"))
    assert len(runs) == 2  # the cell's, and the table's
    assert {record.run.run_group for path in runs for record in read_records(path) if record.HasField("run")} == {
        "matrix"
    }


def test_on_the_diagonal_all_methods_lose_the_same_speakers_transcripts(corpus):
    task = open_task(load_recipe("accent/matrix", [*TINY, "data.source=US"]), corpus)
    plan = plan_cells(task.recipe, dict.fromkeys(["US", "CN", "IN"], ""))
    assert [cell.recipe.data.target for cell in plan if cell.method == "no-adapt"] == [("CN", "IN"), ("US",)]
    heard = {}
    for cell in (cell for cell in plan if cell.recipe.data.target == ("US",)):
        rows = task.data(cell.recipe).train_set.utterances
        heard[cell.method] = [{u.speaker for u in rows if (u.text is None) == hidden} for hidden in (False, True)]
    transcribed, untranscribed = heard["dauto"]
    assert heard["no-adapt"] == [transcribed, set()] and heard["dann"] == heard["dauto"]
    assert transcribed and untranscribed and not transcribed & untranscribed
    assert transcribed | untranscribed == {row["speaker"] for row in read_rows(corpus / "US/train.jsonl")}


def test_other_settings_or_data_make_other_cells():
    def names(*settings, data="same"):
        recipe = load_recipe("reviews/amazon", ["data.source=a", "data.target=b", *settings])
        return {cell.name for cell in plan_cells(recipe, {"a": "", "b": data})}

    assert names() == names("data.workers=2") and names() < names("compare.seeds=2")
    assert not names() & (names("trainer.max_steps=9") | names(data="changed"))
    renamed = names() - names("objectives.reconstruction.weight=7")
    assert {name.partition("-seed")[0] for name in renamed} == {"a-to-b-dauto", "a-to-b-dauto+self-training"}


def test_the_search_skips_a_diverged_point_and_reads_test_only_afterwards(reviews, tmp_path, monkeypatch):
    events, fit, score = [], ExampleTask.fit, cells._score

    def fit_or_diverge(recipe, *arguments, **options):
        events.append(recipe.objectives.adversarial.weight)
        if events[-1] == 100:
            raise DivergedError("not finite")
        fit(recipe, *arguments, **options)

    monkeypatch.setattr(ExampleTask, "fit", staticmethod(fit_or_diverge))
    monkeypatch.setattr(cells, "_score", lambda *arguments: events.append("test") or score(*arguments))
    settings = ["data.target=kitchen", "compare={methods: dann, search: grid, mus: [100, 0.01, 30]}"]
    rows = run_alone(small_recipe("reviews/amazon", *SMALL, *settings), reviews, tmp_path)
    assert events[:3] == [100, 0.01, 30] and set(events[3:]) == {"test"}
    kept = {mu: json.loads((tmp_path / f"mu{mu}/trial.json").read_text())["kept"] for mu in (0.01, 30)}
    for choice, row in enumerate(rows.values()):
        assert row["mu"] == min(kept, key=lambda mu: kept[mu][choice]["selection_score"]) and row["lambda"] is None
    assert set(tmp_path.glob("*/*.ckpt")) == {tmp_path / row["model"] for row in rows.values()}


@pytest.mark.parametrize("stopped_at", [10, 20])
def test_an_interrupted_cell_ends_as_an_unbroken_one(reviews, tmp_path, monkeypatch, stopped_at):
    recipe = small_recipe("reviews/amazon", *SMALL, "data.target=kitchen", "compare.methods=dauto")
    recipe = recipe.replace({"trainer.checkpoint_every_steps": 10})
    whole = run_alone(recipe, reviews, tmp_path / "whole")
    save = AtomicCheckpointIO.save_checkpoint

    def save_and_stop(self, stored, path, storage_options=None):
        save(self, stored, path)
        if str(path).endswith("last.ckpt") and stored["global_step"] == stopped_at:
            raise OSError("stopped")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="stopped"):
        patch.setattr(AtomicCheckpointIO, "save_checkpoint", save_and_stop)
        run_alone(recipe, reviews, tmp_path / "broken")
    assert run_alone(recipe, reviews, tmp_path / "broken") == whole


def test_optuna_nears_the_best_weights_within_the_range():
    tried = []

    def distance(point):
        tried.append(point)
        return abs(np.log10(point[LAMBDA]) + 2) + abs(np.log10(point[MU]))

    best = best_point(load_recipe("reviews/amazon", ["compare={search: optuna, trials: 30}"]), distance)
    assert len(tried) == 30 and all(1e-4 <= weight <= 100 for point in tried for weight in point.values())
    assert distance(best) < 1


def test_the_label_free_score_punishes_a_sure_model_that_says_one_class():
    source = [Guess(n % 2, 0.9, float(n == 0)) for n in range(10)]
    assert label_free_score(source, [Guess(n % 2, 0.8, None) for n in range(4)]) == pytest.approx(0.1 + 0.2)
    assert label_free_score(source, [Guess(1, 1.0, None)] * 4) == pytest.approx(0.1 + 0.5)


def test_t_tests_are_paired_within_a_task_and_averaged_over_tasks():
    errors = np.random.default_rng(0).integers(0, 2, (2, 2, 50))
    rows = [
        {"source": "s", "target": task, "seed": 0, "label_fraction": 1, "method": m, "errors": errors[task, m].tolist()}
        for task, m in product(range(2), repeat=2)
    ]
    differences = errors[:, 0] - errors[:, 1]
    t = differences.mean(axis=1) / (differences.std(axis=1, ddof=1) / 50**0.5)
    assert analysis.t_tests(rows)[0][1] == pytest.approx(np.mean(2 * stats.t.sf(abs(t), 49)))


def test_proxy_a_distance_follows_the_error_of_the_best_classifier():
    source, target = np.random.default_rng(0).normal(size=(2, 400, 2))
    for shift in (0, 2, 20):
        expected = 2 * (1 - 2 * stats.norm.cdf(-shift / 2))
        assert analysis.proxy_a_distance(source, target[:320] + np.array([shift, 0])) == pytest.approx(
            expected, abs=0.2
        )


def test_each_worker_gets_one_of_the_visible_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    assert [slot.card for slot in slots("cuda", 2, 9)] == ["3", "5"]


def test_mistakes_are_refused_before_any_cell_runs(corpus, reviews, tmp_path):
    unlabelled = write_table(tmp_path / "a.csv", [[t, y * (d == "books"), d] for t, y, d in review_rows()])
    for recipe, data, message in [
        (small_recipe("reviews/amazon", "data.target=garden"), reviews, "has no domain 'garden'.*books, kitchen"),
        (small_recipe("reviews/amazon"), unlabelled, "kitchen has no labelled dev rows"),
        (tiny_recipe("compare.methods=msda"), corpus, "has msda, which cannot run here"),
    ]:
        with pytest.raises(InputError, match=message):
            compare(recipe, data, tmp_path / "out")
        assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="something other than a comparison"):
        compare(small_recipe("reviews/amazon"), reviews, tmp_path)


def test_pooling_means_take_only_shared_seeds_and_claim_nothing_of_few_speakers():
    def row(method, seed, errors):
        size = {"label_fraction": 1, "minutes": None}
        return {**size, "target": "US", "method": method, "seed": seed, "counts": [[errors, 10], [errors + 1, 10]]}

    rows = [row("hierarchical", 0, 1), row("pooled", 0, 4), row("pooled", 1, 9)]
    means = pooling.means(rows, load_recipe("pooling/accents", ["data={source: US, target: US}"]))
    assert [mean["value"] for mean in means] == pytest.approx([0.15, 0.45])
    assert means[1]["hierarchical_change"]["interval"] == pytest.approx([-0.3, -0.3])
    assert _verdict(means, "wer") == "Hierarchical is not clearly different from pooled."
