"""Warnings about a label."""

from collections.abc import Collection

import numpy as np

from ..evaluation.plausibility import ADULT_VOLUME_ML
from ..image.grid import COLUMN, DEPTH, ROW
from ..image.masks import LEFT, RIGHT
from ..image.morphology import dilate_by_one
from ..image.volume import Volume
from . import thresholds
from .bowel_gas import is_pure_gas
from .field_of_view import find_padding
from .labeller import THRESHOLD_LABEL_VERSION
from .lungs import Lungs, PleuralFindings
from .tissue import find_enclosing_box

_SIDE_NAMES = {RIGHT: "right", LEFT: "left"}
# Each border's axis, and its index along that axis.
_BORDERS = {
    "top": (ROW, 0),
    "bottom": (ROW, -1),
    "front": (DEPTH, 0),
    "back": (DEPTH, -1),
    "right": (COLUMN, 0),
    "left": (COLUMN, -1),
}


def find_truncated_borders(lungs: Lungs, coarse_ct: Volume) -> tuple[str, ...]:
    """Return the names of the borders at which the scan, or its round field of view, cuts the lungs."""
    padding = find_padding(coarse_ct.voxels)
    box = find_enclosing_box(coarse_ct.grid, lungs.grid)
    is_field_edge = dilate_by_one(padding, (0, 1))[box[DEPTH:]]
    # Each pixel's offset from the image's centre, by axis. It gives the direction in which a round field cuts.
    offsets_mm = {
        DEPTH: lungs.grid.get_positions_mm(DEPTH)[:, None] - coarse_ct.grid.centre_mm[DEPTH],
        COLUMN: lungs.grid.get_positions_mm(COLUMN) - coarse_ct.grid.centre_mm[COLUMN],
    }
    names = []
    for name, (axis, index) in _BORDERS.items():
        is_at_border = box[axis].start == 0 if index == 0 else box[axis].stop == coarse_ct.grid.shape[axis]
        voxel_count = np.count_nonzero(lungs.sides.take(index, axis)) if is_at_border else 0
        if axis != ROW:
            outward_mm = -offsets_mm[axis] if index == 0 else offsets_mm[axis]
            is_facing = outward_mm > np.abs(offsets_mm[COLUMN if axis == DEPTH else DEPTH])
            voxel_count = max(voxel_count, np.count_nonzero(lungs.sides[:, is_field_edge & is_facing]))
        if voxel_count * lungs.grid.drop_axis(axis).cell_size > thresholds.MAX_CUT_MM2:
            names.append(name)
    return tuple(names)


def check_reference_quality(lungs: Lungs, truncated_borders: tuple[str, ...]) -> tuple[str, ...]:
    """Return one sentence for each reason not to trust the label."""
    warnings = []
    if truncated_borders:
        warnings.append(f"The scan cuts off the lung at the {' and '.join(truncated_borders)}.")
    if {"right", "left"} <= set(truncated_borders):
        warnings.append("The field of view is narrower than the lungs, as in a cardiac CT.")
    warnings += _check_volumes(lungs)
    warnings += _check_findings(lungs)
    has_pleural_air = any(findings.air_ml for findings in lungs.findings.values())
    if not has_pleural_air and _measure_open_face_mm2(lungs) > thresholds.MAX_CUT_MM2:
        warnings.append("The label ends in the middle of an air space, so it may lack part of a lung.")
    if is_pure_gas(lungs.find_aerated_voxels(), lungs.hu):
        warnings.append("The lungs hold no tissue, so they may be bowel gas.")
    if lungs.is_mirrored:
        warnings.append(
            "The anatomy is mirrored: the CT is flipped left to right, or the patient has situs inversus. "
            "The right and left lungs follow the CT's coordinates, and may be swapped."
        )
    if lungs.label_version == THRESHOLD_LABEL_VERSION:
        warnings.append(
            "torch is not installed, so this is the simpler label from thresholds. "
            "It lacks airless lung at the pleura, and includes pleural air."
        )
    return tuple(warnings)


def _check_findings(lungs: Lungs) -> list[str]:
    warnings = []
    total_ml = np.count_nonzero(lungs.sides) * lungs.grid.cell_size / 1000
    total_uncertainty = _compute_uncertainty(lungs.findings.values(), total_ml)
    for side, findings in lungs.findings.items():
        name = _SIDE_NAMES[side]
        if findings.fluid_ml > thresholds.MAX_FLUID_FRACTION * total_ml:
            warnings.append(
                f"About {findings.fluid_ml:.0f} ml beside the {name} lung are left out as pleural fluid. "
                "They are in doubt, because airless lung can look the same."
            )
        # Of two lungs that exceed a limit together, at least one exceeds half of it.
        if total_uncertainty > 1 and _compute_uncertainty([findings], total_ml) > 1 / 2:
            warnings.append(
                f"About {findings.uncertain_ml:.0f} ml in or beside the {name} lung are in doubt, where airless lung "
                "cannot be told from fluid or adjacent organs. "
                f"The label includes {findings.added_ml:.0f} ml of airless lung on that side."
            )
        if findings.air_ml:
            warnings.append(
                f"About {findings.air_ml:.0f} ml of air beside the {name} lung are left out as a pneumothorax. "
                "They are in doubt, because a large bulla can look the same."
            )
    return warnings


def _compute_uncertainty(findings: Collection[PleuralFindings], total_ml: float) -> float:
    """Return the expected error of the volume or of the frontal field, whichever is larger relative to its limit."""
    volume_fraction = sum(side_findings.uncertain_ml for side_findings in findings) / total_ml
    field_fraction = sum(side_findings.uncertain_field_fraction for side_findings in findings)
    return max(
        volume_fraction / thresholds.MAX_UNCERTAIN_FRACTION, field_fraction / thresholds.MAX_UNCERTAIN_FIELD_FRACTION
    )


def _check_volumes(lungs: Lungs) -> list[str]:
    warnings = []
    volumes_ml = {name: lungs.measure_volume_ml(side) for side, name in _SIDE_NAMES.items()}
    total_ml = sum(volumes_ml.values())
    for name, volume_ml in volumes_ml.items():
        if volume_ml < thresholds.MISSING_LUNG_FRACTION * total_ml:
            warnings.append(f"The {name} lung is missing or holds no air.")
        elif volume_ml < thresholds.SMALL_LUNG_FRACTION * total_ml:
            warnings.append(f"The {name} lung is only {volume_ml / total_ml:.0%} of the lung volume.")
    if not ADULT_VOLUME_ML[0] <= total_ml <= ADULT_VOLUME_ML[1]:
        warnings.append(f"A lung volume of {total_ml:.0f} ml is implausible for an adult.")
    return warnings


def _measure_open_face_mm2(lungs: Lungs) -> float:
    """Return the largest area of air in one slice that lies directly above or below the lungs."""
    lung = lungs.sides > 0
    adjacent_air = dilate_by_one(lung, [ROW]) & ~lung & (lungs.hu < thresholds.OPEN_AIR_HU)
    return max(map(np.count_nonzero, adjacent_air)) * lungs.grid.drop_axis(ROW).cell_size
