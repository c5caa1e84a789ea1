"""Errors that the command line reports as one message, without a traceback."""

import difflib
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """A mistake that the user can fix. The message names the place, the cause and the remedy."""


class DivergedError(RuntimeError):
    """Training met a loss or gradient that is not finite."""


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(
        f'{feature} needs an extra that is not installed. In your clone of speech-da, run: pip install ".[{extra}]"'
    )


def bullet_list(items: Sequence[str], limit: int = 10) -> str:
    """One indented line for each of the first `limit` items, and a count of the rest."""
    lines = [f"\n  {item}" for item in items[:limit]]
    if len(items) > limit:
        lines.append(f"\n  and {len(items) - limit} more")
    return "".join(lines)


def raise_problems(problems: Sequence[str]) -> None:
    """Report all problems in one error, so that the user can mend them in one pass."""
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        raise InputError(f"{len(problems)} problems:{bullet_list(problems)}")


def nearest(name: str, choices: Iterable[str]) -> str:
    """The choice that is spelled most like `name`."""
    return max(choices, key=lambda choice: difflib.SequenceMatcher(None, name.lower(), choice.lower()).ratio())
