"""The study report as nodes. Each report replaces those of the last, so the scene does not grow."""

import itertools

import numpy as np
import slicer
from PIL import Image, ImageDraw, ImageFont

from wholelung.api import colours
from wholelung.api.reports import Plot, Report

from . import layouts
from .i18n import tr as _
from .nodes import ROLE_ATTRIBUTE, getNodesByClass, getOrCreateNode, getOrCreateSingleton
from .tables import PlotSeries, showPlot, writeTable
from .views import showIllustration

# The start of the role of each node whose presence depends on the report's content.
_ROLE_PREFIX = "Report "
_TITLE_HEIGHT_PX = 80
_FONT_SIZE_PX = 56
_PLOT_FONT_SIZE = 12
_WHITE = 255


def showReport(scene: slicer.vtkMRMLScene, report: Report) -> slicer.vtkMRMLTableNode:
    """Add a node for each of the report's tables and plots, show its results, and return the table of those.

    The plot views take each section's first plots. Their chart selectors offer the others.
    """
    for node in getNodesByClass(scene, "vtkMRMLNode"):
        if (node.GetAttribute(ROLE_ATTRIBUTE) or "").startswith(_ROLE_PREFIX):
            if node.IsA("vtkMRMLDisplayableNode"):
                scene.RemoveNode(node.GetDisplayNode())
            scene.RemoveNode(node)
    plotsBySection = ([(section.title, plot) for plot in section.plots] for section in report.sections)
    plots = list(filter(None, itertools.chain(*itertools.zip_longest(*plotsBySection))))
    examples = _renderExamples(report)
    layouts.switchToReportLayout(scene, examples is not None, len(plots))

    statisticsTable = getOrCreateNode(scene, "vtkMRMLTableNode", "Study statistics", _("Study statistics"))
    writeTable(statisticsTable, (_("Statistic"), _("Value")), report.format_lines())
    getOrCreateSingleton(scene, "vtkMRMLTableViewNode", layouts.TABLE_VIEW).SetTableNodeID(statisticsTable.GetID())
    for section in report.sections:
        for table in section.tables:
            name = ": ".join(filter(None, (section.title, table.title)))
            node = getOrCreateNode(scene, "vtkMRMLTableNode", _ROLE_PREFIX + table.name, name)
            node.SetName(name)
            writeTable(node, table.headers, table.cells)
    viewTags = itertools.chain(layouts.REPORT_PLOT_VIEWS, itertools.repeat(None))
    for (sectionTitle, plot), viewTag in zip(plots, viewTags, strict=False):
        _showReportPlot(scene, viewTag, sectionTitle, plot)
    if examples is not None:
        showIllustration(scene, layouts.EXAMPLES_VIEW, f"{_ROLE_PREFIX}examples", _("Study examples"), examples)
    return statisticsTable


def _showReportPlot(scene: slicer.vtkMRMLScene, viewTag: str | None, sectionTitle: str, plot: Plot) -> None:
    series = [PlotSeries(_("Cases"), plot.xs, plot.ys, colours.LABEL_RGB, hasLine=False)]
    for line in plot.lines:
        series.append(
            PlotSeries(line.name, line.xs, line.ys, colours.EXTRA_RGB, hasMarkers=False, isDashed=line.is_dashed)
        )
    title = f"{sectionTitle}\n{plot.caption}"
    chart = showPlot(scene, viewTag, f"{_ROLE_PREFIX}plot {plot.name}", title, plot.axis_titles, series)
    chart.SetName(f"{sectionTitle}: {plot.title}")
    chart.SetTitleFontSize(_PLOT_FONT_SIZE)
    chart.SetAxisTitleFontSize(_PLOT_FONT_SIZE)
    # The automatic range cuts the outermost markers.
    chart.SetXAxisRangeAuto(False)
    chart.SetYAxisRangeAuto(False)
    chart.SetXAxisRange(*_computeAxisRange([x for item in series for x in item.xs]))
    chart.SetYAxisRange(*_computeAxisRange([y for item in series for y in item.ys]))


def _computeAxisRange(values: list[float]) -> tuple[float, float]:
    padding = 0.08 * (max(values) - min(values) or abs(values[0]) or 1)
    return min(values) - padding, max(values) + padding


def _renderExamples(report: Report) -> np.ndarray | None:
    """Return each section's examples under its title, side by side, or None if no section has any."""
    examples = [
        (section.title, illustration.content)
        for section in report.sections
        for illustration in section.illustrations
        if isinstance(illustration.content, Image.Image)
    ]
    if not examples:
        return None
    leftEdgesPx = [0, *itertools.accumulate(content.width for _title, content in examples)]
    heightPx = max(content.height for _title, content in examples) + _TITLE_HEIGHT_PX
    image = Image.new("L", (leftEdgesPx[-1], heightPx), _WHITE)
    for (title, content), leftPx in zip(examples, leftEdgesPx, strict=False):
        ImageDraw.Draw(image).text((leftPx + 8, 8), title, 0, ImageFont.load_default(_FONT_SIZE_PX))
        image.paste(content, (leftPx, _TITLE_HEIGHT_PX))
    # A slice view does not average when it reduces an image, which would make the text illegible.
    return np.asarray(image.reduce(2))
