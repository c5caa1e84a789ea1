import base64
import csv
import io
import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from itertools import product

import numpy as np
import pytest
import soundfile
from scipy import stats
from support import edit_rows, read_rows, say

from speech_da.comparison.report import write_comparison_report
from speech_da.comparison.report.paper import caveats, published
from speech_da.config import load_recipe
from speech_da.evaluation.results import summarise
from speech_da.manifest import Utterance
from speech_da.report import write_evaluation_report
from speech_da.text.scoring import score_transcript

ODD = '=<img src=x onerror="alert(1)">&50%_\\input{x}'
POINTS = {"source": [[0, 1], [1, 0]], "target": [[1, 1], [0, 0]]}


class Page(HTMLParser):
    """`cells` holds each table cell's class and text."""

    def __init__(self, path):
        super().__init__()
        self.sources, self.cells, self.text, self._in_cell = [], [], "", False
        self.feed(path.read_text())
        self.cells = [(kind, " ".join(text.split())) for kind, text in self.cells]
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.sources += [value for key, value in attributes if key in ("src", "href")]
        self.text += " "
        if tag == "td":
            self._in_cell = True
            self.cells.append([dict(attributes).get("class"), ""])

    def handle_endtag(self, tag):
        self._in_cell &= tag != "td"

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.cells[-1][1] += data


def comparison(fractions=(1.0,)):
    """DAuto gains 10 points from a to the odd domain, and loses 5 the other way."""
    recipe = load_recipe("reviews/amazon", ["compare.methods=no-adapt,dauto"])
    recipe = recipe.replace({"data.source": ["a", ODD], "data.target": ["a", ODD]})
    axes = product(["a", ODD], ["a", ODD], ["no-adapt", "dauto"], range(3), ["target-dev", "label-free"], fractions)
    rows = []
    for source, target, method, seed, selection, fraction in axes:
        gain = 0 if method == "no-adapt" or source == target else 0.1 if source == "a" else -0.05
        row = {"source": source, "target": target, "method": method, "seed": seed, "selection": selection}
        row |= {"label_fraction": fraction, "lambda": None, "mu": None, "step": 1, "proxy_a_distance": 1.0}
        rows.append(row | {"metrics": {"accuracy": fraction * (0.6 + 0.01 * seed + gain)}, "intervals": {}})
    return {
        "recipe": recipe.model_dump(mode="json"),
        "labelled_rows": {name: {"train": 9, "dev": 3, "test": 3} for name in ("a", ODD)},
        "rows": rows,
        "failed": [],
        "t_tests": {"target-dev": {"dauto": {"no-adapt": 0.0123}}, "label-free": {}},
        "projections": [{"source": "a", "target": ODD, "method": "dauto", "projection": POINTS}],
    }


@pytest.fixture
def evaluation(tmp_path):
    soundfile.write(audio := tmp_path / "secret<b>.wav", np.stack([say("aaaaaaaaaa"), say("aaaaabbbbb")], 1), 16000)
    clips = [("one two three", "won to three", "one two three"), ("red fish", "red fish", "red old dish")]
    rows = [Utterance(str(audio), 0.4, 0.6, text, ODD, "CN", channel=1) for text, _, _ in clips]
    before, after = ([score_transcript(clip[0], clip[n], 1.0) for clip in clips] for n in (1, 2))
    return summarise(rows, after, before)


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_matrix_colours_gains_and_harms_with_intervals_over_seeds(tmp_path):
    write_comparison_report(comparison((0.5, 1.0)), tmp_path)
    page = Page(tmp_path / "report.html")
    low, high = 100 * np.array(stats.t.interval(0.95, 2, 0.71, stats.sem([0.70, 0.71, 0.72])))
    assert {cell for cell in page.cells if cell[0] == "gain"} == {("gain", f"71.0 (+10.0){low:.1f} to {high:.1f}")}
    assert {text[:11] for kind, text in page.cells if kind == "harm"} == {"56.0 (-5.0)"}
    assert "DAuto has the best mean accuracy: 63.5%, against 61.0%" in page.text and "0.012" in page.text
    assert len(page.sources) == 1 + 4 + 1  # the mean curve, each pair's, and the projection
    by_share = {
        row["Share of labels"]: float(row["DAuto"]) for row in read_csv(tmp_path / "tables/label-fractions.csv")
    }
    assert by_share == pytest.approx({"0.5": 0.3175, "1": 0.635})


def test_a_mean_leaves_out_a_pair_that_one_method_failed(tmp_path):
    results = comparison()
    results["rows"] = [r for r in results["rows"] if (r["source"], r["method"], r["seed"]) != (ODD, "dauto", 1)]
    write_comparison_report(results, tmp_path)
    assert [float(row["target-dev"]) for row in read_csv(tmp_path / "tables/means.csv")] == pytest.approx([0.61, 0.71])


def test_names_stay_text_in_html_csv_and_latex(tmp_path):
    write_comparison_report(comparison(), tmp_path)
    page = Page(tmp_path / "report.html")
    assert ODD in page.text and all(source.startswith("data:") for source in page.sources)
    assert {row["source"] for row in read_csv(tmp_path / "results.csv")} == {"a", f"'{ODD}"}
    assert {row["Target"] for row in read_csv(tmp_path / "tables/accuracy-label-free.csv")} == {"a", f"'{ODD}"}
    latex = (tmp_path / "tables/accuracy-label-free.tex").read_text()
    assert r"\textgreater{}\&50\%\_\textbackslash{}input\{x\} & 61.0 {[}58.5, 63.5{]}" in latex


