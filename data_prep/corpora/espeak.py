"""Text to samples through espeak-ng's C library, which the `demo` extra installs."""

import ctypes
from functools import cache

import numpy as np
from numpy.typing import NDArray

from speech_da.errors import missing_extra

# From espeak-ng's speak_lib.h.
_SYNCHRONOUS, _UTF8, _BY_CHARACTER, _PHONEMES = 2, 1, 1, 0x100
_RATE, _PITCH = 1, 3
_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p)


def speak(text: str, voice: str, words_per_minute: int, pitch: int) -> tuple[NDArray[np.int16], int]:
    """`[samples]` and their rate. `voice` is a language and a variant, such as "en-us+f2"; pitch is 0 to 99.

    What `text` holds in double square brackets is read as phonemes.
    """
    library, rate = _start()
    chunks = []

    @_Callback
    def collect(samples: "ctypes._Pointer[ctypes.c_short]", count: int, events: int) -> int:
        if count > 0:
            chunks.append(np.frombuffer(ctypes.string_at(samples, 2 * count), dtype=np.int16))
        return 0

    library.espeak_SetSynthCallback(collect)
    if library.espeak_SetVoiceByName(voice.encode()):
        raise RuntimeError(f"espeak-ng has no voice {voice}")
    library.espeak_SetParameter(_RATE, words_per_minute, 0)
    library.espeak_SetParameter(_PITCH, pitch, 0)
    encoded, flags = text.encode(), _UTF8 | _PHONEMES
    if library.espeak_Synth(encoded, ctypes.c_size_t(len(encoded) + 1), 0, _BY_CHARACTER, 0, flags, None, None):
        raise RuntimeError(f"espeak-ng could not say {text!r}")
    return np.concatenate(chunks), rate


def phonemes_of(clause: str) -> list[list[str]]:
    """Each word's, in American English. A stressed one starts with ' or a comma."""
    library, _ = _start()
    library.espeak_SetVoiceByName(b"en-us")
    library.espeak_TextToPhonemes.restype = ctypes.c_char_p
    found = library.espeak_TextToPhonemes(ctypes.byref(ctypes.c_char_p(clause.encode())), _UTF8, ord("|") << 8)
    return [word.split("|") for word in found.decode().split()]


@cache
def _start() -> tuple[ctypes.CDLL, int]:
    try:
        import espeakng_loader
    except ImportError:
        raise missing_extra("The demo", "demo") from None
    library = ctypes.CDLL(espeakng_loader.get_library_path())
    return library, library.espeak_Initialize(_SYNCHRONOUS, 0, espeakng_loader.get_data_path().encode(), 0)
