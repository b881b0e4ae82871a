"""The module's view layouts."""

from collections.abc import Collection

import slicer

from .nodes import getOrCreateSingleton

# The singleton tags of the views.
RADIOGRAPH_VIEW = "WholeLung"
LATERAL_VIEW = "WholeLungLateral"
EXAMPLES_VIEW = "WholeLungExamples"
TRAINING_VIEW = "WholeLungTraining"
TABLE_VIEW = "WholeLungTable"
LATERAL_TABLE_VIEW = "WholeLungLateralTable"
LEFT_PLOT_VIEW = "WholeLungPlot1"
RIGHT_PLOT_VIEW = "WholeLungPlot2"
REPORT_PLOT_VIEWS = (LEFT_PLOT_VIEW, RIGHT_PLOT_VIEW, "WholeLungPlot3")

# Saved scenes hold these IDs.
SEGMENT_LAYOUT = 7411
CASE_LAYOUT = 7412
TRAINING_LAYOUT = 7413
REPORT_LAYOUT = 7414
TRAINING_CASE_LAYOUT = 7415
LATERAL_LAYOUT = 7416


def _buildView(kind: str, tag: str, **properties: object) -> str:
    settings = "".join(
        f'<property name="{name}" action="default">{value}</property>' for name, value in properties.items()
    )
    return f'<view class="vtkMRML{kind}Node" singletontag="{tag}">{settings}</view>'


def _buildSplitter(direction: str, *parts: tuple[int, str]) -> str:
    items = "".join(f'<item splitSize="{size}">{part}</item>' for size, part in parts)
    return f'<layout type="{direction}" split="true">{items}</layout>'


# A view group of their own keeps these views still when the CT's views jump or are linked.
_RADIOGRAPH = _buildView(
    "Slice", RADIOGRAPH_VIEW, orientation="Coronal", viewlabel="X", viewcolor="#56B4E9", viewgroup=74
)
_EXAMPLES = _buildView("Slice", EXAMPLES_VIEW, orientation="Coronal", viewlabel="F4", viewcolor="#56B4E9", viewgroup=75)
_TRAINING = _buildView("Slice", TRAINING_VIEW, orientation="Coronal", viewlabel="Tr", viewcolor="#56B4E9", viewgroup=76)
_LATERAL = _buildView("Slice", LATERAL_VIEW, orientation="Sagittal", viewlabel="L", viewcolor="#56B4E9", viewgroup=77)
_LATERAL_TABLE = _buildView("TableView", LATERAL_TABLE_VIEW, viewlabel="TL")
_AXIAL = _buildView("Slice", "Red", orientation="Axial", viewlabel="R", viewcolor="#F34A33")
_TABLE = _buildView("TableView", TABLE_VIEW, viewlabel="T")
_PLOTS = [(500, _buildView("PlotView", tag, viewlabel="P")) for tag in (LEFT_PLOT_VIEW, RIGHT_PLOT_VIEW)]


def _buildReportLayout(hasExamples: bool, plotCount: int) -> str:
    plots = [(500, _buildView("PlotView", tag, viewlabel="P")) for tag in REPORT_PLOT_VIEWS[:plotCount]]
    left = _buildSplitter("vertical", *[(400, _EXAMPLES)] * hasExamples, (600, _TABLE))
    return _buildSplitter("horizontal", (580, left), (420, _buildSplitter("vertical", *plots))) if plots else left


_DESCRIPTIONS = {
    SEGMENT_LAYOUT: _buildSplitter(
        "horizontal",
        (600, _RADIOGRAPH),
        (400, _buildSplitter("vertical", (340, _AXIAL), (330, _buildView("View", "1", viewlabel=1)), (330, _TABLE))),
    ),
    CASE_LAYOUT: _buildSplitter("vertical", (700, _RADIOGRAPH), (300, _TABLE)),
    LATERAL_LAYOUT: _buildSplitter(
        "horizontal",
        (500, _buildSplitter("vertical", (700, _RADIOGRAPH), (300, _TABLE))),
        (500, _buildSplitter("vertical", (700, _LATERAL), (300, _LATERAL_TABLE))),
    ),
    TRAINING_LAYOUT: _buildSplitter("horizontal", (500, _TRAINING), (500, _buildSplitter("vertical", *_PLOTS))),
    TRAINING_CASE_LAYOUT: _buildSplitter("vertical", (1000, _TRAINING)),
    REPORT_LAYOUT: _buildReportLayout(hasExamples=True, plotCount=2),
}


def registerLayouts(scene: slicer.vtkMRMLScene) -> slicer.vtkMRMLLayoutNode:
    """Add the module's layouts to the scene's layout node, and return that node."""
    layoutNode = getOrCreateSingleton(scene, "vtkMRMLLayoutNode", "vtkMRMLLayoutNode")
    for layoutId, description in _DESCRIPTIONS.items():
        if not layoutNode.IsLayoutDescription(layoutId):
            layoutNode.AddLayoutDescription(layoutId, description)
    return layoutNode


def switchLayout(scene: slicer.vtkMRMLScene, layoutId: int) -> None:
    """Switch to one of the module's layouts, and remember the user's."""
    layoutNode = registerLayouts(scene)
    if layoutNode.GetViewArrangement() not in (*_DESCRIPTIONS, layoutNode.SlicerLayoutNone):
        layoutNode.userLayoutId = layoutNode.GetViewArrangement()
    layoutNode.SetViewArrangement(layoutId)
    # A new slice view queues its resize and a jump to offset 0, which would undo whatever is shown in it next.
    if application := getattr(slicer, "app", None):
        application.sendPostedEvents()


def switchToReportLayout(scene: slicer.vtkMRMLScene, hasExamples: bool, plotCount: int) -> None:
    """Show the table below any examples, beside the first `plotCount` of `REPORT_PLOT_VIEWS`."""
    registerLayouts(scene).SetLayoutDescription(REPORT_LAYOUT, _buildReportLayout(hasExamples, plotCount))
    switchLayout(scene, REPORT_LAYOUT)


def restoreUserLayout(scene: slicer.vtkMRMLScene, layoutIds: Collection[int] = tuple(_DESCRIPTIONS)) -> None:
    """Return to the user's layout if the current one is in `layoutIds`, by default any of the module's."""
    layoutNode = registerLayouts(scene)
    if layoutNode.GetViewArrangement() in layoutIds:
        layoutNode.SetViewArrangement(getattr(layoutNode, "userLayoutId", layoutNode.SlicerLayoutFourUpView))
