"""The linear models through the commands, on files as users have them."""

import json

import numpy as np
import pytest
from example_support import review_rows, write_table
from sklearn.linear_model import LogisticRegression
from support import write_files

import speech_da
from speech_da import InputError
from speech_da.comparison import compare
from speech_da.comparison.run import open_task
from speech_da.config import load_recipe
from speech_da.linear.conll import read_tagged, read_trees, sentence_domains
from speech_da.linear.task import train

QUICK = ["pooling.rounds=2", "pooling.iterations=10"]
TAGGED = "Ann\tB-PER\nLee\tI-PER\nsaw\tO\n#\tO\nRome\tB-LOC\n\nGo\tO\n"
TREE = (
    "#checked\n# text = Dogs don't\n"
    "1\tDogs\tdog\tNOUN\tNNS\t_\t2\tnsubj:pass\t2:nsubj\t_\n2-3\tdon't\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "2\tdo\tdo\tVERB\tVBP\t_\t0\troot\t_\t_\n3\tn't\tnot\tPART\tRB\t_\t2\tadvmod\t_\tSpaceAfter=No\n"
)


def tagged_corpus(folder):
    """Jordan is a person in sport, and a place in the news."""
    random, files = np.random.default_rng(0), {}
    for domain, kind in (("news/bbc", "LOC"), ("news/cnn", "LOC"), ("sport/espn", "PER")):
        names = {"Ann": "PER", "Rome": "LOC", "Jordan": kind}
        chosen = random.choice(list(names), 40)
        files[f"{domain}/all.conll"] = "\n".join(
            f"we O\nsaw O\n{w} B-{names[w]}\n{n} O\n" for n, w in enumerate(chosen)
        )
    return write_files(folder, files)


def tree(*words):
    rows = (f"{n}\t{word}\t_\t{tag}\t_\t_\t{head}\t{to}\t_\t_\n" for n, (word, tag, head, to) in enumerate(words, 1))
    return "".join(rows) + "\n"


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagger")
    train(load_recipe("pooling/ner", QUICK), tagged_corpus(folder / "data"), folder / "run")
    return folder / "run"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TAGGED.replace("\n", "\r\n"),
        "\n\n" + TAGGED.replace("\t", "  ").replace("\n\n", "\n \n\n") + "\n\n",
        TAGGED.replace("B-", "I-").replace("\t", " NNP I-NP ").join(["-DOCSTART- -X- O O\n\n", ""]),
        TAGGED.replace("B-PER", "b-per").replace("I-PER", "E-Per").replace("B-LOC", "S_LOC").replace("\tO", "\to"),
        TAGGED.replace("\n", "\t\n"),
        "# text = x O\n1\tAnn\tB-PER\t-\n2\tLee\tI-PER\t-\n3\tsaw\tO\t-\n"
        "4\t#\tO\t-\n5\tRome\tB-LOC\t-\n\n1\tGo\tO\t-\n",
        "Word Tag\n" + TAGGED,
        "My entities\n\nToken\tLabel\n" + TAGGED,
        "word;tag\n" + TAGGED.replace("\t", ";"),
        TAGGED.replace("\t", ","),
        TAGGED.replace("\tO", "\t0"),
        "0 Ann B-PER\n1 Lee I-PER\n3 saw O\n4 # O\n5 Rome B-LOC\n\n0 Go O\n",
        "7 Ann B-PER\n7 Lee I-PER\n7 saw O\n7 # O\n7 Rome B-LOC\n8 Go O\n",
    ],
)
def test_tagged_files_as_they_are_saved(tmp_path, text):
    first, second = read_tagged(write_files(tmp_path, {"a.conll": text}) / "a.conll").inputs
    assert first.words == ("Ann", "Lee", "saw", "#", "Rome") and " ".join(first.tags).upper() == "B-PER I-PER O O B-LOC"
    assert (second.words, second.tags) == (("Go",), ("O",))


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_tagged, TAGGED.replace("saw\tO", "saw"), "a.txt:3: has no tag"),
        (read_tagged, TAGGED.replace("B-LOC", "LOC"), "a.txt:5: has no tag"),
        (read_tagged, "Ann PER\nsaw O\nBo PER\nRome LOC\n", "a.txt:1: has no tag"),
        (read_tagged, "a O\n" * 2001, "2001 words is over the limit"),
        (read_trees, TREE.replace("\t0\troot", "\t3\troot"), "a.txt:1: its heads do not form a tree"),
        (read_trees, TREE.replace("\t2\tadvmod", "\t9\tadvmod"), "do not form a tree"),
        (read_trees, TREE.replace("\t2\tadvmod", "\t3\tadvmod"), "do not form a tree"),
        (read_trees, TREE + TREE, "a.txt:9: is word 4, but is numbered 1"),
        (read_trees, TREE.replace("VERB", "_"), "a.txt:5: has no part of speech"),
        (read_trees, TREE.replace("\t0\troot", "\tnone\troot"), "a.txt:5: its ID or its head is no number"),
        (read_trees, TAGGED, "a.txt:1: has 2 columns"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_refused_by_line(tmp_path, read, text, message):
    with pytest.raises(InputError, match=message):
        read(write_files(tmp_path, {"a.txt": text}) / "a.txt")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Please send an e-mail to Jordan\n", ["Please send an e-mail to Jordan"]),
        (
            "Take I-95 north\nWe don't\nU.S. cars cost 1,000.\n",
            ["Take I-95 north", "We do n't", "U.S. cars cost 1,000 ."],
        ),
        ("1 We saw Jordan\n2 They left\n", ["1 We saw Jordan", "2 They left"]),
        ("We\nleft\n\nGo\n", ["We left", "Go"]),
    ],
)
def test_text_without_tags_keeps_all_its_words(tmp_path, text, words):
    rows = read_tagged(write_files(tmp_path, {"a.txt": text}) / "a.txt")
    assert [" ".join(sentence.words) for sentence in rows.inputs] == words and not any(rows.labels)


