"""The offer to install torch, shown only while it is missing."""

import importlib
import importlib.metadata
import sys

import slicer
from slicer.i18n import tr as _

from wholelung.api import has_torch

from .forms import connectClick, loadForm

# Slicer is an x86-64 program on every Mac. There torch ends at 2.2.2, which needs numpy 1.
_PYPI_REQUIREMENTS = "torch>=2.2.2 numpy<2" if sys.platform == "darwin" else "torch>=2.3"


class TorchNotice:
    """A notice with an Install button."""

    def __init__(self) -> None:
        self.widget, self.ui = loadForm("TorchNotice")
        connectClick(self.ui.installButton, self._installTorch)

    def refresh(self) -> None:
        """Show the notice if torch is missing."""
        importlib.invalidate_caches()
        self.widget.visible = not has_torch()

    def _installTorch(self) -> None:
        numpyVersion = importlib.metadata.version("numpy")
        with slicer.util.tryWithErrorDisplay(_("PyTorch could not be installed."), waitCursor=True):
            # The PyTorch extension picks the build that suits the platform, the GPU and its driver.
            if hasattr(slicer.modules, "pytorchutils"):
                from PyTorchUtils import PyTorchUtilsLogic

                PyTorchUtilsLogic().installTorch(askConfirmation=True)
            elif slicer.util.confirmOkCancelDisplay(
                _(
                    "Download PyTorch from PyPI and install it into Slicer? It can take several gigabytes.\n\n"
                    "To use an NVIDIA GPU on Windows, cancel, and install Slicer's PyTorch extension first."
                )
            ):
                slicer.util.pip_install(_PYPI_REQUIREMENTS)
        self.refresh()
        if importlib.metadata.version("numpy") != numpyVersion:
            slicer.util.infoDisplay(_("PyTorch needed another version of NumPy. Restart Slicer before you continue."))
