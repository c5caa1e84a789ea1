import contextlib
import gzip
import itertools
import json
import math
from collections import Counter

import numpy as np
import pocketsphinx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech_da import InputError
from speech_da.decoding import lm_text
from speech_da.decoding.arpa_model import ArpaModel
from speech_da.decoding.lm_search import LMSearch, tuned
from speech_da.decoding.lm_text import Sentences
from speech_da.decoding.ngram import NgramModel
from speech_da.text import Vocabulary
from speech_da.text.copies import copied_sentences

LETTERS = Vocabulary()
TEXT = ["the cat sat on the mat", "the cat ran", "a dog sat on the cat", "the dog ran to the bank of the river"]


def build(path, lines=TEXT, order=3):
    NgramModel([line.split() for line in lines], order).write(path)
    return path


def read_table(path):
    """Each n-gram's (log10 probability, log10 back-off), read without the project's reader."""
    rows = [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines() if "\t" in line]
    return {tuple(row[1].split()): (float(row[0]), float(row[2]) if len(row) > 2 else 0) for row in rows}


def probability(table, *words):
    if words in table:
        return 10 ** table[words][0]
    return 10 ** table.get(words[:-1], (0, 0))[1] * probability(table, *words[1:])


def sentence_nats(table, text):
    words = ["<s>", *text.split(), "</s>"]
    return sum(math.log(probability(table, *words[:end])) for end in range(2, len(words) + 1))


def spoken(*parts, vocabulary=LETTERS):
    """Log probabilities of clear speech. A part such as {"a": 0.6, "u": 0.4} is one doubtful frame."""
    ids = {symbol.lower(): index for index, symbol in enumerate(vocabulary.symbols)} | {"": vocabulary.blank}
    frames = []
    for part in parts:
        frames += [part] if isinstance(part, dict) else [{symbol: 1} for letter in part for symbol in (letter, "")]
    probabilities = np.full((len(frames), len(vocabulary)), 1e-7, np.float32)
    for row, frame in zip(probabilities, frames, strict=True):
        row[[ids[symbol] for symbol in frame]] = list(frame.values())
    return np.log(probabilities)


DAMAGE = [b"", b"\n", b"\t", b" ", b"-", b"9", b"inf", b"\xff", b"\0", b"<s>", b"\\end\\", b"ngram 4=0\n"]
MUMBLED = ("the c", {"u": 0.7, "a": 0.3}, "t sat")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def model(folder):
    return build(folder / "model.arpa")


@given(st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=7), min_size=1, max_size=30), st.integers(1, 6))
def test_probabilities_sum_to_one_after_every_history(folder, text, order):
    table = read_table(build(folder / "sums.arpa", map(" ".join, text), order))
    words = [ngram[0] for ngram in table if len(ngram) == 1]
    for history in [(), ("<unk>",), ("d", "<unk>", "a"), *table]:
        assert sum(probability(table, *history, word) for word in words) == pytest.approx(1, abs=1e-5)


def test_a_worked_example(tmp_path):
    table = read_table(build(tmp_path / "m.arpa", ["a b", "a b", "b"], order=2))
    # Too small to estimate discounts, so they are 0.5, 1 and 1.5. "a" and </s> follow one word each and "b" two,
    # which frees half of the 4 counts for the four words, <unk> among them.
    assert [probability(table, word) for word in ("a", "b", "</s>", "<unk>")] == pytest.approx(
        [0.25, 0.375, 0.25, 0.125], rel=1e-5
    )
    assert probability(table, "<s>", "a") == pytest.approx((2 - 1) / 3 + 1.5 / 3 * 0.25, rel=1e-5)
    assert probability(table, "b", "</s>") == pytest.approx((3 - 1.5) / 3 + 1.5 / 3 * 0.25, rel=1e-5)
    assert probability(table, "a", "a") == pytest.approx(1 / 2 * 0.25, rel=1e-5)


