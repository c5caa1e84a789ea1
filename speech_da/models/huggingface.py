"""Opens and writes Hugging Face models. The only file that imports transformers, which is slow to import."""

import copy
import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.initialization import no_init_weights

from speech_da.audio.clips import SAMPLE_RATE, Samples
from speech_da.checkpoint import ModelName, is_on_hub, split_name
from speech_da.errors import InputError, nearest
from speech_da.models.downloads import DownloadBar
from speech_da.models.families import families
from speech_da.models.hub_errors import raise_hub_problem
from speech_da.models.pretrained import PretrainedEncoder
from speech_da.models.vocabularies import tokenizer_files, vocabulary_of
from speech_da.precision import widen
from speech_da.text import Vocabulary

log = logging.getLogger(__name__)

# Or transformers sends the name of a model with only `.bin` weights to a conversion service. No argument stops that.
os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"

Settings = dict[str, Any]  # plain types that build an encoder and its preprocessing again, without the hub


def pinned(name: str) -> ModelName:
    """A hub's model with the commit that this process takes all its files from. Any other name is left as it is."""
    named = split_name(name)
    if is_on_hub(name):
        with _opening(name):
            return named._replace(revision=_commit(named.place, named.revision))
    if named.revision:
        raise InputError(
            f"{name}: {named.place} is on this machine, and has no revisions. Leave @{named.revision} out."
        )
    return named


@cache  # a branch may move while a run loads its model again and again
def _commit(place: str, revision: str | None) -> str:
    """The hub's cache keeps a file in a folder named after its commit, so this works offline too."""
    return Path(str(transformers.utils.cached_file(place, "config.json", revision=revision))).parent.name


def _load(kind: Any, name: str, **options: Any) -> Any:
    place, revision, _ = pinned(name)
    return kind.from_pretrained(place, revision=revision, trust_remote_code=False, **options)


def _load_weights(kind: Any, name: str, **options: Any) -> Any:
    return _load(kind, name, tqdm_class=DownloadBar, **options)


def model_kind(name: str) -> str:
    with _opening(name):
        return _load(transformers.AutoConfig, name).model_type


def load_ctc(name: str, as_stored: bool = False) -> tuple[PretrainedEncoder, dict[str, Tensor], Vocabulary, Settings]:
    """The network under the output layer, that layer's weights, its symbols, and settings for `empty_encoder`."""
    if (kind := model_kind(name)) not in families():
        whisper = "Whisper can be given to `transcribe` and `evaluate`, and to `adapt` as --teacher."
        raise InputError(
            f"{name}: is a {kind} model, not a CTC model of a known kind. Name one of kind "
            f"{', '.join(sorted(families()))}, such as ibm-granite/granite-speech-5.0-470m-turboctc. {whisper}"
        )
    family = families()[kind]
    with _opening(name), torch.random.fork_rng(devices=[]):
        dtype = "auto" if as_stored and family.keeps_no_state else torch.float32  # stored positions would be rounded
        model, report = _load_weights(transformers.AutoModelForCTC, name, dtype=dtype, output_loading_info=True)
        # The mask embedding serves transformers' own augmentation, and some checkpoints lack it.
        if missing := sorted(key for key in report["missing_keys"] if not key.endswith("masked_spec_embed")):
            raise InputError(f"{name}: has no weights for {missing[0]}. Name a model that was fine-tuned with CTC.")
        extractor = _load(transformers.AutoFeatureExtractor, name)
        # Decoding phonemes needs no phonemizer.
        tokenizer = _load(transformers.AutoTokenizer, name, do_phonemize=False)
        _choose_language(name, model, tokenizer)
    if extractor.sampling_rate != SAMPLE_RATE:
        raise InputError(f"{name}: takes audio at {extractor.sampling_rate} Hz. Name a model for {SAMPLE_RATE} Hz.")
    try:
        encoder = family(_backbone_of(model), extractor)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    output = getattr(model, family.output_layer)
    weights = {"weight": output.weight.detach().flatten(1), "bias": output.bias.detach()}  # some are convolutions
    vocabulary = vocabulary_of(tokenizer, len(output.bias), _blank(name, model, encoder, weights, tokenizer))
    settings = {
        "config": json.loads(model.config.to_json_string(use_diff=False)),
        "extractor": json.loads(extractor.to_json_string()),
        "revision": pinned(name).revision,
    }
    settings["config"].pop("_name_or_path", None)
    settings["config"].get("encoder_config", {}).pop("_name_or_path", None)
    if vocabulary.tokenizer:
        settings["tokenizer"] = {"tokenizer_class": type(tokenizer).__name__, **tokenizer.special_tokens_map}
    return encoder, weights, vocabulary, settings


