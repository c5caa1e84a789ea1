"""Writes a page that holds all it shows, and runs no script."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from speech_da.files import write_atomically

REPORT = "report.html"  # in the folder of a run or a comparison

Results = dict[str, Any]


def write_page(path: Path, template: str, package: str = "speech_da.report", **values: Any) -> None:
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("speech_da.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with write_atomically(path) as file:
        file.write(templates.get_template(template).render(values).encode(errors="replace"))


def data_uri(kind: str, contents: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(contents).decode()}"