@pytest.mark.parametrize(
    "name",
    [
        "test/a/x.conll",
        "a/test.conll.txt",
        "a/test_gold.conll",
        "a/eng.testb.txt",
        "a/test_set/x.bio",
        "a/test/2020/x.bio",
    ],
)
def test_a_test_file_is_known_as_one(tmp_path, name):
    found = sentence_domains(write_files(tmp_path, {name: TAGGED}), "tags")
    assert {domain: list(parts) for domain, parts in found.items()} == {"a": ["test"]}


def test_what_is_not_trained_on_is_named(tmp_path, caplog):
    data = write_files(tagged_corpus(tmp_path), {"law/notes.txt": "To be labelled\n", "mail/x.csv": "a,O\n"})
    task = open_task(load_recipe("pooling/ner"), data)
    assert task.recipe.data.source == task.recipe.data.target == ("news/bbc", "news/cnn", "sport/espn")
    assert "x.csv" in caplog.text and "law: no labelled training rows" in caplog.text


def test_a_model_is_not_scored_again_on_changed_data(tagger, tmp_path):
    data = write_files(tagged_corpus(tmp_path), {"news/bbc/more.conll": TAGGED})
    with pytest.raises(InputError, match="was fitted to other rows"):
        train(load_recipe("pooling/ner", QUICK), data, tagger, resume=True)


def test_a_file_has_one_domain_however_much_of_its_path_is_given(tagger, tmp_path):
    file = write_files(tmp_path, {"sport/new/test/x.conll": TAGGED}) / "sport/new/test/x.conll"
    assert {name for path in [file, *file.parents[:4]] for name in speech_da.load(tagger).read(path)} == {"sport/new"}


