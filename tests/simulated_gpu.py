"""A GPU that is not there, so that tests catch what only a real one would refuse.

Fake and meta tensors have no values, and every command needs some: lengths, labels, a finite loss. Here the CPU does
all arithmetic, in float32, while a mark on each tensor's storage says which device it claims to be on. Python code,
Lightning's included, takes its GPU branches. It says nothing of kernels, speed, memory or reduced precision.
"""

import os
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from lightning_fabric.accelerators import MPSAccelerator
from torch import Tensor
from torch.overrides import TorchFunctionMode

from speech_da import devices

CPU = torch.device("cpu")
MOVES = {"to", "cpu", "type_as"}
MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "ctc_loss", "view_as", "expand_as", "reshape_as"}
FACTORIES = {"arange", "zeros", "ones", "empty", "full", "linspace"}  # a tensor among their arguments is only a size
NO_SCALARS = {"stack", "cat"}  # most others take a CPU tensor without dimensions as a number


class SimulatedGPU(TorchFunctionMode):
    """`ran_on` gathers the devices of linear layers, and `tf32` whether cuDNN was allowed to round at each call."""

    def __init__(self, kind, error):
        super().__init__()
        self.kind, self.error, self.ran_on, self.tf32 = kind, error, set(), set()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name in ("__get__", "__set__"):
            return self._attribute(func, args)
        if name in MOVES:
            return self._move(name, *args, **kwargs)
        if name == "_parse_to":
            return func(*args, **kwargs)
        place = self._common_place(name, args, kwargs)
        if kwargs.get("device") is not None and (place := self._named(kwargs["device"])).type == self.kind:
            kwargs["device"] = CPU
        if name == "linear":
            self.ran_on.add(str(place))
        if place.type != self.kind:
            return func(*args, **kwargs)
        if name in ("numpy", "__array__"):
            raise TypeError(f"can't convert {place} device type tensor to numpy")
        if name == "ctc_loss" and self.kind == "mps":
            raise NotImplementedError("aten::_ctc_loss is not implemented for the MPS device")
        result = func(*args, **kwargs)
        if name in ("lstm", "conv1d", "conv2d") and self.kind == "cuda":
            self._as_cudnn(name, args, kwargs, result)
        return self._marked(result, place)

    def _attribute(self, func, args):
        name, place, value = getattr(func.__self__, "__name__", ""), place_of(args[0]), func(*args)
        if func.__name__ == "__set__":
            return value
        if name == "grad" and value is not None:  # the backward pass runs unseen
            value.untyped_storage().place = place
        if name in ("is_cpu", "is_cuda", "is_mps"):
            return name == f"is_{place.type}"
        return place if name == "device" else value

    def _move(self, name, tensor, *args, **kwargs):
        place, dtype = CPU if name == "cpu" else place_of(tensor), tensor.dtype
        for target in (*args, *kwargs.values()):
            if isinstance(target, Tensor):
                place, dtype = place_of(target), target.dtype
            elif isinstance(target, torch.dtype):
                dtype = target
            elif isinstance(target, str | torch.device):
                place = self._named(target)
        if place.type != self.kind:
            return tensor.to(place, dtype, copy=kwargs.get("copy", False) or place != place_of(tensor))
        return self._marked(tensor.to(dtype, copy=kwargs.get("copy", False) or place != place_of(tensor)), place)

    def _common_place(self, name, args, kwargs):
        tensors = [] if name in FACTORIES else list(tensors_in([args, list(kwargs.values())]))
        if not tensors:
            return CPU
        if name in MAY_MIX:
            return place_of(tensors[0])
        if name in ("__getitem__", "__setitem__"):  # indices may be on the CPU, and a single one anywhere
            indices = [index for index in tensors_in([args[1]]) if index.dim() and place_of(index) != CPU]
            places = {place_of(args[0]), *map(place_of, indices)}
            if list(tensors_in([args[1]])):  # into a plain slice, values are copied from anywhere
                places |= {place_of(value) for value in tensors_in(args[2:]) if value.dim()}
        else:
            strict = name in NO_SCALARS
            places = {place for t in tensors if (place := place_of(t)) != CPU or t.dim() or strict} or {CPU}
            if name.endswith("_") and (name.startswith("__i") or not name.startswith("_")):  # in place
                places.add(place_of(tensors[0]))
        if len(places) > 1:
            raise RuntimeError(
                f"{name}: expected all tensors to be on the same device, found {sorted(map(str, places))}"
            )
        return places.pop()

    def _as_cudnn(self, name, args, kwargs, result):
        settings = torch.backends.cudnn.rnn if name == "lstm" else torch.backends.cudnn.conv
        if name == "lstm" or isinstance(args[1], torch.nn.Parameter):  # a model's, and not the trial of the device
            self.tf32.add(settings.fp32_precision == "tf32")
        if name != "lstm":
            return
        if torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda") == torch.bfloat16:
            raise RuntimeError("autocast runs cuDNN's LSTM in float16, and under bfloat16 nothing scales its gradient")
        if result[0].requires_grad and not (kwargs["train"] if "train" in kwargs else args[6]):
            result[0].register_hook(refuse_backward)

    def _named(self, device):
        device = torch.device(device)
        return torch.device(self.kind, device.index or 0) if device.type == self.kind else device

    def _marked(self, result, place):
        if self.error:
            raise self.error
        for tensor in tensors_in([result]):
            if self.kind == "mps" and tensor.dtype == torch.float64:
                raise TypeError("the MPS framework doesn't support float64")
            tensor.untyped_storage().place = place
        return result


