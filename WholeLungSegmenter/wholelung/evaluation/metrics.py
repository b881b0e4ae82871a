"""Agreement between a label and a prediction. Both lungs count as one field, as in the paper."""

from dataclasses import dataclass

import numpy as np

from ..image.grid import Grid
from ..image.masks import LEFT, RIGHT
from ..image.morphology import extract_boundary
from ..image.radiograph import Radiograph
from ..utils import lazy_scipy


@dataclass(frozen=True)
class Metrics:
    """The agreement of one prediction with its label. docs/method.md defines each metric.

    Attributes:
        hd95_mm: None if either mask is empty, or the pixel spacing is unknown.
        comparable_dsc: None for a label that is computed from a CT.
        hidden_covered_share: None except for a CT that has hidden lung.
    """

    dsc: float
    dsc_right: float
    dsc_left: float
    hd95_mm: float | None
    comparable_dsc: float | None
    hidden_covered_share: float | None


def compute_metrics(
    label: np.ndarray,
    prediction: np.ndarray,
    radiograph: Radiograph,
    modality: str,
    hidden_mask: np.ndarray | None = None,
    is_known: np.ndarray | None = None,
) -> Metrics:
    """Compute every metric. The pipeline, the batch and the scene all call this function.

    Args:
        label: A side mask on the radiograph's grid, shape [row, column].
        prediction: The same.
        radiograph: Gives the pixel spacing.
        modality: "ct", "scout" or "xray".
        hidden_mask: Non-zero for hidden lung, on the same grid.
        is_known: For a scout with its CT, the boolean mask of the pixels that are compared.
    """
    if is_known is not None:
        label = label * is_known
        prediction = prediction * is_known
    is_ct = modality == "ct"
    hidden_covered_share = None
    if is_ct and hidden_mask is not None and hidden_mask.any():
        hidden_covered_share = float(np.mean(prediction[hidden_mask > 0] > 0))
    return Metrics(
        dsc=compute_dsc(label, prediction),
        dsc_right=compute_dsc(label & RIGHT, prediction & RIGHT),
        dsc_left=compute_dsc(label & LEFT, prediction & LEFT),
        hd95_mm=compute_hd95_mm(label, prediction, radiograph.grid) if radiograph.has_scale else None,
        comparable_dsc=None if is_ct or is_known is not None else compute_comparable_dsc(label, prediction),
        hidden_covered_share=hidden_covered_share,
    )


def compute_dsc(first_mask: np.ndarray, second_mask: np.ndarray) -> float:
    """Return the Dice similarity coefficient of the non-zero elements. It is 1 for two empty masks."""
    total = int(np.count_nonzero(first_mask) + np.count_nonzero(second_mask))
    return 2 * int(np.count_nonzero(np.logical_and(first_mask, second_mask))) / total if total else 1.0


def compute_comparable_dsc(visible_lung: np.ndarray, prediction: np.ndarray) -> float:
    """Return the DSC against a mask that excludes the lung below the diaphragm's dome and in front of the spine."""
    is_comparable = find_comparable_pixels(visible_lung)
    return compute_dsc(visible_lung[is_comparable], prediction[is_comparable])


def find_comparable_pixels(visible_lung: np.ndarray) -> np.ndarray:
    """Return a boolean mask without the columns between the two lungs, and without each column's part below them."""
    is_above_lung_bottom = np.logical_or.accumulate(visible_lung[::-1] > 0)[::-1]
    has_lung = is_above_lung_bottom[0]
    is_within_lung_span = np.logical_or.accumulate(has_lung) & np.logical_or.accumulate(has_lung[::-1])[::-1]
    return np.asarray(is_above_lung_bottom | ~is_within_lung_span)


def compute_hd95_mm(first_mask: np.ndarray, second_mask: np.ndarray, grid: Grid) -> float | None:
    """Return the larger directed 95th-percentile distance between the boundaries, or None if a mask is empty."""
    if not (first_mask.any() and second_mask.any()):
        return None
    first_mm = np.argwhere(extract_boundary(first_mask > 0)) * grid.spacing_mm
    second_mm = np.argwhere(extract_boundary(second_mask > 0)) * grid.spacing_mm
    directed_distances_mm = (
        lazy_scipy.spatial.KDTree(target_mm).query(source_mm)[0]
        for source_mm, target_mm in ((first_mm, second_mm), (second_mm, first_mm))
    )
    return max(float(np.percentile(distances_mm, 95)) for distances_mm in directed_distances_mm)
