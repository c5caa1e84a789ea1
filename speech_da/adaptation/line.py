"""What the target audio says about the line that it was recorded on."""

import logging

from speech_da.adaptation.inputs import Chosen, Given
from speech_da.audio.channels import warn_if_rows_mix_speakers
from speech_da.audio.clips import read_clip
from speech_da.audio.telephone import is_narrowband
from speech_da.config import Recipe
from speech_da.data.checks import warn_if_rates_differ

log = logging.getLogger(__name__)

_CLIPS = 15


def check_line(given: Given, chosen: Chosen, recipe: Recipe, mixing_by_default: bool) -> bool:
    """Warns of mixed speakers and unlike rates. Returns whether to cut the source down to a telephone's band."""
    clips = (chosen.target or chosen.labelled)[:_CLIPS]
    if mixing_by_default:
        warn_if_rows_mix_speakers(clips)
    if chosen.source and recipe.adapt.match_bandwidth and is_narrowband(map(read_clip, clips)):
        log.info("Your audio has a telephone's bandwidth, so the source is cut down to it.")
        return True
    if recipe.objectives.adversarial.weight:
        warn_if_rates_differ(given.rates, chosen.source, chosen.target)
    return False
