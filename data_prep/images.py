"""Image files, in folders that are named for their split and their class."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from speech_da.data_prep.columns import folder_split
from speech_da.errors import InputError, raise_problems
from speech_da.examples import Examples
from speech_da.files import visible_files

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_UNLABELLED = ("unlabelled", "unlabeled")


def read_image_folder(folder: Path, size: int) -> dict[str | None, Examples]:
    """`[split/][class/]image`, by split. An image in no class's folder has no label."""
    found: dict[str | None, dict[Path, str | None]] = defaultdict(dict)
    for path in image_files(folder):
        split, classes = levels(path, folder)
        if len(classes) > 1:
            raise InputError(f"{path}: lies too deep in {folder}. Lay images out as DOMAIN/[SPLIT/]CLASS/IMAGE.")
        found[split][path] = classes[0].strip() if classes else None
    return {split: read_images(list(files), size, list(files.values())) for split, files in found.items()}


def levels(image: Path, folder: Path) -> tuple[str | None, list[str]]:
    """The split whose folder the image lies in, if any, and the folders below that."""
    names = [name for name in image.relative_to(folder).parts[:-1] if name.lower() not in _UNLABELLED]
    split = folder_split(names[:1])
    return split, names[1:] if split else names


def image_files(folder: Path) -> list[Path]:
    return [path for path in visible_files(folder) if path.suffix.lower() in IMAGE_SUFFIXES]


def read_images(paths: Sequence[Path], size: int, labels: Sequence[str | None] = ()) -> Examples:
    images, problems = [], []
    for path in paths:
        try:
            with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
                image = Image.open(path)
            with image:
                images.append(grey_square(ImageOps.exif_transpose(image), size))
        except (Image.DecompressionBombWarning, Image.DecompressionBombError):
            problems.append(f"{path}: is over the limit of {Image.MAX_IMAGE_PIXELS:,} pixels. Scale it down.")
        except (OSError, ValueError, SyntaxError):
            problems.append(f"{path}: not an image that can be read. Save it as PNG or JPEG, or remove it.")
    raise_problems(problems)
    return Examples(np.stack(images), labels or [None] * len(paths), [str(path) for path in paths])


def grey_square(image: Image.Image, size: int) -> Any:
    """`[size, size]` bytes. What is transparent becomes white, as a viewer shows it."""
    if image.mode.startswith("I"):  # 16 bits, which Pillow would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("L").resize((size, size), Image.Resampling.BILINEAR))
