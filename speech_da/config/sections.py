"""Every section of a recipe. docs/recipe-keys.md is generated from the keys, defaults and docstrings here."""

from contextlib import suppress
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from speech_da.config.fields import (
    Accents,
    AnyCase,
    Count,
    Fraction,
    Layer,
    Methods,
    Numbers,
    PoolingMethod,
    Positive,
    Precision,
    Section,
    Share,
    Size,
    SomeNumbers,
    Weight,
)


class Data(Section):
    """Domains and batches."""

    source: Annotated[Accents, Field(min_length=1)] = ("US",)
    target: Accents = ("CN",)
    """The domains with labels, and those without. In `train`, `all` leaves out the other key's."""
    batch_size: Count = 16
    target_batch_size: Count | None = None
    """Labelled and unlabelled rows in a batch, over all devices; in `adapt`, at most. Null makes them equal."""
    max_seconds: Positive = 40.0
    """Longer clips are named and left out of training."""
    workers: Annotated[int, Field(ge=0)] = 0
    """Loader processes for each device."""
    cache_megabytes: Annotated[int, Field(ge=0)] = 512
    """The decoded audio that each loader keeps in memory."""
    disk_cache: Annotated[str, Field(min_length=1)] | None = None
    """A folder for decoded clips, 230 MB an hour. Runs may share it."""
    match_lengths: bool = False
    """Batch clips of one length and speed, which [saves padding](performance.md#padding)."""
    score_split: Annotated[Literal["test", "dev"], AnyCase] = "test"
    """`test`, or `dev` while you tune."""
    untranscribed_speakers: Fraction = 0.0
    """Of an accent that is both source and target, the share of training speakers who become the target."""

    @model_validator(mode="after")
    def _no_repeats(self) -> Self:
        for accents in (self.source, self.target):
            if len({accent.casefold() for accent in accents}) < len(accents):
                raise ValueError(f"{', '.join(accents)} names an accent twice")
        return self


class Model(Section):
    """The speech model that `train` builds: a log spectrogram, one convolution, and bidirectional LSTM layers."""

    conv_channels: Size = 128
    conv_width: Annotated[int, Field(ge=1, le=101)] = 11
    """The convolution's outputs, and its width in frames."""
    stride: Annotated[int, Field(ge=1, le=8)] = 3
    """A frame lasts 10 ms times this."""
    hidden_size: Size = 96
    layers: Annotated[int, Field(ge=1, le=16)] = 3
    """LSTM units in each direction, and layers."""
    residual: bool = True
    """Add a layer's input to its output."""
    dropout: Fraction = 0.1
    """Between layers."""


class Examples(Section):
    """How images, texts and sentences become vectors and labels."""

    labels: Annotated[Literal["classes", "numbers"], AnyCase] = "classes"
    """`classes`, or `numbers` for regression."""
    label_fraction: Share = 1.0
    """The share of the source's training rows that is used. Dev stays whole."""
    image_size: Annotated[int, Field(ge=1, le=128)] = 16
    """Images become grey squares of this side."""
    light_on_dark: bool = False
    """Full contrast on a black ground, for digits and letters."""
    vocabulary: Annotated[int, Field(ge=1, le=100_000)] = 5000
    """How many of the commonest words and word pairs are counted."""
    weighting: Annotated[Literal["tf-idf", "counts"], AnyCase] = "tf-idf"
    """`counts`, or `tf-idf`: log(1 + count) times the inverse document frequency, scaled to a length of 10."""
    tasks: Accents = ()
    """Classes that each become a yes-or-no domain, against the unlisted classes."""
    tasks_from: str = "mnist"
    """The domain that those classes are taken from."""
    min_count: Count = 2
    """A tagger or parser drops features that are rarer than this."""
    max_words: Annotated[int, Field(ge=1, le=300)] = 40
    """A parser does not train on longer sentences."""


