"""A CT's fixed DRR, on which the models of X-rays and scouts are validated."""

import numpy as np
import torch

from ...image.grid import Grid, resample_array
from ...image.masks import combine_sides
from ...image.radiograph import Radiograph
from ...results.case_images import CaseImages
from ..augmentation.batch_random import BatchRandom
from .case_file import SLAB_PIXEL_MM, PreprocessedCase, build_slab_grid
from .modalities import MODALITIES
from .slabs import CHANNELS, SLAB_COUNT


def render_fixed_drr(case: PreprocessedCase, kind: str) -> CaseImages:
    """Return the undeformed patient's DRR for a model of this kind, and its label. The CT's hash is the seed."""
    modality = MODALITIES[kind]
    geometry = modality.geometry
    slabs, slab_depth_mm = case.load_slabs()
    grid = Grid.from_centre(np.zeros(2), np.array(slabs.shape[2:]), np.full(2, SLAB_PIXEL_MM))
    projected_slabs = []
    for index, slab in enumerate(slabs):
        reduction = 1 + (index - (SLAB_COUNT - 1) / 2) * slab_depth_mm / geometry.min_source_distance_mm
        spacing_mm = SLAB_PIXEL_MM * np.array([1 if geometry.is_fan_beam else reduction, reduction])
        rays = Grid.from_centre(np.zeros(2), np.array(grid.shape), spacing_mm)
        projected_slabs.append([resample_array(channel, grid, rays) for channel in slab])
    channels = dict(zip(CHANNELS, torch.from_numpy(np.array(projected_slabs)).unbind(dim=1), strict=True))
    water_mm = (channels["filled_body"] - channels["air"]).sum(dim=0)[None, None]
    random = BatchRandom(1, torch.Generator().manual_seed(int(case.content_hash[:8], 16)))
    image = modality.simulate(water_mm, channels["bone"].sum(dim=0)[None, None], random)
    image = modality.augment_appearance(image, torch.ones_like(image, dtype=torch.bool), random)
    label = combine_sides(*(channels[side].amax(dim=0).numpy() > 0.5 for side in ("right", "left")))
    return CaseImages(Radiograph(image[0, 0].numpy(), build_slab_grid(label.shape, SLAB_PIXEL_MM)), label)
