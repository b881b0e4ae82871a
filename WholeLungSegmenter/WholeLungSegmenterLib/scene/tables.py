"""Table and plot nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import slicer
import vtk

from .nodes import getOrCreateNode, getOrCreateSingleton
from .segments import Colour


@dataclass(frozen=True)
class PlotSeries:
    """The points of one line or scatter."""

    name: str
    xs: Sequence[float]
    ys: Sequence[float]
    colour: Colour
    hasLine: bool = True
    hasMarkers: bool = True
    isDashed: bool = False


def writeTable(node: slicer.vtkMRMLTableNode, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Replace the node's content. A column of floats is numeric. Any other is text, with None empty."""
    table = vtk.vtkTable()
    for index, header in enumerate(headers):
        cells = [row[index] for row in rows]
        isNumeric = all(isinstance(cell, float) for cell in cells)
        column = vtk.vtkDoubleArray() if isNumeric else vtk.vtkStringArray()
        column.SetName(header)
        for cell in cells:
            column.InsertNextValue(cell if isNumeric else "" if cell is None else str(cell))
        table.AddColumn(column)
    node.SetAndObserveTable(table)
    node.SetUseColumnTitleAsColumnHeader(True)
    node.SetLocked(True)


def showPlot(
    scene: slicer.vtkMRMLScene,
    viewTag: str | None,
    role: str,
    title: str,
    axisTitles: tuple[str, str],
    allSeries: list[PlotSeries],
) -> slicer.vtkMRMLPlotChartNode:
    """Fill a chart, and show it in the plot view `viewTag`, if any. Calls with the same `role` reuse their nodes."""
    chart = getOrCreateNode(scene, "vtkMRMLPlotChartNode", role, role)
    wasModifying = chart.StartModify()
    chart.RemoveAllPlotSeriesNodeIDs()
    for index, series in enumerate(allSeries):
        table = getOrCreateNode(scene, "vtkMRMLTableNode", f"{role} {index}", f"{role}: {series.name}")
        points = [(float(x), float(y)) for x, y in zip(series.xs, series.ys, strict=True)]
        # VTK logs an error for a series of one point, even if its line is invisible.
        writeTable(table, axisTitles, points * 2 if len(points) == 1 else points)
        node = getOrCreateNode(scene, "vtkMRMLPlotSeriesNode", f"{role} {index}", series.name)
        node.SetPlotType(node.PlotTypeScatter)
        node.SetAndObserveTableNodeID(table.GetID())
        node.SetXColumnName(axisTitles[0])
        node.SetYColumnName(axisTitles[1])
        node.SetColor(*(channel / 255 for channel in series.colour))
        lineStyle = node.LineStyleDash if series.isDashed else node.LineStyleSolid
        node.SetLineStyle(lineStyle if series.hasLine else node.LineStyleNone)
        node.SetMarkerStyle(node.MarkerStyleCircle if series.hasMarkers else node.MarkerStyleNone)
        node.SetMarkerSize(9)
        chart.AddAndObservePlotSeriesNodeID(node.GetID())
    chart.SetTitle(title)
    chart.SetTitleFontSize(14)
    chart.SetXAxisTitle(axisTitles[0])
    chart.SetYAxisTitle(axisTitles[1])
    chart.SetLegendVisibility(False)
    chart.EndModify(wasModifying)
    if viewTag:
        getOrCreateSingleton(scene, "vtkMRMLPlotViewNode", viewTag).SetPlotChartNodeID(chart.GetID())
    return chart
