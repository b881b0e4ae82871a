"""The losses. Each takes the network's outputs, shape [sample, output, row, column], and their batch."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from ..model.unet import apply_box_filter
from .data.batch_generators import TrainingBatch

# Each of these two weights gains about 0.001 DSC.
_THICKNESS_WEIGHT = 0.5
_BOUNDARY_WEIGHT = 4
_BOUNDARY_RADIUS_PX = 2
_RAGGEDNESS_WEIGHT = 2
_RAGGEDNESS_RADIUS_PX = 3


def compute_cross_entropy_loss(outputs: Tensor, batch: TrainingBatch) -> Tensor:
    """Return the mean binary cross-entropy."""
    return functional.binary_cross_entropy_with_logits(outputs, batch.target)


def compute_compound_loss(outputs: Tensor, batch: TrainingBatch) -> Tensor:
    """Return boundary-weighted cross-entropy plus a soft Dice loss, plus the L1 error of the last output, thickness."""
    pixel_count = batch.weight[:, 0].sum().clamp(min=1)
    logits = outputs[:, :-1]
    coverage = batch.target[:, :-1]
    weight = batch.weight[:, :-1]

    boundary_weight = weight * (1 + _BOUNDARY_WEIGHT * _compute_local_range(coverage))
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, coverage, boundary_weight, reduction="sum")

    predicted = logits.sigmoid() * weight
    expected = coverage * weight
    dice_loss = (predicted - expected).square().sum() / (predicted.square() + expected.square()).sum().clamp(min=1)

    thickness_error = ((outputs[:, -1] - batch.target[:, -1]).abs() * batch.weight[:, -1]).sum() / pixel_count
    return cross_entropy / pixel_count + dice_loss + _THICKNESS_WEIGHT * thickness_error


def compute_smooth_compound_loss(outputs: Tensor, batch: TrainingBatch) -> Tensor:
    """Return the compound loss plus the raggedness of the first two outputs' outlines.

    The masks of real radiographs say nothing of the recesses, where an outline would otherwise follow ribs and
    vertebrae. Raggedness is the length that an outline loses when it is blurred. That is 0 for a straight outline
    wherever it lies, so unlike the length itself it does not shrink the field.
    """
    probability = outputs[:, :2].sigmoid()
    blurred = apply_box_filter(probability, _RAGGEDNESS_RADIUS_PX)
    raggedness = _compute_total_variation(probability) - _compute_total_variation(blurred)
    return compute_compound_loss(outputs, batch) + _RAGGEDNESS_WEIGHT * raggedness


def _compute_total_variation(probability: Tensor) -> Tensor:
    """Return the length of all channels' outlines for each pixel of the batch."""
    squared_gradients = probability.diff(dim=2)[..., 1:].square() + probability.diff(dim=3)[:, :, 1:].square()
    return (squared_gradients + 1e-8).sqrt().sum(dim=1).mean()


def _compute_local_range(coverage: Tensor) -> Tensor:
    """Return the maximum less the minimum around each pixel: 1 near a boundary, and 0 elsewhere."""
    maxima = functional.pad(torch.cat([coverage, -coverage]), (_BOUNDARY_RADIUS_PX,) * 4, mode="replicate")
    for _ in range(2 * _BOUNDARY_RADIUS_PX):  # On the CPU, max_pool2d takes several times as long.
        maxima = maxima[:, :, 1:].maximum(maxima[:, :, :-1])
        maxima = maxima[..., 1:].maximum(maxima[..., :-1])
    return maxima.reshape(2, *coverage.shape).sum(dim=0)


LOSSES: dict[str, Callable[[Tensor, TrainingBatch], Tensor]] = {
    "compound": compute_compound_loss,
    "smooth_compound": compute_smooth_compound_loss,
    "cross_entropy": compute_cross_entropy_loss,
}
