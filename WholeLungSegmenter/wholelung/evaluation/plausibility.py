"""Limits on the size of human lungs. A result outside them comes from a wrong spacing."""

import numpy as np

from ..image.grid import Grid

# From a premature newborn to beyond the largest recorded total lung capacity.
_HUMAN_VOLUME_ML = (20, 12_000)
_HUMAN_HEIGHT_MM = (30, 480)
# From an adult's deep expiration to a tall adult's total lung capacity.
ADULT_VOLUME_ML = (1200, 9500)


def describe_impossible_size(lung_field: np.ndarray, grid: Grid, volume_ml: float | None) -> str:
    """Return a sentence that names a lung volume or height that no person has, or an empty string.

    Args:
        lung_field: A label or a prediction, shape [row, column].
        grid: The grid of `lung_field`.
        volume_ml: The lung volume, if known.
    """
    height_mm = np.count_nonzero(lung_field.any(axis=1)) * grid.spacing_mm[0]
    for name, value, limits, unit in (
        ("volume", volume_ml, _HUMAN_VOLUME_ML, "ml"),
        ("height", height_mm, _HUMAN_HEIGHT_MM, "mm"),
    ):
        if value is not None and not limits[0] <= value <= limits[1]:
            return (
                f"The image's spacing gives a lung {name} of {value:.0f} {unit}, "
                f"outside the human range of {limits[0]} to {limits[1]} {unit}."
            )
    return ""
