"""The part of the review benchmark that runs in the application. Each time ends when the views have been drawn."""

import sys
from pathlib import Path

import slicer

sys.path += [str(Path(__file__).parents[1]), str(Path(__file__).parents[1] / "application" / "inside")]

import driver

from benchmarks.measure import print_time, time_median, time_once


def time_until_drawn(action, timer=time_median):
    def act_and_draw():
        action()
        slicer.app.processEvents()
        ui.resultsTable.viewport().repaint()
        slicer.util.forceRenderAllViews()

    return timer(act_and_draw)


slicer.util.mainWindow().resize(1500, 940)
slicer.util.selectModule("WholeLungSegmenter")
tabs = slicer.util.getModuleWidget("WholeLungSegmenter").tabs
tabs.tabWidget.currentIndex = 2
ui = tabs.builtTabs[2].ui
table = tabs.builtTabs[2].review.table
driver.processEvents(1)
# The module loads torch in the background when it opens.
driver.waitUntil(lambda: sys.modules["WholeLungSegmenterLib.scene.warm_up"].waitForWarmUp(0))
seconds = time_until_drawn(lambda: ui.outputDirectory.setCurrentPath(sys.argv[-1]), time_once)
print_time("Listing them in the Batch tab", seconds)
print_time("Drawing the next case", time_until_drawn(lambda: table.selectAdjacentCase(1)))
print_time("Accepting a case and drawing the next", time_until_drawn(ui.acceptButton.click))
print_time("Sorting the table", time_until_drawn(lambda: table.sortByColumn(2)))
print_time("Drawing the views alone", time_until_drawn(lambda: None))
slicer.util.exit()
