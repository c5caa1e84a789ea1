"""Fetching a corpus's archives: resumable, checked, and unpacked only inside their own folder."""

import logging
import shutil
import tarfile
from functools import partial
from pathlib import Path
from typing import Any

import pooch

from speech_da.data_prep.clips import Archive
from speech_da.errors import InputError
from speech_da.terminal import stderr

log = logging.getLogger(__name__)

MAX_ARCHIVE_BYTES = 200 * 10**9  # packed or unpacked; LibriSpeech's largest part is 30 GB
MAX_ARCHIVE_FILES = 5_000_000
_LIMITS = f"{MAX_ARCHIVE_BYTES // 10**9} GB or {MAX_ARCHIVE_FILES:,} files"
_ATTEMPTS = 3


def download(archive: Archive, folder: Path) -> None:
    """Unpack `archive` as `folder`, which appears only once it is complete."""
    if folder.is_dir():
        return
    if not hasattr(tarfile, "data_filter"):
        raise InputError("Unpacking safely needs Python 3.11.4 or later. Upgrade it, or unpack the corpus yourself.")
    packed = folder.with_name(f".{folder.name}.archive")
    fetch(archive, packed)
    log.info("Unpacking it in %s.", folder)
    _unpack(packed, folder, archive.url)
    packed.unlink()


def fetch(archive: Archive, path: Path) -> None:
    """A file that is already at `path` is kept if its checksum is right."""
    log.info("Downloading %s.", archive.url)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        downloader = partial(_resume, path.with_name(f".{path.name}.partial"))
        pooch.retrieve(archive.url, archive.checksum, path.name, path.parent, downloader=downloader)
    except InputError:
        raise
    except ValueError:
        raise InputError(
            f"{archive.url}: does not match its checksum, so it was deleted. Run the command again; "
            "if that fails too, download it yourself."
        ) from None


def _resume(unfinished: Path, url: str, output: str, _: Any) -> None:
    """A pooch downloader. Pooch's own begins again each time, so this one keeps what has arrived."""
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            _append(unfinished, url)
            break
        except OSError as error:  # the errors of requests are among these
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status == 416:  # nothing is left to send
                break
            if status or attempt == _ATTEMPTS:
                cause = f"status {status}" if status else error.strerror or "the connection failed"
                raise InputError(
                    f"{url}: the download stopped ({cause}). Run the command again to resume it, "
                    "or download it yourself."
                ) from None
    unfinished.replace(output)


def _append(unfinished: Path, url: str) -> None:
    with unfinished.open("ab") as file:

        def on_response(response: Any, **_: Any) -> None:
            if response.status_code == 200:  # the server sends it all, whatever was asked
                file.truncate(0)
            if response.status_code in (200, 206):
                _check_size(url, int(response.headers.get("content-length", 0)), unfinished.parent)

        downloader = pooch.HTTPDownloader(
            progressbar=stderr.is_terminal,
            chunk_size=2**16,
            headers={"Range": f"bytes={file.tell()}-", "Accept-Encoding": "identity"},
            hooks={"response": on_response},
        )
        downloader(url, file, None)


def _unpack(packed: Path, folder: Path, url: str) -> None:
    unfinished = folder.with_name(f".{folder.name}.unpacking")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir()
    try:
        with tarfile.open(packed, "r|*") as archive:
            size = 0
            for number, member in enumerate(archive, start=1):
                size += member.size
                if size > MAX_ARCHIVE_BYTES or number > MAX_ARCHIVE_FILES:
                    raise InputError(
                        f"{url}: unpacks to over the limit of {_LIMITS}. Unpack it yourself if you trust it."
                    )
                if member.isfile():  # no links or devices
                    archive.extract(member, unfinished, filter="data")
        unfinished.rename(folder)
    except tarfile.TarError as error:
        raise InputError(f"{url}: cannot be unpacked safely ({error}). Get the corpus from its makers.") from None
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)


def _check_size(url: str, size: int, folder: Path) -> None:
    if size > MAX_ARCHIVE_BYTES:
        raise InputError(f"{url}: is over the limit of {_LIMITS}. Download it yourself if you trust it.")
    if 2 * size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{url}: needs {2 * size / 1e9:.1f} GB to download and unpack, but {folder} has {free / 1e9:.1f} GB. "
            "Make room, or give a folder on another disk as SOURCE."
        )