def test_a_larger_text_follows_chen_and_goodman(tmp_path):
    random = np.random.default_rng(0)
    lines = [" ".join(f"w{rank}" for rank in random.zipf(1.4, 6)) for _ in range(600)]
    table = read_table(build(tmp_path / "m.arpa", lines))
    padded = [("<s>", *line.split(), "</s>") for line in lines]
    counts = {3: Counter(words[i : i + 3] for words in padded for i in range(len(words) - 2))}
    counts[2] = Counter(ngram[1:] for ngram in counts[3]) + Counter(words[:2] for words in padded)
    counts[1] = Counter(ngram[1:] for ngram in counts[2])

    def expected(ngram):
        if not ngram:
            return 1 / (len(counts[1]) + 1)
        known = counts[len(ngram)]
        n = Counter(known.values())
        y = n[1] / (n[1] + 2 * n[2])
        discount = [0, 1 - 2 * y * n[2] / n[1], 2 - 3 * y * n[3] / n[2], 3 - 4 * y * n[4] / n[3]]
        rivals = [count for other, count in known.items() if other[:-1] == ngram[:-1]]
        freed = sum(discount[min(count, 3)] for count in rivals)
        return (known[ngram] - discount[min(known[ngram], 3)] + freed * expected(ngram[1:])) / sum(rivals)

    for ngram in [*list(counts[3])[:40], ("<s>", "w1"), ("w1", "w1", "<unk>")]:
        assert probability(table, *ngram) == pytest.approx(expected(ngram), rel=1e-5)


@pytest.mark.parametrize("order", range(1, 7))
def test_a_loaded_model_backs_off_as_the_format_says(tmp_path, order):
    path = build(tmp_path / "m.arpa", order=order)
    table, loaded = read_table(path), ArpaModel(path, LETTERS)
    for text in (*TEXT, "river the dog a", "the cat sat on the cow ran"):
        words = ["<s>", *text.split(), "</s>"]
        for end, word in list(enumerate(words))[1:]:
            expected = pytest.approx(math.log(probability(table, *words[: end + 1]))) if word != "cow" else None
            assert loaded.log_prob(word, tuple(reversed(words[:end]))) == expected


def test_sphinx_reads_the_same_probabilities(model):
    theirs, ours = pocketsphinx.NGramModel.readfile(str(model)), ArpaModel(model, LETTERS)
    for word, *history in itertools.product(["the", "cat", "sat", "on"], repeat=3):
        expected = theirs.prob([word, *history]) * math.log(1.0001)
        assert ours.log_prob(word, tuple(history)) == pytest.approx(expected, abs=0.01)


def test_paragraphs_and_manifests_become_sentences(tmp_path):
    pasted = "\ufeffMr. J. Smith met Dr. Lee, e.g. at 3.5 o\u2019clock.  \u201cSo did I.\u201d Really?\r\n\r\n"
    (tmp_path / "a.txt").write_bytes(f"{pasted}CAFE\u0301 \ufb01n [noise] <s>".encode())
    (tmp_path / "b.jsonl").write_text('{"text": "Hello, there!"}\n\n{"audio_filepath": "a.wav"}\n')
    assert [" ".join(words) for words in Sentences([tmp_path / "a.txt", tmp_path / "b.jsonl"])] == [
        "mr j smith met dr lee e g at 3 5 o'clock",
        "so did i",
        "really",
        "caf\u00e9 fin",
        "hello there",
    ]


