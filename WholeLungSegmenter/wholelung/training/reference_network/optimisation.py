"""The reference network's training loop."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...image.grid import DEPTH, ROW
from ...reference.network import BACKGROUND, CLASS_COUNT, LEFT_SIDE, LUNG, ReferenceNetwork
from ...reference.thresholds import AERATED_HU
from ...reference.tissue import INPUT_SHAPE
from ..muon import Muon
from .sampling import FieldSampler, build_chest_sample, warp_chest
from .synthesis import synthesise_disease

_LEARNING_RATE = 1.5e-3
_WEIGHT_DECAY = 0.03
_WARM_UP_FRACTION = 0.02
# Warping costs as much as a forward pass, so each warped chest is drawn about three times, with other disease.
_WARP_PROBABILITY = 0.3
_WARP_POOL_SIZE = 40
_MIRROR_PROBABILITY = 0.4
_SHORT_SCAN_PROBABILITY = 0.12
# Thresholds find aerated lung, so the loss gives denser voxels more weight.
_AERATED_WEIGHT = 0.4
_PROJECTION_WEIGHT = 0.12
# A ray crosses lung for certain if one of its voxels holds this fraction of it.
_FULL_RAY_FRACTION = 0.7
_SIDE_WEIGHT = 0.2
_MIRROR_WEIGHT = 0.004
_MAX_GRADIENT_NORM = 0.5


def generate_batches(sources: Sequence[Tensor], batch_size: int, seed: int) -> Iterator[list[Tensor]]:
    """Yield batches of diseased chests, without end.

    Args:
        sources: The result of `build_source_maps` for each CT.
        batch_size: The number of chests in a batch.
        seed: Decides everything but the noise fields, which come from torch's generator.

    Yields:
        The CTs in HU, the class fractions, the fraction of the left side, and 1 for each mirrored chest.
    """
    generator = np.random.default_rng(seed)
    sampler = FieldSampler(generator, INPUT_SHAPE, sources[0].device)
    warped_chests: deque[Tensor] = deque(maxlen=_WARP_POOL_SIZE)
    while True:
        samples = []
        for _ in range(batch_size):
            if not warped_chests or sampler.sample_bernoulli(_WARP_PROBABILITY):
                warped_chests.append(warp_chest(sources[int(generator.integers(len(sources)))], sampler))
            is_mirrored = sampler.sample_bernoulli(_MIRROR_PROBABILITY)
            chest = build_chest_sample(warped_chests[generator.integers(len(warped_chests))], is_mirrored)
            hu, fractions = synthesise_disease(chest, sampler)
            left_fraction = chest.left / chest.cavity.clamp(min=1e-6)
            maps = _shorten_scan([hu, fractions, left_fraction], sampler)
            samples.append([*maps, hu.new_full((), is_mirrored)])
        yield [torch.stack(tensors) for tensors in zip(*samples, strict=True)]


def _shorten_scan(maps: list[Tensor], sampler: FieldSampler) -> list[Tensor]:
    """End some scans inside the box. As at inference, the last slice is repeated beyond the scan."""
    if not sampler.sample_bernoulli(_SHORT_SCAN_PROBABILITY):
        return maps
    row_count = INPUT_SHAPE[ROW]
    first_row, last_row = np.sort(sampler.generator.integers((-20, 18), (32, row_count + 20)))
    rows = torch.arange(row_count, device=sampler.device).clamp(int(first_row), int(max(last_row, first_row + 10)))
    return [values.index_select(-3, rows) for values in maps]


def compute_loss(
    network: ReferenceNetwork, hu: Tensor, fractions: Tensor, left_fraction: Tensor, mirror_target: Tensor
) -> Tensor:
    """Return the sum of the cross-entropies of class, projection, side and mirroring, for one batch."""
    logits, mirror_logit = network(hu)
    logits = logits.contiguous()
    class_loss = functional.cross_entropy(logits[:, :CLASS_COUNT], fractions, reduction="none")
    class_loss = class_loss * torch.where(hu > AERATED_HU, 1, _AERATED_WEIGHT)
    cavity = 1 - fractions[:, BACKGROUND]
    side_loss = functional.binary_cross_entropy_with_logits(logits[:, LEFT_SIDE], left_fraction, cavity)
    projection_loss = _compute_projection_loss(logits, cavity)
    mirror_loss = functional.binary_cross_entropy_with_logits(mirror_logit, mirror_target)
    return (
        class_loss.mean()
        + _PROJECTION_WEIGHT * projection_loss
        + _SIDE_WEIGHT * side_loss
        + _MIRROR_WEIGHT * mirror_loss
    )


def _compute_projection_loss(logits: Tensor, cavity: Tensor) -> Tensor:
    """Return the cross-entropy of the frontal projection, in which a thin recess counts as much as thick lung."""
    cavity_logits = logits[:, LUNG:CLASS_COUNT].amax(dim=1) - logits[:, BACKGROUND]
    target = (cavity.amax(dim=1 + DEPTH) / _FULL_RAY_FRACTION).clamp(max=1)
    return functional.binary_cross_entropy_with_logits(cavity_logits.amax(dim=1 + DEPTH), target)


def optimise_network(
    network: ReferenceNetwork,
    sources: Sequence[Tensor],
    step_count: int,
    batch_size: int,
    seed: int,
    report_step: Callable[[int, float], None],
) -> None:
    """Train `network` in place, on the device of `sources`. `report_step` gets each step's number and loss."""
    batches = generate_batches(sources, batch_size, seed)
    kernels: list[Tensor] = []
    other_parameters: list[Tensor] = []
    for name, parameter in network.named_parameters():
        is_inner_kernel = parameter.ndim > 2 and not name.startswith("head")
        (kernels if is_inner_kernel else other_parameters).append(parameter)
    optimisers = [
        Muon(kernels, _LEARNING_RATE, _WEIGHT_DECAY, torch.float32),
        torch.optim.Adam(other_parameters, _LEARNING_RATE, betas=(0.9, 0.99)),
    ]

    def get_rate_factor(step: int) -> float:
        return min((step + 1) / (_WARM_UP_FRACTION * step_count + 1), 1 - step / step_count)

    schedulers = [torch.optim.lr_scheduler.LambdaLR(optimiser, get_rate_factor) for optimiser in optimisers]
    for step in range(step_count):
        loss = compute_loss(network, *next(batches))
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
        for optimiser, scheduler in zip(optimisers, schedulers, strict=True):
            optimiser.step()
            scheduler.step()
        report_step(step + 1, loss.item())
