"""Every recipe key, with its default and range. docs/recipes.md explains them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from speech_da.errors import InputError


def _as_tuple(value: Any) -> Any:
    """Take `a` for `[a]` wherever a list is expected."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _as_names(value: Any) -> Any:
    names = value.split(",") if isinstance(value, str) else _as_tuple(value)
    return tuple(str(name).strip() if type(name) in (str, int) else name for name in names)  # a domain may be a digit


def _as_methods(value: Any) -> Any:
    """Takes `DAuto`, `no_adapt` and `self-training+dauto` too."""
    return tuple(
        "+".join(sorted(part.strip() for part in name.lower().replace("_", "-").split("+")))
        if isinstance(name, str)
        else name
        for name in _as_names(value)
    )


def _as_counts(value: Any) -> Any:
    return tuple(map(int, value.split(","))) if isinstance(value, str) else _as_tuple(value)


def _as_numbers(value: Any) -> Any:
    return tuple(map(float, value.split(","))) if isinstance(value, str) else _as_tuple(value)


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _precision(value: Any) -> Any:
    return "32" if value in (32, "32-true") else _lower(value)


AnyCase = BeforeValidator(_lower)
Accents = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_as_names)]
Count = Annotated[int, Field(ge=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Layer = Annotated[int, Field(ge=0)] | None
Share = Annotated[float, Field(gt=0, le=1)]
Weights = Annotated[tuple[Weight, ...], BeforeValidator(_as_numbers)]
Positives = Annotated[tuple[Positive, ...], BeforeValidator(_as_numbers)]
PoolingMethod = Literal["separate", "pooled", "augmented", "hierarchical"]
Method = Literal["no-adapt", "msda", "ladder", "dann", "dauto", "self-training", "dauto+self-training", PoolingMethod]
POOLING_METHODS: tuple[str, ...] = get_args(PoolingMethod)


class Section(BaseModel):
    # Strict, so that `true` is not 1 and "3" is not 3.
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Data(Section):
    source: Annotated[Accents, Field(min_length=1)] = ("US",)
    target: Accents = ("CN",)
    batch_size: Count = 16
    target_batch_size: Count | None = None
    max_seconds: Positive = 40.0
    workers: Annotated[int, Field(ge=0)] = 0
    cache_megabytes: Annotated[int, Field(ge=0)] = 512
    disk_cache: Annotated[str, Field(min_length=1)] | None = None
    match_lengths: bool = False
    score_split: Annotated[Literal["test", "dev"], AnyCase] = "test"
    untranscribed_speakers: Fraction = 0.0

    @model_validator(mode="after")
    def _no_repeats(self) -> Self:
        for accents in (self.source, self.target):
            if len({accent.casefold() for accent in accents}) < len(accents):
                raise ValueError(f"{', '.join(accents)} names an accent twice")
        return self


class Model(Section):
    conv_channels: Annotated[int, Field(ge=1, le=8192)] = 128
    conv_width: Annotated[int, Field(ge=1, le=101)] = 11
    stride: Annotated[int, Field(ge=1, le=8)] = 3
    hidden_size: Annotated[int, Field(ge=1, le=8192)] = 96
    layers: Annotated[int, Field(ge=1, le=16)] = 3
    residual: bool = True
    dropout: Fraction = 0.1


class Examples(Section):
    """How images, texts and sentences become vectors and labels."""

    labels: Annotated[Literal["classes", "numbers"], AnyCase] = "classes"
    label_fraction: Share = 1.0
    image_size: Annotated[int, Field(ge=1, le=128)] = 16
    vocabulary: Annotated[int, Field(ge=1, le=100_000)] = 5000
    weighting: Annotated[Literal["tf-idf", "counts"], AnyCase] = "tf-idf"
    tasks: Accents = ()
    tasks_from: str = "mnist"
    min_count: Count = 2
    max_words: Annotated[int, Field(ge=1, le=300)] = 40


class Classifier(Section):
    network: Annotated[Literal["mlp", "ladder", "msda"], AnyCase] = "mlp"
    hidden_sizes: Annotated[
        tuple[Annotated[int, Field(ge=1, le=8192)], ...],
        BeforeValidator(_as_counts),
        Field(min_length=1, max_length=16),
    ] = (500,)
    dropout: Fraction = 0.0
    input_dropout: Fraction = 0.0
    ladder_noise: Weight = 0.3
    ladder_costs: Annotated[Weights, Field(min_length=1)] = (1.0, 0.1)
    msda_layers: Annotated[int, Field(ge=1, le=8)] = 1
    msda_noise: Fraction = 0.5
    svm_costs: Annotated[Positives, Field(min_length=1)] = (0.01, 0.1, 1.0)


class Augment(Section):
    speeds: Annotated[
        tuple[Annotated[float, Field(ge=0.5, le=2)], ...], BeforeValidator(_as_numbers), Field(min_length=1)
    ] = (0.9, 1.0, 1.1)
    telephone: Annotated[float, Field(ge=0, le=1)] = 0.0
    frequency_masks: Annotated[int, Field(ge=0, le=100)] = 2
    frequency_mask_bins: Annotated[int, Field(ge=0, le=161)] = 20
    time_masks: Annotated[int, Field(ge=0, le=100)] = 2
    time_mask_fraction: Fraction = 0.08


class Reconstruction(Section):
    weight: Weight = 0.0
    kernel: Annotated[Literal["gaussian", "laplacian"], AnyCase] = "gaussian"
    layer: Layer = None


class Adversarial(Section):
    weight: Weight = 0.0
    layer: Layer = None
    hidden_size: Annotated[int, Field(ge=0, le=8192)] = 256
    ramp: bool = True
    conditional: bool = False
    skip_blanks: bool = False


class SelfTraining(Section):
    weight: Weight = 0.0
    half_life_steps: Count = 1000
    language_model: Annotated[Literal["auto", "english", "none"], AnyCase] = "auto"
    blank_penalty: Weight = 0.0
    min_confidence: Fraction = 0.0
    max_disagreement: Weight = 1.0


class Objectives(Section):
    reduction: Annotated[Literal["mean", "sum"], AnyCase] = "mean"
    start: Fraction = 0.0
    pretrain: Fraction = 0.0
    reconstruction: Reconstruction = Reconstruction()
    adversarial: Adversarial = Adversarial()
    self_training: SelfTraining = SelfTraining()


class Adapt(Section):
    weights: Annotated[Literal["all", "top", "adapters"], AnyCase] = "all"
    top_layers: Count = 6
    adapter_rank: Annotated[int, Field(ge=1, le=1024)] = 16
    front_end: bool = False
    minutes: Positive = 60.0
    max_passes: Positive = 4.0
    blend: Share = 1.0
    batch_seconds: Positive = 10.0
    labelled_ratio: Positive = 1.0
    source_ratio: Positive = 0.15
    piece_seconds: Annotated[float, Field(ge=1, le=60)] = 15.0
    held_out_minutes: Positive = 5.0
    vad: bool = True
    match_bandwidth: bool = True


class Pooling(Section):
    method: Annotated[Literal["none", PoolingMethod], AnyCase] = "none"
    structure: Annotated[Literal["nested", "crossed"], AnyCase] = "nested"
    prior: Annotated[Literal["gaussian", "laplace"], AnyCase] = "gaussian"
    variances: Annotated[
        tuple[Annotated[float, Field(ge=1e-12, le=1e6)], ...], BeforeValidator(_as_numbers), Field(min_length=1)
    ] = (1.0,)
    learn_variances: bool = True
    covariance: bool = False
    feature_variances: Accents = ()
    rounds: Annotated[int, Field(ge=1, le=100)] = 8
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 20
    path: Annotated[tuple[Annotated[float, Field(gt=0, lt=1)], ...], BeforeValidator(_as_numbers)] = (0.2, 0.8)
    start: Annotated[str, Field(min_length=1)] = "accent/no-adapt"
    minutes: Positive | None = None
    speakers: bool = False

    @property
    def variance_of_feature(self) -> dict[str, float]:
        return {
            name.strip(): float(value) for name, _, value in (item.rpartition("=") for item in self.feature_variances)
        }

    @model_validator(mode="after")
    def _features_have_variances(self) -> Self:
        with suppress(ValueError):
            if all(name and 0 <= variance < 1e6 for name, variance in self.variance_of_feature.items()):
                return self
        raise ValueError("each of feature_variances should be FEATURE=VARIANCE, such as great=0.1")


class Optimizer(Section):
    name: Annotated[Literal["adamw", "sgd", "adadelta"], AnyCase] = "adamw"
    learning_rate: Positive = 4e-3
    objective_rate_factor: Positive = 1.0
    weight_decay: Weight = 0.05
    warmup: Fraction = 0.1
    schedule: Annotated[Literal["cosine", "constant"], AnyCase] = "cosine"


class Trainer(Section):
    max_steps: Annotated[int, Field(ge=1, le=10**8)] = 1500
    accumulate: Annotated[int, Field(ge=1, le=1024)] = 1
    clip_norm: Weight = 1.0
    precision: Annotated[Literal["auto", "32", "bf16-mixed", "16-mixed"], BeforeValidator(_precision)] = "auto"
    accelerator: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"
    validate_every_steps: Count = 250
    checkpoint_every_steps: Count = 250


class Selection(Section):
    rule: Annotated[Literal["source-dev", "target-dev", "label-free", "last"], AnyCase] = "source-dev"
    metric: Annotated[Literal["ctc_loss", "wer", "cer"], AnyCase] = "ctc_loss"
    patience: Count | None = None
    prefer_latest: bool = False

    @model_validator(mode="after")
    def _patience_needs_a_score(self) -> Self:
        if self.rule == "last" and self.patience is not None:
            raise ValueError("rule `last` has no score to stop on, so set patience to null")
        return self


class Logging(Section):
    every_steps: Count = 10
    wandb_project: str = "speech-da"
    sample_transcripts: Annotated[int, Field(ge=0)] = 0


class Compare(Section):
    methods: Annotated[tuple[Method, ...], BeforeValidator(_as_methods), Field(min_length=1)] = (
        "no-adapt",
        "dann",
        "dauto",
    )
    seeds: Annotated[int, Field(ge=1, le=100)] = 1
    label_fractions: Annotated[tuple[Share, ...], BeforeValidator(_as_numbers)] = ()
    minutes: Positives = ()
    search: Annotated[Literal["none", "grid", "optuna"], AnyCase] = "none"
    lambdas: Annotated[Positives, Field(min_length=1)] = (0.01, 0.1, 1.0)
    mus: Annotated[Positives, Field(min_length=1)] = (0.01, 0.1, 1.0)
    trials: Annotated[int, Field(ge=1, le=1000)] = 20


class Recipe(Section):
    description: str = ""
    task: Annotated[Literal["speech", "images", "texts", "tags", "parses"], AnyCase] = "speech"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    data: Data = Data()
    model: Model = Model()
    examples: Examples = Examples()
    classifier: Classifier = Classifier()
    augment: Augment = Augment()
    objectives: Objectives = Objectives()
    adapt: Adapt = Adapt()
    pooling: Pooling = Pooling()
    optimizer: Optimizer = Optimizer()
    trainer: Trainer = Trainer()
    selection: Selection = Selection()
    logging: Logging = Logging()
    compare: Compare = Compare()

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
