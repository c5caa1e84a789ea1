"""Documents, the decoder that a run keeps, and how it is chosen."""

import json
import math
import shutil

import docx
import numpy as np
import pytest
from support import read_rows

import speech_da
from speech_da import InputError
from speech_da.decoding.arpa import END
from speech_da.decoding.arpa_model import ArpaModel
from speech_da.decoding.beam_search import Shortlist
from speech_da.decoding.choosing import choose_decoder
from speech_da.decoding.decoder import Decoder
from speech_da.decoding.documents import read_documents
from speech_da.decoding.english import english
from speech_da.decoding.jargon import terms_in
from speech_da.decoding.lm_text import Sentences
from speech_da.decoding.mixture import Mixture
from speech_da.evaluation.results import evaluate
from speech_da.manifest import Utterance, read_manifest
from speech_da.text import Vocabulary

LETTERS = Vocabulary()
NOTES = (
    "D: Any sputum today?\nP: No sputum, with my COPD.\nD: Take Ventolin for COPD.\nP: I have Ventolin at the café.\n"
)
SAID = ["any sputum today", "no sputum with my copd", "take ventolin for copd", "i have ventolin at the café"]


@pytest.fixture
def documents(tmp_path):
    (tmp_path / "notes.txt").write_text(NOTES, encoding="utf-8")
    read_documents([tmp_path / "notes.txt"]).write(tmp_path / "documents")
    return tmp_path / "documents"


def test_each_kind_of_document_gives_the_same_sentences_and_others_are_named(tmp_path, caplog):
    lines, word = NOTES.splitlines(), docx.Document()
    for line in lines:
        word.add_paragraph(line)
    word.save(tmp_path / "a.docx")
    (tmp_path / "b.TXT").write_bytes(NOTES.replace("\n", "\r\n").encode("utf-16"))
    (tmp_path / "c.txt").write_bytes(NOTES.encode("cp1252"))
    marked = NOTES.replace("Take Ventolin", "Take [**Ventolin**](https://example.org/a)").replace(
        "my COPD", "my `COPD`"
    )
    (tmp_path / "d.md").write_text(f"# Visit\n\n{marked}\n```\nx = 1\n```\n", encoding="utf-8")
    cues = (f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{line}\n\n" for n, line in enumerate(lines, start=1))
    (tmp_path / "e.srt").write_text("".join(cues).replace("with my", "with\n<i>my</i>"), encoding="utf-8")
    (tmp_path / "f.jsonl").write_text(json.dumps({"text": NOTES}))
    for name in ("scan.pdf", "~$a.docx", "empty.txt"):
        (tmp_path / name).touch()
    assert [" ".join(words) for words in Sentences([tmp_path])] == 6 * SAID
    assert "scan.pdf" in caplog.text and "empty.txt" in caplog.text and "~$" not in caplog.text
    with pytest.raises(InputError, match=r"scan\.pdf: this kind of file cannot be read"):
        read_documents([tmp_path / "scan.pdf"])


def test_a_copy_of_the_scored_text_gives_neither_words_nor_terms(tmp_path):
    (tmp_path / "a.txt").write_text(NOTES, encoding="utf-8")
    (tmp_path / "b.txt").write_text("The weather was fine.")
    documents = read_documents([tmp_path], exclude=[NOTES])
    assert (documents.words, documents.terms, documents.excluded) == (4, (), 4)


def test_terms_are_rare_recurring_and_whole():
    def twice(word):
        return [f"We saw the {word} here.", f"It was not the {word} at all."]

    sentences = [f"Wheezing came on day {day} with pneumovax." for day in range(8)] + ["There was one effusion."] * 3
    for word in ("Ventolin", "COPD", "hospital", "pnuemovax", "pneumov", "thats", "sooooo", "ofthe"):
        sentences += twice(word)
    assert terms_in(sentences) == ["COPD", "pneumovax", "Ventolin", "wheezing"]
    assert terms_in(["Der Befund zeigt keine COPD.", "Kein Befund spricht für COPD."]) == ["COPD"]


def test_the_mixture_is_a_distribution_that_spares_ordinary_words(documents):
    own = ArpaModel(documents / "documents.arpa.gz", LETTERS)
    mixed = Mixture(own, english())
    words = {END, *(word for model in (own, english()) for word in model.prefixes)}
    assert sum(math.exp(mixed.log_prob(word, ("take",)) or -99) for word in words) == pytest.approx(1, abs=0.02)
    assert mixed.log_prob("weather", ("the",)) > english().log_prob("weather", ("the",)) - 0.1
    assert mixed.log_prob("ventolin", ("take",)) > -5 and mixed.log_prob("zzyzzx", ()) is None


def test_a_decoder_moves_with_its_folder_and_follows_edits(documents, tmp_path):
    decoder = choose_decoder(Heard({}), [], documents, hot_words="Zoë")
    decoder.write(tmp_path / "run")
    shutil.rmtree(documents)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    read = Decoder.read(moved)
    assert vars(read) == vars(decoder) | {"arpa": moved / "documents.arpa.gz"}
    assert read.terms == ("Zoë", "COPD", "sputum", "Ventolin") and "mixed with general English" in read.describe()
    assert read.search(LETTERS)(frames("take ventalin", unsure={9: "o"})) == "take Ventolin"
    (moved / "terms.txt").write_bytes("Quvenzhané\r\n\r\n".encode("utf-16"))
    assert Decoder.read(moved).search(LETTERS)(frames("quvenshane", unsure={5: "z"})) == "Quvenzhané"
    (moved / "terms.txt").write_text("")
    assert Decoder.read(moved).terms == () and Decoder.read(tmp_path) is None and Decoder().search(LETTERS) is None


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 2}, "Upgrade"), ({"arpa": "../a"}, "damaged"), ({"arpa": "lm.arpa"}, "is missing")],
)
def test_a_bad_decoder_is_named(tmp_path, change, message):
    Decoder().write(tmp_path)
    (tmp_path / "decoder.json").write_text(json.dumps(json.loads((tmp_path / "decoder.json").read_text()) | change))
    with pytest.raises(InputError, match=message):
        Decoder.read(tmp_path)


