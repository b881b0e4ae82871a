"""A whole study on real scans. Its two classes run in two sessions of Slicer, with one working directory."""

import os
from pathlib import Path

import numpy as np
import pydicom
import qt
import slicer
from driver import (
    PanelTest,
    applyEffect,
    clickButton,
    findPixelsOfColour,
    getLoggedErrors,
    processEvents,
    saveScreenshot,
    typeKeys,
)

from wholelung.results.case_files import read_case_images
from wholelung.results.colours import LABEL_RGB
from wholelung.results.table import read_table
from wholelung.training.run import TrainingRun
from WholeLungSegmenterLib.scene.review_case import findOpenCase

DATA = Path(os.environ["WHOLELUNG_DATA"])
RESULTS = Path.cwd() / "results"
# The only case of the bundled models' test split is the excluded one, so none is trained on.
EXCLUDED_CASE = "LCTSC-Test-S1-102"
CORRECTED_CASE = "LIDC-IDRI-0002"
INPUTS = [
    *(next(DATA.glob(f"ct/{name}.*")) for name in (EXCLUDED_CASE, CORRECTED_CASE)),
    DATA / "dicom",
    DATA / "scout-studies" / "TCGA-17-Z058" / "19860505",
    DATA / "scout-studies" / "TCGA-50-5072" / "20000211",
]
CT_COUNT = 6
REASON = "Lung is cut off"


class StudyTest(PanelTest):
    tabIndex = 2

    def setUp(self):
        processEvents()
        slicer.app.errorLogModel().clear()  # Slicer logs the test runner's output as errors.
        super().setUp()
        self.ui.outputDirectory.currentPath = str(RESULTS)
        self.table = self.tab.review.table

    def tearDown(self):
        super().tearDown()
        self.assertEqual(getLoggedErrors(), [])

    def selectCase(self, name):
        self.ui.resultsTable.selectRow([record.case for record in self.table.visibleRecords].index(name))
        slicer.app.setActiveWindow(slicer.util.mainWindow())
        self.ui.resultsTable.setFocus()
        processEvents()

    def findUnseenCt(self):
        """Return the name of a CT that has a scout. No bundled model was trained on those patients."""
        return min(record.reference_case for record in self.table.records.values() if record.reference_case)


class BeforeRestart(StudyTest):
    def test_batch_exclude_and_correct(self):
        for path in INPUTS:
            self.tab.addInput(str(path))
        saveScreenshot("study-1-inputs")
        clickButton(self.ui.startButton)
        self.assertIn("cases succeeded", self.waitForJob())
        automatic = dict(self.table.records)
        self.assertEqual(sum(record.is_ok and record.modality == "ct" for record in automatic.values()), CT_COUNT)
        self.table.selectAdjacentCase(1)
        saveScreenshot("study-2-table")

        self.selectCase(EXCLUDED_CASE)
        typeKeys("X")
        self.ui.reasonCombo.currentText = REASON
        typeKeys("Return")

        self.selectCase(CORRECTED_CASE)
        clickButton(self.ui.correctLabelButton)
        rows, columns = np.nonzero(findPixelsOfColour("WholeLung", LABEL_RGB)[::-1])
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setCurrentSegmentID("right")
        editor.setActiveEffectByName("Paint")
        view = slicer.app.layoutManager().sliceWidget("WholeLung")
        row = int(rows.min()) - 10
        slicer.util.clickAndDrag(view, start=(int(columns.min()), row), end=(int(columns.mean()), row))
        saveScreenshot("study-3-correct-label")
        editor.setActiveEffect(None)
        slicer.util.selectModule("WholeLungSegmenter")
        self.assertLess(self.table.records[CORRECTED_CASE].dsc, automatic[CORRECTED_CASE].dsc - 0.002)

        ctName = self.findUnseenCt()
        self.selectCase(ctName)
        clickButton(self.ui.correctLungsButton)
        applyEffect("left", "Margin", MarginSizeMm=-6)
        saveScreenshot("study-4-correct-lungs")
        slicer.util.selectModule("WholeLungSegmenter")
        corrected = self.table.records[ctName]
        self.assertLess(corrected.lung_volume_left_ml, 0.95 * automatic[ctName].lung_volume_left_ml)
        self.assertEqual(corrected.lung_volume_right_ml, automatic[ctName].lung_volume_right_ml)
        self.assertIn("Run the batch again", self.ui.statusLabel.text)
        clickButton(self.ui.startButton)
        self.waitForJob()
        self.assertEqual(self.table.records[ctName], corrected)


