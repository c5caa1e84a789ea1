import signal
import subprocess
import time

import pytest
from support import assert_same_weights, command, edit_rows, logged, stored, tiny_recipe, train_arguments

from speech_da import InputError
from speech_da.training import train
from speech_da.training.checkpoints import AtomicCheckpointIO


def test_kill_9_then_resume_reaches_the_unbroken_runs_weights(corpus, tmp_path):
    settings = ["trainer={max_steps: 80, checkpoint_every_steps: 3, validate_every_steps: 20}"]
    run = tmp_path / "killed"
    with subprocess.Popen(command(*train_arguments(corpus, run, *settings))) as process:
        while not (run / "last.ckpt").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL and stored(run)["global_step"] < 80
    subprocess.run(command(*train_arguments(corpus, run, *settings), "--resume"), check=True)
    train(tiny_recipe(*settings), corpus, tmp_path / "unbroken")
    assert_same_weights(run, tmp_path / "unbroken")
    assert_same_weights(run, tmp_path / "unbroken", "best.ckpt")


class Crash(Exception):
    pass


@pytest.mark.parametrize("settings", ["seed=1", "trainer.accumulate=2", "data.workers=1"])
def test_a_crash_after_any_save_changes_nothing(corpus, tmp_path, monkeypatch, settings):
    recipe = tiny_recipe("trainer={max_steps: 7, checkpoint_every_steps: 2, validate_every_steps: 4}", settings)
    train(recipe, corpus, tmp_path / "unbroken")
    save, saves = AtomicCheckpointIO.save_checkpoint, []

    def save_then_crash(self, checkpoint, path, storage_options=None):
        save(self, checkpoint, path)
        if (saved := (checkpoint["global_step"], str(path)[-9:-5])) not in saves:
            saves.append(saved)
            raise Crash

    monkeypatch.setattr(AtomicCheckpointIO, "save_checkpoint", save_then_crash)
    for _ in range(6):
        with pytest.raises(Crash):
            train(recipe, corpus, tmp_path / "broken", resume=True)
    train(recipe, corpus, tmp_path / "broken", resume=True)
    assert saves == [(2, "last"), (4, "best"), (4, "last"), (6, "last"), (7, "best"), (7, "last")]
    assert_same_weights(tmp_path / "broken", tmp_path / "unbroken")
    assert_same_weights(tmp_path / "broken", tmp_path / "unbroken", "best.ckpt")
    assert logged(tmp_path / "broken", "dev/US/ctc_loss") == logged(tmp_path / "unbroken", "dev/US/ctc_loss")


def test_a_finished_run_can_be_made_longer(corpus, tmp_path):
    flat = ["optimizer={warmup: 0, schedule: constant}", "objectives.adversarial.ramp=false"]
    for steps in (3, 4, 9):
        train(tiny_recipe(*flat, f"trainer.max_steps={steps}"), corpus, tmp_path / "extended", resume=True)
    train(tiny_recipe(*flat, "trainer.max_steps=9"), corpus, tmp_path / "unbroken")
    assert_same_weights(tmp_path / "extended", tmp_path / "unbroken")


def test_resume_refuses_another_recipe_or_other_data(own_corpus, tmp_path):
    run = tmp_path / "run"
    train(tiny_recipe(), own_corpus, run)
    with pytest.raises(InputError, match="seed was 0, and is now 1"):
        train(tiny_recipe("seed=1"), own_corpus, run, resume=True)
    with pytest.raises(InputError, match="has reached step 6"):
        train(tiny_recipe("trainer.max_steps=2"), own_corpus, run, resume=True)
    moved = own_corpus.rename(tmp_path / "moved")
    assert train(tiny_recipe(), moved, run, resume=True)["overall"]["utterances"] == 12
    edit_rows(moved / "US" / "train.jsonl", text="a")
    with pytest.raises(InputError, match="other training or dev rows"):
        train(tiny_recipe(), moved, run, resume=True)