def test_domains_and_splits_come_from_folders_and_names(tmp_path):
    names = ["news/bbc/train.conll", "news/bbc/Test/a.conll", "chat_dev.iob2", "README.txt", "web/en-ud-dev.iob2"]
    found = sentence_domains(write_files(tmp_path, dict.fromkeys(names, TAGGED)), "tags")
    assert {name: set(parts) for name, parts in found.items()} == {
        "chat": {"dev"},
        "news/bbc": {"train", "test"},
        "web": {"dev"},
    }


def test_the_tagger_uses_a_domains_weights_or_its_parents(tagger, cli, tmp_path):
    model = speech_da.load(tagger)
    for domain, kind in {"sport/espn": "PER", "SPORT/new": "PER", "news/new": "LOC", "law": "LOC", None: "LOC"}.items():
        assert model.predict("we saw Jordan 1", domain=domain)[0].entities == [(2, 3, kind)]
    write_files(tmp_path, {"sport/espn/new.txt": "we saw Jordan 1\nwe saw Rome 2\n"})
    status, out, _ = cli("predict", tagger, tmp_path / "sport/espn/new.txt")
    assert (status, out) == (0, "we\tO\nsaw\tO\nJordan\tB-PER\n1\tO\n\nwe\tO\nsaw\tO\nRome\tB-LOC\n2\tO\n\n")
    _, out, err = cli("predict", tagger, "we saw Ann", "--format", "json", "--domain", "law")
    assert json.loads(out)["entities"] == [{"start": 2, "end": 3, "kind": "PER"}] and "shared weights for law" in err


def test_evaluate_scores_entities(tagger, cli, tmp_path):
    data = tagger.parent / "data"
    status, out, err = cli("evaluate", tagger, data / "sport", "--baseline", tagger, "--json", tmp_path / "own.json")
    own = json.loads((tmp_path / "own.json").read_text())["domains"]["sport/espn"]
    assert (status, own["f1"], own["change"]["f1_ci"]) == (0, 1, [0, 0]) and "F1 %" in out, err
    scored = json.loads((tmp_path / "own.json").read_text())["examples"]
    cli("evaluate", tagger, data / "sport", "--domain", "news", "--json", tmp_path / "other.json")
    new = [
        data.joinpath("sport/espn/all.conll").read_text().split("\n")[int(row["name"].rpartition(":")[2]) + 1]
        for row in scored
    ]
    assert 0 < len(new) <= 16 and f"Leaving out {40 - len(new)} rows that were trained on" in err
    jordans = sum("Jordan" in line for line in new)
    assert json.loads((tmp_path / "other.json").read_text())["overall"]["f1"] == pytest.approx(1 - jordans / len(new))
    assert cli("transcribe", tagger, "a.wav")[0] == 2


def test_the_parser_fills_in_a_conllu_file(cli, tmp_path):
    def sentences(name):
        noun = lambda n, head, to: (f"{name}{n}", "NOUN", head, to)  # noqa: E731
        end = [("VERB", 0, "root"), ("PART", 2, "advmod")]
        return "".join(tree(noun(n, 2, "nsubj"), *((f"w{n}", *word) for word in end)) for n in range(30))

    write_files(tmp_path, {f"data/{name}/all.conllu": sentences(name) for name in ("email", "web")})
    results = train(load_recipe("pooling/parsing", QUICK), tmp_path / "data", tmp_path / "run")
    assert (results["overall"]["uas"], results["overall"]["las"]) == (1, 1)
    bare = TREE.replace("2\tnsubj:pass", "_\t_").replace("0\troot", "_\t_").replace("2\tadvmod", "_\t_")
    status, out, err = cli("predict", tmp_path / "run", write_files(tmp_path, {"new.conllu": bare}) / "new.conllu")
    assert (status, out) == (0, TREE.replace("nsubj:pass\t2:nsubj", "nsubj\t_") + "\n"), err


def test_trees_without_relations_have_no_las(tmp_path):
    text = "".join(tree((f"w{n}", "NOUN", 2, "_"), ("ran", "VERB", 0, "_")) for n in range(20))
    write_files(tmp_path, {f"data/{name}/all.conllu": text for name in ("email", "web")})
    overall = train(load_recipe("pooling/parsing", QUICK), tmp_path / "data", tmp_path / "run")["overall"]
    assert (overall["uas"], overall["las"]) == (1, None)


