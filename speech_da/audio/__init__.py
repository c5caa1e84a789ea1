"""Audio files, channels, pauses, the telephone line and speech detection. Importing these loads no torch."""

from speech_da.moved import names_in

__getattr__ = names_in("audio.clips")
