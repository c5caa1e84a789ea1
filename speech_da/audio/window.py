"""Some bytes of a file, as a file of their own."""

import os
from typing import BinaryIO


class Window:
    def __init__(self, file: BinaryIO, part: range) -> None:
        self._file, self._part, self.name = file, part, file.name
        self.seek(0)

    def read(self, size: int) -> bytes:
        return self._file.read(max(0, min(size, len(self._part) - self.tell())))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        offset += {os.SEEK_SET: 0, os.SEEK_CUR: self.tell(), os.SEEK_END: len(self._part)}[whence]
        return self._file.seek(self._part.start + offset) - self._part.start

    def tell(self) -> int:
        return self._file.tell() - self._part.start
