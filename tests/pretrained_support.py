"""Tiny random Hugging Face models, saved as users' folders are."""

import json

import tokenizers
import torch
import transformers

TOKENS = ["|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ'", "<unk>", "<pad>"]  # the blank last, as fine-tuning guides have it
KINDS = {
    "wav2vec2": ("wav2vec2", {}),
    "wav2vec2-large": ("wav2vec2", {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}),
    "hubert": ("hubert", {}),
    "hubert-batch-norm": ("hubert", {"conv_pos_batch_norm": True, "feat_proj_layer_norm": False}),
    "wavlm": ("wavlm", {}),
    "data2vec": ("data2vec-audio", {"num_conv_pos_embeddings": 3, "conv_pos_kernel_size": 5}),
    "wav2vec2-conformer": ("wav2vec2-conformer", {"conv_depthwise_kernel_size": 5}),
    "wav2vec2-conformer-rotary": ("wav2vec2-conformer", {"position_embeddings_type": "rotary"}),
    "w2v-bert": ("wav2vec2-bert", {"conv_depthwise_kernel_size": 5}),
    "w2v-bert-strided": ("wav2vec2-bert", {"add_adapter": True, "output_hidden_size": 32}),
    "granite": ("granite_speech5_ctc", {"head_dim": 16, "context_size": 16, "num_hidden_layers": 4}),
    "parakeet": ("parakeet_ctc", {"subsampling_conv_channels": 8}),
    "lasr": ("lasr_ctc", {"subsampling_conv_channels": 8, "conv_kernel_size": 4}),
}
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
SIZES |= {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2}


EXTRACTORS = {
    "wav2vec2-bert": "SeamlessM4TFeatureExtractor",
    "granite_speech5_ctc": "GraniteSpeech5FeatureExtractor",
    "parakeet_ctc": "ParakeetFeatureExtractor",
    "lasr_ctc": "LasrFeatureExtractor",
}


def word_pieces(styled):
    """A small BPE tokenizer, whose blank is last."""
    letters = "abcdefghijklmnopqrstuvwxyz'" + "ABC.,?" * styled
    merges = [("▁", "a"), ("▁", "b"), ("▁", "c"), ("a", "b"), ("▁c", "a"), *[("▁", "A"), ("▁", "B")] * styled]
    tokens = ["<unk>", "▁", *letters, *map("".join, merges), "<pad>"]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({t: n for n, t in enumerate(tokens)}, merges, unk_token="<unk>")
    )
    tokenizer.pre_tokenizer, tokenizer.decoder = tokenizers.pre_tokenizers.Metaspace(), tokenizers.decoders.Metaspace()
    return transformers.ParakeetTokenizer(tokenizer_object=tokenizer, pad_token="<pad>", unk_token="<unk>")


def save_tiny_model(folder, kind="wav2vec2", normalise=True, model_class=transformers.AutoModelForCTC):
    model_type, settings = KINDS[kind]
    folder.mkdir(parents=True, exist_ok=True)
    if model_type.endswith("_ctc"):
        tokenizer = word_pieces(styled=kind == "granite")
        sizes = {key: value for key, value in SIZES.items() if "conv" not in key} | {"num_key_value_heads": 2}
        settings = {"encoder_config": {**sizes, "vocab_size": len(tokenizer), "initializer_range": 0.1, **settings}}
        outputs, blank = len(tokenizer), tokenizer.pad_token_id
    else:
        (folder / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(TOKENS)}))
        tokenizer = transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json"))
        settings, outputs, blank = SIZES | settings, len(TOKENS), len(TOKENS) - 1
    torch.manual_seed(0)
    model = model_class.from_config(
        transformers.AutoConfig.for_model(model_type, vocab_size=outputs, pad_token_id=blank, **settings)
    )
    with torch.no_grad():  # fresh biases and statistics are zero, which would hide leaks from padding
        for name, value in model.state_dict().items():
            if name.endswith(("bias", "running_mean")):
                value.normal_(0, 0.02)
    (model.bfloat16() if kind == "granite" else model).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if model_type in EXTRACTORS:
        getattr(transformers, EXTRACTORS[model_type])().save_pretrained(folder)
    else:
        transformers.Wav2Vec2FeatureExtractor(do_normalize=normalise).save_pretrained(folder)
    return folder


def transformers_outputs(folder, clips):
    """Log probabilities `[T, classes]` and text for each clip, from transformers alone."""
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCTC.from_pretrained(folder, dtype=torch.float32)
    for samples in clips:
        inputs = extractor(samples, sampling_rate=16000, return_tensors="pt")
        with torch.no_grad():
            logits = model(**inputs).logits[0]
        if model.config.model_type == "parakeet_ctc":  # these two may end with a frame that they mask
            logits = logits[: model._get_subsampling_output_length(inputs.attention_mask.sum())]
        elif model.config.model_type == "wav2vec2-bert":
            logits = logits[: int(model._get_feat_extract_output_lengths(inputs.attention_mask.sum()))]
        text = tokenizer.decode(logits.argmax(dim=1), skip_special_tokens=model.config.model_type.endswith("_ctc"))
        yield logits.log_softmax(dim=1), " ".join(text.split())


def transformers_output(folder, samples):
    return next(transformers_outputs(folder, [samples]))
