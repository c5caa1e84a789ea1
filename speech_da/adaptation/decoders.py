"""The run's decoder: from the user's documents, language model and hot words, or else from the starting run's."""

from collections.abc import Sequence
from dataclasses import replace

from speech_da.adaptation.plan import Plan
from speech_da.decoding.choosing import choose_decoder
from speech_da.decoding.decoder import Decoder
from speech_da.decoding.documents import DOCUMENTS_MODEL
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance
from speech_da.models.decoders import decoder_of


def decoder_for(plan: Plan, model: Recognizer, rows: Sequence[Utterance]) -> Decoder:
    """Chosen on the rows' transcripts if they have any, and otherwise by how unsure the model is of them."""
    request, earlier = plan.request, decoder_of(plan.request.model) or Decoder()
    documents, lm = request.out if (request.out / DOCUMENTS_MODEL).exists() else None, request.lm
    if earlier.arpa and not (documents or lm):
        documents, lm = (earlier.arpa.parent, None) if earlier.arpa.name == DOCUMENTS_MODEL else (None, earlier.arpa)
    english = plan.writes_english and plan.recipe.objectives.self_training.language_model != "none"
    return choose_decoder(model, rows, documents, lm, english, [*request.hot_words, *earlier.terms])


def without_text(rows: Sequence[Utterance]) -> list[Utterance]:
    return [replace(row, text=None) for row in rows]
