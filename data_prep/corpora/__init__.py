"""A reader for each public corpus of speech, and the demo's own."""

from speech_da.moved import names_in

__getattr__ = names_in("data_prep.readers")
