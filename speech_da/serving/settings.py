"""What the service's owner chooses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from speech_da.errors import InputError

KEY_VARIABLE = "SPEECH_DA_API_KEY"


@dataclass(frozen=True)
class Settings:
    """`accent` and `delay` are for requests that name none. Pages from `origins` may call it from a browser."""

    api_key: str | None = field(default=None, repr=False)
    accent: str | None = None
    delay: float | None = None
    max_megabytes: int = 100
    max_minutes: int = 60
    max_requests: int = 32
    max_streams: int = 8
    allow_anyone: bool = False
    origins: Sequence[str] = ()

    @property
    def is_local(self) -> bool:
        """Whether it is for this machine alone, as one without a key is unless its owner says otherwise."""
        return not (self.api_key or self.allow_anyone)

    def __post_init__(self) -> None:
        if self.api_key and not (self.api_key.isascii() and self.api_key.isprintable()):
            raise InputError(f"${KEY_VARIABLE} holds characters that no client can send. Keep to printable ASCII.")


def checked_origin(given: str) -> str:
    """As a browser sends it."""
    if not (found := re.fullmatch(r"(https?)://([\w.-]+|\[[\da-f:]+\])(:\d+)?/?", given.strip().lower(), re.ASCII)):
        raise InputError(f"--allow-origin {given}: name one site, without a path, as in https://app.example.com.")
    scheme, host, port = found.groups("")
    return f"{scheme}://{host}{'' if (scheme, port) in (('http', ':80'), ('https', ':443')) else port}"
