"""Shows how the download of a model's weights is going, on a terminal or in a log."""

import logging
from typing import Any

from tqdm import tqdm

from speech_da.terminal import LOG_SECONDS, stderr

log = logging.getLogger(__name__)

_WORTH_NAMING_BYTES = 10**5


class DownloadBar(tqdm):
    """The hub makes one for each file that it fetches, and one to count a model's files, even if it has them all."""

    def __init__(self, *arguments: Any, name: str | None = None, **options: Any) -> None:
        file = options["desc"] = (options.get("desc") or "").rpartition("/")[2]  # it may be the end of an address
        if options.get("unit") == "B" and (size := options.get("total") or 0) > _WORTH_NAMING_BYTES:
            log.info("Downloading %s, %s. It is kept for the next time.", file, tqdm.format_sizeof(size, "B"))
        seconds = 0.2 if stderr.is_terminal else LOG_SECONDS
        super().__init__(*arguments, **options | {"disable": False, "leave": False, "delay": 1, "mininterval": seconds})

    def display(self, msg: str | None = None, pos: int | None = None) -> Any:
        if stderr.is_terminal:
            return super().display(msg, pos)
        if msg is None:  # or it is being cleared
            log.info("%s", self.format_meter(**self.format_dict | {"ncols": 0}))
        return False
