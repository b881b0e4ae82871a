"""Batches of ray sums with their targets: unaugmented, or newly projected from warped slabs."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from ...image.grid import resample_array
from ...image.masks import LEFT, RIGHT
from ...model.spec import THICKNESS_UNIT_MM, ModelSpec
from ..augmentation.appearance import augment_acquisition, augment_anatomy, truncate_field_of_view
from ..augmentation.batch_random import BatchRandom
from ..augmentation.crop import RAY_SUM_GEOMETRIES
from ..augmentation.warp import project_warped_slabs
from .case_file import PreprocessedCase
from .slab_buffer import SlabBuffer

_LABEL_BITS = {"right": RIGHT, "left": LEFT, "lung": RIGHT | LEFT}


class TrainingBatch(NamedTuple):
    """Each tensor is [sample, channel, row, column]. `weight` says how much `target` counts, from 0 to 1."""

    image: Tensor
    target: Tensor
    weight: Tensor


class BatchGenerator(Protocol):
    """Each generator is constructed from a ModelSpec, all cases of the train split, a batch size and a device name."""

    def load_cases(self, cases: Sequence[PreprocessedCase]) -> None:
        """Copy one CT for each sample of the next batch into the generator's buffers."""

    def generate_batch(self, random: BatchRandom) -> TrainingBatch:
        """Return a batch of the loaded cases. The operations are the same in every call, so a graph can replay them."""


class UnaugmentedBatchGenerator:
    """Yields each case's radiograph and label unchanged. The spec must have a fixed matrix."""

    def __init__(self, spec: ModelSpec, train_cases: Sequence[PreprocessedCase], batch_size: int, device: str) -> None:
        self._spec = spec
        batch = concatenate_batches([load_unaugmented_sample(train_cases[0], spec)] * batch_size)
        self._batch = TrainingBatch(*(tensor.to(device) for tensor in batch))

    def load_cases(self, cases: Sequence[PreprocessedCase]) -> None:
        batch = concatenate_batches([load_unaugmented_sample(case, self._spec) for case in cases])
        for buffer, tensor in zip(self._batch, batch, strict=True):
            buffer.copy_(tensor)

    def generate_batch(self, random: BatchRandom) -> TrainingBatch:
        return self._batch


class RaySumBatchGenerator:
    """Yields a new ray sum of a randomly altered patient for each case."""

    def __init__(self, spec: ModelSpec, train_cases: Sequence[PreprocessedCase], batch_size: int, device: str) -> None:
        self._spec = spec
        self._slabs = SlabBuffer(train_cases, batch_size, device)

    def load_cases(self, cases: Sequence[PreprocessedCase]) -> None:
        self._slabs.load_cases(cases)

    def generate_batch(self, random: BatchRandom) -> TrainingBatch:
        view = self._spec.view
        channels = project_warped_slabs(self._slabs, RAY_SUM_GEOMETRIES[view], random)
        water_mm = augment_anatomy(channels["filled_body"] - channels["air"], channels["lung"], view, random)
        scan_mask = truncate_field_of_view(channels["scan_mask"], random)
        image = augment_acquisition(water_mm, random) / THICKNESS_UNIT_MM * scan_mask
        target = build_target(channels, self._spec)
        return mirror_randomly(TrainingBatch(image, target, scan_mask.expand_as(target).float()), self._spec, random)


def load_unaugmented_sample(case: PreprocessedCase, spec: ModelSpec) -> TrainingBatch:
    """Return a batch of one: the case's radiograph and label on the network's input grid."""
    images = case.load_images()
    assert images.label is not None
    grid = images.radiograph.grid
    input_grid = spec.get_input_grid(grid)
    coverages = [resample_array(images.label & _LABEL_BITS[name] > 0, grid, input_grid, 0) for name in spec.outputs]
    image = torch.from_numpy(spec.preprocess_ray_sum(images.radiograph))[None, None]
    target = torch.from_numpy(np.stack(coverages) > 0.5)[None].to(image)
    return TrainingBatch(image, target, torch.ones_like(target))


def concatenate_batches(batches: Sequence[TrainingBatch]) -> TrainingBatch:
    """Join `batches` along the sample axis."""
    return TrainingBatch(*map(torch.cat, zip(*batches, strict=True)))


def build_target(channels: dict[str, Tensor], spec: ModelSpec) -> Tensor:
    """Return the target of each of `spec.outputs`, from the channels that `project_warped_slabs` returns."""
    union = channels["right"].maximum(channels["left"])
    targets = channels | {
        "lung": union,
        "unmirrored": union,
        "mirrored": torch.zeros_like(union),
        "thickness": channels["lung"] / THICKNESS_UNIT_MM,
    }
    return torch.cat([targets[name] for name in spec.outputs], dim=1)


def mirror_randomly(batch: TrainingBatch, spec: ModelSpec, random: BatchRandom) -> TrainingBatch:
    """Flip the columns of about half of the samples. In a frontal view, their right and left channels are exchanged."""
    is_mirrored = random.sample_bernoulli(0.5)

    def mirror_channels(tensor: Tensor, channel_order: list[int]) -> Tensor:
        # Indexing with the list would copy it to the device at every step.
        reordered = torch.stack([tensor[:, index] for index in channel_order], dim=1)
        return torch.where(is_mirrored, reordered.flip(3), tensor)

    return TrainingBatch(
        mirror_channels(batch.image, [0]),
        mirror_channels(batch.target, spec.mirrored_outputs),
        mirror_channels(batch.weight, spec.mirrored_outputs),
    )
