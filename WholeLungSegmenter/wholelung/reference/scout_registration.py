"""Comparison of a scout's pixels with its CT's projection: their correlation, and the offset of the diaphragm."""

import numpy as np

from ..utils import lazy_scipy

# Both images are compared at this pixel size.
PIXEL_MM = 2.0
# The band that edge-enhanced and smooth scouts have in common with a CT's projection: ribs and outlines.
_DETAIL_SIGMAS_MM = (2.0, 8.0)
# Metal and the edges of the table would otherwise outweigh the anatomy.
_MAX_DETAIL_PERCENTILE = 97
_MIN_OVERLAP_MM2 = 2500
_EDGE_SIGMAS_MM = (3.0, 4.0)
# The diaphragm's excursion between full expiration and full inspiration is at most about this.
_MAX_OFFSET_MM = 80
# The lung thickness that a dome removes per mm of height. The chest wall removes less.
_MIN_DOME_SLOPE = 1.5
# Above the recess of its column. A higher edge is the heart's.
_MAX_DOME_HEIGHT_MM = 90
# If the last row that both images cover holds this much of the largest cross-section, the dome lies below it.
_MAX_LAST_ROW_FRACTION = 0.6
_MIN_DOME_AREA_MM2 = 200
_MIN_DOME_CORRELATION = 0.3
# The template includes this much lung above the dome and abdomen below it.
_DOME_CONTEXT_MM = 14


def correlate_detail(scout: np.ndarray, projection: np.ndarray, is_valid: np.ndarray) -> float:
    """Return the correlation of two band-passed [row, column] images within the boolean mask `is_valid`, or 0."""
    if np.count_nonzero(is_valid) * PIXEL_MM**2 < _MIN_OVERLAP_MM2:
        return 0.0
    details = []
    for image in (scout, projection):
        fine, coarse = (_smooth_within(image, is_valid, sigma_mm) for sigma_mm in _DETAIL_SIGMAS_MM)
        detail = (fine - coarse)[is_valid]
        limit = np.percentile(np.abs(detail), _MAX_DETAIL_PERCENTILE)
        details.append(detail.clip(-limit, limit))
    return _correlate(*details)


def measure_diaphragm_offset_mm(
    scout: np.ndarray, projection: np.ndarray, lung_thickness_mm: np.ndarray, is_ct_row: np.ndarray
) -> float | None:
    """Return how much lower the diaphragm is on the scout than in the CT, or None if either does not show it.

    The dome is where the CT's lung thickness falls steeply towards the feet. The vertical gradient of the CT's
    projection there is the template, which is matched with that of the scout.

    Args:
        scout: The scout, with dense parts bright, shape [row, column].
        projection: The CT's water thickness, on the same grid.
        lung_thickness_mm: The path length through one lung or both, on the same grid.
        is_ct_row: Boolean, shape [row]: the rows that the CT covers.
    """
    row_areas = lung_thickness_mm.sum(axis=1)
    if not is_ct_row.any() or row_areas[is_ct_row][-1] >= _MAX_LAST_ROW_FRACTION * row_areas.max():
        return None
    lung_slope, template = np.zeros((2, *scout.shape), np.float32)
    lung_slope[is_ct_row] = -_compute_vertical_gradient(lung_thickness_mm[is_ct_row])
    template[is_ct_row] = _compute_vertical_gradient(projection[is_ct_row])
    heights_mm = np.logical_or.accumulate(lung_thickness_mm[::-1] > 0).cumsum(axis=0)[::-1] * PIXEL_MM
    is_dome = (lung_slope > _MIN_DOME_SLOPE) & (heights_mm < _MAX_DOME_HEIGHT_MM)
    is_dome[: row_areas.argmax()] = False
    if np.count_nonzero(is_dome) * PIXEL_MM**2 < _MIN_DOME_AREA_MM2:
        return None
    is_near_dome = lazy_scipy.ndimage.maximum_filter1d(is_dome, 2 * round(_DOME_CONTEXT_MM / PIXEL_MM) + 1, axis=0)
    rows, columns = np.nonzero(is_near_dome & is_ct_row[:, None])
    expected = template[rows, columns]
    max_shift = round(_MAX_OFFSET_MM / PIXEL_MM)
    gradient = np.pad(_compute_vertical_gradient(scout), ((max_shift, max_shift), (0, 0)))
    windows = gradient[rows + np.arange(2 * max_shift + 1)[:, None], columns]
    correlations = np.array([_correlate(window, expected) for window in windows])
    # The covariance prefers the strongest edge, which is the diaphragm, to a rib of the same shape. The correlation
    # has no bias, so its nearest maximum gives the position.
    strongest = np.argmax(correlations * windows.std(axis=1))
    maxima = np.flatnonzero((correlations[1:-1] > correlations[:-2]) & (correlations[1:-1] >= correlations[2:])) + 1
    peak = min(maxima, key=lambda index: abs(index - strongest), default=None)
    if peak is None or correlations[peak] < _MIN_DOME_CORRELATION:
        return None
    before, at_peak, after = correlations[peak - 1 : peak + 2]
    return float(peak - max_shift + (before - after) / (2 * (before - 2 * at_peak + after))) * PIXEL_MM


def _compute_vertical_gradient(image: np.ndarray) -> np.ndarray:
    """Return the smoothed derivative per mm towards the feet."""
    sigmas = np.divide(_EDGE_SIGMAS_MM, PIXEL_MM)
    return np.asarray(
        lazy_scipy.ndimage.gaussian_filter(image, sigmas, order=(1, 0), mode="nearest") / np.float32(PIXEL_MM)
    )


def _smooth_within(image: np.ndarray, is_valid: np.ndarray, sigma_mm: float) -> np.ndarray:
    """Return the Gaussian mean of the valid pixels, so that the border of `is_valid` is no edge."""
    weights = lazy_scipy.ndimage.gaussian_filter(is_valid.astype(np.float32), sigma_mm / PIXEL_MM)
    return np.asarray(
        lazy_scipy.ndimage.gaussian_filter(image * is_valid, sigma_mm / PIXEL_MM) / np.maximum(weights, 1e-6)
    )


def _correlate(first: np.ndarray, second: np.ndarray) -> float:
    """Return Pearson's correlation of two vectors, or 0 if either is constant."""
    first = first - first.mean()
    second = second - second.mean()
    norm = np.sqrt(np.square(first).sum(), dtype=float) * np.sqrt(np.square(second).sum(), dtype=float)
    return float((first * second).sum() / norm) if norm else 0.0