class Classifier(Section):
    """The network for [images and texts](images-and-texts.md)."""

    network: Annotated[Literal["mlp", "ladder", "msda"], AnyCase] = "mlp"
    """`mlp`, `ladder` or `msda`. The objectives apply to `mlp`, and self-training to `msda` too."""
    hidden_sizes: Annotated[SomeNumbers[Size], Field(max_length=16)] = (500,)
    """The ReLU layers of `mlp` and `ladder`."""
    dropout: Fraction = 0.0
    input_dropout: Fraction = 0.0
    """On `mlp`'s hidden layers, and on its or `ladder`'s input."""
    ladder_noise: Weight = 0.3
    """The standard deviation of Ladder's noise."""
    ladder_costs: SomeNumbers[Weight] = (1.0, 0.1)
    """Each level's denoising weight, from the input up; the last repeats."""
    msda_layers: Annotated[int, Field(ge=1, le=8)] = 1
    msda_noise: Fraction = 0.5
    """mSDA's layers, and the chance that it corrupts a value."""
    svm_costs: SomeNumbers[Positive] = (0.01, 0.1, 1.0)
    """The SVM's values of C to choose from."""
    ridge_penalty: Positive = 2.0
    """Of self-trained mSDA's classifier, over the rows' mean squared norm."""
    ridge_rounds: Count = 10
    """How many times it relabels the target."""


class Augment(Section):
    """What is done to speech in training."""

    speeds: SomeNumbers[Annotated[float, Field(ge=0.5, le=2)]] = (0.9, 1.0, 1.1)
    """Each clip is played at one of these speeds."""
    telephone: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share of clips that go through a telephone line: 300 Hz to 4 kHz, in mu-law."""
    joined: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share of clips that another follows, as in a [recording](training.md#long-recordings)."""
    frequency_masks: Annotated[int, Field(ge=0, le=100)] = 2
    frequency_mask_bins: Annotated[int, Field(ge=0, le=161)] = 20
    """SpecAugment's bands, of wav2vec2's features too, and their greatest width."""
    time_masks: Annotated[int, Field(ge=0, le=100)] = 2
    time_mask_fraction: Fraction = 0.08
    """Its pauses, and the greatest share of a clip for each."""


class Reconstruction(Section):
    weight: Weight = 0.0
    """Lambda, for rebuilding the input or a pretrained model's features."""
    kernel: Annotated[Literal["gaussian", "laplacian"], AnyCase] = "gaussian"
    """`gaussian` (squared error) or `laplacian` (absolute error)."""
    layer: Layer = None
    """Where it attaches: 0 is the lowest layer, and null the top."""


class Adversarial(Section):
    weight: Weight = 0.0
    """Mu."""
    layer: Layer = None
    """Likewise."""
    hidden_size: Annotated[int, Field(ge=0, le=8192)] = 256
    """The discriminator's hidden units; 0 gives the paper's linear one."""
    ramp: bool = True
    """Raise the reversed gradient from 0 to mu over training."""
    conditional: bool = False
    """Align accents symbol by symbol, by the CTC posteriors."""
    skip_blanks: bool = False
    """Count a frame by its probability of not being blank."""


class SelfTraining(Section):
    weight: Weight = 0.0
    """Of the task's loss on a teacher's labels for the unlabelled rows."""
    half_life_steps: Count = 1000
    """Of `train`'s teacher, a moving average of the student."""
    language_model: Annotated[Literal["auto", "english", "none"], AnyCase] = "auto"
    """`english`, `none` (greedy), or `auto`, which in `adapt` takes `--lm`, or English if the model writes it."""
    blank_penalty: Weight = 0.0
    """Nats for each blank frame, on top of the decoder's own. Raise it if transcripts shrink."""
    min_confidence: Fraction = 0.0
    """Drop a label if its probability is lower; for speech, the mean on its non-blank frames."""
    max_disagreement: Weight = 1.0
    """Drop a label if its CER against the greedy one is higher."""


