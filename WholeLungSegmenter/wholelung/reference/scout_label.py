"""A scout's label: the lungs of its CT along the scout's rays. Nothing here sees a prediction."""

import functools
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..evaluation.scan_range import get_superior_range_mm
from ..image.grid import COLUMN, DEPTH, ROW, Grid, resample_array
from ..image.masks import SIDES, combine_sides
from ..image.radiograph import Radiograph
from ..image.volume import Volume
from ..image.xray import TUBE_SIDES, XRay
from ..projection.fan_beam import (
    DEFAULT_SOURCE_DISTANCE_MM,
    FanBeam,
    project_line_integrals,
    project_maximum,
    project_water_thickness,
)
from .examination import Anatomy, Examination
from .lung_field import compute_lung_fraction, threshold_peak_fraction
from .lungs import Lungs
from .scout_registration import PIXEL_MM, correlate_detail, measure_diaphragm_offset_mm

# docs/scouts.md gives the measurements behind these four.
MAX_BREATH_MISMATCH_MM = 10.0
MIN_CORRELATION = 0.15
LOW_CORRELATION = 0.4
_DECISIVE_CORRELATION_DIFFERENCE = 0.1
# The lungs are compared with this much of the chest wall around them.
_CHEST_WALL_MM = 50
# The names of the CT's borders before the scout's first column and after its last, by ray axis.
_COLUMN_BORDERS = {DEPTH: ("right", "left"), COLUMN: ("front", "back")}


@dataclass(frozen=True, eq=False)
class ScoutReference:
    """What a CT says about its scout. Positions are superior coordinates.

    Attributes:
        label: The side mask on the scout's upright grid.
        is_known: Boolean, on that grid: False in the scout's padding, and beyond a border at which the CT cuts lung.
        tube_side: One of the view's TUBE_SIDES.
        correlation: Of the band-passed scout with the CT's projection, from MIN_CORRELATION to 1.
        breath_mismatch_mm: How much lower the diaphragm is on the scout than in the CT: the side's value of larger
            magnitude. None if the scout or the CT does not show the diaphragm.
        breath_mismatch_right_mm: The same for the right dome. None on a lateral scout, where the domes overlap.
        breath_mismatch_left_mm: The same for the left dome.
        ct_top_mm: The upper edge of the CT's first slice.
        ct_bottom_mm: The lower edge of its last slice.
        lung_top_mm: The top of the CT's lungs, or None if the CT cuts them there.
        lung_bottom_mm: The same for their bottom.
        cut_at: The names of the CT's borders that cut the lung.
        label_method: "lungs", or "own" if the CT has a user's 3D mask.
        label_version: The version of the labeller. Empty for a user's mask.
        warnings: The reasons not to trust the label, as sentences.
    """

    label: np.ndarray
    is_known: np.ndarray
    tube_side: str
    correlation: float
    breath_mismatch_mm: float | None
    breath_mismatch_right_mm: float | None
    breath_mismatch_left_mm: float | None
    ct_top_mm: float
    ct_bottom_mm: float
    lung_top_mm: float | None
    lung_bottom_mm: float | None
    cut_at: tuple[str, ...]
    label_method: str
    label_version: str
    warnings: tuple[str, ...]

    @property
    def is_aligned(self) -> bool:
        """Whether the correlation is as high as that of a patient who has not moved."""
        return self.correlation >= LOW_CORRELATION

    @property
    def is_breath_matched(self) -> bool:
        """Whether the mismatch has been measured, and is within MAX_BREATH_MISMATCH_MM."""
        return self.breath_mismatch_mm is not None and abs(self.breath_mismatch_mm) <= MAX_BREATH_MISMATCH_MM


