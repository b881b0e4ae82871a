"""The images of one case, as results directories and Slicer's scene hold them."""

from dataclasses import dataclass

import numpy as np

from ..image.radiograph import Radiograph
from ..image.volume import Volume
from ..pipeline import Result


@dataclass(frozen=True, eq=False)
class CaseImages:
    """Arrays of shape [row, column] on the radiograph's grid. Each is None if the case lacks it.

    Attributes:
        label: A side mask.
        prediction: A side mask.
        hidden: 1 for hidden lung.
        thickness: The predicted lung thickness in whole mm.
        lungs: A CT's 3D side mask, on its own grid.
    """

    radiograph: Radiograph
    label: np.ndarray | None = None
    prediction: np.ndarray | None = None
    hidden: np.ndarray | None = None
    thickness: np.ndarray | None = None
    lungs: Volume | None = None

    @classmethod
    def from_result(cls, result: Result) -> "CaseImages":
        prediction = result.prediction
        thickness = None
        if prediction and prediction.thickness:
            thickness = (prediction.thickness.resample_to(result.radiograph.grid) + 0.5).astype(np.uint16)
            thickness *= prediction.mask > 0
        return cls(
            result.radiograph,
            result.label,
            prediction.mask if prediction else None,
            result.hidden.mask.view(np.uint8) if result.hidden else None,
            thickness,
            result.lungs.to_volume() if result.lungs and result.modality == "ct" else None,
        )
