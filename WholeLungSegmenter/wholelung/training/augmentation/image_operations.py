"""Deterministic operations on batches of shape [sample, channel, row, column]."""

import torch
from torch import Tensor
from torch.nn import functional


def build_pixel_indices(image: Tensor) -> tuple[Tensor, Tensor]:
    """Return the float row indices, shape [row, 1], and column indices, shape [1, column], of `image`."""
    rows = torch.arange(image.shape[2], device=image.device, dtype=torch.float32)
    columns = torch.arange(image.shape[3], device=image.device, dtype=torch.float32)
    return rows[:, None], columns[None]


def blur_image(image: Tensor, width_px: int) -> Tensor:
    """Return `image` without its detail finer than `width_px`."""
    downsampled = functional.avg_pool2d(image, width_px, ceil_mode=True)
    return functional.interpolate(downsampled, image.shape[2:], mode="bicubic")


def normalise_image(image: Tensor) -> Tensor:
    """Give each sample zero mean and unit variance."""
    return functional.layer_norm(image, image.shape[1:])