class Objectives(Section):
    """The terms of [the loss](recipes.md#the-loss). One whose weight is 0 is off."""

    reduction: Annotated[Literal["mean", "sum"], AnyCase] = "mean"
    """`mean` or `sum`."""
    start: Fraction = 0.0
    """The share of the steps before the objectives join."""
    pretrain: Fraction = 0.0
    """The share taken first on reconstruction or Ladder's cost alone."""
    reconstruction: Reconstruction = Reconstruction()
    adversarial: Adversarial = Adversarial()
    self_training: SelfTraining = SelfTraining()


class Adapt(Section):
    """For `adapt` only."""

    weights: Annotated[Literal["all", "top", "adapters"], AnyCase] = "all"
    """[What learns](models.md#which-weights-learn): `all`, the `top` layers, or `adapters`."""
    top_layers: Count = 6
    """How many layers `top` trains."""
    adapter_rank: Annotated[int, Field(ge=1, le=1024)] = 16
    """The size of adapters, pooled ones too."""
    front_end: bool = False
    """Train a pretrained model's convolutions too, which is slower."""
    minutes: Positive = 60.0
    """The audio that a run trains on, which sets its steps. Transcripts raise it, up to 120."""
    max_passes: Positive = 4.0
    """With less audio, training ends after this many passes over it."""
    blend: Share = 1.0
    """The share of its change that the kept model [retains](adapting.md#the-verdict)."""
    batch_seconds: Positive = 10.0
    """Target audio in a batch, over all devices."""
    labelled_ratio: Positive = 1.0
    """Seconds of `--labelled` audio for each second of that."""
    source_ratio: Positive = 0.15
    """The same for `--source`."""
    piece_seconds: Annotated[float, Field(ge=1, le=60)] = 15.0
    """Longer recordings are cut at pauses into pieces of at most this length."""
    held_out_minutes: Positive = 5.0
    """The audio on which checkpoints are compared."""
    validations: Count = 4
    """How many checkpoints are compared, unless `rounds` or `trainer.validate_every_steps` is set."""
    vad: bool = True
    """Leave out target audio that is not speech."""
    match_bandwidth: bool = True
    """If your audio has a telephone's bandwidth, cut the source down to it."""
    by_speaker: bool = True
    """Hold out whole speakers or recordings, and take audio from each of the others in turn."""
    max_forgetting: Weight = 0.02
    """A checkpoint is rejected if its WER on held-out `--source` speech rises by more than this; 0.02 is two points."""
    rounds: Annotated[int, Field(ge=1, le=100)] | None = None
    """Self-train in at most this many [rounds](adapting.md#rounds); null for `validations`. `--rounds` sets it."""
    admit_first: Share = 0.75
    """The share of its clips that the first round learns from, taking those with the least doubt."""
    admit_last: Share = 0.9
    """The same for the last round."""


class Pooling(Section):
    """[Partial pooling](pooling.md). It trains on every domain of `data.source`, and scores `data.target`."""

    method: Annotated[Literal["none", PoolingMethod], AnyCase] = "none"
    """`separate`, `pooled`, `augmented`, `hierarchical`, or `none` for a run without pooling."""
    structure: Annotated[Literal["nested", "crossed"], AnyCase] = "nested"
    """`nested` or `crossed` [levels](pooling.md#levels)."""
    prior: Annotated[Literal["gaussian", "laplace"], AnyCase] = "gaussian"
    """`gaussian`, or `laplace`, under which most of a domain's weights equal its parent's."""
    variances: SomeNumbers[Annotated[float, Field(ge=1e-12, le=1e6)]] = (1.0,)
    """From the shared level down; the last repeats. Other methods keep their sum."""
    learn_variances: bool = True
    """[Learn them](pooling.md#variances) from there, on dev."""
    covariance: bool = False
    """Learn the domains' correlations too."""
    feature_variances: Accents = ()
    """Factors on features' variances below the shared level: `[great=0, plot=4]`, or a tagger's `word=jordan=4`."""
    rounds: Annotated[int, Field(ge=1, le=100)] = 8
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 20
    """A linear model's rounds, and the L-BFGS iterations in each."""
    path: Numbers[Annotated[float, Field(gt=0, lt=1)]] = (0.2, 0.8)
    """The shared level's parts of the variance that `compare` also trains at."""
    start: Annotated[str, Field(min_length=1)] = "accent/no-adapt"
    """For speech, the model that gets adapters, or a recipe that trains one."""
    minutes: Positive | None = None
    """The transcribed minutes of each accent that are used; null for all."""
    speakers: bool = False
    """Add a level for the speakers within each accent."""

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
    """`adamw`, `sgd` with momentum 0.9, or `adadelta` with rho 0.95."""
    learning_rate: Positive = 4e-3
    """The rate at its peak."""
    objective_rate_factor: Positive = 1.0
    """A factor on it for the decoder and the discriminator."""
    weight_decay: Weight = 0.05
    """On every weight."""
    warmup: Fraction = 0.1
    schedule: Annotated[Literal["cosine", "constant"], AnyCase] = "cosine"
    """The share of the steps in which the rate rises; then `cosine` or `constant`."""


