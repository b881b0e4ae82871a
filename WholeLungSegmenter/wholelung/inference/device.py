"""Selection of the device that runs the network."""

import copy
import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from ..errors import ModelError
from ..model.spec import ModelSpec
from ..model.unet import build_network
from ..options import DEVICES, check_choice

_MIN_BFLOAT16_CUDA_CAPABILITY = 8
# Rounding changes a float32 gradient by about 1e-5 of its norm, and a faulty kernel by more than the norm itself.
_MAX_GRADIENT_ERROR = 0.02


@dataclass(frozen=True)
class Device:
    """A torch device that has passed a test convolution.

    Attributes:
        name: "cpu", "cuda" or "mps".
        description: The device and the torch version, and the reason if no GPU is used.
    """

    name: str
    description: str

    @property
    def augmentation_device(self) -> str:
        """Where training batches are generated. In older torch versions, MPS lacks some interpolation modes."""
        return "cuda" if self.name == "cuda" else "cpu"

    @property
    def autocast_dtype(self) -> torch.dtype | None:
        """The reduced precision that trains faster on this device, if there is one."""
        if self.name == "cuda":
            has_bfloat16 = torch.cuda.get_device_capability()[0] >= _MIN_BFLOAT16_CUDA_CAPABILITY
            return torch.bfloat16 if has_bfloat16 else torch.float16
        # bfloat16 trains faster than float32 with AMX, and with AVX-512 on AMD (which alone has SSE4a). With AVX-512
        # on Intel, and with neither, it is slower. Older torch versions cannot report the CPU's capabilities.
        capabilities: Mapping[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
        is_faster = capabilities.get("amx_bf16") or (capabilities.get("avx512_bf16") and capabilities.get("sse4a"))
        return torch.bfloat16 if self.name == "cpu" and is_faster else None


def build_cpu_device(reason: str = "") -> Device:
    """Return the CPU, with the `reason` why no GPU is used in its description."""
    return Device("cpu", f"CPU, torch {torch.__version__}" + (f" ({reason})" if reason else ""))


@functools.cache
def select_device(device: str = "auto") -> Device:
    """Return the requested device. "auto" is a GPU if one works, and otherwise the CPU.

    Raises:
        ModelError: If torch does not work at all, or a GPU that was requested by name does not.
    """
    check_choice("device", device, DEVICES)
    if failure := _check_convolution("cpu"):
        raise ModelError(f"torch {torch.__version__} does not work with numpy {np.__version__}: {failure}")
    if device == "cpu":
        return build_cpu_device()
    name = device
    if device == "auto":
        name = "mps" if torch.backends.mps.is_available() else "cuda"
    if failure := _check_availability(name) or _check_convolution(name):
        return _fall_back_to_cpu(device, failure)
    gpu_name = torch.cuda.get_device_name() if name == "cuda" else "Apple GPU"
    return Device(name, f"{gpu_name} ({name.upper()}), torch {torch.__version__}")


def select_training_device(device: str = "auto") -> Device:
    """Return the device as `select_device` does, but an Apple GPU only if its gradients agree with the CPU's.

    In some torch versions, MPS has a wrong backward pass for batch normalisation on channels-last tensors
    (https://github.com/pytorch/pytorch/issues/175189), although its predictions are correct.
    """
    selected = select_device(device)
    if selected.name == "mps" and (failure := _check_gradients(selected.name)):
        return _fall_back_to_cpu(device, failure)
    return selected


def get_first_line(error: Exception) -> str:
    """Return the first line of a torch error, without the debugging advice that follows it."""
    return str(error).strip().partition("\n")[0]


def _fall_back_to_cpu(requested_device: str, failure: str) -> Device:
    if requested_device != "auto":
        raise ModelError(f"device {requested_device!r} cannot be used: {failure}. Choose auto or cpu.")
    return build_cpu_device(failure)


def _check_availability(name: str) -> str:
    """Return why the GPU is unavailable, or an empty string."""
    if name == "mps":
        return "" if torch.backends.mps.is_available() else "no Apple GPU was found"
    if not torch.backends.cuda.is_built():
        return "this torch build has no CUDA"
    return "" if torch.cuda.is_available() else "no CUDA GPU or driver was found"


def _check_convolution(name: str) -> str:
    """Return how a convolution fails, or an empty string. A GPU that is too new for the build fails only here."""
    try:
        ones = torch.from_numpy(np.ones((1, 1, 3, 3), np.float32)).to(name)
        total = torch.nn.functional.conv2d(ones, ones).item()
    except RuntimeError as error:
        return f"a test convolution failed on {name}: {get_first_line(error)}"
    return "" if total == 9 else f"a test convolution on {name} gave {total}, expected 9"


def _check_gradients(name: str) -> str:
    """Return how the backward pass of a small U-Net of each architecture differs from the CPU's, or an empty string."""
    for architecture in ("compact", "classic"):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            network = build_network(ModelSpec(architecture, (8, 16), "ray_sum", ("lung",)))
            images = torch.rand(2, 1, 32, 32)
        expected_gradients = _compute_gradients(network, images, "cpu")
        try:
            gradients = _compute_gradients(network, images, name)
        except (RuntimeError, TypeError) as error:  # MPS raises TypeError for an unsupported data type.
            return f"a test backward pass failed on {name}: {get_first_line(error)}"
        for gradient, expected in zip(gradients, expected_gradients, strict=True):
            relative_error = float((gradient - expected).norm() / expected.norm())
            if not relative_error <= _MAX_GRADIENT_ERROR:  # It may be NaN.
                return f"a test backward pass on {name} differs from the CPU's by {relative_error:.0%}"
    return ""


@torch.enable_grad()
def _compute_gradients(network: torch.nn.Module, images: torch.Tensor, name: str) -> list[torch.Tensor]:
    network = copy.deepcopy(network).to(name)
    images = images.to(name)
    loss = (network(images) - images).square().mean()
    return [gradient.cpu() for gradient in torch.autograd.grad(loss, list(network.parameters()))]