def test_the_command_leaves_out_a_test_set(tmp_path, cli):
    kept = ["thank you all", "fine"]
    left_out = ["Thank you!", "He said the CAF\u00c9 was shut today", "Stop. Who goes there?"]
    (tmp_path / "a.txt").write_text("\n".join([kept[0], *left_out]) + " Fine.", encoding="utf-8")
    tests = ["thank you", "the cafe was shut", "stop who goes there"]
    (tmp_path / "test.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in tests))
    out = tmp_path / "new" / "m.arpa.gz"
    status, printed, err = cli("lm", tmp_path / "a.txt", "--exclude", tmp_path / "test.jsonl", "--out", out)
    assert status == 0 and "4 words in 2 sentences" in printed and "--exclude: 4." in err
    assert gzip.decompress(out.read_bytes()) == build(tmp_path / "kept.arpa", kept).read_bytes()


def test_common_speech_is_not_taken_for_the_test_set(tmp_path):
    test = "D: Any pain in the left knee when you climb stairs?\nP: No.\nD: Thank you. Do you smoke?\nP: No."
    other = "D: Do you smoke?\nP: No.\nD: Any pain in the chest?\nP: No. Thank you.\n" * 3
    rows = [test, "No.", "thank you"]
    (tmp_path / "test.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in rows))
    (tmp_path / "other.txt").write_text(other)
    (tmp_path / "wrapped.txt").write_text(
        "Any pain in the left\nknee when you climb\nstairs no\nthank you do you smoke no"
    )
    (tmp_path / "same.txt").write_text(test)
    paths = [tmp_path / f"{name}.txt" for name in ("other", "wrapped", "other", "same")]
    assert list(Sentences(paths, [tmp_path / "test.jsonl"])) == 2 * list(Sentences(paths[:1]))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b" \n...\n", "a.txt: holds no words"),
        ("a.txt", b"caf\xe9\x81", "a.txt: not UTF-8"),
        ("a.txt", "hello".encode("utf-16-le"), "a.txt:1: holds control characters"),
        ("a.txt", b'{"text": "hello"}', "a.txt:1: looks like a manifest"),
        ("a.jsonl", b'{"text": "a"}\nhello', "a.jsonl:2: not JSON"),
        ("a.jsonl", b'{"text": 3}', 'a.jsonl:1: "text" is 3'),
        ("a.txt", b"\xff" * 2_000, "over the limit"),
        ("a.txt.gz", gzip.compress(b"word\n" * 2_000), "over the limit"),
        ("m.arpa", b"\\data\\", "is also an input"),
    ],
    ids=range(9),
)
def test_the_command_refuses_bad_text_and_keeps_the_old_file(tmp_path, cli, monkeypatch, name, content, message):
    monkeypatch.setattr(lm_text, "MAX_MEGABYTES", 0.001)
    (tmp_path / "m.arpa").write_bytes(b"\\data\\")
    (tmp_path / name).write_bytes(content)
    status, out, err = cli("lm", tmp_path / name, "--out", tmp_path / "m.arpa")
    assert (status, out) == (2, "") and message in err
    assert (tmp_path / "m.arpa").read_bytes() == b"\\data\\"


@pytest.mark.parametrize(("weight", "bonus", "penalty"), [(0.3, 0.0, 0.0), (0.7, 2.0, 0.0), (0.5, 0.5, 1.0)])
def test_the_search_finds_what_brute_force_finds(tmp_path, weight, bonus, penalty):
    vocabulary = Vocabulary(("a", " ", "", "b"), blank=2)
    every_word = ["".join(word) for length in range(1, 6) for word in itertools.product("ab", repeat=length)]
    path = build(tmp_path / "m.arpa", [*every_word, *["ab a", "b ab", "a b a", "ba"] * 9], order=2)
    table, search = read_table(path), LMSearch(vocabulary, path, weight, bonus).with_blank_penalty(penalty)
    paths = np.array(list(itertools.product(range(4), repeat=5)))
    texts = [vocabulary.decode(label for label, _ in itertools.groupby(labels)) for labels in paths]
    prior = {text: weight * sentence_nats(table, text) + bonus * len(text.split()) for text in set(texts)}
    for frames in np.random.default_rng(0).dirichlet([0.5] * 4, (15, 5)):
        log_probs = np.log(0.9 * frames + 0.025).astype(np.float32)
        acoustic = log_probs[range(5), paths].sum(1) - penalty * (paths == 2).sum(1)
        assert search(log_probs) == texts[np.argmax(acoustic + [prior[text] for text in texts])]


