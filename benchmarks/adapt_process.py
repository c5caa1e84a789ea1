"""Runs `speech-da adapt` in a process of its own, whose time and memory can then be read."""

import os
import subprocess
import sys
from pathlib import Path
from resource import struct_rusage


def run_adapt(arguments: list[str], settings: list[str], folder: Path | None = None) -> tuple[int, struct_rusage]:
    """Its status and what it used. It prints to standard error, which leaves standard output to the benchmark."""
    command = [sys.executable, "-m", "speech_da", "adapt", *arguments]
    command += [part for setting in settings for part in ("--set", setting)]
    return os.wait4(subprocess.Popen(command, cwd=folder, stdout=sys.stderr).pid, 0)[1:]
