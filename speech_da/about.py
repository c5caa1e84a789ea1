"""What a checkpoint says of its model and its run, beside the weights."""

from collections import UserDict
from collections.abc import Sequence
from typing import Any, Generic, Literal, Required, TypeVar

from typing_extensions import TypedDict  # pydantic reads the built-in one only from Python 3.12

from speech_da.config import Recipe

T = TypeVar("T")
Plain = dict[str, Any]  # the arguments that build something again
Kind = Literal["speech", "classifier", "linear"]


class Ancestor(TypedDict, total=False):
    """A model that a checkpoint descends from."""

    name: Required[str]
    # A Hugging Face model:
    on_hub: bool
    revision: str | None
    licence: dict[str, str]  # the keys of its card that name one
    # One that we trained:
    method: str
    model_labelled_by: list[str]
    # One of which only the name is known:
    lost: bool


class _Field(Generic[T]):
    """The stored key of the same name, which reads as None where it is absent."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, about: "About", owner: type) -> T:
        return about.data.get(self._name)  # type: ignore[return-value]

    def __set__(self, about: "About", value: T) -> None:
        about.data[self._name] = value


class About(UserDict[str, Any]):
    """Use its fields. `data` is what is stored, and the mapping serves users' own keys."""

    format_version = _Field[int]()
    domains = _Field[Sequence[str]]()
    selection = _Field[str | None]()  # how this checkpoint was chosen, if it was
    # To resume:
    data_fingerprint = _Field[str | None]()
    wandb_id = _Field[str | None]()
    stopped_early = _Field[bool | None]()
    # A speech model:
    vocabulary = _Field[Plain]()
    pretrained = _Field[Plain | None]()
    adapter_rank = _Field[int | None]()
    accent_adapters = _Field[Plain | None]()
    lineage = _Field[list[Ancestor] | None]()  # the models that it descends from, oldest first
    learned = _Field[str | None]()  # the `Speech` that it and they were trained on, as JSON
    training_labels = _Field[int]()  # over which the prior of those adapters is shared out
    frozen_in = _Field[str | None]()  # the checkpoint beside this one that holds the weights which did not learn
    frozen_digest = _Field[str | None]()
    # One made by `adapt`:
    adapted_from = _Field[str | None]()
    start_digest = _Field[str | None]()
    teachers = _Field[list[str] | None]()
    lm = _Field[str | None]()
    lm_digest = _Field[str | None]()
    hot_words_digest = _Field[str | None]()
    blend = _Field[float | None]()
    variances = _Field[list[float]]()  # by level, once chosen on held-out rows; a linear model has them too
    # A classifier:
    features = _Field[Plain]()
    classes = _Field[Sequence[str]]()
    # A linear model:
    linear = _Field[Plain]()
    hierarchy = _Field[Plain]()
    covariance = _Field[list[list[float]] | None]()
    trained_on = _Field[Any]()  # a tensor of the rows' fingerprints
    data_digest = _Field[str]()

    @property
    def kind(self) -> Kind:
        """A classifier is a network for images or texts, and a linear model has pooled weights."""
        return "linear" if self.linear else "classifier" if self.features else "speech"

    @property
    def recipe(self) -> Recipe:
        return Recipe.model_validate(self.data["recipe"])

    @recipe.setter
    def recipe(self, recipe: Recipe) -> None:
        self.data["recipe"] = recipe.model_dump(mode="json")

    @property
    def stated_settings(self) -> Plain:
        """The recipe as it was stored, without keys that came later. It is empty for a model that we did not train."""
        return self.data.get("recipe", {})

    @property
    def structure(self) -> "About":
        """The part that a run which starts from this model must pass on."""
        return About({key: self[key] for key in ("pretrained", "adapter_rank", "accent_adapters") if key in self})
