"""Conversion of a network's outputs to masks and measures on the radiograph's grid."""

from dataclasses import dataclass, replace

import numpy as np

from ..image.grid import Grid, resample_array
from ..image.masks import HiddenLung, combine_sides, split_at_mediastinum
from ..image.morphology import fill_holes, keep_largest_component
from ..model.spec import THICKNESS_UNIT_MM
from ..utils import lazy_scipy

# Each output of the network by name, shape [row, column]: logits, except for "thickness".
OutputMaps = dict[str, np.ndarray]

_OUTSIDE_LOGIT = -20


@dataclass(frozen=True, eq=False)
class ThicknessMap:
    """The length of lung along each ray, on the network's grid.

    Attributes:
        magnification: How much larger the lungs are on `grid` than in the patient.
    """

    values_mm: np.ndarray
    grid: Grid
    magnification: float = 1

    @property
    def volume_ml(self) -> float:
        return float(self.values_mm.sum()) * self.grid.cell_size / 1000 / self.magnification**2

    def resample_to(self, grid: Grid) -> np.ndarray:
        """Return the thickness in mm on `grid`."""
        return resample_array(self.values_mm, self.grid, grid, outside=0)

    def correct_magnification(self, magnification: float) -> "ThicknessMap":
        """A cone beam enlarges the lungs on the detector, and with them the depth that the network infers."""
        return replace(self, values_mm=self.values_mm / np.float32(magnification), magnification=magnification)


@dataclass(frozen=True, eq=False)
class Prediction:
    """The network's whole-lung field.

    Attributes:
        mask: A side mask on the radiograph's grid.
        confidence: The expected DSC under the network's own probabilities.
        thickness: None for a `paper` model, or if the pixel spacing is unknown.
        hidden: None except for the models of frontal X-rays and scouts.
        mirror_logit: For the same models, the logit that the anatomy's right and left are swapped.
    """

    mask: np.ndarray
    confidence: float
    thickness: ThicknessMap | None = None
    hidden: HiddenLung | None = None
    mirror_logit: float | None = None

    @property
    def volume_ml(self) -> float | None:
        return self.thickness.volume_ml if self.thickness else None


def postprocess_logits(maps: OutputMaps, input_grid: Grid, output_grid: Grid) -> Prediction:
    """Return the prediction on `output_grid` for the network's outputs on `input_grid`."""

    def threshold_on_output_grid(logits: np.ndarray) -> np.ndarray:
        return resample_array(logits, input_grid, output_grid, _OUTSIDE_LOGIT) > 0

    lung_logits = maps["lung"] if "lung" in maps else np.maximum(maps["right"], maps["left"])
    if "right" in maps:
        side_logits = [_enforce_single_component(logits) for logits in _get_side_logits(maps)]
        mask = combine_sides(*map(threshold_on_output_grid, side_logits))
        is_lung = np.maximum(*side_logits) > 0
    else:
        mask = split_at_mediastinum(threshold_on_output_grid(lung_logits))
        is_lung = lung_logits > 0

    probability = lazy_scipy.special.expit(lung_logits)
    confidence = float(2 * probability[is_lung].sum() / max(probability.sum() + is_lung.sum(), 1))
    thickness = None
    hidden = None
    if "thickness" in maps:
        thickness = ThicknessMap(maps["thickness"].clip(min=0) * is_lung * THICKNESS_UNIT_MM, input_grid)
    if "hidden" in maps:
        hidden = HiddenLung.from_occlusion(mask, threshold_on_output_grid(maps["hidden"]))
    mirror_logit = None
    if "mirrored" in maps and is_lung.any():
        mirror_logit = float(np.mean((maps["mirrored"] - maps["unmirrored"])[is_lung])) / 2
    return Prediction(mask, confidence, thickness, hidden, mirror_logit)


def _get_side_logits(maps: OutputMaps) -> list[np.ndarray]:
    sides = [maps["right"], maps["left"]]
    if "lung" not in maps:
        return sides
    # In the lateral view the union is more reliable than either side.
    # Assign each pixel of the union that neither side claims to the side with the higher logit.
    return [np.minimum(maps["lung"], np.maximum(side, side - other + 1)) for side, other in (sides, sides[::-1])]


def _enforce_single_component(logits: np.ndarray) -> np.ndarray:
    """Flip the sign of the logits in holes, and outside the largest component."""
    return np.where(fill_holes(keep_largest_component(logits > 0)), np.abs(logits), -np.abs(logits))
