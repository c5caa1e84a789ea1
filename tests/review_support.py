"""A review's folder, made without a model."""

import csv
import json

from support import read_rows, write_noise, write_rows

from speech_da.data_prep.formats.review import Review
from speech_da.data_prep.formats.review_sheet import Decision
from speech_da.review import rounds
from speech_da.review.request import Request

TEXTS = ["the cat sat", "on a mat", "by the door", "all day long"]


def make_review(folder, texts=TEXTS, set_aside=(1,)):
    """Each word takes 0.6 s, and every second one is doubtful. Returns the request that goes on with it."""
    request = Request("some/model", [folder / "audio"], folder / "review")
    rows = []
    for n, text in enumerate(texts):
        words = [[word, 0.6 * w + 0.2, 0.6 * w + 0.3, 0.3 if w % 2 else 0.99] for w, word in enumerate(text.split())]
        row = {"audio_filepath": str(write_noise(folder / "audio" / f"{n}.wav", 2.0)), "duration": 2.0, "text": text}
        rows.append(row | {"speaker": f"s{n}", "model_labelled": request.model, "timed_words": words})
        rows[-1] |= {"set_aside": True} if n in set_aside else {}
    request.out.mkdir()
    write_rows(request.out / "queue.jsonl", rows)
    first = {"source": rounds._source(request), "minutes": 1, "first_row": 0}
    (request.out / "review.json").write_text(json.dumps({"format_version": 1, "rounds": [first]}))
    return request


def arguments(request):
    return ["review", request.model, *request.audio, "--out", request.out]


def check(out, number, text):
    with Review.changing(out) as review:
        review.decide(list(review.queue)[number], Decision("checked", text))


def labelled(out):
    """The checked texts, by the number that names their audio."""
    rows = read_rows(out / "labelled.jsonl") if (out / "labelled.jsonl").exists() else []
    return {int(row["audio_filepath"].rpartition("/")[2].removesuffix(".wav")): row["text"] for row in rows}


def sheet_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def fill_in(path, changes, save_as=None):
    """`changes` gives a row's text, or None to leave it, and its mark."""
    rows = sheet_rows(path)
    for n, (text, mark) in changes.items():
        rows[n + 1][1:3] = [rows[n + 1][1] if text is None else text, mark]
    with (save_as or path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
