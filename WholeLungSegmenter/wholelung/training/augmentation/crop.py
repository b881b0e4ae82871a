"""A crop's position in its source, as a coarse grid of control points that can be scaled, rotated and deformed."""

import functools
import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from ...options import VIEWS
from ..data.case_file import SLAB_PIXEL_MM
from .batch_random import BatchRandom

CONTROL_SHAPE = (11, 13)
_MAX_ROLL_DEG = 10
# Each level's control points as [depth, row, column], and the standard deviation of their displacements in mm.
_ELASTIC_LEVELS = (((2, 3, 3), 12.0), ((4, 6, 7), 6.0))


@dataclass(frozen=True)
class CropGeometry:
    """The distribution of the crops of one kind of radiograph.

    Attributes:
        shape: The crop's rows and columns.
        scale_range: The range of the isotropic scale factor.
        max_anisotropy: The largest further factor along each axis.
        min_source_distance_mm: The shortest distance from the patient to the source. Infinite for parallel rays.
        is_fan_beam: Whether the rays diverge across the patient only, as in a scout.
        slab_independence: From 0 to 1, how freely the slabs move against each other, which blurs ribs and spine.
            Near 1, the lower outline of the label gets saw teeth.
        caudal_offset_mm: Moves the crops towards the recesses.
        view: "frontal" or "lateral".
        effusion_probability: For each lung.
        consolidation_probability: For each sample.
    """

    shape: tuple[int, int]
    scale_range: tuple[float, float]
    max_anisotropy: float
    min_source_distance_mm: float = math.inf
    is_fan_beam: bool = False
    slab_independence: float = 1
    caudal_offset_mm: float = 0
    view: str = "frontal"
    effusion_probability: float = 0
    consolidation_probability: float = 0


_PARALLEL_GEOMETRY = CropGeometry(
    (160, 192),
    scale_range=(0.8, 1.22),
    max_anisotropy=1.15,
    slab_independence=0.4,
    caudal_offset_mm=15,
    effusion_probability=0.25,
    consolidation_probability=0.35,
)
RAY_SUM_GEOMETRIES = {view: replace(_PARALLEL_GEOMETRY, view=view) for view in VIEWS}
CONE_BEAM_GEOMETRY = CropGeometry(
    (192, 192),
    scale_range=(0.62, 1.4),
    max_anisotropy=1.16,
    min_source_distance_mm=750,
    slab_independence=0.4,
    effusion_probability=0.1,
    consolidation_probability=0.2,
)
# A patient above or below the isocentre is magnified across the table only, hence the anisotropy.
_FAN_BEAM_GEOMETRY = replace(
    _PARALLEL_GEOMETRY,
    shape=(192, 192),
    scale_range=(0.68, 1.2),
    max_anisotropy=1.17,
    min_source_distance_mm=500,
    is_fan_beam=True,
    effusion_probability=0.15,
    consolidation_probability=0.25,
)
FAN_BEAM_GEOMETRIES = {view: replace(_FAN_BEAM_GEOMETRY, view=view) for view in VIEWS}


def sample_scales(geometry: CropGeometry, axis_count: int, random: BatchRandom) -> Tensor:
    """Return a scale factor for each axis, shape [sample, axis_count, 1, 1]."""
    isotropic_scales = random.sample_log_uniform(*geometry.scale_range)
    anisotropies = random.sample_log_uniform(1 / geometry.max_anisotropy, geometry.max_anisotropy, axis_count)
    return isotropic_scales * anisotropies


def sample_angle(max_angle_deg: float, random: BatchRandom) -> Tensor:
    """Return angles in radians from a triangular distribution around 0, shape [sample, 1, 1, 1]."""
    return random.sample_uniform(-0.5, 0.5, 2).sum(dim=1, keepdim=True) * math.radians(max_angle_deg)


