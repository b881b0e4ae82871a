"""Checks for optional packages that import neither them nor the core's other libraries."""

import importlib.util

from ..errors import ModelError, WholeLungError


def has_torch() -> bool:
    """Return whether torch is installed."""
    return importlib.util.find_spec("torch") is not None


def require_torch() -> None:
    """Raise ModelError if torch is not installed."""
    if not has_torch():
        raise ModelError("The U-Net needs torch, which is not installed.")


def require_highdicom() -> None:
    """Raise WholeLungError if highdicom is not installed."""
    if importlib.util.find_spec("highdicom") is None:
        raise WholeLungError(
            "The format dicom-seg needs highdicom, which is not installed. Slicer 5.12 includes it, and elsewhere "
            "'pip install highdicom' installs it. The format nifti does not need it."
        )
