"""Selection of the lung among the values of a user's label map, which may also hold other organs."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..image.components import Components
from ..image.grid import find_bounding_box
from ..image.masks import LEFT, RIGHT, UserMask, subsample_mask
from ..image.volume import Volume
from .labeller import find_lungs

# A lobe or a lung is at least this large and this dark. The trachea is smaller, and other organs are denser.
_MIN_LOBE_VOLUME_ML = 100
_MAX_AERATED_MEAN_HU = -500
# Any other value is lung if this fraction of it lies within the automatically labelled lungs.
_MIN_LUNG_OVERLAP_FRACTION = 0.5
# The five lobes in the multi-organ label maps of TotalSegmentator 2 and 1. Their airway has another value.
_TOTALSEGMENTATOR_LOBES = (range(10, 15), range(13, 18))
_MIN_MULTI_ORGAN_VALUE_COUNT = 15
# On a radiograph, each lung has at least this fraction of the area of the largest value, and of both lungs.
_MIN_SIDE_AREA_FRACTION = 0.2
# The heart and the clavicles together cover less than this fraction of the lungs' area.
_MAX_OTHER_AREA_FRACTION = 0.8
# In a side mask, the lungs overlap in less than this fraction of the frontal field.
_MAX_OVERLAP_AREA_FRACTION = 0.1
_MAX_LISTED_VALUES = 12


def select_ct_lung_values(user_mask: UserMask, coarse_ct: Volume) -> UserMask:
    """Return the mask of a CT without the values that are not lung, and with a warning that names them.

    Raises:
        InputError: If the mask has several values, and none of them lies on the lungs.
    """
    if user_mask.has_sides:
        return user_mask
    if not user_mask.is_3d:
        is_side_mask = user_mask.volume.voxels.max() <= RIGHT | LEFT
        return user_mask if is_side_mask else select_xray_lung_values(user_mask)
    labels = user_mask.volume.resample_nearest(coarse_ct.grid)
    is_labelled = labels != 0
    values, indices, counts = np.unique(labels[is_labelled], return_inverse=True, return_counts=True)
    mean_hu = np.bincount(indices, coarse_ct.voxels[is_labelled]) / counts
    is_lobe = (mean_hu < _MAX_AERATED_MEAN_HU) & (counts * coarse_ct.grid.cell_size / 1000 >= _MIN_LOBE_VOLUME_ML)
    if len(values) < 2 or is_lobe.all():
        return user_mask

    automatic_lungs = find_lungs(coarse_ct).to_volume().resample_nearest(coarse_ct.grid)
    overlap_fractions = np.bincount(indices, automatic_lungs[is_labelled] > 0) / counts
    lung_values = values[overlap_fractions >= _MIN_LUNG_OVERLAP_FRACTION].tolist()
    if not lung_values:
        raise InputError(f"None of the mask's values ({_format_values(values)}) lies on this CT's lungs.")
    if len(values) >= _MIN_MULTI_ORGAN_VALUE_COUNT:
        for lobes in _TOTALSEGMENTATOR_LOBES:
            if set(lung_values) <= set(lobes):
                return _keep_values(user_mask, list(lobes), [])
    return _keep_values(user_mask, lung_values, np.setdiff1d(values, lung_values).tolist())


def select_xray_lung_values(user_mask: UserMask) -> UserMask:
    """Return the mask of a frontal radiograph without the values that are not lung, and with a warning that names them.

    The lungs are the value that has two large components, or else the two large values that reach highest.

    Raises:
        InputError: If the remaining values are too large to be other organs, as with lung zones.
    """
    if user_mask.is_3d:
        return user_mask
    labels = subsample_mask(user_mask.volume.voxels.squeeze())
    values, counts = np.unique(labels[labels != 0], return_counts=True)
    areas = dict(zip(values.tolist(), counts.tolist(), strict=True))
    is_side_mask = areas.keys() == {1, 2, 3} and areas[RIGHT | LEFT] < _MAX_OVERLAP_AREA_FRACTION * counts.sum()
    if len(areas) < 2 or is_side_mask:
        return user_mask

    large_values = [value for value, area in areas.items() if area >= _MIN_SIDE_AREA_FRACTION * counts.max()]
    bilateral_values = [value for value in large_values if _has_two_components(labels == value)]
    if bilateral_values:
        lung_values = [max(bilateral_values, key=areas.__getitem__)]
    elif len(areas) == 2:
        return user_mask
    else:
        lung_values = sorted(large_values, key=lambda value: find_bounding_box(labels == value)[0].start)[:2]
    lung_area = sum(areas[value] for value in lung_values)
    if not bilateral_values and counts.sum() - lung_area > _MAX_OTHER_AREA_FRACTION * lung_area:
        raise InputError(
            f"It is ambiguous which of the mask's values ({_format_values(values)}) are lung. "
            "Save a mask that holds the lungs alone."
        )
    return _keep_values(user_mask, lung_values, np.setdiff1d(values, lung_values).tolist())


def _has_two_components(mask: np.ndarray) -> bool:
    sizes = Components(mask).sizes
    return np.count_nonzero(sizes >= _MIN_SIDE_AREA_FRACTION * sizes.sum()) == 2


def _keep_values(user_mask: UserMask, lung_values: list[float], ignored_values: list[float]) -> UserMask:
    warnings = user_mask.warnings
    if ignored_values:
        warnings += (
            f"The mask does not name its values. Read as lung: {_format_values(lung_values)}. "
            f"Ignored as other structures: {_format_values(ignored_values)}.",
        )
    is_lung = np.isin(user_mask.volume.voxels, lung_values, kind="sort")
    return replace(user_mask, volume=Volume(is_lung.view(np.uint8), user_mask.volume.grid), warnings=warnings)


def _format_values(values: Iterable[float]) -> str:
    texts = [f"{value:g}" for value in sorted(values)]
    return ", ".join(texts[:_MAX_LISTED_VALUES]) + (", ..." if len(texts) > _MAX_LISTED_VALUES else "")
