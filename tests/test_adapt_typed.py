"""`adapt` on what users have: long recordings with typed-up transcripts, and documents."""

import gzip
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from pretrained_support import save_tiny_model
from support import assert_same_weights, read_rows, say, write_files, write_rows

import speech_da
from speech_da import InputError
from speech_da.adaptation import adapt, aligning, candidates
from speech_da.decoding.decoder import Decoder

QUICK = ["trainer={max_steps: 4, precision: 32, accelerator: cpu}", "adapt.batch_seconds=2", "adapt.vad=false"]
QUICK += ["objectives.self_training.language_model=none", "augment.frequency_mask_bins=4"]
LAST = [*QUICK, "selection.rule=last"]
PAUSE = np.zeros(8000)


def record(folder, name, seed, typed=True):
    """A minute of tones. Returns each sentence with its start and end."""
    generator, samples, said = random.Random(seed), [PAUSE], []
    for _ in range(30):
        text = " ".join("".join(generator.sample("abc", generator.randint(2, 3))) for _ in range(5))
        start = sum(map(len, samples)) / 16000
        samples += [say(text + " "), PAUSE]
        said.append((text, start, start + 0.1 * len(text)))
    folder.mkdir(exist_ok=True)
    joined = np.concatenate(samples)
    soundfile.write(folder / f"{name}.wav", joined + np.random.default_rng(seed).normal(0, 0.003, len(joined)), 16000)
    if typed:
        turns = (f"{'DP'[number % 2]}: {text.capitalize()}.\r\n" for number, (text, *_) in enumerate(said))
        write_files(folder, {f"{name}.txt": "".join(turns)})
    return said


@pytest.fixture(scope="module")
def typed_up(tmp_path_factory):
    folder = tmp_path_factory.mktemp("typed-up")
    return folder, {f"visit{seed}": record(folder, f"visit{seed}", seed) for seed in range(5)}


def words(text):
    return text.lower().replace(".", "").split()


def test_a_typed_up_folder_is_cut_into_clips_that_hold_their_words_and_whole_recordings_judge(
    cli, published, typed_up, tmp_path
):
    (folder, said), settings = typed_up, [part for setting in QUICK for part in ("--set", setting)]
    status, out, err = cli("adapt", published, "--labelled", folder, "--out", tmp_path, *settings)
    assert status == 0, err
    assert "Baseline WER" in out and "transcripts that were aligned" in out
    clips, recordings = read_rows(tmp_path / "segments.jsonl"), {"labelled": set(), "dev": set()}
    for clip in clips:
        name, start = Path(clip["audio_filepath"]).stem, clip.get("offset", 0)
        inside = [text for text, first, last in said[name] if start < (first + last) / 2 < start + clip["duration"]]
        assert words(clip["text"]) == words(" ".join(inside)) and clip["speaker"].startswith(name)
        recordings[clip["use"]].add(name)
    assert recordings["labelled"] and recordings["dev"] and not recordings["labelled"] & recordings["dev"]
    assert sum(clip["duration"] for clip in clips) > 0.7 * sum(each[-1][2] for each in said.values())


def test_a_transcript_of_another_recording_is_refused_by_name(published, tmp_path):
    for seed in range(2):
        record(tmp_path / "typed", f"visit{seed}", seed)
    (tmp_path / "typed/visit1.txt").write_text("Good morning, and what brings you in today? " * 20)
    with pytest.raises(InputError, match=r"visit1\.txt"):
        adapt(published, tmp_path / "run", labelled=[tmp_path / "typed"], overrides=QUICK)


def test_a_run_that_goes_on_aligns_nothing_again_and_ends_as_one_that_never_stopped(
    published, typed_up, tmp_path, monkeypatch
):
    settings = [*LAST, "optimizer.warmup=0", "trainer.checkpoint_every_steps=2", "trainer.validate_every_steps=2"]
    adapt(published, tmp_path / "whole", labelled=[typed_up[0]], overrides=settings)
    offer = candidates.Candidates.offer

    def fail_at_the_end(self, step, *rest):
        return offer(self, step, *rest) if step < 4 else 1 / 0

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(candidates.Candidates, "offer", fail_at_the_end)
        adapt(published, tmp_path / "parts", labelled=[typed_up[0]], overrides=settings)
    monkeypatch.delattr(aligning, "align")
    adapt(published, tmp_path / "parts", labelled=[typed_up[0]], overrides=settings, resume=True)
    assert_same_weights(tmp_path / "whole", tmp_path / "parts", "best.ckpt")