def test_the_model_mends_a_doubtful_word_and_spares_a_clear_name(model, capfd):
    search = LMSearch(LETTERS, model, weight=1.5)
    assert search(spoken(*MUMBLED)) == "the cat sat"
    assert search(spoken("the cat sat on xiaoming wojciechowski")) == "the cat sat on xiaoming wojciechowski"
    assert [search(spoken("a")[rows]) for rows in (slice(0), slice(1), slice(1, 2))] == ["", "a", ""]
    assert capfd.readouterr() == ("", "")


def test_any_blank_letter_case_and_silent_symbols(model):
    vocabulary = Vocabulary(("<s>", "<unk>", *"TACEHSU ", "[PAD]"), blank=10)
    log_probs = spoken({"<unk>": 1}, *MUMBLED, {"<s>": 1}, vocabulary=vocabulary)
    assert LMSearch(vocabulary, model)(log_probs) == "THE CAT SAT"


def test_diacritics_serve_models_with_and_without_them(tmp_path):
    path = build(tmp_path / "m.arpa", ["un caf\u00e9", "un caf\u00e9", "le cafa", "\u4e2d 42"])
    french = Vocabulary((*LETTERS.symbols, "\u00e9"))
    assert LMSearch(LETTERS, path)(spoken("un caf", {"a": 0.6, "e": 0.4})) == "un cafe"
    assert LMSearch(french, path)(spoken("un caf", {"e": 0.6, "\u00e9": 0.4}, vocabulary=french)) == "un caf\u00e9"


def without_unknown(text):
    size = int(text.split("ngram 1=")[1].split()[0])
    lines = text.replace(f"ngram 1={size}", f"ngram 1={size - 1}").splitlines(keepends=True)
    return "".join(line for line in lines if "<unk>" not in line)


@pytest.mark.parametrize("order", [1, 2, 6])
@pytest.mark.parametrize(
    ("name", "rewrite"),
    [
        ("upper.arpa.gz", lambda text: gzip.compress(text.replace("<unk>", "<UNK>").encode())),
        ("windows.lm", lambda text: f"\ufeffA comment\n{text}".replace("\n", "\r\n").encode()),
        ("spaces.arpa", lambda text: without_unknown(text).replace("\t", " ").encode()),
    ],
    ids=["gzip", "windows", "no-unk"],
)
def test_arpa_files_as_users_have_them(tmp_path, order, name, rewrite):
    text = build(tmp_path / "m.arpa", [*map(str.upper, TEXT), "Cat cut"], order).read_text()
    if order == 1:
        text = text.replace("ngram 2=0\n", "").replace("\\2-grams:\n", "")
    (tmp_path / name).write_bytes(rewrite(text))
    search = LMSearch(LETTERS, tmp_path / name, weight=1.5)
    assert search(spoken("the c", {"u": 0.55, "a": 0.45}, "t sat on ravi")) == "the cat sat on ravi"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not an ARPA file"),
        (lambda data: b"mmap lm http\0\0\x80\xff" + data, "not a binary"),
        (lambda data: data[: data.index(b"\\3-grams")], r":\d+: the file is cut short"),
        (lambda data: data.replace(b"ngram 2=", b"ngram 2=99999999"), r":\d+: has '\\3-grams:' where one of"),
        (lambda data: data.replace(b"ngram 3=", b"ngram 3=1\n#"), r":5: has '#\d+' where \\1-grams:"),
        (lambda data: data.replace(b"-99\t", b"nan\t"), ":8: has 'nan"),
        (lambda data: data.replace(b"\tthe cat\t", b"\tthe cow\t"), r":\d+: the word 'cow' is not among"),
        (lambda data: data.replace(b"\tmat\t", b"\tcat\t"), ":14: lists 'cat' twice"),
        (lambda data: b"\\data\\\n" + b"".join(b"ngram %d=1\n" % n for n in range(1, 8)) + b"x", "its order is 7"),
        (lambda data: b"\\data\\\nngram 1=1\n\\1-grams:\n-1 42\n\\end\\", "can spell none"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, model, capfd, damage, message):
    (tmp_path / "bad.arpa").write_bytes(damage(model.read_bytes()))
    with pytest.raises(InputError, match=rf"bad\.arpa.*{message}"):
        LMSearch(LETTERS, tmp_path / "bad.arpa")
    assert capfd.readouterr() == ("", "")


