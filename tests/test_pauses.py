from itertools import pairwise

import numpy as np
import pytest
import soundfile

from speech_da.audio.pauses import cut_at_pauses
from speech_da.manifest import Utterance

RATE = 8000


@pytest.mark.parametrize("seed", range(4))
def test_cuts_fall_in_pauses_and_lose_nothing(tmp_path, seed):
    random, loud = np.random.default_rng(seed), []
    while len(loud) < 170 * RATE:
        loud += [True] * int(random.uniform(0.5, 4) * RATE) + [False] * int(random.uniform(0.3, 1) * RATE)
    samples = random.normal(0, 1, len(loud)) * np.where(loud, 0.2, 0.03)  # a noisy line
    soundfile.write(tmp_path / "call.wav", samples, RATE)
    pieces = cut_at_pauses(Utterance(str(tmp_path / "call.wav"), len(loud) / RATE - 5, offset=5, text="x"), 15)
    assert pieces[0].offset == 5 and pieces[-1].offset + pieces[-1].duration == pytest.approx(len(loud) / RATE)
    for piece, following in pairwise(pieces):
        assert piece.offset + piece.duration == pytest.approx(following.offset)
        assert not loud[round(following.offset * RATE)]
    assert all(4 < piece.duration <= 15 and piece.text is None for piece in pieces)


def test_silence_is_left_out(tmp_path):
    samples = np.zeros(100 * RATE)
    samples[40 * RATE : 43 * RATE] = np.random.default_rng(0).normal(0, 0.1, 3 * RATE)
    soundfile.write(tmp_path / "call.wav", samples, RATE)
    (piece,) = cut_at_pauses(Utterance(str(tmp_path / "call.wav"), 100), 15)
    assert piece.offset <= 40 and piece.offset + piece.duration >= 43