def empty_encoder(settings: Mapping[str, Any]) -> PretrainedEncoder:
    """The same network, whose weights take no memory until stored ones are assigned."""
    model = _empty_model(settings["config"])
    return families()[model.config.model_type](_backbone_of(model), _extractor(settings))


def save_ctc(
    folder: Path, settings: Mapping[str, Any], weights: Mapping[str, Tensor], output: nn.Linear, vocabulary: Vocabulary
) -> None:
    """The reverse of `load_ctc`, from the backbone's `weights`. It needs no hub."""
    with quietly():
        model = _empty_model({**settings["config"], "pad_token_id": vocabulary.blank})
        backbone = model.encoder if hasattr(model, "ctc_head") else model.base_model
        if hasattr(backbone, "masked_spec_embed"):  # drawn as transformers does for a new model
            drawn = torch.rand(model.config.hidden_size, generator=torch.Generator().manual_seed(0))
            weights = {**weights, "masked_spec_embed": drawn}
        backbone.load_state_dict(weights, assign=True)
        layer = getattr(model, families()[model.config.model_type].output_layer)
        layer.load_state_dict({"weight": output.weight.view_as(layer.weight), "bias": output.bias}, assign=True)
        model.tie_weights()
        model.save_pretrained(folder)
        for path in folder.glob("*.safetensors"):  # they are written for their owner alone, which a server is not
            path.chmod((folder / "config.json").stat().st_mode)
        for name, text in tokenizer_files(vocabulary, settings.get("tokenizer", {})).items():
            (folder / name).write_text(text, encoding="utf-8")
        _extractor(settings).save_pretrained(folder)


def stock_pipeline(folder: Path, output_frames: Callable[[int], int]) -> Callable[[Samples], tuple[Tensor, str]]:
    """From a clip to its log probabilities `[T, symbols]` and text, by transformers' own pipeline and tokenizer."""
    with quietly():
        pipeline: Any = transformers.pipeline("automatic-speech-recognition", str(folder), device="cpu")
    logits: list[Tensor] = []
    output = getattr(pipeline.model, families()[pipeline.model.config.model_type].output_layer)
    output.register_forward_hook(lambda layer, inputs, output: logits.append(output[0]))

    def run(samples: Samples) -> tuple[Tensor, str]:
        with quietly():
            pipeline(samples)
        scores, has_pieces = logits.pop(), hasattr(pipeline.tokenizer, "backend_tokenizer")
        if len(scores) == output_frames(len(samples)) + 1:  # some preprocessors add a frame, and mask it
            scores = scores[:-1]
        text = pipeline.tokenizer.decode(scores.argmax(dim=1), skip_special_tokens=has_pieces)
        return scores.log_softmax(dim=1), " ".join(text.split())

    return run


def load_whisper(name: str) -> tuple[Any, Any]:
    """The model and its processor."""
    with _opening(name):
        model = _load_weights(transformers.WhisperForConditionalGeneration, name, dtype=torch.float32)
        return model, _load(transformers.WhisperProcessor, name)