def test_the_recipes_classifier_is_scikit_learns(tmp_path):
    rows = [[text, "odd" if n % 7 == 0 else label, domain] for n, (text, label, domain) in enumerate(review_rows())]
    table = write_table(tmp_path / "reviews.csv", rows)
    fixed = ["pooling={method: separate, learn_variances: false, variances: 0.02}", "data.source=books"]
    recipe = load_recipe("pooling/reviews", fixed)
    assert list(train(recipe, table, tmp_path / "run")["domains"]) == ["books"]
    model, seen = speech_da.load(tmp_path / "run"), open_task(recipe, table).held_out(["books"], "train")["books"]
    inputs = model.model._rows(seen)
    reference = LogisticRegression(C=0.04, fit_intercept=False, tol=1e-8, max_iter=999).fit(inputs, seen.labels)
    found = model.predict(*seen.inputs, domain="books")
    assert [guess.label for guess in found] == reference.predict(inputs).tolist()
    np.testing.assert_allclose([g.probability for g in found], reference.predict_proba(inputs).max(axis=1), atol=2e-3)
    with pytest.raises(InputError, match="separate weights, and none for 'kitchen'"):
        model.predict(table)


def test_a_feature_without_variance_has_one_weight_in_all_domains(tmp_path):
    table = write_table(tmp_path / "reviews.csv", review_rows())
    train(load_recipe("pooling/reviews", [*QUICK, "pooling.feature_variances=great=0"]), table, tmp_path / "run")
    model = speech_da.load(tmp_path / "run")
    same = model.weights("books") == model.weights("kitchen")
    names = model.model.feature_names
    assert same[names.index("great")] and not same[names.index("love")]
    with pytest.raises(InputError, match="names 'graet', which this model lacks"):
        train(load_recipe("pooling/reviews", ["pooling.feature_variances=graet=0"]), table, tmp_path / "other")


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [
        ("pooling/ner", "pooling.method=none", "pooling.method must be one of"),
        ("pooling/ner", "pooling.variances=0", "greater than or equal"),
        ("pooling/ner", "pooling.feature_variances=great", "FEATURE=VARIANCE"),
        ("pooling/reviews", "objectives.adversarial.weight=1", "has no objectives"),
        ("pooling/accents", "pooling.covariance=true", "for linear models"),
    ],
)
def test_settings_that_do_not_fit_are_refused(name, setting, message):
    with pytest.raises(InputError, match=message):
        load_recipe(name, [setting])


def test_compare_shows_what_pooling_costs_where_domains_disagree(tmp_path):
    data = tagged_corpus(tmp_path / "data")
    (data / "sport" / "espn").rename(data / "sport" / "<i>")
    results = compare(load_recipe("pooling/ner", QUICK), data, tmp_path / "out", devices=1)
    assert not results["failed"] and len(results["rows"]) == 4 * 3
    means = {mean["method"]: mean for mean in results["means"]}
    for method, mean in means.items():
        assert mean["value"] == pytest.approx(
            np.mean([r["metrics"]["f1"] for r in results["rows"] if r["method"] == method])
        )
    assert means["hierarchical"]["value"] == 1 > means["pooled"]["value"]
    assert means["pooled"]["hierarchical_change"]["value"] == pytest.approx(1 - means["pooled"]["value"])
    own = results["rows"][0]
    assert list(own["variances"]) == ["shared", "part 1", "domain"] and [p["shared"] for p in own["path"]] == [0.2, 0.8]
    assert speech_da.load(tmp_path / "out" / own["model"]).variances == list(own["variances"].values())
    page = (tmp_path / "out" / "report.html").read_text()
    assert "From separate to pooled" in page and "sport/&lt;i&gt;" in page and "<i>" not in page
    assert (tmp_path / "out" / "tables" / "path.csv").read_text().count("\n") == 1 + 6
