"""A user's lung mask in place of the automatic label."""

import numpy as np

from ..errors import InputError
from ..image.grid import COLUMN, DEPTH, ROW, find_bounding_box, resample_array
from ..image.masks import SIDES, UserMask, combine_sides, split_at_mediastinum
from ..image.morphology import fill_holes
from ..image.radiograph import Radiograph
from ..image.volume import Volume
from ..image.xray import XRay
from .lung_field import assign_nearest_side
from .lungs import Lungs
from .sides import find_left_side

# Lung averages about -750 HU. A mask with a higher mean than this lies elsewhere.
_MAX_MEAN_HU = -300
_MAX_SEAM_HU = -500
_MIN_FIELD_OVERLAP_FRACTION = 0.5
# No lungs fill more of a radiograph than this.
_MAX_FIELD_AREA_FRACTION = 0.95
_MISMATCH_MESSAGE = (
    "The mask does not lie on this CT's lungs. Check that it belongs to the scan and has its coordinates."
)


def build_lungs_from_mask(user_mask: UserMask, coarse_ct: Volume) -> Lungs:
    """Return the non-zero voxels of a 3D mask on the coarse grid, divided into right and left."""
    values = user_mask.volume.resample_nearest(coarse_ct.grid)
    is_lung = values != 0
    if not is_lung.any() or coarse_ct.voxels[is_lung].mean() > _MAX_MEAN_HU:
        raise InputError(_MISMATCH_MESSAGE)
    box = find_bounding_box(is_lung, margin=2)
    is_lung = is_lung[box]
    hu = coarse_ct.voxels[box]
    grid = coarse_ct.grid.crop_to(box)
    if user_mask.has_sides and np.array_equal(np.unique(values[box][is_lung]), SIDES):
        return Lungs(values[box].astype(np.uint8), hu, grid)
    tissue_counts = np.count_nonzero(coarse_ct.voxels[box[ROW]] > _MAX_MEAN_HU, axis=(ROW, DEPTH))
    midline_mm = np.average(coarse_ct.grid.get_positions_mm(COLUMN), weights=tissue_counts**2.0)
    # Vessels and lesions inside the mask would otherwise attract the seam into a lung.
    is_left = find_left_side(hu.clip(max=_MAX_SEAM_HU), is_lung, grid, midline_mm)
    return Lungs(combine_sides(is_lung & ~is_left, is_lung & is_left), hu, grid)


def project_user_mask(user_mask: UserMask, lung_field: np.ndarray, radiograph: Radiograph) -> np.ndarray:
    """Return the mask's projection as a side mask on the radiograph's grid.

    Args:
        user_mask: A 3D mask, or a corrected label of the radiograph's view.
        lung_field: The side mask of the 3D lungs, which gives each pixel its side.
        radiograph: The CT's ray sum.
    """
    ray_axis = radiograph.ray_axis
    if not user_mask.is_3d and user_mask.volume.grid.shape[ray_axis] > 1:
        raise InputError(f"The mask is a single slice, but not one of the {radiograph.view} view.")
    projection = np.asarray(user_mask.volume.voxels.any(axis=ray_axis))
    field = resample_array(projection, user_mask.volume.grid.drop_axis(ray_axis), radiograph.grid, outside=0) > 0.5
    if np.count_nonzero(field & (lung_field > 0)) <= _MIN_FIELD_OVERLAP_FRACTION * np.count_nonzero(field):
        raise InputError(_MISMATCH_MESSAGE)
    label = assign_nearest_side(field, lung_field)
    return combine_sides(*(fill_holes(label & side > 0) for side in SIDES)) if user_mask.is_3d else label


def build_xray_label(user_mask: UserMask, xray: XRay) -> np.ndarray:
    """Return the side mask of a radiograph without a CT, on its upright grid.

    A mask of the image's size is taken pixel for pixel, whatever its spacing. Any other must lie on the image.
    Every non-zero value counts as lung, so `user_mask` must come from `select_xray_lung_values`.
    """
    field = user_mask.volume.voxels.squeeze()
    # Such a mask has the orientation in which the image is stored.
    has_stored_orientation = user_mask.is_raster or not np.array_equal(xray.stored_to_lps, xray.upright_to_lps)
    if has_stored_orientation and field.shape == xray.stored_shape[1:]:
        field = xray.orient_upright(field)
    if field.shape != xray.pixels.shape:
        if user_mask.is_3d or user_mask.is_raster:
            sizes = (" x ".join(map(str, array.shape[::-1])) for array in (field, xray.pixels))
            raise InputError("The mask has {} pixels, and the radiograph {}.".format(*sizes))
        field = user_mask.volume.resample_nearest(xray.slab).squeeze()
    area_fraction = np.count_nonzero(field) / field.size
    if not 0 < area_fraction <= _MAX_FIELD_AREA_FRACTION:
        raise InputError(f"The mask covers {area_fraction:.0%} of the radiograph, so it does not mark its lungs.")
    return split_at_mediastinum(field != 0)