class AfterRestart(StudyTest):
    def test_1_review_is_kept(self):
        records = self.table.records
        self.assertEqual(records, read_table(RESULTS).records)
        self.assertEqual(
            (records[EXCLUDED_CASE].review_status, records[EXCLUDED_CASE].review_reason), ("excluded", REASON)
        )
        corrections = {name: record.corrected for name, record in records.items() if record.corrected}
        self.assertEqual(corrections, {CORRECTED_CASE: "label", self.findUnseenCt(): "lungs"})
        self.selectCase(CORRECTED_CASE)
        self.assertEqual(findOpenCase(slicer.mrmlScene).dsc, records[CORRECTED_CASE].dsc)

        dicomCt = next(record for record in records.values() if record.dicom_study and record.seen_in == "train")
        self.selectCase(dicomCt.case)
        typeKeys("O")
        self.assertTrue(findPixelsOfColour("Red", LABEL_RGB).any())
        saveScreenshot("study-5-open-ct")
        slicer.util.mainWindow().resize(1280, 720)
        self.selectCase(next(record.case for record in records.values() if record.reference_case))
        processEvents(0.5)
        saveScreenshot("study-6-small-screen")
        self.assertLess(self.ui.resultsTable.geometry.bottom(), self.ui.acceptButton.geometry.top())
        viewport = slicer.util.findChild(slicer.util.mainWindow(), "ModulePanel").findChild(qt.QScrollArea).viewport()
        for button in (self.ui.clearDecisionButton, self.ui.resetButton):
            self.assertTrue(viewport.rect.contains(button.mapTo(viewport, button.rect.bottomRight())), button.text)

    def test_2_report(self):
        clickButton(self.ui.reportButton)
        saveScreenshot("study-7-report")
        table = slicer.util.getNode("Study statistics")
        cells = {(table.GetCellText(row, 0), table.GetCellText(row, 1)) for row in range(table.GetNumberOfRows())}
        self.assertIn(("Excluded by review", "1"), cells)
        self.assertIn(REASON, (RESULTS / "report.html").read_text(encoding="utf-8"))

    def test_3_export(self):
        includedNames = {name for name, record in self.table.records.items() if record.is_ok} - {EXCLUDED_CASE}
        self.tab.startExport("nifti", self.directory / "nifti")
        self.assertEqual(self.waitForJob(), "{0} of {0} cases were exported.".format(len(includedNames)))
        self.assertEqual(
            {path.name.removesuffix("_seg.nii.gz") for path in (self.directory / "nifti").iterdir()}, includedNames
        )

        self.tab.startExport("dicom-seg", self.directory / "seg")
        self.waitForJob()
        saveScreenshot("study-8-export")
        for name in filter(lambda name: name.startswith("dicom-"), includedNames):
            self.assertEqual(pydicom.dcmread(self.directory / "seg" / f"{name}_seg.dcm").Modality, "SEG")

    def test_4_fine_tune(self):
        trainingTab = self.openTab(1)
        trainingTab.ui.outputDirectory.currentPath = str(self.directory / "runs")
        trainingTab.ui.epochsSpin.value = 1
        self.openTab(2)
        self.ui.trainButton.click()
        self.tab = trainingTab
        self.ui = trainingTab.ui
        self.assertIn("Finished", self.waitForJob())
        saveScreenshot("study-9-fine-tune")
        (runDirectory,) = (self.directory / "runs").iterdir()
        cases = {entry.case.name: entry.case for entry in TrainingRun.open(runDirectory).entries}
        cts = {name for name, record in self.table.records.items() if record.modality == "ct" and not record.derived}
        self.assertEqual(cases.keys(), cts - {EXCLUDED_CASE})
        for name in (CORRECTED_CASE, self.findUnseenCt()):
            expected = read_case_images(RESULTS, self.table.records[name]).label > 0
            self.assertTrue(np.array_equal(cases[name].load_images().label > 0, expected), name)
