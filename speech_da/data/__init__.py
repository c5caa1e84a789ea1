"""Batches that pair labelled source rows with unlabelled target rows."""

from speech_da.data.module import SpeechDataModule
from speech_da.data.vectors import VectorDataModule, Vectors

__all__ = ["SpeechDataModule", "VectorDataModule", "Vectors"]
