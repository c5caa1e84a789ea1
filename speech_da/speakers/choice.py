"""What a user asks of `--speakers`, checked before any model loads."""

from collections.abc import Iterable

from speech_da.errors import InputError
from speech_da.manifest import speaker_key

AUTO, MOST_SPEAKERS = "auto", 50
_LONGEST_NAME = 100


def parse_count(speakers: int | str, option: str = "--speakers") -> int | None:
    """None for `auto`."""
    if (text := str(speakers).strip().lower()) == AUTO:
        return None
    if not (text.isdecimal() and 1 <= int(text[:9]) <= MOST_SPEAKERS):
        raise InputError(f"{option}: is {text[:40]!r}. Give {AUTO}, or a number from 1 to {MOST_SPEAKERS}.")
    return int(text)


def parse_names(names: str | Iterable[str], count: int | None) -> list[str]:
    """A string holds them between commas. An empty one leaves that speaker as they are."""
    listed = [" ".join(name.split()) for name in (names.split(",") if isinstance(names, str) else names)]
    if len(listed) > (most := count or MOST_SPEAKERS):
        raise InputError(f"--names: there are {len(listed)} names for {most} speakers. Give one for each at most.")
    if len({speaker_key(name) for name in listed if name}) < sum(map(bool, listed)):
        raise InputError("--names: one name is there twice. If one person came out as two, give --speakers a number.")
    if bad := [name for name in listed if len(name) > _LONGEST_NAME or not name.isprintable()]:
        raise InputError(f"--names: {bad[0][:40]!r} is no name. Give up to {_LONGEST_NAME} printable characters.")
    return listed
