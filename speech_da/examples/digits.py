"""MNIST (LeCun et al. 1998), USPS (Hull 1994) and SVHN (Netzer et al. 2011), in the files they are published as."""

import bz2
import gzip
import re
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from speech_da.data_prep.clips import Archive
from speech_da.errors import InputError
from speech_da.examples.images import grey_square
from speech_da.examples.rows import Examples

_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist"
_USPS = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass"
_SVHN = "http://ufldl.stanford.edu/housenumbers"
DOWNLOADS = {
    "mnist": [
        Archive(f"{_MNIST}/train-images-idx3-ubyte.gz", "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        Archive(f"{_MNIST}/train-labels-idx1-ubyte.gz", "md5:d53e105ee54ea40749a09fcbcd1e9432"),
        Archive(f"{_MNIST}/t10k-images-idx3-ubyte.gz", "md5:9fb629c4189551a2d022fa330f9573f3"),
        Archive(f"{_MNIST}/t10k-labels-idx1-ubyte.gz", "md5:ec29112dd5afa0611ce80d1b7f02629c"),
    ],
    "usps": [
        Archive(f"{_USPS}/usps.bz2", "md5:ec16c51db3855ca6c91edd34d0e9b197"),
        Archive(f"{_USPS}/usps.t.bz2", "md5:8ea070ee2aca1ac39742fdd1ef5ed118"),
    ],
    "svhn": [
        Archive(f"{_SVHN}/train_32x32.mat", "md5:e26dedcc434d2e4c54c9b2d4a06d8373"),
        Archive(f"{_SVHN}/test_32x32.mat", "md5:eb5a983be6a315427106f1b164d9cef3"),
    ],
}
_PUBLISHED = r"(train|t10k)-images[-.]idx3-ubyte(\.gz)?|zip\.(train|test)(\.gz)?"
_PUBLISHED += r"|usps(\.t)?(\.bz2)?|(train|test)_32x32\.mat"
MAX_FILE_BYTES = 2**31  # unpacked


def download_digits(names: Sequence[str], out: Path) -> None:
    """Into a folder for each of `names`, where `--data` reads them as they are."""
    from speech_da.data_prep.download import fetch  # pooch is slow to import

    if unknown := [name for name in names if name not in DOWNLOADS]:
        raise InputError(f"digits has no part {unknown[0]!r}. Choose from: {', '.join(DOWNLOADS)}.")
    for name in names:
        for archive in DOWNLOADS[name]:
            fetch(archive, out / name / archive.url.rpartition("/")[2])


def digit_split(path: Path) -> str | None:
    """The split that a published file holds, or None for any other file."""
    if not (re.fullmatch(_PUBLISHED, name := path.name.lower()) and path.is_file()):
        return None
    return "test" if re.search(r"t10k|test|usps\.t\b", name) else "train"


def read_digits(path: Path, size: int) -> Examples:
    reader = _mnist if "idx3" in path.name.lower() else _svhn if path.suffix.lower() == ".mat" else _usps
    try:
        images, labels = reader(path)
        names = [f"{path}:{row}" for row in range(1, len(images) + 1)]
        if not names or len(labels) != len(names):
            raise ValueError
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename}: is missing. Run `speech-da prepare digits --download`.") from None
    except (ValueError, LookupError, EOFError, OSError, zlib.error, MatReadError):
        raise InputError(f"{path}: damaged, or not in its published form. Download it again.") from None
    grey = np.stack([grey_square(Image.fromarray(image), size) for image in images])
    return Examples(grey, [str(label) for label in labels], names)


def _mnist(path: Path) -> tuple[Any, Any]:
    images = _unpacked(path)
    labels = _unpacked(path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1")))
    shape = np.frombuffer(images, ">i4", count=3, offset=4)
    return np.frombuffer(images, np.uint8, offset=16).reshape(shape), np.frombuffer(labels, np.uint8, offset=8)


def _usps(path: Path) -> tuple[Any, Any]:
    """A label, then 256 values from -1 to 1. LIBSVM's `usps` files number the values, and labels count from 1."""
    rows = np.loadtxt(re.sub(rb"\d+:", b"", _unpacked(path)).splitlines(), ndmin=2)
    labels = rows[:, 0].astype(int) - path.name.lower().startswith("usps")
    return np.round((rows[:, 1:] + 1) * 127.5).astype(np.uint8).reshape(len(rows), 16, 16), labels


def _svhn(path: Path) -> tuple[Any, Any]:
    arrays = loadmat(path)
    return np.moveaxis(arrays["X"], 3, 0), arrays["y"].ravel().astype(int) % 10  # label 10 is the digit 0


def _unpacked(path: Path) -> bytes:
    openers: dict[str, Callable[[Path, str], Any]] = {".gz": gzip.open, ".bz2": bz2.open}
    file: BinaryIO
    with openers.get(path.suffix.lower(), open)(path, "rb") as file:
        contents = file.read(MAX_FILE_BYTES + 1)
    if len(contents) > MAX_FILE_BYTES:
        raise InputError(f"{path}: unpacks to over the limit of {MAX_FILE_BYTES >> 30} GB. Download it again.")
    return contents