def test_documents_alone_make_a_run_that_keeps_the_weights_and_lends_its_decoder(cli, published, corpus, tmp_path):
    notes = write_files(tmp_path / "notes", {"a.txt": "ab cab ba\nbac cab\nab ca bac\n" * 3})
    status, out, err = cli("adapt", published, "--text", notes, "--out", tmp_path / "run")
    assert status == 0 and "unchanged" in out and "No gain was measured" in out, err
    shutil.rmtree(notes)
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    start, model = speech_da.load(published), speech_da.load(moved)
    assert model.search.language_model and not start.search
    for one, other in zip(start.encoder.parameters(), model.encoder.parameters(), strict=True):
        assert one.equal(other)
    adapt(moved, tmp_path / "next", labelled=[corpus / "CN/train.jsonl"], overrides=LAST)
    assert Decoder.read(tmp_path / "next").arpa.read_bytes() == Decoder.read(moved).arpa.read_bytes()


def test_a_transcript_that_judges_is_left_out_of_the_documents(published, typed_up, tmp_path):
    record(dev := tmp_path / "dev", "judge", 9)
    notes = write_files(tmp_path / "notes", {"other.txt": "a b c\nb a\n" * 3})
    shutil.copy(dev / "judge.txt", notes)
    adapt(published, tmp_path / "run", labelled=[typed_up[0]], dev=[dev], text=[notes], overrides=QUICK)
    known = set(gzip.decompress((tmp_path / "run/documents.arpa.gz").read_bytes()).decode().split())
    assert {"a", "b", "c"} <= known and not known & set(words((dev / "judge.txt").read_text())) - {"d:", "p:"}


def test_a_typed_up_recording_that_is_also_among_the_recordings_is_not_self_trained_on(published, typed_up, tmp_path):
    recordings = tmp_path / "recordings"
    record(recordings, "new", 20, typed=False)
    record(recordings, "newer", 21, typed=False)
    shutil.copy(typed_up[0] / "visit0.wav", recordings / "copy.wav")
    adapt(published, tmp_path / "run", target=[recordings], labelled=[typed_up[0]], overrides=LAST)
    rows = [row for row in read_rows(tmp_path / "run/segments.jsonl") if row["use"] in ("target", "held_out")]
    assert {Path(row["audio_filepath"]).stem for row in rows} == {"new", "newer"}


@pytest.mark.parametrize(("accent", "is_said"), [(1.0, True), (1.25, False)])
def test_it_says_before_training_when_audio_alone_has_little_to_give(cli, published, corpus, tmp_path, accent, is_said):
    for row in read_rows(corpus / "US/train.jsonl"):
        soundfile.write(tmp_path / row["audio_filepath"], say(row["text"], pitch=accent), 16000)
    settings = [part for setting in QUICK for part in ("--set", setting)]
    _, _, err = cli("adapt", published, "--target", tmp_path, "--out", tmp_path / "run", *settings)
    assert ("little to give" in err.partition("Step ")[0]) == is_said


def test_what_an_earlier_runs_model_heard_does_not_style_a_later_runs_labels(corpus, tmp_path):
    rows = [
        row | {"audio_filepath": str(corpus / "CN" / row["audio_filepath"])}
        for row in read_rows(corpus / "CN/train.jsonl")
    ]
    note = {"digest": "0", "typed": 1, "used": 1}
    write_rows(tmp_path / "plain.jsonl", rows)
    write_rows(tmp_path / "earlier.jsonl", [row | {"aligned": note | {"heard": row["text"].upper()}} for row in rows])
    model, texts = save_tiny_model(tmp_path / "model", "granite"), []
    for name in ("plain", "earlier"):
        adapt(model, tmp_path / name, labelled=[tmp_path / f"{name}.jsonl"], overrides=LAST)
        texts.append([row["text"] for row in read_rows(tmp_path / name / "trained-on.jsonl")])
    assert texts[0] and texts[0] == texts[1]
