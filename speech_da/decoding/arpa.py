"""The ARPA file format of n-gram models."""

import gzip
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from speech_da.errors import InputError
from speech_da.files import read_lines, write_atomically

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
NEVER = -99.0  # the format's logarithm of zero
MAX_ORDER = 6  # KenLM's limit

Entry = tuple[float, list[str], float]  # log10 probability, words, log10 back-off weight

_SIZE = re.compile(r"ngram\s+(\d)\s*=\s*(\d{1,12})")
_FIELD = re.compile(r"[^ \t]+")  # a word may hold other white space, such as a no-break space
_REBUILD = "Copy the file again, or build one with `speech-da lm`."


def write_arpa(path: Path, sizes: Sequence[int], orders: Iterable[Iterable[Entry]]) -> None:
    """`sizes` says how many entries each order has. A name that ends in `.gz` is compressed."""
    if len(sizes) == 1:  # KenLM refuses a model without a section for bigrams
        sizes, orders = [*sizes, 0], [*orders, []]
    with (
        write_atomically(path) as raw,
        gzip.GzipFile("", "wb", 6, raw, mtime=0) if path.suffix.lower() == ".gz" else nullcontext(raw) as packed,
    ):
        file = io.TextIOWrapper(packed, encoding="utf-8", newline="\n")
        file.write("\\data\\\n")
        file.writelines(f"ngram {order}={size}\n" for order, size in enumerate(sizes, start=1))
        for order, entries in enumerate(orders, start=1):
            file.write(f"\n\\{order}-grams:\n")
            if order < len(sizes):
                file.writelines(f"{p:.7g}\t{' '.join(words)}\t{backoff:.7g}\n" for p, words, backoff in entries)
            else:
                file.writelines(f"{p:.7g}\t{' '.join(words)}\n" for p, words, _ in entries)
        file.write("\n\\end\\\n")
        file.detach()


class ArpaReader:
    """Streams a file that may be larger than the memory. Read `entries(1)`, then `entries(2)`, and so on."""

    def __init__(self, path: Path) -> None:
        self._path, self._number = path, 0
        self._lines = self._filled_lines()
        if "\\data\\" not in self._lines:  # anything before it is a comment
            raise InputError(
                f"{path}: not an ARPA file, which is text and not a binary. Build one with `speech-da lm`."
            )
        self.sizes: list[int] = []
        while (size := _SIZE.fullmatch(self._advance())) and int(size[1]) == len(self.sizes) + 1:
            self.sizes.append(int(size[2]))
        if not self.sizes:
            raise self._damaged("ngram 1=COUNT")
        if len(self.sizes) > MAX_ORDER:
            raise InputError(f"{path}: its order is {len(self.sizes)}. Use a model of order {MAX_ORDER} or less.")

    def entries(self, order: int) -> Iterator[Entry]:
        size = self.sizes[order - 1]
        if self._line != f"\\{order}-grams:":
            raise self._damaged(f"\\{order}-grams:")
        for _ in range(size):
            fields = _FIELD.findall(self._advance())
            try:
                log_prob, backoff = float(fields[0]), float(fields[-1]) if len(fields) == order + 2 else 0.0
            except ValueError:
                log_prob = backoff = math.nan
            # Some tools round a certain word's logarithm to just over 0.
            if not (log_prob < 1e-3 and backoff < -NEVER and order < len(fields) <= order + 2):
                raise self._damaged(f"one of {size:,} {order}-grams, each a log probability and {order} word(s),")
            yield max(min(log_prob, 0.0), NEVER), fields[1 : order + 1], max(backoff, NEVER)
        if self._advance() != "\\end\\" and order == len(self.sizes):
            raise self._damaged("\\end\\")

    def problem(self, cause: str) -> InputError:
        """An error about the line that was read last."""
        return InputError(f"{self._path}:{self._number}: {cause}. {_REBUILD}")

    def _damaged(self, expected: str) -> InputError:
        return self.problem(f"has '{self._line[:60]}' where {expected} should be")

    def _advance(self) -> str:
        self._line = next(self._lines, "")
        if not self._line:
            raise self.problem("the file is cut short")
        return self._line

    def _filled_lines(self) -> Iterator[str]:
        try:
            for number, line in read_lines(self._path):
                self._number = number
                if line := line.strip(" \t\n"):
                    yield line
        except InputError as error:
            if self._path.is_file():
                raise InputError(f"{error} A language model must be ARPA text (or .gz), not a binary.") from None
            raise
