"""Patient size, as the effective diameter of AAPM Report 204."""

from dataclasses import dataclass

import numpy as np

from ..image.grid import COLUMN, DEPTH, ROW, Grid, find_bounding_box
from ..image.morphology import dilate_by_one, fill_holes, keep_largest_component
from ..image.volume import Volume
from ..utils import lazy_scipy
from . import thresholds
from .lungs import Lungs


@dataclass(frozen=True)
class BodySize:
    """The trunk's diameters. If `is_cut`, the field of view ends inside the body and they are lower bounds."""

    anterior_posterior_mm: float
    lateral_mm: float
    is_cut: bool

    @property
    def effective_diameter_mm(self) -> float:
        return float(np.sqrt(self.anterior_posterior_mm * self.lateral_mm))


def measure_body_size(coarse_ct: Volume, lungs: Lungs) -> BodySize:
    """Measure the trunk, without arms and couch, in the axial slice at the lungs' base."""
    base_mm = lungs.grid.get_positions_mm(ROW)[lungs.sides.any(axis=(DEPTH, COLUMN))][-1]
    row = int(np.abs(coarse_ct.grid.get_positions_mm(ROW) - base_mm).argmin())
    plane = coarse_ct.grid.drop_axis(ROW)
    # A lung that the field of view cuts is no hole in the tissue, so it is added.
    lung = lungs.to_volume().resample_nearest(coarse_ct.grid.crop_to(np.s_[row : row + 1, :, :]))[0] > 0
    tissue = (coarse_ct.voxels[row] > thresholds.SKIN_HU) | lung
    trunk = _find_trunk(tissue, plane)
    depth_mm, width_mm = plane.crop_to(find_bounding_box(trunk)).extent_mm.tolist()
    return BodySize(depth_mm, width_mm, _is_trunk_cut(trunk, tissue, plane))


def _find_trunk(tissue: np.ndarray, plane: Grid) -> np.ndarray:
    # Thin shells are removed first, or filling would add the air between the back and the couch.
    body = fill_holes(keep_largest_component(lazy_scipy.ndimage.binary_opening(tissue, np.ones((3, 3)))))
    skin_distance_mm = lazy_scipy.ndimage.distance_transform_edt(np.pad(body, 1), plane.spacing_mm)[1:-1, 1:-1]
    radius_mm = thresholds.TRUNK_RADIUS_FRACTION * skin_distance_mm.max()
    core = keep_largest_component(skin_distance_mm >= radius_mm)
    core_distance_mm = lazy_scipy.ndimage.distance_transform_edt(~core, plane.spacing_mm)
    return body & (core_distance_mm <= radius_mm + max(plane.spacing_mm))


def _is_trunk_cut(trunk: np.ndarray, tissue: np.ndarray, plane: Grid) -> bool:
    """Return whether the trunk runs along the image's border, or along the circle that the scanner reconstructed."""
    border = np.pad(np.zeros(np.subtract(plane.shape, 2), bool), 1, constant_values=True)
    depths_mm = plane.get_positions_mm(0) - plane.centre_mm[0]
    columns_mm = plane.get_positions_mm(1) - plane.centre_mm[1]
    circle_distance_mm = np.hypot(depths_mm[:, None], columns_mm) - plane.extent_mm.max() / 2
    pixel_mm = max(plane.spacing_mm)
    if not tissue[circle_distance_mm > pixel_mm].any():
        border |= dilate_by_one(circle_distance_mm > 0, (0, 1))
    return bool(np.count_nonzero(trunk & border) * pixel_mm >= thresholds.MIN_BODY_CUT_MM)
