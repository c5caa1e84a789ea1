"""What holds for the project as a whole: its imports, its packaging and its manual."""

import ast
import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from speech_da.config import Recipe

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
# A package may import those after it. Other top-level modules come last, but for the front doors and for
# `about` and `checkpoint`, which hold a recipe.
LAYERS = """__main__ cli __init__ comparison linear examples serving review adaptation export training evaluation report
alignment inference data objectives models heads kernels speakers data_prep decoding audio text checkpoint about
config""".split()  # noqa: SIM905
RESEARCH = ["comparison", "linear", "examples"]  # only the commands and `speech_da.load` may import these
EXPERIMENTS = rf"speech_da\.({'|'.join(RESEARCH)})"
ONE_IMPORTER = {"transformers", "optuna", "espeakng_loader", "onnx", "silero_vad"}


def imports():
    """Each source file's path within the package, with every module that it imports."""
    files = [(path, path.relative_to(ROOT / "speech_da")) for path in (ROOT / "speech_da").rglob("*.py")]
    for path, name in files + [(path, path.relative_to(ROOT)) for path in (ROOT / "data_prep").rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module == "speech_da":
                yield from ((name, f"speech_da.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield name, node.module


def depth(name):
    return [*LAYERS, name].index(name)


def test_imports_run_one_way():
    assert {path.parent.name for path in (ROOT / "speech_da").glob("*/__init__.py")} <= set(LAYERS)
    assert LAYERS[:6] == ["__main__", "cli", "__init__", *RESEARCH]
    upwards = [
        f"{path} imports {module}"
        for path, module in imports()
        if module.startswith("speech_da.") and depth(module.split(".")[1]) < depth(path.parts[0].removesuffix(".py"))
    ]
    assert upwards == []


def test_speech_code_loads_nothing_of_the_other_experiments():
    program = """
import sys
import speech_da.cli, speech_da.config
from speech_da.audio import channels, clips, pauses, telephone, voice_activity
from speech_da.text import scoring, transcript
assert "torch" not in sys.modules
from speech_da.inference import Recognizer
assert "pytorch_lightning" not in sys.modules
from speech_da.adaptation import adapt
from speech_da.export import export
from speech_da.training import train
print(*sys.modules)"""
    loaded = subprocess.run(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, text=True, check=True
    ).stdout.split()
    assert "speech_da.inference.recognizer" in loaded and [name for name in loaded if re.match(EXPERIMENTS, name)] == []


@pytest.mark.parametrize("library", sorted(ONE_IMPORTER))
def test_an_optional_or_awkward_library_has_one_importing_file(library):
    assert len({path for path, module in imports() if module.split(".")[0] == library}) == 1


def test_the_wheel_takes_every_package_and_make_installs_every_extra():
    folders = [path.parent for top in ("speech_da", "data_prep") for path in (ROOT / top).rglob("__init__.py")]
    packages = {"speech_da." + ".".join(folder.relative_to(ROOT).parts) for folder in folders}
    packages = {name.replace("speech_da.speech_da", "speech_da") for name in packages}
    assert packages <= set(PROJECT["tool"]["setuptools"]["packages"])
    installed = re.findall(r'-e "\.\[(.*)\]"', (ROOT / "Makefile").read_text())[-1]
    assert set(installed.split(",")) == set(PROJECT["project"]["optional-dependencies"])


def test_version(cli):
    assert cli("--version")[:2] == (0, f"speech-da {PROJECT['project']['version']}\n")


def test_the_references_are_those_of_the_code():
    pages = {name: write() for name, write in runpy.run_path(ROOT / "docs/generate.py")["PAGES"].items()}
    assert pages == {name: (ROOT / "docs" / name).read_text(encoding="utf-8") for name in pages}, "Run `make docs`."
    assert [key for key in Recipe().flat() if f"`{key}`" not in pages["recipe-keys.md"]] == []


def test_every_link_in_the_manual_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
