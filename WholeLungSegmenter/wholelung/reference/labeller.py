"""The automatic segmentation of a CT's lungs: thresholds first, then the reference network."""

from dataclasses import replace

from ..image.volume import Volume
from ..utils.dependencies import has_torch
from .aerated_lungs import find_aerated_lungs
from .chest import find_chest
from .completion import complete_lungs
from .lungs import Lungs

# A change that moves the label needs a new version, because reports never mix versions. Release 0.3.0 made "1".
LABEL_VERSION = "2"
THRESHOLD_LABEL_VERSION = "2-threshold"


def get_label_version() -> str:
    """Return the version of the labels that this installation makes."""
    return LABEL_VERSION if has_torch() else THRESHOLD_LABEL_VERSION


def find_lungs(coarse_ct: Volume) -> Lungs:
    """Segment the lungs of the coarse CT that `project_ct` returns. Without torch, only thresholds are used.

    Raises:
        NoLungsError: If the body holds no air other than the airway and bowel gas.
    """
    chest = find_chest(coarse_ct)
    lungs = find_aerated_lungs(coarse_ct, chest)
    label_version = get_label_version()
    if label_version == LABEL_VERSION:
        lungs = complete_lungs(coarse_ct, chest, lungs)
    return replace(lungs, label_version=label_version)
