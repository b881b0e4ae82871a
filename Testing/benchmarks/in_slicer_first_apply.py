"""The row of the speed benchmark's targets that needs the application. Its last argument is a CT file."""

import sys
import time
from pathlib import Path

import slicer

sys.path += [str(Path(__file__).parents[1]), str(Path(__file__).parents[1] / "application" / "inside")]

import driver

from benchmarks.measure import print_row, time_once

DELAY_S = 5


def click_apply():
    slicer.util.getModuleWidget("WholeLungSegmenter").tabs.builtTabs[0].ui.applyButton.click()
    slicer.util.forceRenderAllViews()


slicer.util.loadVolume(sys.argv[-1])
driver.processEvents(1)
freezes_s = [time_once(lambda: slicer.util.selectModule("WholeLungSegmenter"))]
deadline_s = time.monotonic() + DELAY_S
while time.monotonic() < deadline_s:
    freezes_s.append(time_once(lambda: driver.processEvents(0.01)))
apply_s = time_once(click_apply)
print_row(f"The first Apply, {DELAY_S} s after the module opens", (f"{apply_s:.3f} s", "", "", "at most 1 s"))
print_row("The longest freeze before it", (f"{max(freezes_s):.3f} s", "", "", "at most 1 s"))
slicer.util.exit()
