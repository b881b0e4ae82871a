"""The optimisers and the learning-rate schedules that presets name."""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from ..inference.device import Device
from .cuda_graph import is_graph_replay_enabled
from .muon import Muon

_WARMUP_FRACTION = 0.05
_WEIGHT_DECAY = 0.05

# Checkpoints store each optimiser's state under its key.
Optimisers = dict[str, Optimizer]


def build_adam(network: nn.Module, learning_rate: float, device: Device) -> Optimisers:
    """Return Adam for all parameters."""
    return {"adam": _create_adam(network.parameters(), learning_rate, device)}


def build_muon_with_adam(network: nn.Module, learning_rate: float, device: Device) -> Optimisers:
    """Return Muon for the hidden layers' kernels, and Adam for the other parameters."""
    first_kernel, *hidden_kernels, last_kernel = (weight for weight in network.parameters() if weight.ndim == 4)
    vectors = [weight for weight in network.parameters() if weight.ndim != 4]
    compute_dtype = torch.bfloat16 if device.autocast_dtype == torch.bfloat16 else torch.float32
    return {
        "adam": _create_adam([first_kernel, last_kernel, *vectors], learning_rate, device),
        "muon": Muon(hidden_kernels, _build_learning_rate(learning_rate, device), _WEIGHT_DECAY, compute_dtype),
    }


def compute_warmup_cosine_factor(completed_fraction: float) -> float:
    """Return the factor of the learning rate: a linear warm-up, then a cosine decay to 0."""
    return min(completed_fraction / _WARMUP_FRACTION, (1 + math.cos(math.pi * completed_fraction)) / 2)


def _create_adam(parameters: Iterable[Tensor], learning_rate: float, device: Device) -> Adam:
    return Adam(parameters, _build_learning_rate(learning_rate, device), capturable=is_graph_replay_enabled(device))


def _build_learning_rate(learning_rate: float, device: Device) -> float | Tensor:
    """A graph would freeze a number, so it reads the rate from a tensor that the scheduler updates in place."""
    return torch.tensor(learning_rate, device=device.name) if is_graph_replay_enabled(device) else learning_rate


OPTIMISERS: dict[str, Callable[[nn.Module, float, Device], Optimisers]] = {
    "muon": build_muon_with_adam,
    "adam": build_adam,
}
# Each maps the completed fraction of a run to the factor of its learning rate.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "warmup_cosine": compute_warmup_cosine_factor,
    "constant": lambda completed_fraction: 1.0,
}
