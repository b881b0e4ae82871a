"""The right and left lungs in 3D, on the coarse grid."""

from dataclasses import dataclass, field

import numpy as np

from ..image.grid import Grid
from ..image.volume import Volume
from . import thresholds


@dataclass(frozen=True)
class PleuralFindings:
    """What the reference network found on one side. All are 0 in a clear lung.

    Attributes:
        added_ml: Lung that the thresholds missed, which is in the label.
        uncertain_ml: The volume that the network's probabilities lead it to expect to have misclassified.
        uncertain_field_fraction: The same for the frontal projection, as a fraction of its area.
        fluid_ml: Pleural fluid, which is not in the label.
        air_ml: Pleural air, which is not in the label.
    """

    added_ml: float = 0
    uncertain_ml: float = 0
    uncertain_field_fraction: float = 0
    fluid_ml: float = 0
    air_ml: float = 0


@dataclass(frozen=True, eq=False)
class Lungs:
    """The 3D lungs, in a box around them.

    Attributes:
        sides: The side mask (0 none, 1 right, 2 left), uint8, shape [row, depth, column].
        hu: The coarse CT, of the same shape.
        grid: The grid of both arrays.
        label_version: The version of the labeller that made `sides`. Empty for a user's mask.
        findings: The reference network's findings by side.
        is_mirrored: Whether the anatomy is that of a chest with right and left swapped.
    """

    sides: np.ndarray
    hu: np.ndarray
    grid: Grid
    label_version: str = ""
    findings: dict[int, PleuralFindings] = field(default_factory=dict)
    is_mirrored: bool = False

    def measure_volume_ml(self, side: int) -> float:
        return np.count_nonzero(self.sides == side) * self.grid.cell_size / 1000

    def find_aerated_voxels(self) -> np.ndarray:
        return np.asarray((self.sides > 0) & (self.hu < thresholds.AERATED_HU))

    def measure_aerated_volume_ml(self) -> float:
        return np.count_nonzero(self.find_aerated_voxels()) * self.grid.cell_size / 1000

    def to_volume(self) -> Volume:
        return Volume(self.sides, self.grid)
