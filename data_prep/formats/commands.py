"""Audio that Kaldi and lhotse files name through a shell command."""

import hashlib
import subprocess

from speech_da.data_prep.clips import Reading
from speech_da.errors import InputError
from speech_da.files import write_atomically


def require_permission(command: str, origin: str, reading: Reading) -> None:
    if not reading.allow_commands:
        raise InputError(
            f"{origin}: its audio comes from a shell command ({command.strip()[:200]!r}), which could do anything. "
            "If you trust every command in this file, pass --allow-commands."
        )


def run_command(command: str, reading: Reading) -> str:
    """Save the command's output in the prepared corpus, so that training never runs one. Returns its path."""
    assert reading.allow_commands
    path = reading.out / "decoded" / f"{hashlib.sha256(command.encode()).hexdigest()[:24]}.wav"
    with write_atomically(path) as file:
        run = subprocess.run(
            command, shell=True, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.PIPE, errors="replace"
        )
        if run.returncode:
            said = run.stderr.strip().rpartition("\n")[2][:200]
            raise InputError(
                f"its command failed with status {run.returncode} ({said}). Make it work from this folder."
            )
    return str(path)