@given(st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 9), st.sampled_from(DAMAGE)), max_size=3))
def test_any_arpa_file_gives_a_search_or_a_message(folder, model, edits):
    data = model.read_bytes()
    for position, removed, added in edits:
        data = data[: position % len(data)] + added + data[position % len(data) + removed :]
    (folder / "any.arpa").write_bytes(data)
    with contextlib.suppress(InputError):
        assert LMSearch(LETTERS, folder / "any.arpa")(spoken("the cat")) == "the cat"


def test_an_end_mark_that_was_patched_in_gives_way_to_the_real_one(tmp_path):
    single = ["0 <s> -0.5", "0 </s> -0.5", "-1 </s>", "-0.5 cat"]
    (tmp_path / "m.arpa").write_text("\n".join(["\\data\\", "ngram 1=4", "\\1-grams:", *single, "\\end\\"]))
    assert ArpaModel(tmp_path / "m.arpa", LETTERS).log_prob("</s>", ("cat",)) == pytest.approx(math.log(0.1))


@pytest.mark.parametrize("weight", [None, 1.5])
def test_a_model_of_a_few_names_glues_no_words(tmp_path, weight):
    text = "the village is about seven miles"
    frames = [{" ": 0.6, "": 0.4} if letter == " " else letter for letter in text]
    assert LMSearch(LETTERS, build(tmp_path / "m.arpa", ["ravi", "xiaoming"]), weight)(spoken(*frames)) == text


def test_a_hot_word_counts_as_a_word_of_the_model(model):
    heard = spoken(
        "the cat sat on ", {"r": 0.5, "t": 0.5}, {"a": 0.5, "h": 0.5}, {"v": 0.5, "e": 0.5}, {"i": 0.5, "": 0.5}
    )
    assert LMSearch(LETTERS, model, 1.0)(heard) == "the cat sat on the"
    assert LMSearch(LETTERS, model, 1.0, hot_words="Ravi", hot_word_bonus=40)(heard) == "the cat sat on Ravi"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hot_words": ["R2D2"]}, "'R2D2' holds '2'"),
        ({"hot_words": ["?"]}, "no letters"),
        ({"weight": -1}, "weight is -1"),
        ({"word_bonus": math.nan}, "bonus is nan"),
    ],
)
def test_impossible_settings_are_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        LMSearch(LETTERS, model, **options)


def test_tuning_moves_the_weights_only_to_mend_errors(model):
    clips = [spoken("the ", {"m": 0.9, "c": 0.1}, "at ran"), spoken(*MUMBLED)]
    search = LMSearch(LETTERS, model, weight=1.0)
    assert search(clips[0]) == "the cat ran"
    assert tuned(search, [[clip] for clip in clips], ["the cat ran", "the cat sat"]).settings == search.settings
    better = tuned(search, [[clip] for clip in clips], ["The mat ran.", "The cat sat."])
    assert [better(clip) for clip in clips] == ["the mat ran", "the cat sat"]
    assert better.settings["weight"] < search.settings["weight"] == 1


def test_a_stock_question_stays_and_an_excerpt_or_a_shuffled_copy_goes():
    interview = [tuple(f"w{sentence}.{word}" for word in range(14)) for sentence in range(10)]
    other = ("something", "else")
    assert copied_sentences([other, interview[3], other, interview[7]], [interview]) == set()
    assert copied_sentences([interview[0], other, *interview[4:7]], [interview]) == {2, 3, 4}
    assert copied_sentences([other, *interview[::-2]], [interview]) == {1, 2, 3, 4, 5}
