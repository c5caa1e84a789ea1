import shutil

import numpy as np
import soundfile
from support import write_files, write_noise, write_rows


def row(name, duration=1.0, **more):
    return {"audio_filepath": name, "duration": duration, "text": f"said in {name[:-4]}", **more}


def test_a_sound_corpus_is_described(cli, tmp_path):
    write_noise(tmp_path / "CN" / "a.wav", 300, rate=8000)
    rows = [row("a.wav", 20 + 10 * n, offset=50 * n, speaker=f"s{n % 2}", text="Ab, ba!") for n in range(3)]
    write_rows(tmp_path / "CN" / "train.jsonl", rows)
    status, out, _ = cli("check", tmp_path / "CN" / "train.jsonl")
    assert status == 0 and "Problems: 0. Warnings: 0." in out
    assert "CN 3 3 0.0250 2 20.0 / 30.0 / 40.0 8000 Hz 15 of 3 kinds" in " ".join(out.split())


def test_spellings_of_one_accent_are_counted_together(cli, tmp_path):
    write_noise(tmp_path / "a.wav", 5)
    spellings = ["US", "us", "U.S.", "\uff35\uff33"]
    write_rows(tmp_path / "m.jsonl", [row("a.wav", offset=n, accent=name) for n, name in enumerate(spellings)])
    assert "US 4 4" in " ".join(cli("check", tmp_path / "m.jsonl")[1].split())


def test_every_problem_is_named_with_its_line_in_one_pass(cli, tmp_path):
    us, cn = tmp_path / "US", tmp_path / "CN"
    for name in ("good", "cut", "longer", "wordy", "digits", "voice"):
        write_noise(us / f"{name}.wav")
    write_noise(us / "shorter.wav", 3)
    write_noise(us / "long.wav", 4)
    write_noise(cn / "phone.wav", rate=8000)
    (us / "cut.wav").write_bytes((us / "cut.wav").read_bytes()[:20000])
    (us / "text.wav").write_text("not audio")
    soundfile.write(us / "silent.wav", np.zeros(16000), 16000)
    shutil.copy(us / "good.wav", us / "copy.wav")
    train = {
        "no such audio file": row("gone.wav"),
        "cannot be decoded": row("text.wav"),
        "truncated": row("cut.wav"),
        "is silent": row("silent.wav"),
        "runs to 5.00 s": row("longer.wav", 5),
        "holds 3.00 s": row("shorter.wav"),
        "too long for CTC": row("wordy.wav", text="word " * 20),
        "outside the vocabulary ('ω')": row("digits.wav", text="room ω"),
        'has no "duration"': {"audio_filepath": "good.wav"},
    }
    test = {
        "shared between train and test": row("copy.wav"),
        "speaker ann is in test and in train": row("voice.wav", speaker="ann"),
        "overlaps": row("long.wav", 2, offset=1, text="other words"),
    }
    fine = [row("good.wav", speaker="ann"), row("long.wav", 2, offset=0)]
    write_rows(us / "train.jsonl", [*train.values(), *fine])
    write_rows(us / "test.jsonl", test.values())
    write_rows(cn / "train.jsonl", [row("phone.wav")])
    status, out, err = cli("check", us / "train.jsonl", us / "test.jsonl", cn / "train.jsonl", tmp_path / "absent")
    for name, causes in (("train", train), ("test", test)):
        for number, cause in enumerate(causes, start=1):
            assert any(f": {us / name}.jsonl:{number}: " in line and cause in line for line in out.splitlines()), cause
    assert "CN 8000 Hz; US 16000 Hz" in out and "absent: cannot be read" in out
    assert status == 2 and "Problems: 12. Warnings: 2." in err


def test_typed_up_recordings_of_any_length_are_checked_with_their_transcripts(cli, tmp_path):
    write_noise(tmp_path / "long.wav", 1900, rate=1000)
    for name in ("old", "untyped"):
        write_noise(tmp_path / f"{name}.wav")
    write_files(tmp_path, {"long.txt": "D: Ab.\nP: Ba!", "old.doc": "", "lost.txt": "Hello."})
    status, out, err = cli("check", tmp_path)
    assert f"{tmp_path.name} 2 1 0.53" in " ".join(out.split()) and "5 of 3 kinds" in out and "old.doc cannot" in out
    assert status == 2 and "Problems: 1. Warnings: 0." in err and "untyped.wav" in err and "lost.txt" in err
