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
        kind = inputs.device.type
        reduced = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None
        if kind == "cpu":  # which pays for each frame, where a GPU pays for each time step
            return self.end_to_end(inputs.to(reduced or inputs.dtype), lengths)
        if reduced == torch.bfloat16:
            # Autocast would run cuDNN's LSTM in float16, whose gradients overflow or vanish without a scaler.
            with torch.autocast(kind, enabled=False):
                return self.side_by_side(inputs.float(), lengths)
        return self.side_by_side(inputs, lengths)

    def side_by_side(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """Each clip is reversed within its own length, so that padding comes last in both directions."""
        rows, frames, _ = inputs.shape
        time = torch.arange(frames, device=inputs.device)
        mirrored = torch.where(time < lengths[:, None], lengths[:, None] - 1 - time, time)
        order = mirrored + frames * torch.arange(rows, device=inputs.device)[:, None]
        forwards = _run(inputs, list(self.left_to_right.parameters()), batch_first=True)
        backwards = _run(_pick(inputs.flatten(0, 1), order), list(self.right_to_left.parameters()), batch_first=True)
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
    return _run(lanes, [torch.cat([input_weights, shut[:, None]], dim=1), *others], batch_first=False)


def _run(inputs: Tensor, weights: Sequence[Tensor], batch_first: bool) -> Tensor:
    """One layer in one direction, from a state of zeros."""
    state = inputs.new_zeros(1, inputs.shape[0 if batch_first else 1], weights[1].shape[1])
    options = {"has_biases": True, "num_layers": 1, "dropout": 0.0, "bidirectional": False, "batch_first": batch_first}
    # Without dropout, `train` only makes cuDNN keep what its backward pass needs, which SUTA takes in eval mode.
    return torch.lstm(inputs, (state, state), weights, train=torch.is_grad_enabled(), **options)[0]  # type: ignore[call-overload]
