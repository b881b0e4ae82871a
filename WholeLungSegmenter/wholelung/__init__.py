"""Whole-lung segmentation on ray-sum radiographs of chest CT. Research software, not a medical device.

>>> import wholelung
>>> wholelung.segment("chest.nii.gz").dsc
"""

from pathlib import Path
from typing import TYPE_CHECKING

from .errors import WholeLungError

if TYPE_CHECKING:
    from .pipeline import segment

__version__ = "0.4.0"
__all__ = ["BUNDLED_MODEL", "BUNDLED_MODELS", "SAMPLE_CT", "WholeLungError", "segment"]

BUNDLED_MODELS = {
    kind: Path(__file__).parent / "bundled" / f"{kind}.pt"
    for kind in ("frontal", "lateral", "xray", "scout", "scout-lateral")
}
BUNDLED_MODEL = BUNDLED_MODELS["frontal"]
SAMPLE_CT = Path(__file__).parent / "bundled" / "LIDC-IDRI-0001.nrrd"


def __getattr__(name: str) -> object:
    # Imported on first use, so that Slicer's start-up and `--help` don't wait for scipy and SimpleITK.
    if name == "segment":
        from .pipeline import segment

        return segment
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
