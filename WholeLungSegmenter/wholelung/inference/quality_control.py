"""Checks of a prediction that need no label. Each `check_` function returns its warnings."""

import numpy as np

from ..errors import NoLungsError
from ..image.masks import SIDES, subsample_mask
from .postprocessing import Prediction

# By model kind. The model card gives the DSC on either side of each.
LOW_CONFIDENCE = {"frontal": 0.96, "lateral": 0.96, "xray": 0.89, "scout": 0.92, "scout-lateral": 0.92}
# A probability of 0.62. The model card gives the rates of both errors.
MIN_MIRROR_LOGIT = 0.5
_MIN_CHEST_CONFIDENCE = 0.85
_MIN_FIELD_FRACTION = 0.01
_MIN_SIDE_FRACTION = 0.2
# Lung along a larger fraction of a border continues outside the image.
_MAX_BORDER_FRACTION = 0.04
# The index and the axis of each border, and their names by view.
_BORDERS = ((0, 0), (-1, 0), (0, 1), (-1, 1))
BORDER_NAMES = {"frontal": ("top", "bottom", "right", "left"), "lateral": ("top", "bottom", "front", "back")}


def check_confidence(prediction: Prediction, model_kind: str) -> tuple[str, ...]:
    """Warn if the confidence is low for a model of this kind."""
    if prediction.confidence >= LOW_CONFIDENCE[model_kind]:
        return ()
    return (f"The prediction has low confidence ({prediction.confidence:.3f}). Review it.",)


def check_mirroring(prediction: Prediction) -> tuple[str, ...]:
    """Warn if the anatomy's right and left appear to be swapped."""
    if prediction.mirror_logit is None or prediction.mirror_logit < MIN_MIRROR_LOGIT:
        return ()
    return (
        "The anatomy appears mirrored: the image is flipped left to right, or the patient has situs inversus. "
        "The right and left lungs follow the image, and may be swapped.",
    )


def require_chest(prediction: Prediction) -> None:
    """Raise NoLungsError unless the prediction for a radiograph without a CT shows a chest."""
    field_fraction = np.mean(subsample_mask(prediction.mask) > 0)
    if prediction.confidence < _MIN_CHEST_CONFIDENCE or field_fraction < _MIN_FIELD_FRACTION:
        raise NoLungsError(
            "No lungs were found. The image must be an upright, frontal radiograph or a scout of a chest."
        )


def check_lung_field(mask: np.ndarray, view: str = "frontal") -> tuple[str, ...]:
    """Warn if the side mask of a radiograph is truncated, or lacks a lung in the frontal view."""
    warnings = []
    named_borders = zip(BORDER_NAMES[view], _BORDERS, strict=True)
    borders = [name for name, border in named_borders if np.mean(mask.take(*border) > 0) > _MAX_BORDER_FRACTION]
    if borders:
        warnings.append(f"The lung runs off the image at the {' and '.join(borders)}.")
    side_areas = [np.count_nonzero(subsample_mask(mask) & side) for side in SIDES]
    if view == "frontal" and min(side_areas) < _MIN_SIDE_FRACTION * sum(side_areas):
        warnings.append("One lung is small or missing, so the image may not be a frontal chest radiograph.")
    return tuple(warnings)
