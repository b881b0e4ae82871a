"""Random numbers for a whole batch, sampled on the device that generates it."""

import math

import torch
from torch import Tensor
from torch.nn import functional

_POSITION_STRIDE_PX = 4


class BatchRandom:
    """A source of random tensors that broadcast against [sample, channel, row, column].

    No method reads a value back from the device, so none makes the host wait for it.
    """

    def __init__(self, batch_size: int, generator: torch.Generator) -> None:
        self.batch_size = batch_size
        self.generator = generator
        self.device = generator.device

    def with_batch_size(self, batch_size: int) -> "BatchRandom":
        """Return a source for `batch_size` samples that shares this one's generator."""
        return BatchRandom(batch_size, self.generator)

    def sample_uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        """Return values in [low, high), shape [sample, channels, 1, 1]."""
        values = torch.empty(self.batch_size, channels, 1, 1, device=self.device)
        return values.uniform_(low, high, generator=self.generator)

    def sample_log_uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        """Return values in [low, high) whose logarithm is uniform, shape [sample, channels, 1, 1]."""
        return self.sample_uniform(math.log(low), math.log(high), channels).exp_()

    def sample_bernoulli(self, probability: float, channels: int = 1) -> Tensor:
        """Return booleans that are true with `probability`, shape [sample, channels, 1, 1]."""
        return self.sample_uniform(0, 1, channels) < probability

    def sample_normal(self, *shape: int, std: float = 1) -> Tensor:
        """Return Gaussian noise of zero mean, shape [sample, *shape]."""
        return torch.empty(self.batch_size, *shape, device=self.device).normal_(0, std, generator=self.generator)

    def sample_smooth_noise(self, control_shape: tuple[int, int], image: Tensor) -> Tensor:
        """Return one channel of `image`'s size, interpolated between standard normal control points."""
        return functional.interpolate(self.sample_normal(1, *control_shape), image.shape[2:], mode="bilinear")

    def sample_positions(self, mask: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Choose `count` pixels of each sample's boolean `mask`, shape [sample, 1, row, column].

        Returns:
            The rows, the columns, and whether the mask had a pixel to choose. Each is [sample, count, 1, 1].
        """
        coarse_mask = mask[:, :, ::_POSITION_STRIDE_PX, ::_POSITION_STRIDE_PX]
        scores = self.sample_normal(count, *coarse_mask.shape[2:]).abs() * coarse_mask
        max_scores, flat_indices = scores.flatten(2)[..., None].max(dim=2, keepdim=True)
        column_count = coarse_mask.shape[3]
        rows = flat_indices // column_count * _POSITION_STRIDE_PX
        columns = flat_indices % column_count * _POSITION_STRIDE_PX
        return rows, columns, max_scores > 0
