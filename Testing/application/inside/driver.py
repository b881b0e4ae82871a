"""Helpers that operate the panel as a user does."""

import os
import sys
import tempfile
import time
import unittest
from pathlib import Path

import qt
import slicer
import vtk
from vtkmodules.util import numpy_support

# The level and the description in the model of Slicer's log.
LOG_COLUMNS = (2, 4)


def processEvents(seconds=0.1):
    loop = qt.QEventLoop()
    qt.QTimer.singleShot(round(seconds * 1000), loop.quit)
    loop.exec_()


def waitUntil(condition, timeoutS=400):
    deadline = time.monotonic() + timeoutS
    while not condition():
        assert time.monotonic() < deadline, "The wait timed out"
        processEvents()


def clickButton(button):
    assert button.enabled and button.visible, f"{button.objectName} cannot be clicked"
    button.click()
    processEvents()


def typeKeys(*keys):
    """Send each key, such as "A" or "Return", to the widget that has the focus. Shortcuts see it first."""
    for key in keys:
        text = key.lower() if len(key) == 1 else ""
        for eventType in (qt.QEvent.KeyPress, qt.QEvent.KeyRelease):
            event = qt.QKeyEvent(eventType, getattr(qt.Qt, f"Key_{key}"), qt.Qt.NoModifier, text)
            slicer.app.sendEvent(slicer.app.focusWidget(), event)
        processEvents()


def applyEffect(segmentId, effectName, **parameters):
    """Apply an effect in Segment Editor, and return the editor."""
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setCurrentSegmentID(segmentId)
    editor.setActiveEffectByName(effectName)
    for name, value in parameters.items():
        editor.activeEffect().setParameter(name, value)
    editor.activeEffect().self().onApply()
    editor.setActiveEffect(None)
    return editor


def getLoggedErrors():
    """The entries that light Slicer's error icon."""
    processEvents()
    log = slicer.app.errorLogModel()
    entries = [[log.data(log.index(row, column)) for column in LOG_COLUMNS] for row in range(log.rowCount())]
    return [description for level, description in entries if level in ("Error", "Critical", "Fatal")]


def captureView(viewName):
    """What a slice view, or the view "3D", draws, as [row, column, colour] from the top."""
    views = slicer.app.layoutManager()
    view = views.threeDWidget(0).threeDView() if viewName == "3D" else views.sliceWidget(viewName).sliceView()
    view.forceRender()
    capture = vtk.vtkWindowToImageFilter()
    capture.SetInput(view.renderWindow())
    capture.Update()
    columns, rows, _ = capture.GetOutput().GetDimensions()
    pixels = numpy_support.vtk_to_numpy(capture.GetOutput().GetPointData().GetScalars())
    return pixels.reshape(rows, columns, -1)[::-1].astype(int)


def findPixelsOfColour(viewName, colour):
    return (abs(captureView(viewName) - colour) < 12).all(axis=2)


def saveScreenshot(name):
    if directory := os.environ.get("WHOLELUNG_SCREENSHOTS"):
        processEvents(0.5)
        slicer.util.forceRenderAllViews()
        slicer.util.mainWindow().grab().save(str(Path(directory, f"{name}.png")))


class PanelTest(unittest.TestCase):
    tabIndex = 0

    def setUp(self):
        # Slicer prints an exception in a slot or an observer, and goes on.
        self.suppressedExceptions = []
        sys.excepthook = lambda *error: (self.suppressedExceptions.append(error[1]), sys.__excepthook__(*error))
        self.directory = Path(tempfile.mkdtemp(dir=Path.cwd()))
        slicer.mrmlScene.Clear()
        slicer.util.mainWindow().resize(1500, 940)
        slicer.util.selectModule("WholeLungSegmenter")
        self.tabs = slicer.util.getModuleWidget("WholeLungSegmenter").tabs
        self.logic = slicer.util.getModuleLogic("WholeLungSegmenter")
        self.tab = self.openTab(self.tabIndex)
        self.ui = self.tab.ui

    def tearDown(self):
        self.assertEqual(self.suppressedExceptions, [])

    def openTab(self, index):
        self.tabs.tabWidget.currentIndex = index
        processEvents()
        return self.tabs.builtTabs[index]

    def waitForJob(self):
        waitUntil(lambda: not self.tab.jobView.isRunning)
        return self.ui.statusLabel.text
