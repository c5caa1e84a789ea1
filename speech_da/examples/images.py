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
from speech_da.examples.rows import UNLABELLED, Examples
from speech_da.files import visible_files

IMAGE_SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".pgm", ".ppm"),
    ".heic",  # so that it is refused by name, and not passed over
}


def read_image_folder(folder: Path, size: int) -> dict[str | None, Examples]:
    """`[split/][class/]image`, by split. An image in no class's folder has no label."""
    found: dict[str | None, dict[Path, str | None]] = defaultdict(dict)
    for path, (split, classes) in layout(folder).items():
        if len(classes) > 1:
            raise InputError(f"{path}: lies too deep in {folder}. Lay images out as DOMAIN/[SPLIT/]CLASS/IMAGE.")
        found[split][path] = classes[0].strip() if classes else None
    return {split: read_images(list(files), size, list(files.values())) for split, files in found.items()}


def layout(folder: Path) -> dict[Path, tuple[str | None, list[str]]]:
    """For each image, the split whose folder it lies in, if any, and the folders below that."""
    levels = {
        path: [name for name in path.relative_to(folder).parts[:-1] if name.lower() not in UNLABELLED]
        for path in image_files(folder)
    }
    # Beside `bus` and `car`, a folder called `train` is a class.
    by_split = all(folder_split(names[:1]) for names in levels.values() if names)
    return {path: (folder_split(names[:1]), names[1:]) if by_split else (None, names) for path, names in levels.items()}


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
            problems.append(f"{path}: not an image that can be read. Save it as an 8-bit PNG or JPEG, or remove it.")
    raise_problems(problems)
    return Examples(np.stack(images), labels or [None] * len(paths), [str(path) for path in paths])


def grey_square(image: Image.Image, size: int) -> Any:
    """`[size, size]` bytes. What is transparent becomes white, as a viewer shows it."""
    if image.mode in ("I", "F"):
        raise ValueError("32-bit values have no agreed range")
    if image.mode.startswith("I;16"):  # 16 bits, which Pillow would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("L").resize((size, size), Image.Resampling.BILINEAR))
