"""Training in the views: its curves, and an image of a training case or of the example prediction."""

import numpy as np
import slicer
from PIL import Image

from wholelung.api import EpochEvent, colours

from . import layouts
from .i18n import tr as _
from .tables import PlotSeries, showPlot
from .views import showIllustration


def showTrainingLayout(scene: slicer.vtkMRMLScene, *, withCurves: bool) -> None:
    """Switch to the training view, with or without the two plots."""
    layouts.switchLayout(scene, layouts.TRAINING_LAYOUT if withCurves else layouts.TRAINING_CASE_LAYOUT)


def showTrainingImage(scene: slicer.vtkMRMLScene, image: Image.Image) -> None:
    """Show an overlay in the training view."""
    showIllustration(scene, layouts.TRAINING_VIEW, "Training picture", _("Training image"), np.asarray(image))


def showCurves(scene: slicer.vtkMRMLScene, epochs: list[EpochEvent]) -> None:
    """Plot the loss and the validation DSC of the epochs so far."""
    epochNumbers = [epoch.done for epoch in epochs]
    losses = [epoch.loss for epoch in epochs]
    dscs = [epoch.validation_dsc for epoch in epochs]
    for viewTag, role, title, values, colour in (
        (layouts.LEFT_PLOT_VIEW, "Training loss", _("Training loss"), losses, colours.EXTRA_RGB),
        (layouts.RIGHT_PLOT_VIEW, "Training validation_dsc", _("Validation DSC"), dscs, colours.LABEL_RGB),
    ):
        series = PlotSeries(title, epochNumbers, values, colour)
        chart = showPlot(scene, viewTag, role, f"{title} {values[-1]:.4f}", (_("Epoch"), title), [series])
        chart.SetXAxisRangeAuto(False)
        chart.SetXAxisRange(0, epochs[-1].total)
