"""Randomly warped chests on the reference network's grid."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ...image.grid import COLUMN, DEPTH, ROW, Grid, find_bounding_box, resample_array
from ...image.masks import LEFT, RIGHT
from ...image.morphology import dilate_mask
from ...image.volume import AIR_HU, Volume
from ..augmentation.crop import build_interpolation_matrix

# The network's box is fitted to each chest, so this spacing, and all lengths on its grid, are nominal.
NETWORK_SPACING_MM = 5.0
# Averaging to this spacing and then interpolating blurs as much as averaging to the network's grid does.
_SOURCE_SPACING_MM = 3.8
_SOURCE_MARGIN_MM = 80
# Within this distance of the lung, a voxel that is darker than fat holds some of the lung's air.
_RIM_MM = 4
_FAT_HU = -110


@dataclass
class ChestSample:
    """Maps of shape [row, depth, column]. A density is HU + 1000, so that air is 0 and densities add up.

    Attributes:
        density: The CT.
        right: The fraction of each voxel inside the pleura on the side of the lower column indices.
        left: The same on the other side.
        lung_density: The part of `density` that lies inside the pleura.
        rim_air: The fraction of each voxel that is the lung's air but lies outside its mask.
        pleura_distance_mm: The distance from the pleura, and 0 outside it.
    """

    density: Tensor
    right: Tensor
    left: Tensor
    lung_density: Tensor
    rim_air: Tensor
    pleura_distance_mm: Tensor

    @property
    def cavity(self) -> Tensor:
        return self.right + self.left


class FieldSampler:
    """Random numbers, and random fields on one grid.

    Attributes:
        positions_mm: Each voxel's offset from the grid's centre, shape [row, depth, column, 3].
    """

    def __init__(self, generator: np.random.Generator, shape: tuple[int, ...], device: torch.device) -> None:
        self.generator = generator
        self.shape = shape
        self.device = device
        axes_mm = [(torch.arange(size, device=device) - (size - 1) / 2) * NETWORK_SPACING_MM for size in shape]
        self.positions_mm = torch.stack(torch.meshgrid(*axes_mm, indexing="ij"), dim=-1)

    def to_tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def sample_uniform(self, low: float, high: float) -> float:
        return float(self.generator.uniform(low, high))

    def sample_bernoulli(self, probability: float) -> bool:
        return self.generator.random() < probability

    def sample_noise(self, scale_mm: float) -> Tensor:
        """Return a smooth field with a std of about 0.6, whose features are `scale_mm` wide."""
        if scale_mm <= NETWORK_SPACING_MM:
            return 0.6 * torch.randn(self.shape, device=self.device)
        node_counts = [int(size * NETWORK_SPACING_MM / scale_mm) + 2 for size in self.shape]
        field = torch.randn(node_counts, device=self.device)
        # One matrix product for each axis is several times as fast as trilinear interpolation.
        for size, node_count in zip(self.shape, node_counts, strict=True):
            weights = build_interpolation_matrix(node_count, size, self.device)
            field = torch.tensordot(field, weights, dims=([0], [0]))
        return field

    def sample_position_mm(self, weights: Tensor) -> Tensor:
        """Return the position of a voxel, chosen in proportion to `weights`."""
        cumulative = weights[::2, ::2, ::2].flatten().cumsum(0)
        index = torch.searchsorted(cumulative, cumulative[-1:] * self.sample_uniform(0, 1))
        return self.positions_mm[::2, ::2, ::2].reshape(-1, 3)[index]

    def sample_ellipsoid_mm(self, centre_mm: Tensor, radii_mm: np.ndarray) -> Tensor:
        """Return the approximate signed distance to a bumpy ellipsoid's surface, positive inside."""
        radius = ((self.positions_mm - centre_mm).square() @ self.to_tensor(radii_mm**-2)).sqrt()
        bumps = self.sample_uniform(-0.1, 0.3) * self.sample_noise(float(radii_mm.mean()))
        return (1 - radius + bumps) * float(radii_mm.mean())


