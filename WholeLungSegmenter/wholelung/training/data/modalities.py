"""How each kind of real radiograph is simulated."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import Tensor

from ..augmentation.batch_random import BatchRandom
from ..augmentation.crop import CONE_BEAM_GEOMETRY, FAN_BEAM_GEOMETRIES, CropGeometry
from ..augmentation.drr import augment_xray_appearance, simulate_drr
from ..augmentation.scout import augment_scout_appearance, simulate_scout


@dataclass(frozen=True)
class Modality:
    """The simulation of one kind of radiograph.

    Attributes:
        simulate: Turns the thicknesses of water and bone into the detector's image.
        augment_appearance: Post-processes such an image, or a real one, given the mask of its field of view.
        image_scale_range: The side of a real radiograph's source image, as a fraction of the crop's.
        negative_probability: The fraction of samples that show no chest of this kind.
    """

    geometry: CropGeometry
    simulate: Callable[[Tensor, Tensor, BatchRandom], Tensor]
    augment_appearance: Callable[[Tensor, Tensor, BatchRandom], Tensor]
    image_scale_range: tuple[float, float]
    negative_probability: float
    patchy_consolidation_probability: float


_SCOUT = Modality(FAN_BEAM_GEOMETRIES["frontal"], simulate_scout, augment_scout_appearance, (0.9, 1.4), 0.06, 0.15)
# By model kind.
MODALITIES = {
    "xray": Modality(CONE_BEAM_GEOMETRY, simulate_drr, augment_xray_appearance, (0.6, 1.25), 0.125, 0.4),
    "scout": _SCOUT,
    "scout-lateral": replace(_SCOUT, geometry=FAN_BEAM_GEOMETRIES["lateral"]),
}
