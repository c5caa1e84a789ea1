import bz2
import gzip
from collections import Counter

import numpy as np
import pytest
from conftest import real_data
from example_support import make_images, review_rows, small_recipe, write_table
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from speech_da import InputError
from speech_da.comparison.run import open_task
from speech_da.config import load_recipe
from speech_da.examples.digits import read_digits
from speech_da.examples.images import read_images
from speech_da.examples.rows import Examples, Features, classes_of
from speech_da.examples.sets import image_domains, one_against_rest, text_domains, with_splits
from speech_da.examples.texts import as_texts

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 16, 16), dtype=np.uint8)


def contents(path):
    return {
        (domain.lower(), split): sorted(zip(rows.inputs, (label.lower() for label in rows.labels), strict=True))
        for domain, parts in text_domains(path, 5000).items()
        for split, rows in with_splits(parts, domain).items()
    }


def test_each_published_form_of_the_digits_gives_the_same_images(tmp_path):
    header = np.array([2051, 3, 16, 16], ">i4").tobytes()
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(header + PIXELS.tobytes()))
    (tmp_path / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + bytes([0, 4, 9])))
    values = list(zip([0, 4, 9], PIXELS.reshape(3, -1) / 127.5 - 1, strict=True))
    (tmp_path / "zip.train").write_text("".join(f"{y}.0000 {' '.join(f'{v:.3f}' for v in x)} \n" for y, x in values))
    numbered = "".join(f"{y + 1} {' '.join(f'{n}:{v:.4f}' for n, v in enumerate(x, 1))}\n" for y, x in values)
    (tmp_path / "usps.t.bz2").write_bytes(bz2.compress(numbered.encode()))
    savemat(tmp_path / "test_32x32.mat", {"X": np.stack([PIXELS.transpose(1, 2, 0)] * 3, 2), "y": [[10], [4], [9]]})
    for name in ("t10k-images-idx3-ubyte.gz", "zip.train", "usps.t.bz2", "test_32x32.mat"):
        digits = read_digits(tmp_path / name, 16)
        assert digits.labels == ["0", "4", "9"] and (digits.inputs == PIXELS).all(), name
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:300])
        with pytest.raises(InputError, match="damaged"):
            read_digits(tmp_path / name, 16)


def test_an_image_reads_as_a_viewer_shows_it(tmp_path):
    grey, exif = PIXELS[0], Image.Exif()
    exif[0x0112] = 3  # upside down
    Image.fromarray(grey).convert("RGB").save(tmp_path / "colour.BMP")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(grey[::-1, ::-1]).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(np.dstack([np.zeros_like(grey), 255 - grey])).save(tmp_path / "ink.png")
    assert (read_images(sorted(tmp_path.iterdir()), 16).inputs == grey).all()
    (tmp_path / "note.png").write_text("not an image")
    with pytest.raises(InputError, match=r"note\.png: not an image"):
        read_images(sorted(tmp_path.iterdir()), 16)


def test_folders_name_an_images_split_and_class(tmp_path):
    for name in ("Train/cat/a.png", "Train/unlabelled/b.png", "validation/dog/c.JPG", "d.png", "Train/cat/._a.png"):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS[0]).save(tmp_path / "photos" / name)
    parts = image_domains(tmp_path, 4)["photos"]()
    assert {split: rows.labels for split, rows in parts.items()} == {
        None: [None],
        "train": ["cat", None],
        "dev": ["dog"],
    }


def test_a_class_may_be_called_train(tmp_path):
    for name in ("bus", "train"):
        (tmp_path / "photos" / name).mkdir(parents=True)
        Image.fromarray(PIXELS[0]).save(tmp_path / "photos" / name / "a.png")
    assert image_domains(tmp_path, 4)["photos"]()[None].labels == ["bus", "train"]


@pytest.mark.parametrize(
    ("rows", "texts"),
    [
        ('"Awful.\nSo ""nice"""\tbad\nFine\tNA\n', ['Awful. So "nice"', "Fine"]),
        ('"Awful\tbad\n"Fine" I say\t\n', ['"Awful', '"Fine" I say']),
    ],
)
def test_tab_separated_texts_may_be_quoted_or_not(tmp_path, rows, texts):
    (tmp_path / "a_unlabeled.tsv").write_text(f"text\tlabels\n{rows}")
    read = text_domains(tmp_path, 9)["a"]["train"]
    assert (list(read.inputs), read.labels) == (texts, ["bad", None])


def test_a_target_with_unlabelled_training_rows_keeps_its_dev_and_test():
    def rows(texts, label):
        return as_texts(texts, [label] * len(texts), texts)

    parts = {"train": rows("abc", None), "dev": rows("de", "x"), "test": rows("fghij", "x")}
    assert {split: "".join(part.names) for split, part in with_splits(parts, "d").items()} == {
        "train": "abc",
        "dev": "de",
        "test": "fghij",
    }


