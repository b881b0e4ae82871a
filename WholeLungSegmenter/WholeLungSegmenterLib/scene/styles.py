"""The display styles of a result's nodes on the radiograph."""

from typing import Any

import numpy as np
import slicer

from wholelung.api import colours

_FILL_OPACITIES = {"Agreement": 0.55, "Label": 0.22}


def applyRadiographStyle(
    node: slicer.vtkMRMLDisplayableNode, role: str, view: slicer.vtkMRMLSliceNode, *, isThicknessVisible: bool = False
) -> None:
    """Restrict a result's node to `view`, and give it the style of its role."""
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    wasModifying = display.StartModify()
    display.SetViewNodeIDs([view.GetID()])
    if node.IsA("vtkMRMLMarkupsNode"):
        node.SetLocked(True)
        display.SetGlyphType(display.Vertex2D)
        display.SetGlyphScale(0.1)
        if role == "Caption":
            _styleCaption(display)
        else:
            _styleRange(display, colours.SCAN_RANGE_RGB if role == "ScanRange" else colours.SCANNED_RANGE_RGB)
    else:
        # In a lateral view the two lungs overlap, and four outlines cannot be told apart. A fill would
        # falsify the colours of the thickness.
        isLateral = abs(view.GetSliceToRAS().GetElement(0, 2)) > 0.5
        isFilled = role in ("Agreement", "Hidden") or (role == "Label" and isLateral and not isThicknessVisible)
        display.SetAllSegmentsVisibility(True)
        display.SetVisibility2DFill(isFilled)
        display.SetVisibility2DOutline(not isFilled)
        display.SetOpacity2DFill(_FILL_OPACITIES.get(role, 0.3))
        display.SetSliceIntersectionThickness(2)
    display.EndModify(wasModifying)


def _styleCaption(display: Any) -> None:
    display.SetTextScale(4.5)
    display.SetSelectedColor(1, 1, 1)
    display.GetTextProperty().SetBackgroundColor(0, 0, 0)
    display.GetTextProperty().SetBackgroundOpacity(0.6)


def _styleRange(display: Any, colour: tuple[int, int, int]) -> None:
    display.SetSelectedColor(*np.divide(colour, 255))
    display.SetFillVisibility(False)
    display.SetHandlesInteractive(False)
    display.SetPropertiesLabelVisibility(False)
