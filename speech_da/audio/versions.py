"""Remembers what was learned by reading a file, for as long as the file stays as it is."""

import os
from collections.abc import Callable
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def until_it_changes(most_files: int) -> Callable[[Function], Function]:
    """A cache for a function whose first argument is a path, and whose arguments are all given by position."""

    def decorate(function: Function) -> Function:
        remembered = lru_cache(most_files)(lambda version, *arguments: function(*arguments))

        @wraps(function)
        def call(path: str | os.PathLike[str], *others: object) -> object:
            try:
                status = (path := Path(path)).stat()
            except (OSError, ValueError):
                return function(path, *others)  # for its message
            if not status.st_nlink:  # a scratch file, whose path and inode the next one takes over
                return function(path, *others)
            return remembered((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns), path, *others)

        return cast(Function, call)

    return decorate
