"""A bidirectional LSTM layer over padded clips."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_CLIPS_A_LANE = 4  # enough to even the lanes out
_STEP_MULTIPLE = 8  # oneDNN builds a kernel for each shape
_SHUT = -1e4  # a gate with this input is exactly 0


class BiLSTM(nn.Module):
    """Equals a packed bidirectional `nn.LSTM` on valid frames, but runs on dense input, which CPUs have kernels for."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.left_to_right = nn.LSTM(input_size, hidden_size, batch_first=True)
        self.right_to_left = nn.LSTM(input_size, hidden_size, batch_first=True)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """`[B, T, input_size]` and `[B]` to `[B, T, 2 * hidden_size]`, undefined past each length."""
        if torch.is_autocast_enabled(inputs.device.type):
            inputs = inputs.to(torch.get_autocast_dtype(inputs.device.type))
        # A CPU pays for each frame, and a GPU for each time step.
        return self.end_to_end(inputs, lengths) if inputs.device.type == "cpu" else self.side_by_side(inputs, lengths)

    def side_by_side(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """Each clip is reversed within its own length, so that padding comes last in both directions."""
        rows, frames, _ = inputs.shape
        time = torch.arange(frames, device=inputs.device)
        mirrored = torch.where(time < lengths[:, None], lengths[:, None] - 1 - time, time)
        order = mirrored + frames * torch.arange(rows, device=inputs.device)[:, None]
        forwards, _ = self.left_to_right(inputs)
        backwards, _ = self.right_to_left(_pick(inputs.flatten(0, 1), order))
        return torch.cat([forwards, _pick(backwards.flatten(0, 1), order)], dim=2)

    def end_to_end(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """Computes almost no padding: clips follow each other in a few lanes, parted by frames that clear the state."""
        sources, places = _lanes(lengths.tolist(), inputs.shape[1])
        frames = F.pad(inputs.flatten(0, 1), (0, 1, 0, 1))
        frames[-1, -1] = 1  # the gap, which alone has the extra feature
        lanes = _pick(frames, sources)
        outputs = [_with_resets(self.left_to_right, lanes), _with_resets(self.right_to_left, lanes.flip(0)).flip(0)]
        return _pick(torch.cat(outputs, dim=2).flatten(0, 1), places)


def _pick(frames: Tensor, positions: Tensor) -> Tensor:
    """`frames[positions]`, with a faster backward pass."""
    return frames.index_select(0, positions.flatten()).view(*positions.shape, -1)


def _lanes(lengths: Sequence[int], frames: int) -> tuple[Tensor, Tensor]:
    """`[steps, lanes]` places in the flattened batch, with `B * T` for a gap; and `[B, T]` in the flattened lanes."""
    count = math.ceil(len(lengths) / _CLIPS_A_LANE)
    filled, starts = [0] * count, [0] * len(lengths)
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        lane = filled.index(min(filled))
        starts[row] = filled[lane] * count + lane
        filled[lane] += lengths[row] + 1
    time, ends = torch.arange(frames), torch.tensor(lengths)[:, None]
    places = torch.tensor(starts)[:, None] + count * torch.minimum(time, ends)  # padding reads the gap after its clip
    valid = (time < ends).flatten()
    sources = torch.full((math.ceil(max(filled) / _STEP_MULTIPLE) * _STEP_MULTIPLE * count,), len(valid))
    sources[places.flatten()[valid]] = valid.nonzero()[:, 0]
    return sources.view(-1, count), places


def _with_resets(lstm: nn.LSTM, lanes: Tensor) -> Tensor:
    """`[steps, lanes, input_size + 1]` to `[steps, lanes, H]`. The last feature shuts the input and forget gates."""
    input_weights, *others = lstm.parameters()
    shut = input_weights.new_tensor([_SHUT, _SHUT, 0, 0]).repeat_interleave(lstm.hidden_size)
    weights = [torch.cat([input_weights, shut[:, None]], dim=1), *others]
    state = lanes.new_zeros(1, lanes.shape[1], lstm.hidden_size)
    options = {"has_biases": True, "num_layers": 1, "dropout": 0.0, "bidirectional": False, "batch_first": False}
    return torch.lstm(lanes, (state, state), weights, train=lstm.training, **options)[0]  # type: ignore[call-overload]
