"""The caption and the scan range. Unlike corner annotations, markups are saved with the scene."""

import numpy as np
import slicer

from wholelung.api.imaging import AXES_LPS, Grid, find_bounding_box, get_storage_axes

from .volumes import RAS_FROM_LPS, buildIjkToRas

# As fractions of the image's width.
_CAPTION_OFFSET_FRACTION = 0.015
_CAPTION_HEIGHT_FRACTION = 0.045
_AXES_RAS = RAS_FROM_LPS[:3, :3] @ AXES_LPS


def writeCaption(node: slicer.vtkMRMLMarkupsFiducialNode, text: str, lungField: np.ndarray | None, slab: Grid) -> None:
    """Put a labelled point above the top left corner of the lungs."""
    rows, columns = find_bounding_box(lungField) if lungField is not None and lungField.any() else np.s_[0:1, 0:1]
    plane = slab.drop_axis(get_storage_axes(slab.shape)[0])
    widthInRows = plane.extent_mm[1] / plane.spacing_mm[0]
    heightInRows = len(text.splitlines()) * _CAPTION_HEIGHT_FRACTION * widthInRows
    row = max(rows.start - _CAPTION_OFFSET_FRACTION * widthInRows, heightInRows)
    node.RemoveAllControlPoints()
    node.AddControlPoint(buildIjkToRas(slab).MultiplyPoint((columns.start, row, 0, 1))[:3], text)


def writeRange(node: slicer.vtkMRMLMarkupsROINode, rangeMm: tuple[float, float] | None, slab: Grid) -> None:
    """Make the ROI as wide and deep as the scan. `rangeMm` is its top and bottom. Without it, the ROI has no height."""
    centreMm = slab.centre_mm
    sizeMm = slab.extent_mm
    verticalAxis = get_storage_axes(slab.shape)[1]
    sizeMm[verticalAxis] = rangeMm[0] - rangeMm[1] if rangeMm else 0
    if rangeMm:
        centreMm[verticalAxis] = -sum(rangeMm) / 2
    wasModifying = node.StartModify()
    node.SetCenter(*(_AXES_RAS @ centreMm))
    node.SetSize(*np.abs(_AXES_RAS @ sizeMm))
    node.EndModify(wasModifying)