class Trainer(Section):
    max_steps: Annotated[int, Field(ge=1, le=10**8)] = 1500
    accumulate: Annotated[int, Field(ge=1, le=1024)] = 1
    """Updates, and the batches in each."""
    clip_norm: Weight = 1.0
    """The gradient's greatest norm; 0 turns clipping off."""
    precision: Precision = "auto"
    """`32`, `bf16-mixed`, `16-mixed`, or `auto`: mixed on GPUs and on processors with AVX512-BF16, else 32."""
    accelerator: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"
    """`auto`, `cpu` or `cuda`."""
    validate_every_steps: Count = 250
    """How often dev is scored."""
    checkpoint_every_steps: Count = 250
    """How often `last.ckpt` is written, besides every three minutes."""


class Selection(Section):
    rule: Annotated[Literal["source-dev", "target-dev", "label-free", "last"], AnyCase] = "source-dev"
    """[Which checkpoint is kept](training.md#which-checkpoint-is-kept)."""
    metric: Annotated[Literal["ctc_loss", "wer", "cer"], AnyCase] = "ctc_loss"
    """`ctc_loss`, `wer` or `cer`. Images and texts use accuracy or RMSE."""
    patience: Count | None = None
    """Stop after this many validations without a better score."""
    prefer_latest: bool = False
    """In `adapt` without `--dev`, keep the latest checkpoint [that passes](adapting.md#the-verdict), not the best."""

    @model_validator(mode="after")
    def _patience_needs_a_score(self) -> Self:
        if self.rule == "last" and self.patience is not None:
            raise ValueError("rule `last` has no score to stop on, so set patience to null")
        return self


class Logging(Section):
    every_steps: Count = 10
    """How often figures are logged."""
    wandb_project: str = "speech-da"
    """Where `--wandb` logs."""
    sample_transcripts: Annotated[int, Field(ge=0)] = 0
    """How many dev transcripts W&B gets."""


class Compare(Section):
    """For [`compare`](comparing.md) only."""

    methods: Methods = ("no-adapt", "dann", "dauto")
    """Of `no-adapt`, `dann`, `dauto`, `self-training`, `dauto+self-training`, `msda`, `msda+self-training` and
    `ladder`; the last three are not for speech. A pooling recipe takes its four methods, and for speech `no-adapt`."""
    seeds: Annotated[int, Field(ge=1, le=100)] = 1
    """How many seeds, counting up from `seed`."""
    label_fractions: Numbers[Share] = ()
    minutes: Numbers[Positive] = ()
    """Repeat at each `examples.label_fraction`, or `pooling.minutes`."""
    search: Annotated[Literal["none", "grid", "optuna"], AnyCase] = "none"
    """`none` (the recipe's lambda and mu), `grid` or `optuna`."""
    lambdas: SomeNumbers[Positive] = (0.01, 0.1, 1.0)
    mus: SomeNumbers[Positive] = (0.01, 0.1, 1.0)
    """The grid. Optuna searches between its ends, on a log scale."""
    trials: Annotated[int, Field(ge=1, le=1000)] = 20
    """Optuna's trials for each selection rule."""