@contextmanager
def quietly() -> Iterator[None]:
    """Hide transformers' advice and loading bars, which a user of our commands cannot act on."""
    notes = transformers.utils.logging
    verbosity, bars = notes.get_verbosity(), notes.is_progress_bar_enabled()
    notes.set_verbosity_error()
    notes.disable_progress_bar()
    try:
        yield
    finally:
        notes.set_verbosity(verbosity)
        if bars:
            notes.enable_progress_bar()


@contextmanager
def _opening(name: str) -> Iterator[None]:
    try:
        with quietly():
            yield
    except InputError:
        raise
    except Exception as error:  # transformers, the hub and safetensors share no error class
        raise_hub_problem(name, error)
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"{name}: is no run folder or checkpoint, and cannot be opened as a Hugging Face model ({cause}). "
            "Check the path or name. A model's folder needs its weights, tokenizer and preprocessor."
        ) from None


def _backbone_of(model: Any) -> nn.Module:
    backbone = model.encoder if hasattr(model, "ctc_head") else model.base_model
    if hasattr(backbone, "masked_spec_embed"):
        del backbone.masked_spec_embed
    return backbone


def _empty_model(config: Mapping[str, Any]) -> Any:
    """Not on the meta device, since the buffers that no checkpoint holds are computed as a model is built."""
    with quietly(), no_init_weights():
        return transformers.AutoModelForCTC.from_config(
            transformers.AutoConfig.for_model(**copy.deepcopy(config)), dtype=torch.float32
        )


def _extractor(settings: Mapping[str, Any]) -> Any:
    if stored := settings.get("extractor"):
        return getattr(transformers, stored["feature_extractor_type"]).from_dict(dict(stored))
    # Format 1. A front end that normalises over time was trained on padded clips without a mask.
    masked = settings["config"]["feat_extract_norm"] == "layer"
    return transformers.Wav2Vec2FeatureExtractor(do_normalize=settings["normalise"], return_attention_mask=masked)


def _choose_language(name: str, model: Any, tokenizer: Any) -> None:
    """MMS has a vocabulary and a file of weights for each language, and its main weights hold just one."""
    _, revision, asked = pinned(name)
    own = getattr(tokenizer, "target_lang", None)
    if not (own and getattr(model.config, "adapter_attn_dim", None)):
        if asked:
            raise InputError(f"{name}: this model has no choice of languages. Leave :{asked} out.")
        return
    if (language := asked or own) not in tokenizer.vocab:
        raise InputError(f"{name}: has no language {language}. Did you mean {nearest(language, tokenizer.vocab)}?")
    tokenizer.set_target_lang(language)
    try:
        model.load_adapter(language, use_safetensors=True, revision=revision)
    except OSError as error:
        if len(tokenizer.vocab) > 1:  # or the main weights can only be that language's
            raise_hub_problem(name, error)
            raise InputError(
                f"{name}: has no weights for the language {language}. Add adapter.{language}.safetensors to it."
            ) from None


@torch.no_grad()
def _blank(name: str, model: Any, encoder: PretrainedEncoder, output: Mapping[str, Tensor], tokenizer: Any) -> int:
    """fairseq's blank is <s>, and some conversions still name <pad>. Silence shows which the model writes."""
    if hasattr(tokenizer, "backend_tokenizer"):
        return model.config.pad_token_id
    if (tokenizer.bos_token_id, tokenizer.pad_token_id) == (0, 1):
        widen(encoder)
        hidden = encoder.encode_features(
            encoder.front_end(torch.zeros(SAMPLE_RATE))[None], torch.tensor([SAMPLE_RATE])
        )[0]
        scores = F.linear(hidden, output["weight"].float(), output["bias"].float()).mean(dim=0)
        if scores[0] >= scores[1]:
            log.info("%s writes %s for silence, so that is taken as its blank.", name, tokenizer.bos_token)
            return 0
    return tokenizer.pad_token_id
