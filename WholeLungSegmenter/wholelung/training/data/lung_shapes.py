"""A CT deformed in three dimensions so that its lungs take another patient's shape.

The result is labelled like any CT, so an imperfect registration gives another plausible shape, not a wrong label.
"""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ...cases.input_case import InputCase
from ...errors import InputError
from ...evaluation.metrics import compute_dsc
from ...image.grid import ROW, Grid, find_bounding_box, resample_array
from ...image.volume import AIR_HU, Volume
from ...io.masks import read_mask
from ...reference.examination import examine_ct

_REGISTRATION_SPACING_MM = 5
# Around the lungs, the displacement fades to zero over the outer part of this margin.
_MARGIN_VOXELS = 9
_FADE_VOXELS = 6
# The signed distance saturates beyond this, so that only the lungs' surface drives the registration.
_DISTANCE_SCALE_VOXELS = 3
# Each level's shrink factor and number of iterations.
_REGISTRATION_LEVELS = ((2, 40), (1, 15))
_SMOOTHING_SIGMA_VOXELS = 1.0
# A whole lung ends in a thin recess. A larger lowest slice means that the scan has cut it.
_MAX_BOTTOM_AREA_MM2 = 400
# Under this, the mask is flawed or lacks a lobe.
_MIN_REGISTRATION_DSC = 0.95


def read_warped_ct(source_case: InputCase, shape_path: Path) -> Volume:
    """Return the CT of `source_case`, warped onto the lung mask in `shape_path`.

    Raises:
        InputError: If the mask is unreadable, is not a pair of whole lungs in 3D, or cannot be registered.
    """
    user_mask = read_mask(shape_path)
    shape = user_mask.volume
    slice_areas_mm2 = np.count_nonzero(shape.voxels, axis=(1, 2)) * shape.grid.drop_axis(ROW).cell_size
    if not user_mask.is_3d or not slice_areas_mm2.any():
        raise InputError("A lung shape must be a 3D mask that is not empty.")
    if slice_areas_mm2[slice_areas_mm2 > 0][-1] > _MAX_BOTTOM_AREA_MM2:
        raise InputError("The shape's lung bases are cut off.")
    ct = source_case.read_ct()
    _, anatomy = examine_ct(ct)
    return warp_ct(ct, anatomy.lungs.to_volume(), shape)


def warp_ct(ct: Volume, lungs: Volume, shape: Volume) -> Volume:
    """Scale `ct` so that its mask `lungs` has the bounding box of the mask `shape`, then deform it onto `shape`.

    Returns:
        The warped CT, in the coordinates of `shape`.
    """
    lung_box = lungs.grid.crop_to(find_bounding_box(lungs.voxels > 0))
    shape_box = shape.grid.crop_to(find_bounding_box(shape.voxels > 0))
    scales = shape_box.extent_mm / lung_box.extent_mm

    def align_grid(grid: Grid) -> Grid:
        centre_mm = shape_box.centre_mm + (grid.centre_mm - lung_box.centre_mm) * scales
        return Grid.from_centre(centre_mm, np.array(grid.shape), scales * grid.spacing_mm)

    grid_shape = np.ceil(shape_box.extent_mm / _REGISTRATION_SPACING_MM) + 2 * _MARGIN_VOXELS
    grid = Grid.from_centre(shape_box.centre_mm, grid_shape, np.full(3, float(_REGISTRATION_SPACING_MM)))
    fixed = _compute_signed_distance(shape.voxels > 0, shape.grid, grid)
    moving = _compute_signed_distance(lungs.voxels > 0, align_grid(lungs.grid), grid)

    fade = np.pad(np.ones(np.subtract(grid.shape, 2 * _FADE_VOXELS)), _FADE_VOXELS, "linear_ramp")
    displacements_mm = sitk.GetArrayFromImage(_register_images(fixed, moving)) * fade[..., None]
    transform = sitk.DisplacementFieldTransform(_build_image(displacements_mm, grid))
    warped_mask = sitk.GetArrayFromImage(sitk.Resample(moving, transform)) < 0
    dsc = compute_dsc(warped_mask, sitk.GetArrayFromImage(fixed) < 0)
    if dsc < _MIN_REGISTRATION_DSC:
        raise InputError(f"The warped lungs match the shape with a DSC of {dsc:.3f}, under {_MIN_REGISTRATION_DSC}.")

    ct_grid = align_grid(ct.grid)
    # Padding values would bleed into the air when interpolated.
    image = _build_image(np.fmax(ct.voxels, AIR_HU), ct_grid)
    warped_image = sitk.Resample(image, transform, useNearestNeighborExtrapolator=True)
    return Volume(sitk.GetArrayFromImage(warped_image), ct_grid)


def _compute_signed_distance(mask: np.ndarray, mask_grid: Grid, grid: Grid) -> sitk.Image:
    """Return the saturating distance in mm to the surface of `mask`, negative inside, on `grid`."""
    fraction = resample_array(mask, mask_grid, grid, outside=0)
    is_inside = fraction > 0.5
    inside_voxels = ndimage.distance_transform_edt(is_inside)
    distance_voxels = np.where(is_inside, 0.5 - inside_voxels, ndimage.distance_transform_edt(~is_inside) - 0.5)
    # Next to the surface, partial volume locates it within the voxel.
    distance_voxels = np.where(np.abs(distance_voxels) <= 0.5, 0.5 - fraction, distance_voxels)
    distance_mm = np.tanh(distance_voxels / _DISTANCE_SCALE_VOXELS) * _DISTANCE_SCALE_VOXELS * _REGISTRATION_SPACING_MM
    return _build_image(distance_mm.astype(np.float32), grid)


def _register_images(fixed: sitk.Image, moving: sitk.Image) -> sitk.Image:
    """Return the displacement field from `fixed` to `moving`, by multi-resolution demons."""
    demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    demons.SetStandardDeviations(_SMOOTHING_SIGMA_VOXELS)
    demons.SetMaximumRMSError(0)
    field = sitk.Image(fixed.GetSize(), sitk.sitkVectorFloat64)
    field.CopyInformation(fixed)
    for shrink_factor, iteration_count in _REGISTRATION_LEVELS:
        level_fixed = sitk.BinShrink(fixed, [shrink_factor] * 3)
        level_moving = sitk.BinShrink(moving, [shrink_factor] * 3)
        demons.SetNumberOfIterations(iteration_count)
        field = demons.Execute(level_fixed, level_moving, sitk.Resample(field, level_fixed))
    return field


def _build_image(values: np.ndarray, grid: Grid) -> sitk.Image:
    """Return an image whose physical axes are the array's own. A fourth axis holds vectors."""
    image = sitk.GetImageFromArray(values, isVector=values.ndim == 4)
    image.SetSpacing(grid.spacing_mm[::-1])
    image.SetOrigin(grid.origin_mm[::-1])
    return image