def build_scout_reference(scout: XRay, examination: Examination, anatomy: Anatomy) -> ScoutReference:
    """Project a CT's lungs onto its scout, and compare the two.

    Args:
        scout: A frontal or lateral scout in the CT's patient coordinates.
        examination: The CT's examination, in any view.
        anatomy: The CT's coarse voxels and 3D lungs.

    Raises:
        InputError: If `scout` is no scout, does not cover the CT's lungs, or shows other anatomy at their position.
    """
    if not scout.is_scout:
        raise InputError(
            "Only a CT scout can be labelled from a CT. The image has no patient coordinates or no pixel spacing, "
            "or is a ray sum."
        )
    comparison = _Comparison(scout, anatomy)
    beam, correlation = comparison.select_beam()
    # The lungs may extend beyond the scout.
    field_grid = _extend_rows_over(scout.grid, anatomy.lungs.grid)
    field = project_lungs_along_fan(anatomy.lungs, beam, field_grid)
    label = Volume(field, field_grid).resample_nearest(scout.grid)
    if correlation < MIN_CORRELATION or not label.any():
        raise InputError(
            f"The scout does not match the CT: its correlation with the CT's projection is {correlation:.2f}, and at "
            f"least {MIN_CORRELATION} is required. They must share a frame of reference, and both show the lungs."
        )
    if scout.view == "frontal":
        right_mm, left_mm = (comparison.measure_mismatch_mm(beam, [side]) for side in SIDES)
        mismatch_mm = max((value for value in (right_mm, left_mm) if value is not None), key=abs, default=None)
    else:
        right_mm = None
        left_mm = None
        mismatch_mm = comparison.measure_mismatch_mm(beam, SIDES)
    ct_top_mm, ct_bottom_mm = get_superior_range_mm(examination.radiograph.grid)
    lung_top_mm, lung_bottom_mm = (-field_grid.get_positions_mm(ROW)[field.any(axis=1)][[0, -1]]).tolist()
    cut_at = examination.cut_at
    return ScoutReference(
        label=label,
        is_known=find_known_pixels(scout, label, ct_top_mm, ct_bottom_mm, cut_at),
        tube_side=beam.tube_side,
        correlation=correlation,
        breath_mismatch_mm=mismatch_mm,
        breath_mismatch_right_mm=right_mm,
        breath_mismatch_left_mm=left_mm,
        ct_top_mm=ct_top_mm,
        ct_bottom_mm=ct_bottom_mm,
        lung_top_mm=None if "top" in cut_at else lung_top_mm,
        lung_bottom_mm=None if "bottom" in cut_at else lung_bottom_mm,
        cut_at=cut_at,
        label_method="lungs" if anatomy.lungs.label_version else "own",
        label_version=anatomy.lungs.label_version,
        warnings=_check_pair(correlation, mismatch_mm, examination),
    )


def project_lungs_along_fan(lungs: Lungs, beam: FanBeam, grid: Grid) -> np.ndarray:
    """Return the side mask of the rays that cross each lung, on the 2D `grid` in the scout's plane."""
    fractions = (Volume(compute_lung_fraction(lungs, side), lungs.grid) for side in SIDES)
    return combine_sides(*(threshold_peak_fraction(*project_maximum(fraction, beam), grid) for fraction in fractions))


def find_known_pixels(
    scout: Radiograph, label: np.ndarray, ct_top_mm: float, ct_bottom_mm: float, cut_at: Collection[str]
) -> np.ndarray:
    """Return the boolean mask that `ScoutReference.is_known` describes. The arguments are its attributes."""
    is_known = np.zeros(label.shape, bool)
    is_known[scout.find_unpadded_box()] = True
    superior_mm = -scout.grid.get_positions_mm(ROW)
    if "top" in cut_at:
        is_known[superior_mm > ct_top_mm] = False
    if "bottom" in cut_at:
        is_known[superior_mm < ct_bottom_mm] = False
    has_lung = np.asarray(label.any(axis=ROW))
    first_border, last_border = _COLUMN_BORDERS[scout.ray_axis]
    if first_border in cut_at:
        is_known &= np.logical_or.accumulate(has_lung)
    if last_border in cut_at:
        is_known &= np.logical_or.accumulate(has_lung[::-1])[::-1]
    return is_known


def rank_reference(reference: ScoutReference) -> tuple[bool, int, bool]:
    """Return a sort key that prefers a CT that is aligned, then covers the lungs, and then has the scout's breath."""
    return not reference.is_aligned, len(reference.cut_at), not reference.is_breath_matched


