"""The columns of results.csv that the report summarises."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Measure(NamedTuple):
    """A numeric attribute of a row, with its name for readers and the number of decimals that are shown."""

    column: str
    name: str
    unit: str
    digits: int

    @property
    def title(self) -> str:
        """The name with its unit."""
        return f"{self.name} ({self.unit})" if self.unit else self.name


def index_measures(*measures: Measure) -> dict[str, Measure]:
    """Return `measures` by column, in the same order."""
    return {measure.column: measure for measure in measures}


MEASURES = index_measures(
    Measure("effective_diameter_mm", "Effective diameter", "mm", 1),
    Measure("lung_volume_ml", "Lung volume", "ml", 1),
    Measure("lung_volume_right_ml", "Right lung volume", "ml", 1),
    Measure("lung_volume_left_ml", "Left lung volume", "ml", 1),
    Measure("dsc", "DSC", "", 3),
    Measure("dsc_right", "Right lung DSC", "", 3),
    Measure("dsc_left", "Left lung DSC", "", 3),
    Measure("comparable_dsc", "Comparable DSC", "", 3),
    Measure("hd95_mm", "95% Hausdorff distance", "mm", 1),
    Measure("top_error_mm", "Error at the lung's top", "mm", 1),
    Measure("bottom_error_mm", "Error at the lung's bottom", "mm", 1),
    Measure("breath_mismatch_mm", "Breath mismatch", "mm", 1),
    Measure("predicted_volume_ml", "Predicted lung volume", "ml", 1),
    Measure("confidence", "Confidence", "", 3),
    Measure("hidden_area_share", "Hidden fraction of the lung area", "", 3),
    Measure("hidden_covered_share", "Predicted fraction of the hidden lung", "", 3),
    Measure("overscan_top_mm", "Over-scan at the top", "mm", 1),
    Measure("overscan_bottom_mm", "Over-scan at the bottom", "mm", 1),
)


def get_column_values(rows: Sequence[object], column: str) -> np.ndarray:
    """Return a numeric attribute of each row, with NaN for None."""
    return np.array([getattr(row, column) for row in rows], float)
