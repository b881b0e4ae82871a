"""Detection of lung that a collimator, a shutter or padding cuts off inside the image."""

import numpy as np

from ..image.components import Components
from ..image.grid import resample_array
from ..image.morphology import extract_boundary, keep_largest_component, open_mask
from ..image.radiograph import Radiograph
from ..utils import lazy_scipy
from .quality_control import BORDER_NAMES

_WORKING_SIZE_PX = 256
_PIXEL_CORNERS = np.array([(-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5), (0.5, 0.5)])
# A border is this uniform, as a fraction of the range of grey levels inside the lungs.
_BORDER_TOLERANCE = 0.04
# Letters and markers on the border are thinner than twice this.
_MARKER_RADIUS_PX = 2
# As fractions of the square root of the lungs' area: the largest gap that counts as contact, which is less than a
# chest wall, and the length of contact above which the lung continues behind the border.
_MAX_GAP_FRACTION = 0.02
_MAX_CONTACT_FRACTION = 0.1


def check_collimation(radiograph: Radiograph, mask: np.ndarray) -> tuple[str, ...]:
    """Warn if the lung field `mask`, on the radiograph's grid, reaches a uniform border of any shape and grey level."""
    grid = radiograph.grid.with_spacing(float(radiograph.grid.extent_mm.max()) / _WORKING_SIZE_PX)
    pixels = resample_array(radiograph.pixels, radiograph.grid, grid)
    is_lung = resample_array(mask > 0, radiograph.grid, grid) > 0.5
    if not is_lung.any():
        return ()
    is_exposed = _find_exposed_field(pixels, _BORDER_TOLERANCE * np.ptp(np.percentile(pixels[is_lung], (1, 99))))
    if not is_exposed.any():
        return ()
    # Every aperture is convex, whereas air beside the neck or a saturated abdomen leaves a concave outline.
    hull = lazy_scipy.spatial.ConvexHull(
        (np.argwhere(extract_boundary(is_exposed))[:, None] + _PIXEL_CORNERS).reshape(-1, 2)
    )
    midpoints = hull.points[hull.simplices].mean(axis=1)
    facets = hull.equations[((midpoints > 0) & (midpoints < np.subtract(pixels.shape, 1))).all(axis=1)]
    if not len(facets):
        return ()
    distances_px = np.argwhere(extract_boundary(is_lung)) @ facets[:, :2].T + facets[:, 2]
    lung_size_px = np.sqrt(np.count_nonzero(is_lung))
    is_in_contact = distances_px.max(axis=1) > -1 - _MAX_GAP_FRACTION * lung_size_px
    normals = facets[distances_px.argmax(axis=1)[is_in_contact], :2]
    directions = np.column_stack([-normals[:, 0], normals[:, 0], -normals[:, 1], normals[:, 1]]).argmax(axis=1)
    is_cut = np.bincount(directions, minlength=4) > _MAX_CONTACT_FRACTION * lung_size_px
    names = [name for name, is_side_cut in zip(BORDER_NAMES[radiograph.view], is_cut, strict=True) if is_side_cut]
    return (f"A collimator or a blank border cuts off the lung at the {' and '.join(names)}.",) if names else ()


def _find_exposed_field(pixels: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the largest region that is not connected to a corner of the image by that corner's grey level."""
    is_border = np.zeros(pixels.shape, bool)
    for corner in ((0, 0), (0, -1), (-1, 0), (-1, -1)):
        is_corner = np.zeros(pixels.shape, bool)
        is_corner[corner] = True
        regions = Components(np.abs(pixels - pixels[corner]) <= tolerance)
        is_border |= regions.select(regions.sum_values(is_corner) > 0)
    return keep_largest_component(open_mask(~is_border, _MARKER_RADIUS_PX, (1, 1)))