def sample_control_points(geometry: CropGeometry, scales: Tensor, random: BatchRandom) -> Tensor:
    """Return the control points of a scaled and randomly rotated crop.

    Args:
        scales: The magnification of rows and of columns, shape [sample, 2, 1, 1].

    Returns:
        (row, column) in source pixels from the crop's centre, shape [sample, 2, *CONTROL_SHAPE].
    """
    height, width = geometry.shape
    rows = torch.linspace((1 - height) / 2, (height - 1) / 2, CONTROL_SHAPE[0], device=random.device)
    columns = torch.linspace((1 - width) / 2, (width - 1) / 2, CONTROL_SHAPE[1], device=random.device)
    rows = rows[:, None] / scales[:, :1]
    columns = columns / scales[:, 1:]
    roll = sample_angle(_MAX_ROLL_DEG, random)
    return torch.cat([rows * roll.cos() - columns * roll.sin(), rows * roll.sin() + columns * roll.cos()], dim=1)


def sample_elastic_deformation(slab_count: int, geometry: CropGeometry, random: BatchRandom) -> Tensor:
    """Return smooth displacements in pixels, shape [sample, slab, 2, *CONTROL_SHAPE].

    They vary with depth, which raises and lowers the diaphragm's dome against its recesses.
    """
    levels_mm = [
        upsample_to_slabs(random.sample_normal(2, *shape, std=std_mm), slab_count) for shape, std_mm in _ELASTIC_LEVELS
    ]
    displacements_mm = torch.stack(levels_mm).sum(dim=0).transpose(1, 2)
    displacements_px = displacements_mm * random.sample_uniform(0.3, 1.2)[:, None] / SLAB_PIXEL_MM
    return displacements_px.mean(dim=1, keepdim=True).lerp(displacements_px, geometry.slab_independence)


def normalise_points(points_px: Tensor, source_shape: Tensor | int) -> Tensor:
    """Convert (row, column) in pixels, along axis -3, to grid_sample's (column, row) in [-1, 1]."""
    return ((2 * points_px + 1) / source_shape - 1).flip(-3)


def resample_crop(images: Tensor, normalised_points: Tensor, geometry: CropGeometry) -> Tensor:
    """Return the crops of `images`, shape [sample, channel, row, column]. Their borders extend outwards."""
    sampling_grid = upsample_to_crop(normalised_points, geometry).permute(0, 2, 3, 1)
    return functional.grid_sample(images, sampling_grid, padding_mode="border", align_corners=False)


def compute_source_mask(normalised_points: Tensor, geometry: CropGeometry) -> Tensor:
    """Return which pixels of each crop lie within its source, shape [sample, 1, row, column].

    The mask ends along whole rows and columns, as an image does however the patient lies in it.
    """
    columns, rows = upsample_to_crop(normalised_points, geometry).split(1, dim=1)
    return (rows.mean(dim=3, keepdim=True).abs() < 1) & (columns.mean(dim=2, keepdim=True).abs() < 1)


def upsample_to_crop(control_values: Tensor, geometry: CropGeometry) -> Tensor:
    """Interpolate [..., *CONTROL_SHAPE] bilinearly. On the CPU, two matrix products beat `interpolate` severalfold."""
    row_weights = build_interpolation_matrix(CONTROL_SHAPE[0], geometry.shape[0], control_values.device)
    column_weights = build_interpolation_matrix(CONTROL_SHAPE[1], geometry.shape[1], control_values.device)
    return row_weights.T @ control_values @ column_weights


def upsample_to_slabs(values: Tensor, slab_count: int) -> Tensor:
    """Interpolate [sample, channel, depth, row, column] to [sample, channel, slab_count, *CONTROL_SHAPE]."""
    return functional.interpolate(values, (slab_count, *CONTROL_SHAPE), mode="trilinear", align_corners=True)


@functools.cache
def build_interpolation_matrix(point_count: int, pixel_count: int, device: torch.device) -> Tensor:
    """Return the [point_count, pixel_count] weights of linear interpolation between control points."""
    identity = torch.eye(point_count, device=device)[None]
    return functional.interpolate(identity, pixel_count, mode="linear", align_corners=True)[0]
