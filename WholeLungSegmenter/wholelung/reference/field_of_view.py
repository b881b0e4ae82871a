"""The part of each slice that the scanner reconstructed."""

import numpy as np

from ..image.components import Components
from ..image.grid import ROW
from ..image.morphology import dilate_by_one, extract_boundary
from ..image.volume import AIR_HU
from . import thresholds


def find_padding(hu: np.ndarray) -> np.ndarray:
    """Return the pixels outside the field of view, and those that mix with them.

    Padding has one value in all slices, no brighter than air, and reaches the image's border.

    Args:
        hu: The coarse CT, shape [row, depth, column].

    Returns:
        A boolean mask of shape [depth, column].
    """
    slices = hu[:: max(1, len(hu) // thresholds.PADDING_SLICE_COUNT)]
    brightest_hu = slices.max(axis=ROW)
    regions = Components((brightest_hu <= AIR_HU) & (brightest_hu == slices.min(axis=ROW)))
    padding = regions.select(regions.find_on_border((0, 1)))
    return dilate_by_one(dilate_by_one(padding, [0]), [1])


def is_field_inside_body(hu: np.ndarray, padding: np.ndarray, column_spacing_mm: float) -> bool:
    """Return whether the field of view is narrow and its edge runs mostly through the body, as in a cardiac CT."""
    width_mm = np.count_nonzero(~padding.all(axis=0)) * column_spacing_mm
    if width_mm > thresholds.MAX_CARDIAC_FIELD_MM:
        return False
    edge_hu = hu[:, extract_boundary(~padding)]
    return bool(np.count_nonzero(edge_hu > thresholds.FOAM_HU) > thresholds.MIN_BODY_EDGE_FRACTION * edge_hu.size)
