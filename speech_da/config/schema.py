"""The recipe as a whole: its sections, and which settings go together."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from speech_da.config import sections
from speech_da.config.fields import POOLING_METHODS, AnyCase, Section
from speech_da.errors import InputError


class Recipe(Section):
    description: str = ""
    """Free text."""
    task: Annotated[Literal["speech", "images", "texts", "tags", "parses"], AnyCase] = "speech"
    """`speech`, `images`, `texts`, `tags` or `parses`."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Decides the weights, the batches and the augmentation."""
    data: sections.Data = sections.Data()
    model: sections.Model = sections.Model()
    examples: sections.Examples = sections.Examples()
    classifier: sections.Classifier = sections.Classifier()
    augment: sections.Augment = sections.Augment()
    objectives: sections.Objectives = sections.Objectives()
    adapt: sections.Adapt = sections.Adapt()
    pooling: sections.Pooling = sections.Pooling()
    optimizer: sections.Optimizer = sections.Optimizer()
    trainer: sections.Trainer = sections.Trainer()
    selection: sections.Selection = sections.Selection()
    logging: sections.Logging = sections.Logging()
    compare: sections.Compare = sections.Compare()

    @property
    def adapts(self) -> bool:
        """Whether any objective learns from the target's inputs."""
        objectives = self.objectives
        return self.classifier.network != "mlp" or any(
            term.weight for term in (objectives.reconstruction, objectives.adversarial, objectives.self_training)
        )

    @property
    def pools(self) -> bool:
        """Whether each domain has weights of its own, or is compared with a model where it has."""
        return self.pooling.method != "none"

    @property
    def has_classes(self) -> bool:
        return self.task in ("images", "texts") and self.examples.labels == "classes"

    @property
    def source_only_steps(self) -> int:
        """Steps taken before the objectives start."""
        return int(self.objectives.start * self.trainer.max_steps)

    @property
    def source_only_batches(self) -> int:
        """Batches drawn before any objective needs the target."""
        return 0 if self.pretraining_steps else self.source_only_steps * self.trainer.accumulate

    @property
    def pretraining_steps(self) -> int:
        """Steps taken without labels. A run with nothing to pretrain spends them on the task."""
        can_pretrain = self.objectives.reconstruction.weight or self.classifier.network == "ladder"
        return int(self.objectives.pretrain * self.trainer.max_steps) if can_pretrain else 0

    def replace(self, changes: Mapping[str, Any]) -> Self:
        """A checked copy with other values for some dotted keys."""
        try:
            return self.model_validate(unflatten({**self.flat(), **changes}))
        except ValidationError as error:
            raise InputError(f"{error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None

    def flat(self) -> dict[str, Any]:
        """Every value by its dotted key."""
        return flatten(self.model_dump(mode="json"))

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if not self.data.target and self.selection.rule == "target-dev":
            raise ValueError("selection.rule is target-dev, so data.target must name an accent")
        if not self.data.target and self.objectives.adversarial.weight > 0 and len(self.data.source) < 2:
            raise ValueError("objectives.adversarial needs two accents, so data.target must name one")
        shared = {a.casefold() for a in self.data.source} & {a.casefold() for a in self.data.target}
        if shared and self.adapts and self.task == "speech" and not self.data.untranscribed_speakers:
            raise ValueError(
                "data.source and data.target share an accent, whose transcripts would then be trained on. "
                "Name it in only one of them, or set data.untranscribed_speakers"
            )
        return self

    @model_validator(mode="after")
    def _fits_the_task(self) -> Self:
        labels_some = self.examples.label_fraction < 1 or self.compare.label_fractions
        if self.task == "speech" and (labels_some or self.classifier.network != "mlp"):
            raise ValueError("label fractions, Ladder and mSDA are for images and texts, but task is speech")
        objectives = self.objectives
        needs_classes = objectives.self_training.weight or objectives.adversarial.conditional or self.examples.tasks
        if self.examples.labels == "numbers" and (needs_classes or self.classifier.network != "mlp"):
            raise ValueError(
                "examples.labels is numbers, but Ladder, mSDA, self-training, a conditional discriminator and "
                "examples.tasks all need classes"
            )
        return self

    @model_validator(mode="after")
    def _pooling_fits(self) -> Self:
        pooling = self.pooling
        if self.task in ("tags", "parses") and not self.pools:
            raise ValueError(f"task is {self.task}, so pooling.method must be one of {', '.join(POOLING_METHODS)}")
        if self.task == "speech" and (pooling.covariance or pooling.feature_variances):
            raise ValueError("pooling.covariance and pooling.feature_variances are for linear models, not for speech")
        if self.task != "speech" and (pooling.minutes or pooling.speakers or self.compare.minutes):
            raise ValueError(f"minutes and speakers are for speech, but task is {self.task}")
        if self.task != "speech" and self.pools and (self.adapts or self.examples.labels == "numbers"):
            raise ValueError("pooling.method makes a linear model, which has no objectives and predicts no numbers")
        if self.pools and self.compare.search != "none":
            raise ValueError("compare.search looks for lambda and mu, which a recipe with pooling.method has not")
        return self


def unflatten(flat: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, leaf = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[leaf] = value
    return tree


def flatten(tree: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