def test_a_table_as_people_save_it_gives_the_same_splits(tmp_path):
    rows = [[f'{text}, "so" café', *rest] for text, *rest in review_rows(20)]
    clean = contents(write_table(tmp_path / "clean.csv", rows))
    messy = [[d.upper() if n % 3 else d, f" {label.title()} ", text] for n, (text, label, d) in enumerate(rows)][::-1]
    header = ("Domain ", "SENTIMENT", "Review Text")
    for name, separator in (("a.csv", ";"), ("b.tsv", "\t")):
        path = write_table(tmp_path / name, [["", "", ""], *messy, []], header, delimiter=separator)
        path.write_bytes(b"\xef\xbb\xbfOur reviews\r\n\r\n" + path.read_bytes())
        assert contents(path) == clean
    assert {key: len(texts) for key, texts in clean.items() if key[0] == "books"} == {
        ("books", "train"): 12,
        ("books", "dev"): 4,
        ("books", "test"): 4,
    }


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "text,label\nnice, really,good\n", "a.csv:2: has more cells"),
        ("a.csv", "text,label,domain\nnice,good,\n", "a.csv:2: has no domain"),
        ("a.csv", "text,split\nnice,later\n", "a.csv:2: the split is 'later'"),
        ("a.csv", "text,rating,sentiment\nnice,5,good\n", "rating and sentiment could each be the label"),
        ("a.csv", "words,label\nnice,good\n", "a `text` column"),
        ("a.svmlight", "1 0:1 oops\n", "not an svmlight file"),
        ("a.svmlight", "1 0:nan\n", "not a number"),
        ("a.svmlight", "1 5000:1\n", "examples.vocabulary is 5000"),
    ],
)
def test_bad_texts_are_refused_by_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        text_domains(tmp_path, 5000)


@given(st.lists(st.tuples(st.sampled_from("abcdefghijklmnop"), st.sampled_from(["x", "y", None])), min_size=1))
def test_splitting_loses_no_row_and_parts_no_twins(rows):
    texts, labels = zip(*rows, strict=True)
    splits = with_splits({None: as_texts(texts, labels, list(map(str, range(len(rows)))))}, "d")
    assert sorted(int(name) for part in splits.values() for name in part.names) == list(range(len(rows)))
    seen = Counter(text for part in splits.values() for text in set(part.labelled().inputs))
    assert set(seen.values()) <= {1}


def test_text_features_are_scikit_learns_tf_idf_of_log_counts():
    texts = [text for text, *_ in review_rows(15)]
    examples = as_texts(texts, [None] * 30, texts)
    counts = CountVectorizer(ngram_range=(1, 2), max_features=40).fit_transform(texts)
    np.testing.assert_array_equal(Features.for_texts(examples, 40, False)(examples).toarray(), counts.toarray())
    expected = TfidfTransformer().fit_transform(counts.log1p()).toarray()
    np.testing.assert_allclose(Features.for_texts(examples, 40, True)(examples).toarray(), 10 * expected, rtol=1e-5)


def test_spellings_of_a_label_are_one_class():
    examples = as_texts("abcde", ["good", "Good", "1", "1.0", "+1"], "abcde")
    assert examples.targets(classes_of(examples)).tolist() == [1, 1, 0, 0, 0]
    assert examples.targets(["GOOD", "bad"]).tolist() == [0, 0, -1, -1, -1]
    accented = as_texts(["caf\u00e9", "cafe\u0301"], ["caf\u00e9", "Cafe\u0301"], "ab")  # as macOS names folders
    assert len(classes_of(accented)) == len(set(accented.inputs)) == 1


def test_binary_tasks_draw_their_negatives_from_outside_all_tasks():
    rows = Examples(np.arange(60, dtype=np.uint8).reshape(60, 1, 1), [str(n % 6) for n in range(60)], range(60))
    tasks = one_against_rest({"train": rows, "test": rows}, ["0", "1"], "digits")
    for digit, parts in tasks.items():
        digits, labels = parts["train"].inputs.ravel() % 6, np.array(parts["train"].labels)
        assert digits[labels == "yes"].tolist() == [int(digit)] * 10
        assert (digits[labels == "no"] > 1).tolist() == [True] * 10
    assert not set(tasks["0"]["test"].names) & set(tasks["1"]["test"].names)


def test_a_label_fraction_is_balanced_and_lies_within_a_larger_one(tmp_path):
    task = open_task(small_recipe("digits/multiclass", "data.source=DARK", "data.target=grey"), make_images(tmp_path))
    chosen = []
    for fraction in (0.25, 0.5):
        rows = task.data(task.recipe.replace({"examples.label_fraction": fraction})).train_set
        assert np.bincount(rows.targets[rows.labelled]).tolist() == [12 * fraction] * 2
        chosen.append({row.tobytes() for row in rows.inputs[rows.labelled]})
    assert chosen[0] < chosen[1]


def test_the_real_data_has_the_papers_sizes():
    reviews = text_domains(real_data("reviews"), 5000)
    assert {name: (len(parts["train"]), len(parts["test"])) for name, parts in reviews.items()} == {
        "books": (2000, 4465),
        "dvd": (2000, 3586),
        "electronics": (2000, 5681),
        "kitchen": (2000, 5945),
    }
    task = open_task(load_recipe("digits/binary"), real_data("digits"))
    assert task.recipe.data.source == ("3", "7", "8", "9")
    sizes = {split: Counter(task.held_out(["8"], split)["8"].labels) for split in ("train", "dev", "test")}
    assert sizes == {split: {"yes": n, "no": n} for split, n in (("train", 500), ("dev", 150), ("test", 600))}


def test_light_on_dark_undoes_polarity_and_faintness():
    figure = np.zeros((8, 8))
    figure[2:6, 3], figure[2, 4] = 1, 0.5
    images = np.stack([200 * figure, 200 - 200 * figure, 100 + 20 * figure, 90 - 20 * figure, np.full((8, 8), 7)])
    vectors = Features(64, 8, light_on_dark=True)(Examples(images.astype(np.uint8), [None] * 5, list("abcde")))
    np.testing.assert_allclose(vectors, [*[figure.flatten()] * 4, np.zeros(64)], atol=1e-5)
