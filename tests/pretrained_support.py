"""Tiny random Hugging Face models, saved as users' folders are."""

import json

import torch
import transformers

TOKENS = ["|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ'", "<unk>", "<pad>"]  # the blank last, as fine-tuning guides have it
KINDS = {
    "wav2vec2": ("wav2vec2", {}),
    "wav2vec2-large": ("wav2vec2", {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}),
    "hubert": ("hubert", {}),
    "hubert-batch-norm": ("hubert", {"conv_pos_batch_norm": True, "feat_proj_layer_norm": False}),
    "wavlm": ("wavlm", {}),
}
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
SIZES |= {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2}


def save_tiny_model(folder, kind="wav2vec2", normalise=True, model_class=transformers.AutoModelForCTC):
    model_type, settings = KINDS[kind]
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=len(TOKENS), pad_token_id=len(TOKENS) - 1, **SIZES, **settings
    )
    torch.manual_seed(0)
    model = model_class.from_config(config)
    with torch.no_grad():  # fresh biases and statistics are zero, which would hide leaks from padding
        for name, value in model.state_dict().items():
            if name.endswith(("bias", "running_mean")):
                value.normal_(0, 0.02)
    model.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(TOKENS)}))
    transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json")).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=normalise).save_pretrained(folder)
    return folder


def transformers_output(folder, samples):
    """Log probabilities `[T, classes]` and text for one clip, from transformers alone."""
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    with torch.no_grad():
        model = transformers.AutoModelForCTC.from_pretrained(folder)
        logits = model(extractor(samples, sampling_rate=16000, return_tensors="pt").input_values).logits[0]
    text = transformers.AutoTokenizer.from_pretrained(folder).decode(logits.argmax(dim=1))
    return logits.log_softmax(dim=1), " ".join(text.split())