class _Comparison:
    """A scout without its padding, at PIXEL_MM, and the CT with which it is compared."""

    def __init__(self, scout: XRay, anatomy: Anatomy) -> None:
        self._scout = scout
        self._anatomy = anatomy
        box = scout.find_unpadded_box()
        image_grid = scout.grid.crop_to(box)
        self._grid = image_grid.with_spacing(PIXEL_MM)
        self._pixels = resample_array(scout.pixels[box], image_grid, self._grid)
        ct = _crop_to_chest(anatomy)
        ct_top_mm, ct_bottom_mm = get_superior_range_mm(ct.grid)
        superior_mm = -self._grid.get_positions_mm(ROW)
        self._is_ct_row = (superior_mm < ct_top_mm - PIXEL_MM) & (superior_mm > ct_bottom_mm + PIXEL_MM)
        self._project_ct = functools.cache(functools.partial(project_water_thickness, ct, grid=self._grid))

    def select_beam(self) -> tuple[FanBeam, float]:
        """Return the beam and its correlation. The header's tube side holds unless the pixels clearly contradict it."""
        scout = self._scout
        distance_mm = scout.source_distance_mm or DEFAULT_SOURCE_DISTANCE_MM
        beams = [FanBeam(scout.slab, side, distance_mm) for side in TUBE_SIDES[scout.ray_axis]]
        is_valid = self._find_chest_pixels()
        correlations = {beam: correlate_detail(self._pixels, self._project_ct(beam), is_valid) for beam in beams}
        return max(
            correlations.items(),
            key=lambda item: item[1] + _DECISIVE_CORRELATION_DIFFERENCE * (item[0].tube_side == scout.tube_side),
        )

    def measure_mismatch_mm(self, beam: FanBeam, sides: Iterable[int]) -> float | None:
        """Return the offset of the diaphragm under the lungs `sides`."""
        lungs = self._anatomy.lungs
        is_lung = (lungs.sides & sum(sides) > 0).view(np.uint8)
        thickness_mm = project_line_integrals(Volume(is_lung, lungs.grid), beam, self._grid)
        return measure_diaphragm_offset_mm(self._pixels, self._project_ct(beam), thickness_mm, self._is_ct_row)

    def _find_chest_pixels(self) -> np.ndarray:
        """Return the pixels around the lungs that the CT covers. The arms and the table are mostly outside them."""
        ray_axis = self._scout.ray_axis
        lung_plane = self._anatomy.lungs.grid.drop_axis(ray_axis)
        rows, columns = (
            np.abs(self._grid.get_positions_mm(axis) - lung_plane.centre_mm[axis])
            < lung_plane.extent_mm[axis] / 2 + _CHEST_WALL_MM
            for axis in range(2)
        )
        return np.outer(rows & self._is_ct_row, columns)


def _crop_to_chest(anatomy: Anatomy) -> Volume:
    """Return the slices of the coarse CT within _CHEST_WALL_MM of the lungs."""
    ct = anatomy.ct
    top_mm, bottom_mm = get_superior_range_mm(anatomy.lungs.grid)
    start, stop = np.searchsorted(ct.grid.get_positions_mm(ROW), (-top_mm - _CHEST_WALL_MM, _CHEST_WALL_MM - bottom_mm))
    box = np.s_[start:stop, :, :]
    return Volume(ct.voxels[box], ct.grid.crop_to(box))


def _extend_rows_over(grid: Grid, lung_grid: Grid) -> Grid:
    """Return the grid that continues the rows of the scout's `grid` over exactly the rows of `lung_grid`."""
    spacing_mm = grid.spacing_mm[ROW]
    first_row = (lung_grid.origin_mm[ROW] - lung_grid.spacing_mm[ROW] / 2 - grid.origin_mm[ROW]) // spacing_mm
    shape = (int(lung_grid.extent_mm[ROW] / spacing_mm) + 2, grid.shape[1])
    return Grid(shape, grid.spacing_mm, (grid.origin_mm[ROW] + first_row * spacing_mm, grid.origin_mm[1]))


def _check_pair(correlation: float, mismatch_mm: float | None, examination: Examination) -> tuple[str, ...]:
    warnings = []
    if correlation < LOW_CORRELATION:
        warnings.append(
            f"The scout matches the CT poorly (correlation {correlation:.2f}). The patient may have moved, or the CT "
            "may be from another examination."
        )
    if mismatch_mm is None:
        warnings.append("The breath mismatch is unknown: the diaphragm was not found in both the scout and the CT.")
    elif abs(mismatch_mm) > MAX_BREATH_MISMATCH_MM:
        warnings.append(
            f"The breaths do not match: the diaphragm is {abs(mismatch_mm):.0f} mm "
            f"{'lower' if mismatch_mm > 0 else 'higher'} on the scout than in the CT, so the label's base is displaced."
        )
    if examination.cut_at:
        warnings.append(
            f"The CT cuts off the lung at the {' and '.join(examination.cut_at)}, so the label is incomplete, and the "
            "metrics cover only the part that the CT shows."
        )
    if len(examination.doubts) > bool(examination.cut_at):
        warnings.append("The CT's own label has warnings, which apply to this one too.")
    return tuple(warnings)
