"""Opens exported ONNX graphs. The only file that imports onnxruntime."""

from pathlib import Path
from typing import Any

import onnxruntime

from speech_da.errors import InputError

_FATAL_ONLY = 4  # an error also comes as an exception


def open_session(graph: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _FATAL_ONLY
    try:
        return onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no class
        cause = str(error).strip().partition("\n")[0].rpartition(" : ")[2].rstrip(".")
        raise InputError(f"{graph}: cannot be opened ({cause}). Copy it again, or export the model again.") from None
