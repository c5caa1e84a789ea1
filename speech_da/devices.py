"""The one place that chooses where a model runs."""

import torch


def choose_device(asked: str | torch.device | None = None) -> torch.device:
    if asked in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    return torch.device(asked)