def build_source_maps(coarse_ct: Volume, sides: np.ndarray) -> np.ndarray:
    """Return the maps of a ChestSample for one CT, shape [6, row, depth, column], centred on the lungs.

    Args:
        coarse_ct: The windowed CT.
        sides: The side mask on its grid.
    """
    lung = sides > 0
    lung_grid = coarse_ct.grid.crop_to(find_bounding_box(lung))
    shape = np.round((lung_grid.extent_mm + 2 * _SOURCE_MARGIN_MM) / _SOURCE_SPACING_MM)
    grid = Grid.from_centre(lung_grid.centre_mm, shape, np.full(3, _SOURCE_SPACING_MM))
    density = coarse_ct.voxels - np.float32(AIR_HU)
    is_rim = dilate_mask(lung, _RIM_MM, coarse_ct.grid.spacing_mm) & ~lung & (coarse_ct.voxels < _FAT_HU)
    rim_air = is_rim * (coarse_ct.voxels / np.float32(AIR_HU))
    maps = []
    for values in (density, sides == RIGHT, sides == LEFT, density * lung, rim_air):
        maps.append(resample_array(values, coarse_ct.grid, grid))
    maps.append(ndimage.distance_transform_edt(maps[1] + maps[2] > 0.5, _SOURCE_SPACING_MM))
    return np.stack(maps, dtype=np.float32)


def warp_chest(source_maps: Tensor, sampler: FieldSampler) -> Tensor:
    """Resample the result of `build_source_maps` with a random pose, size and elastic deformation."""
    generator = sampler.generator
    half_extent_mm = np.array(source_maps.shape[1:]) * _SOURCE_SPACING_MM / 2
    lung_extent_mm = 2 * (half_extent_mm - _SOURCE_MARGIN_MM)
    box_mm = np.multiply(sampler.shape, NETWORK_SPACING_MM)
    # The fraction of the box that the lungs span. Airless lung can reach beyond the box of a first pass.
    span = generator.uniform((0.66, 0.74, 0.78), (0.95, 0.94, 0.96))
    if sampler.sample_bernoulli(0.15):
        span *= generator.uniform((0.8, 0.8, 0.8), (1.35, 1.2, 1.05))
    skew = np.cross(np.eye(3), generator.normal(0, (0.1, 0.05, 0.06)))
    matrix = (np.eye(3) + skew + generator.normal(0, 0.025, (3, 3))) * lung_extent_mm / (span * box_mm)
    offset_mm = generator.normal(0, (7, 5, 5) + 0.25 * np.abs(1 - span) * box_mm)
    positions_mm = sampler.positions_mm @ sampler.to_tensor(matrix) + sampler.to_tensor(offset_mm)
    for axis, amplitude_mm in ((ROW, 22), (DEPTH, 11), (COLUMN, 13)):
        positions_mm[..., axis] += sampler.sample_uniform(0.3, 1) * amplitude_mm * sampler.sample_noise(90)
    if sampler.sample_bernoulli(0.3):  # One lung has lost volume: its diaphragm rises, and the mediastinum follows.
        side_sign = generator.choice([-1, 1])
        lateral_mm = side_sign * positions_mm[..., COLUMN]
        base_weight = (0.5 + positions_mm[..., ROW] / lung_extent_mm[ROW]).clamp(0, 0.8)
        positions_mm[..., ROW] += sampler.sample_uniform(0, 110) * base_weight * torch.sigmoid(lateral_mm / 20)
        positions_mm[..., COLUMN] -= side_sign * sampler.sample_uniform(0, 35) * torch.exp(-((lateral_mm / 75) ** 2))
    grid = (positions_mm / sampler.to_tensor(half_extent_mm)).flip(-1)
    return functional.grid_sample(source_maps[None], grid[None], padding_mode="border", align_corners=False)[0]


def build_chest_sample(warped_maps: Tensor, is_mirrored: bool) -> ChestSample:
    """Name the result of `warp_chest`, mirrored left to right if `is_mirrored`."""
    if not is_mirrored:
        return ChestSample(*warped_maps)
    density, left, right, *other_maps = warped_maps.flip(-1)
    return ChestSample(density, right, left, *other_maps)
