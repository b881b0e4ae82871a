"""The range that a CT must cover to contain the predicted lungs."""

from dataclasses import dataclass

import numpy as np

from ..image.grid import Grid
from ..options import DEFAULT_MARGIN_MM, check_margin


@dataclass(frozen=True)
class ScanRange:
    """Superior coordinates: the centres of the lungs' top and bottom rows, and the edges of the image."""

    lung_top_mm: float
    lung_bottom_mm: float
    image_top_mm: float
    image_bottom_mm: float
    margin_mm: float

    @property
    def top_mm(self) -> float:
        return self.lung_top_mm + self.margin_mm

    @property
    def bottom_mm(self) -> float:
        return self.lung_bottom_mm - self.margin_mm

    @property
    def overscan_top_mm(self) -> float:
        """How far the image extends above the range."""
        return max(self.image_top_mm - self.top_mm, 0.0)

    @property
    def overscan_bottom_mm(self) -> float:
        """How far the image extends below the range."""
        return max(self.bottom_mm - self.image_bottom_mm, 0.0)


def find_scan_range(mask: np.ndarray, grid: Grid, margin_mm: float = DEFAULT_MARGIN_MM) -> ScanRange | None:
    """Return the range of the non-zero rows of a [row, column] mask on `grid`, or None if there are none."""
    check_margin(margin_mm)
    superior_mm = -grid.get_positions_mm(0)
    lung_rows_mm = superior_mm[mask.any(axis=1)].tolist()
    if not lung_rows_mm:
        return None
    return ScanRange(lung_rows_mm[0], lung_rows_mm[-1], *get_superior_range_mm(grid), margin_mm)


def get_superior_range_mm(grid: Grid) -> tuple[float, float]:
    """Return the superior coordinates of the outer edges of the grid's first and last rows."""
    top_mm = grid.spacing_mm[0] / 2 - grid.origin_mm[0]
    return float(top_mm), float(top_mm - grid.extent_mm[0])