def test_the_papers_figures_appear_only_beside_its_own_data():
    sizes = {"mnist": (60000, 2000, 8000), "usps": (7291, 402, 1605), "svhn": (6000, 2000, 2000), "dvd": (9, 3, 3)}
    rows = {name: dict(zip(("train", "dev", "test"), counts, strict=True)) for name, counts in sizes.items()}
    results = {**comparison(), "labelled_rows": rows}
    figures = published(results)
    assert {name for pair, _ in figures for name in pair} == {"mnist", "usps"}
    assert (figures[("mnist", "usps"), "dauto"], figures[("usps", "mnist"), "dauto"]) == (0.6428, 0.3762)
    assert [note[:38] for note in caveats(results)] == ["svhn here is only 10,000 of the 99,289"]
    assert not published({**results, "rows": [{"metrics": {"rmse": 1}}]})


def test_the_evaluation_page_aligns_clips_and_plays_the_right_audio(evaluation, tmp_path):
    write_evaluation_report(evaluation, path := tmp_path / "report.html", "new", baseline="old")
    page = Page(path)
    improved, harmed = page.text.split("Most improved clips")[1].split("Most harmed clips")
    assert "one won one two to two three three three" in improved and "Errors: 2 to 0 secret<b>.wav" in improved
    assert "Errors: 0 to 2" in harmed and "dish" in harmed and ("text", ODD) in page.cells
    start = page.cells.index(("text", "two"))
    assert [text for _, text in page.cells[start : start + 4]] == ["two", "to", "1", "0"]
    samples, rate = soundfile.read(
        io.BytesIO(base64.b64decode(page.sources[0].removeprefix("data:audio/mpeg;base64,")))
    )
    assert np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) == pytest.approx(1200, abs=5)  # the tone of b


def test_a_private_report_holds_figures_and_nothing_else(cli, trained, own_corpus, tmp_path):
    edit_rows(manifest := own_corpus / "CN/test.jsonl", text="zebra crossing", speaker="Ada")
    pages = {}
    for name, flags in (("open", []), ("private", ["--private"])):
        path, results = tmp_path / f"{name}.html", tmp_path / "results.json"
        status, _, err = cli("evaluate", trained, manifest, "--report", path, "--json", results, *flags)
        assert status == 0, err
        assert f"{100 * json.loads(results.read_text())['overall']['wer']:.1f}" in Page(path).text
        pages[name] = path.read_text()
    for secret in ("zebra", "Ada", read_rows(manifest)[0]["audio_filepath"], "data:audio", str(trained)):
        assert secret in pages["open"] and secret not in pages["private"]


def test_reports_need_no_torch():
    code = "import sys, speech_da.report; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


PROBE = """async () => {
  const decode = clip => new OfflineAudioContext(1, 1, 16000).decodeAudioData(
    Uint8Array.from(atob(clip.src.split(",")[1]), c => c.charCodeAt(0)).buffer);
  return {
    pictures: [...document.images].map(image => image.naturalWidth > 0),
    seconds: (await Promise.all([...document.querySelectorAll("audio")].map(decode))).map(sound => sound.duration),
    overflows: document.documentElement.scrollWidth > innerWidth
      || [...document.querySelectorAll(".stacks td")].some(cell => cell.getBoundingClientRect().right > innerWidth),
  };
}"""


def test_the_pages_fit_a_phone_and_show_their_pictures_and_play_their_clips(evaluation, browser, tmp_path):
    page = browser.new_page(viewport={"width": 390, "height": 700})
    write_comparison_report(comparison((0.5, 1.0)), tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.evaluate(PROBE) == {"pictures": [True] * 6, "seconds": [], "overflows": False}
    decoding = {"decoding": {"lm": None, "suta": True}, "baseline_decoding": {"lm": None, "suta": False}}
    write_evaluation_report(evaluation | decoding, tmp_path / "clips.html", "new", baseline="new")
    page.goto((tmp_path / "clips.html").as_uri())
    assert page.evaluate(PROBE) == {"pictures": [], "seconds": pytest.approx([0.4, 0.4], abs=0.1), "overflows": False}
    assert "greedy, --suta for the model; greedy for the baseline" in page.inner_text("body")


def report_of(tmp_path, *clips):
    """Each clip is a reference, and what the baseline and the model wrote."""
    rows = [Utterance("gone.wav", 1, text=text, speaker="Ada") for text, _, _ in clips]
    before, after = ([score_transcript(clip[0], clip[n], 1.0) for clip in clips] for n in (1, 2))
    write_evaluation_report({"normaliser": "spoken", **summarise(rows, after, before)}, tmp_path / "r.html", "new")
    return Page(tmp_path / "r.html")


def test_a_confusion_is_green_only_if_its_word_got_better(tmp_path):
    page = report_of(tmp_path, ("ship", "sheep", "chip"), ("three", "tree", "three"), ("fan", "fan", "van"))
    colours = {
        heard: page.cells[page.cells.index(("text", heard)) + 2][0] for heard in ("sheep", "chip", "tree", "van")
    }
    assert colours == {"sheep": None, "chip": None, "tree": "gain", "van": "harm"}


def test_two_readings_of_a_number_are_both_shown_as_right(tmp_path):
    page = report_of(tmp_path, ("room 105 now", "room one zero five no", "room a hundred and five now"))
    assert "Errors: 1 to 0" in page.text and "Normaliser: spoken" in page.text
    assert re.findall(r'<span class="harm">(.*?)<', (tmp_path / "r.html").read_text()) == ["no"]


def test_a_report_on_empty_references_shows_no_error_rate(tmp_path):
    page = report_of(tmp_path, ("", "a", "a b"), ("", "", "c"))
    assert "there is no word error rate" in page.text and "00.0" not in page.text
