"""The inputs and outputs of a model. Each model file stores its own specification."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..image.grid import Grid, resample_array
from ..image.radiograph import WHITE, Radiograph
from ..options import VIEWS, check_choice

if TYPE_CHECKING:
    from torch import Tensor

# The unit of the thicknesses that the network takes and predicts.
THICKNESS_UNIT_MM = 200.0
_XRAY_INTENSITY_STD = 0.2
# "right" and "left" are the lungs on those sides of an image in standard orientation. "unmirrored" and "mirrored" are
# both lungs, if the anatomy has that handedness.
_MIRRORED_OUTPUTS = {"right": "left", "left": "right", "unmirrored": "mirrored", "mirrored": "unmirrored"}

Images = TypeVar("Images", np.ndarray, "Tensor")


@dataclass(frozen=True)
class ModelSpec:
    """The architecture and preprocessing of a model.

    Attributes:
        architecture: "compact" or "classic".
        widths: The number of channels at each level.
        projection: The input: water thickness ("ray_sum"), the paper's grey levels ("paper"), an X-ray in
            any unit and scale ("xray"), or a CT scout in any unit ("scout").
        outputs: The name of each output channel.
        pixel_mm: If set, the network sees the whole radiograph at this pixel size.
        matrix: Otherwise, it sees a square of this many pixels a side, as wide as the radiograph.
        mirror_average: Whether to average with the prediction for the mirrored input.
        view: "frontal" or "lateral".
    """

    architecture: str
    widths: tuple[int, ...]
    projection: str
    outputs: tuple[str, ...]
    pixel_mm: float | None = None
    matrix: int | None = None
    mirror_average: bool = False
    view: str = "frontal"

    def __post_init__(self) -> None:
        check_choice("architecture", self.architecture, ("compact", "classic"))
        check_choice("projection", self.projection, ("ray_sum", "paper", "xray", "scout"))
        check_choice("view", self.view, VIEWS)
        for output in self.outputs:
            check_choice("output", output, ("lung", *_MIRRORED_OUTPUTS, "hidden", "thickness"))

    @property
    def kind(self) -> str:
        """The input that the model is for: "frontal" or "lateral" ray sums, "xray", "scout" or "scout-lateral"."""
        if self.is_for_ray_sums:
            return self.view
        return self.projection if self.view == "frontal" else f"{self.projection}-{self.view}"

    @property
    def is_for_ray_sums(self) -> bool:
        """False for a model of real radiographs, which learns from DRRs."""
        return self.projection in ("ray_sum", "paper")

    @property
    def mirrored_outputs(self) -> list[int]:
        """For each output, the index of its channel in the prediction for a mirrored input."""
        swaps = _MIRRORED_OUTPUTS if self.view == "frontal" else {}
        return [self.outputs.index(swaps.get(name, name)) for name in self.outputs]

    def get_input_grid(self, radiograph_grid: Grid) -> Grid:
        """Return the grid of the network's input and outputs for a radiograph on `radiograph_grid`."""
        if self.pixel_mm:
            return radiograph_grid.with_spacing(self.pixel_mm)
        shape = np.full(2, self.matrix)
        return Grid.from_centre(radiograph_grid.centre_mm, shape, radiograph_grid.extent_mm[1] / shape)

    def preprocess_ray_sum(self, radiograph: Radiograph) -> np.ndarray:
        """Return the network's input for a ray sum, shape [row, column]."""
        values = radiograph.pixels / WHITE if self.projection == "paper" else radiograph.water_mm / THICKNESS_UNIT_MM
        return resample_array(values, radiograph.grid, self.get_input_grid(radiograph.grid), outside=0)


def standardise_intensity(images: Images) -> Images:
    """Give each image of shape [..., row, column] zero mean and a fixed standard deviation."""
    centred = images - images.mean((-2, -1))[..., None, None]
    std = (centred**2).mean((-2, -1))[..., None, None] ** 0.5
    return centred * _XRAY_INTENSITY_STD / (std + 1e-12)