def frames(text, unsure=None):
    """Each letter and then a blank. `unsure` gives the second choice at some places."""
    probabilities = np.full((2 * len(text), len(LETTERS)), 1e-12, np.float32)
    probabilities[1::2, 0] = 1
    for place, letter in enumerate(text):
        other = (unsure or {}).get(place)
        probabilities[2 * place, LETTERS.symbols.index(letter)] = 0.6 if other else 1
        if other:
            probabilities[2 * place, LETTERS.symbols.index(other)] = 0.4
    return np.log(probabilities)


class Heard:
    """A model whose output for each file is given."""

    vocabulary = LETTERS

    def __init__(self, outputs):
        self.outputs = outputs

    def shortlists(self, rows):
        return [[Shortlist.of(self.outputs[row.audio_filepath])] for row in rows]


def test_the_choice_follows_doubt_until_enough_transcripts_say_otherwise():
    model = Heard({"sure": frames("the cat"), "unsure": frames("thu cat", {2: "e"})})

    def chosen(name, text=None, times=1, **options):
        return choose_decoder(model, [Utterance(name, 1, text=text)] * times, **options)

    assert choose_decoder(model, []).weight == chosen("sure").weight < chosen("unsure").weight
    assert chosen("unsure", "thu cat").weight == chosen("unsure", "the cat", 20).weight == chosen("unsure").weight
    assert chosen("unsure", "thu cat", 20).is_greedy
    assert chosen("unsure", english=False).is_greedy and chosen("unsure", lm="none").is_greedy


def test_every_way_to_open_a_run_uses_its_decoder(cli, trained, corpus, tmp_path):
    run, test = shutil.copytree(trained, tmp_path / "run"), corpus / "US/test.jsonl"
    clip, text = corpus / "US/test0.wav", read_rows(test)[0]["text"]
    cli("lm", corpus / "US/train.jsonl", "--out", tmp_path / "own.arpa")
    Decoder(tmp_path / "own.arpa", weight=0.1, terms=(text.title(),)).write(run)
    for model in (run, run / "best.ckpt"):
        loaded = speech_da.load(model)
        assert loaded.transcribe(clip) == text.title() and loaded.terms == (text.title(),)
    assert speech_da.load(run, lm="none").transcribe(clip) == text
    assert speech_da.load(trained, lm="english").search.language_model is english()
    for options, written in (([], text.title()), (["--lm", "none"], text), (["--hot-word", "Cabcab"], text.title())):
        assert cli("transcribe", run, clip, *options)[:2] == (0, f"{written}\n")
    assert cli("evaluate", run, test, "--lm-weight", "0.2", "--json", tmp_path / "r.json")[0] == 0
    used = json.loads((tmp_path / "r.json").read_text())["decoding"]
    assert used.items() >= {"lm": str(run / "lm.arpa"), "weight": 0.2, "terms": 1}.items()
    assert "Add --lm" in cli("transcribe", run, clip, "--lm", "none", "--lm-weight", "1")[2]

    for term in (text.title(), text.upper()):  # an edit makes earlier transcripts out of date
        (run / "terms.txt").write_text(term)
        assert cli("transcribe", run, clip, "--out", tmp_path / "out")[0] == 0
        assert (tmp_path / "out/test0.txt").read_text().strip() == term


def test_speech_that_tuned_a_model_is_not_scored_even_as_a_copy(trained, corpus, tmp_path):
    model, dev = speech_da.load(trained), read_manifest(corpus / "US/dev.jsonl")
    assert choose_decoder(model, dev).reason.startswith("Of ") and model.search is None
    model.use_language_model("english", tune_on=dev[:2])
    copy = shutil.copytree(corpus / "US", tmp_path / "copy")
    with pytest.raises(InputError, match="tuned on 2 of the clips"):
        evaluate(model, read_manifest(copy / "dev.jsonl"))
    assert evaluate(model, dev[2:])["overall"]["utterances"] == 3
