"""The models that a checkpoint descends from, oldest first, and their licences. It holds no local paths."""

import json
import logging
import os
from pathlib import Path, PureWindowsPath
from typing import Any

import huggingface_hub
from pydantic import TypeAdapter, ValidationError

from speech_da import checkpoint
from speech_da.about import About, Ancestor
from speech_da.config import Recipe
from speech_da.errors import InputError

log = logging.getLogger(__name__)

CARD_KEY = "speech_da_lineage"  # in the header of an exported model's card, so that a run from it can go on
_LICENCE_KEYS = ("license", "license_name", "license_link")


def continued(about: About, model: str | os.PathLike[str]) -> About:
    """What a run that starts from `model` must pass on. `about` is that model's."""
    passed_on = about.structure
    passed_on.lineage = lineage_of(about, str(model))
    return passed_on


def lineage_of(about: About, model: str, seen: tuple[str, ...] = ()) -> list[Ancestor]:
    """It ends with `model` itself."""
    if not about.stated_settings:
        return _published(model, (about.pretrained or {}).get("revision"))
    earlier, run = _ancestors(about, seen), results_of(model, about).get("adaptation", {})
    method = method_of(about.recipe, run) if earlier else "training from scratch"
    return [*earlier, {"name": short_name(model, on_hub=False), "method": method, "model_labelled_by": labellers(run)}]


def results_of(model: str | os.PathLike[str], about: About) -> dict[str, Any]:
    """The run's results, if they are this checkpoint's. They are never those of `last.ckpt`."""
    if not about.selection:
        return {}
    path = checkpoint.find_checkpoint(model).with_name(checkpoint.RESULTS)
    try:
        results = json.loads(path.read_bytes())
        by_the_run = "adaptation" in results or "split" in results  # rather than by `evaluate --json`
        return results if by_the_run and results["selection"] == about.selection else {}
    except FileNotFoundError:
        return {}
    except (ValueError, LookupError, TypeError):
        log.warning("%s is damaged, so a model card will say nothing of that run's scores or labels.", path)
        return {}


def method_of(recipe: Recipe, run: dict[str, Any]) -> str:
    """`run` is the `adaptation` of its results, or empty."""
    if run.get("selected_step") == 0:
        return "a run that kept its starting model unchanged"
    objectives, minutes = recipe.objectives, run.get("minutes", {})
    methods = {
        "training on a teacher's labels": _teachers(run),
        "fine-tuning on transcripts": minutes.get("labelled"),
        f"{recipe.pooling.method} adapters for accents": recipe.pools,
        "self-training": objectives.self_training.weight,
        "an adversarial accent head": objectives.adversarial.weight,
        "reconstruction": objectives.reconstruction.weight,
        "source replay": minutes.get("source"),
    }
    return " + ".join(name for name, used in methods.items() if used) or "fine-tuning"


def labellers(run: dict[str, Any]) -> list[str]:
    """The other models whose labels a run trained on. Its teachers' names have their commits, which rows may lack."""
    if run.get("selected_step") == 0:
        return []
    teachers = _teachers(run)
    bare = {str(checkpoint.split_name(name)._replace(revision=None)) for name in teachers}
    return list(map(short_name, sorted(set(run.get("model_labelled_by", ())) - bare | teachers)))


def _teachers(run: dict[str, Any]) -> set[str]:
    """The earliest results name one `teacher`."""
    return set(run.get("teachers") or filter(None, [run.get("teacher")]))


def short_name(model: str, on_hub: bool = True) -> str:
    """A local model goes by the last part of its path, or by its run's. `on_hub` is whether it may be a hub's."""
    if on_hub and checkpoint.is_on_hub(model):
        return model
    path = PureWindowsPath(os.path.abspath(model))  # which takes both kinds of slash  # noqa: PTH100
    return (path.parent.name if path.name in (checkpoint.BEST, checkpoint.LAST) else path.name) or "unnamed"


def _ancestors(about: About, seen: tuple[str, ...]) -> list[Ancestor]:
    """A checkpoint from before lineages were stored names only its start, which may still be there."""
    if about.lineage is not None:
        return [_with_licence(ancestor) for ancestor in about.lineage]
    if not (start := about.adapted_from or (about.recipe.pools and about.recipe.pooling.start)):
        return []
    revision = (about.pretrained or {}).get("revision")
    lost: list[Ancestor] = [{"name": short_name(start, bool(about.pretrained)), "revision": revision, "lost": True}]
    if about.pretrained and checkpoint.is_huggingface(start):
        found = _published(start, revision)
        return found if not checkpoint.is_on_hub(start) or _hub_file(start, "config.json", revision) else lost
    try:
        parent = checkpoint.about_in(checkpoint.read_checkpoint(checkpoint.find_checkpoint(start)))
    except InputError:
        return lost
    seen = (*seen, start)
    was_replaced = parent.adapted_from in seen or parent.pretrained != about.pretrained
    return lost if was_replaced or start in seen[:-1] else lineage_of(parent, start, seen)


def _published(model: str, revision: str | None) -> list[Ancestor]:
    """A Hugging Face model, after any that its card names."""
    on_hub, named = checkpoint.is_on_hub(model), checkpoint.split_name(model)
    header = _header(_hub_file(model, "README.md", revision) if on_hub else Path(named.place, "README.md"))
    name = short_name(str(named._replace(revision=None)))
    own: Ancestor = {"name": name, "on_hub": on_hub, "revision": revision, "licence": _licence(header)}
    earlier, base = header.get(CARD_KEY), header.get("base_model")
    if isinstance(earlier, list) and earlier and all(map(_is_ancestor, earlier)):
        is_our_run = "method" in earlier[-1] and not earlier[-1].get("on_hub")  # which was exported as this model
        return [*earlier[:-1], earlier[-1] | own] if is_our_run else [*earlier, own]
    if isinstance(base, str) and checkpoint.is_on_hub(base) and not own["licence"]:
        return [_with_licence({"name": base, "on_hub": True}), own]
    return [own]


def _with_licence(ancestor: Ancestor) -> Ancestor:
    """The hub may have been out of reach when it was recorded."""
    if ancestor.get("licence") or not ancestor.get("on_hub"):
        return ancestor
    card = _hub_file(ancestor["name"], "README.md", ancestor.get("revision"))
    return ancestor | {"licence": _licence(_header(card))}


def _licence(header: dict[str, Any]) -> dict[str, str]:
    values = {key: header[key] for key in _LICENCE_KEYS if header.get(key)}
    return {key: ", ".join(map(str, value)) if isinstance(value, list) else str(value) for key, value in values.items()}


def _is_ancestor(value: Any) -> bool:
    """Anyone can edit a card."""
    try:
        return TypeAdapter(Ancestor).validate_python(value, strict=True) == value
    except ValidationError:
        return False


def _hub_file(model: str, name: str, revision: str | None) -> Path | None:
    try:
        return Path(huggingface_hub.hf_hub_download(checkpoint.split_name(model).place, name, revision=revision))
    except Exception:  # the hub and its HTTP library share no error class
        return None


def _header(card: Path | None) -> dict[str, Any]:
    """The YAML at the top of a model card, or nothing if that is absent or damaged."""
    try:
        text = card.read_text(encoding="utf-8-sig").lstrip() if card else ""
        return huggingface_hub.RepoCard(f"{text}\n").data.to_dict() if text.startswith("---") else {}
    except Exception:  # the hub and its YAML library share no error class
        return {}