def place_of(tensor):
    return getattr(tensor.untyped_storage(), "place", None) or tensor.device


def tensors_in(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def refuse_backward(gradient):
    raise RuntimeError("cudnn RNN backward can only be called in training mode")


@contextmanager
def simulated_gpu(kind="cuda", cards=2, capability=(9, 0), gigabytes=8, error=None):
    """With `error`, the device is counted, and raises that when it is used."""
    card = SimpleNamespace(name="Simulated", major=capability[0], minor=capability[1], total_memory=gigabytes * 2**30)
    cuda = {
        "device_count": cards if kind == "cuda" else 0,
        "is_available": kind == "cuda",
        "current_device": 0,
        "get_device_properties": card,
        "get_device_capability": capability,
        "get_device_name": card.name,
        "get_rng_state_all": [],
        "is_current_stream_capturing": False,
        "max_memory_allocated": 0,
        **dict.fromkeys(["set_device", "set_rng_state_all", "synchronize", "reset_peak_memory_stats"]),
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, answer in cuda.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        patch.setattr(torch.cuda.device, "__enter__", lambda self: None)
        patch.setattr(torch.cuda.device, "__exit__", lambda *_: None)
        patch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: None)
        patch.setattr(torch._C, "_cuda_clearCublasWorkspaces", nullcontext, raising=False)
        patch.setattr(torch.backends.cuda, "is_built", lambda: kind == "cuda")
        patch.setattr(torch.backends.mps, "is_available", lambda: kind == "mps")
        patch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: kind == "mps"))
        patch.setattr(torch.nn.RNNBase, "flatten_parameters", lambda self: None)
        patch.setattr(torch.backends.cudnn, "allow_tf32", True)  # PyTorch's default
        devices._best_device.cache_clear()
        try:
            with SimulatedGPU(kind, error) as gpu:
                yield gpu
        finally:
            devices._best_device.cache_clear()


@contextmanager
def windows_file_rules():
    """A file that this process has mapped can be neither replaced nor removed. Only Linux says which those are."""
    maps = Path("/proc/self/maps")

    def guarded(action):
        def act(*paths, **options):
            if maps.exists() and f" {os.path.realpath(paths[-1])}\n" in maps.read_text():
                raise PermissionError(13, "The file is mapped into memory", str(paths[-1]))
            return action(*paths, **options)

        return act

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, guarded(getattr(os, name)))
        yield
