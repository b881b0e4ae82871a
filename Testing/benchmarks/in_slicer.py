"""The part of the speed benchmark that runs in the application."""

import runpy
import sys
from pathlib import Path

import slicer

sys.path += [str(Path(__file__).parents[1]), str(Path(__file__).parents[1] / "application" / "inside")]

import driver

import phantom
from benchmarks.measure import measure_cost, print_header, print_row, print_time, time_median, time_once


def simulate_start_up():
    """What the module adds to Slicer's start, done once more."""
    for name in [name for name in sys.modules if name.startswith(("wholelung", "WholeLungSegmenterLib"))]:
        del sys.modules[name]
    entry = runpy.run_path(slicer.modules.wholelungsegmenter.path)
    entry["WholeLungSegmenter"].onStartupCompleted(None)


def click_apply():
    tabs.builtTabs[0].ui.applyButton.click()
    slicer.util.forceRenderAllViews()


def wait_for_warm_up():
    driver.waitUntil(lambda: "torch" in sys.modules)
    driver.waitUntil(lambda: sys.modules["WholeLungSegmenterLib.scene.warm_up"].waitForWarmUp(0))


def measure_ct_costs(file):
    slicer.mrmlScene.Clear()
    ct = slicer.util.loadVolume(file)
    return measure_cost(click_apply), measure_cost(lambda: logic.process(ct))


def start_training():
    tabs.tabWidget.currentIndex = 1
    ui = tabs.builtTabs[1].ui
    ui.dataDirectory.currentPath = str(phantom.write_patients(Path.cwd() / "patients", 3))
    ui.outputDirectory.currentPath = str(Path.cwd() / "runs")
    ui.startButton.click()
    driver.waitUntil(lambda: "Epoch" in ui.statusLabel.text)
    return ui


xray_file, *ct_files = sys.argv[-4:]
driver.processEvents(1)
print_header("Work in Slicer", "Time", "")
print_time("Added to start-up", time_once(simulate_start_up))
seconds = time_once(lambda: slicer.util.selectModule("WholeLungSegmenter"))
print_time("Opening the module", seconds, "imports torch" if "torch" in sys.modules else "without torch")
tabs, logic = slicer.util.getModuleWidget("WholeLungSegmenter").tabs, slicer.util.getModuleLogic("WholeLungSegmenter")
print_time("Loading torch and the model in the background", time_once(wait_for_warm_up))
slicer.util.loadVolume(ct_files[1])
print_time("The first Apply", time_once(click_apply), "after that")
print_time("Drawing the views alone", time_median(slicer.util.forceRenderAllViews))
slicer.util.loadVolume(xray_file)
print_time("Apply until drawn, an X-ray of 3000 x 3000", time_median(click_apply, 3))
training = start_training()
print_time("The longest freeze while training", max(time_once(lambda: driver.processEvents(0.01)) for _ in range(2000)))
print_time("Cancel until the worker is gone", time_once(training.cancelButton.click))
tabs.tabWidget.currentIndex = 0
apply_costs, console_costs = zip(*map(measure_ct_costs, ct_files), strict=True)
print_header("Work in Slicer", "Small CT", "Usual CT", "Large CT")
print_row("Apply until the views are drawn", apply_costs)
print_row("`logic.process`", console_costs)
slicer.util.exit()
