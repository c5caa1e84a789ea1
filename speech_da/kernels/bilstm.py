"""A bidirectional LSTM layer over padded clips."""

import torch
from torch import Tensor, nn


class BiLSTM(nn.Module):
    """Equals a packed bidirectional `nn.LSTM` on valid frames, but avoids packing, which is slow on CPUs.

    Each clip is reversed within its own length for the backward direction. Padding then comes last in both
    directions, where it cannot reach a valid frame.
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.left_to_right = nn.LSTM(input_size, hidden_size, batch_first=True)
        self.right_to_left = nn.LSTM(input_size, hidden_size, batch_first=True)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """`[B, T, input_size]` and `[B]` to `[B, T, 2 * hidden_size]`, undefined past each length."""
        if torch.is_autocast_enabled(inputs.device.type):
            inputs = inputs.to(torch.get_autocast_dtype(inputs.device.type))
        rows, frames, _ = inputs.shape
        time = torch.arange(frames, device=inputs.device)
        mirrored = torch.where(time < lengths[:, None], lengths[:, None] - 1 - time, time)
        order = (mirrored + frames * torch.arange(rows, device=inputs.device)[:, None]).flatten()

        def reverse(sequence: Tensor) -> Tensor:
            return sequence.flatten(0, 1).index_select(0, order).view(rows, frames, -1)

        forwards, _ = self.left_to_right(inputs)
        backwards, _ = self.right_to_left(reverse(inputs))
        return torch.cat([forwards, reverse(backwards)], dim=2)
