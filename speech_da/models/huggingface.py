"""Opens and writes Hugging Face models. The only file that imports transformers, which is slow to import."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from speech_da.audio.clips import SAMPLE_RATE, Samples
from speech_da.errors import InputError
from speech_da.text import Vocabulary

CTC_KINDS = ("wav2vec2", "hubert", "wavlm")


def model_kind(name: str) -> str:
    with _opening(name):
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).model_type


def load_ctc(name: str) -> tuple[nn.Module, nn.Linear, Vocabulary, dict[str, Any]]:
    """The network under the output layer, that layer, its symbols, and plain settings for `empty_backbone`."""
    if (kind := model_kind(name)) not in CTC_KINDS:
        remedy = "Pass it to `adapt` as --teacher." if kind == "whisper" else "Name one of those."
        raise InputError(f"{name}: is a {kind} model, not a CTC model of kind {', '.join(CTC_KINDS)}. {remedy}")
    with _opening(name), torch.random.fork_rng(devices=[]):
        model, report = transformers.AutoModelForCTC.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True
        )
        # The mask embedding serves transformers' own augmentation, and some checkpoints lack it.
        if missing := sorted(key for key in report["missing_keys"] if not key.endswith("masked_spec_embed")):
            raise InputError(f"{name}: has no weights for {missing[0]}. Name a model that was fine-tuned with CTC.")
        extractor = transformers.AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if extractor.sampling_rate != SAMPLE_RATE or getattr(model.config, "add_adapter", False):
        raise InputError(f"{name}: only models that take {SAMPLE_RATE} Hz audio and have no add_adapter are supported.")
    settings = {"config": json.loads(model.config.to_json_string(use_diff=False)), "normalise": extractor.do_normalize}
    settings["config"].pop("_name_or_path", None)
    return _without_mask_embedding(model.base_model), model.lm_head, _vocabulary(tokenizer, model.lm_head), settings


def empty_backbone(config: dict[str, Any]) -> nn.Module:
    """The same network without storage, and without the hub: assign it stored weights."""
    with torch.device("meta"):
        return _without_mask_embedding(transformers.AutoModel.from_config(transformers.AutoConfig.for_model(**config)))


def save_ctc(
    folder: Path, settings: Mapping[str, Any], weights: Mapping[str, Tensor], output: nn.Linear, vocabulary: Vocabulary
) -> None:
    """The reverse of `load_ctc`, from the backbone's `weights`. It needs no hub."""
    with quietly():
        config = transformers.AutoConfig.for_model(**{**settings["config"], "pad_token_id": vocabulary.blank})
        with torch.device("meta"):
            model = transformers.AutoModelForCTC.from_config(config)
        if hasattr(model.base_model, "masked_spec_embed"):  # drawn as transformers does for a new model
            drawn = torch.rand(config.hidden_size, generator=torch.Generator().manual_seed(0))
            weights = {**weights, "masked_spec_embed": drawn}
        model.base_model.load_state_dict(weights, assign=True)
        model.lm_head.load_state_dict(output.state_dict(), assign=True)
        model.save_pretrained(folder)
        for path in folder.glob("*.safetensors"):  # they are written for their owner alone, which a server is not
            path.chmod((folder / "config.json").stat().st_mode)
        _save_tokenizer(folder, vocabulary)
        # A front end that normalises over time was trained on padded clips without a mask.
        masked = config.feat_extract_norm == "layer"
        transformers.Wav2Vec2FeatureExtractor(
            sampling_rate=SAMPLE_RATE, do_normalize=settings["normalise"], return_attention_mask=masked
        ).save_pretrained(folder)


def stock_pipeline(folder: Path) -> Callable[[Samples], tuple[Tensor, str]]:
    """From a clip to its log probabilities `[T, symbols]` and text, by transformers' own pipeline."""
    with quietly():
        pipeline = transformers.pipeline("automatic-speech-recognition", str(folder), device="cpu")
    logits: list[Tensor] = []
    pipeline.model.lm_head.register_forward_hook(lambda layer, inputs, output: logits.append(output[0]))

    def run(samples: Samples) -> tuple[Tensor, str]:
        with quietly():
            heard: Any = pipeline(samples)
        return logits.pop().log_softmax(dim=1), " ".join(heard["text"].split())

    return run


def load_whisper(name: str) -> tuple[Any, Any]:
    """The model and its processor."""
    with _opening(name):
        model = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
        return model, transformers.WhisperProcessor.from_pretrained(name)


@contextmanager
def quietly() -> Iterator[None]:
    """Hide transformers' advice and loading bars, which a user of our commands cannot act on."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def _opening(name: str) -> Iterator[None]:
    try:
        with quietly():
            yield
    except InputError:
        raise
    except Exception as error:  # transformers, the hub and safetensors share no error class
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"{name}: is no run folder or checkpoint, and cannot be opened as a Hugging Face model ({cause}). "
            "Check the path or name. A model's folder needs its weights, tokenizer and preprocessor."
        ) from None


def _without_mask_embedding(backbone: nn.Module) -> nn.Module:
    if hasattr(backbone, "masked_spec_embed"):
        del backbone.masked_spec_embed
    return backbone


def _save_tokenizer(folder: Path, vocabulary: Vocabulary) -> None:
    def present(*tokens: str) -> str | None:
        return next((token for token in tokens if token in vocabulary.symbols), None)

    blank = "<blank>" if present("<pad>") else "<pad>"
    ids: dict[str, int] = {}
    for index, symbol in enumerate(vocabulary.symbols):
        token = blank if index == vocabulary.blank else "|" if symbol == " " else symbol
        ids[f"<unused{index}>" if token in ids else token] = index  # outputs that had no token all read <unk>
    (folder / "vocab.json").write_text(json.dumps(ids), encoding="utf-8")
    transformers.Wav2Vec2CTCTokenizer(
        str(folder / "vocab.json"),
        bos_token=present("<s>"),
        eos_token=present("</s>"),
        unk_token=present("[UNK]", "[unk]") or "<unk>",
        pad_token=blank,
        clean_up_tokenization_spaces=False,
    ).save_pretrained(folder)


def _vocabulary(tokenizer: Any, output: nn.Linear) -> Vocabulary:
    spelled = {tokenizer.pad_token: "", tokenizer.word_delimiter_token: " "}
    tokens = tokenizer.convert_ids_to_tokens(list(range(output.out_features)))
    symbols = [spelled.get(token, token.lower() if tokenizer.do_lower_case else token) for token in tokens]
    return Vocabulary(tuple(symbols), tokenizer.pad_token_id, may_close_with_space=" " in symbols)
