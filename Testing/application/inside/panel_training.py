import qt
import slicer
from driver import PanelTest, clickButton, findPixelsOfColour, processEvents, saveScreenshot, waitUntil

import phantom
from wholelung.results.colours import LABEL_RGB, PREDICTION_RGB
from wholelung.training.run import TrainingRun
from wholelung.utils.csv_files import read_csv


def countPlottedEpochs():
    curve = slicer.mrmlScene.GetFirstNode("Validation DSC", "vtkMRMLPlotSeriesNode")
    table = curve.GetTableNode() if curve else None
    return round(float(table.GetCellText(table.GetNumberOfRows() - 1, 0))) if table else 0


class TrainingTab(PanelTest):
    tabIndex = 1

    def setUp(self):
        super().setUp()
        self.ui.sourceCombo.currentIndex = 0
        self.ui.dataDirectory.currentPath = str(phantom.write_patients(self.directory / "données 肺", 5))
        self.ui.outputDirectory.currentPath = str(self.directory / "runs")

    def getCaseTexts(self):
        return [self.ui.caseList.item(row).text() for row in range(self.ui.caseList.count)]

    def test_review_train_cancel_resume_apply(self):
        ui = self.ui
        clickButton(ui.reviewButton)
        self.waitForJob()
        self.assertEqual(ui.caseList.count, 5)
        self.assertEqual(ui.splitLabel.text, "Split: 3 train, 1 validation, 1 test.")
        ui.caseList.currentRow = 1
        ui.caseList.currentItem().setCheckState(qt.Qt.Unchecked)
        self.assertIn("Review again", ui.splitLabel.text)
        for presetName in ("scout", "default"):
            ui.presetCombo.currentIndex = ui.presetCombo.findData(presetName)
            self.assertEqual(ui.caseList.item(1).text(), "case1 (excluded)")
        clickButton(ui.reviewButton)
        self.waitForJob()
        self.assertEqual(ui.splitLabel.text, "Split: 2 train, 1 validation, 1 test.")
        reviewedTexts = self.getCaseTexts()
        saveScreenshot("review")
        self.assertTrue(findPixelsOfColour("WholeLungTraining", LABEL_RGB).any())

        ui.epochsSpin.value = 2
        self.assertFalse(ui.resumeButton.enabled)
        clickButton(ui.startButton)
        waitUntil(countPlottedEpochs)
        saveScreenshot("training")
        self.assertEqual(self.getCaseTexts(), reviewedTexts)
        self.assertIn("left", ui.progressBar.text)
        self.assertTrue(findPixelsOfColour("WholeLungTraining", PREDICTION_RGB).any())
        clickButton(ui.cancelButton)
        self.assertEqual(self.waitForJob(), "Cancelled.")
        (directory,) = (self.directory / "runs").iterdir()
        self.assertEqual(len(read_csv(directory / "history.csv")), 1)

        slicer.mrmlScene.Clear()
        clickButton(ui.resumeButton)
        self.assertIn("Finished", self.waitForJob())
        self.assertEqual(countPlottedEpochs(), 2)
        self.assertIn("Test DSC", ui.logView.plainText)
        self.assertEqual(
            [entry.case.name for entry in TrainingRun.open(directory).entries], ["case0", "case2", "case3", "case4"]
        )

        segment = self.openTab(0).ui
        slicer.util.loadVolume(str(self.directory / "données 肺" / "case1.nrrd"))
        segment.modelCombo.currentIndex = segment.modelCombo.findData(str(directory / "model.pt"))
        clickButton(segment.applyButton)
        self.assertIn("Model model-", segment.runLabel.text)
        self.assertGreater(float(segment.dscLabel.text.split()[1]), 0.9)

    def test_scene_volumes_as_data(self):
        self.ui.sourceCombo.currentIndex = 1
        self.assertFalse(self.ui.startButton.enabled)
        for path in sorted((self.directory / "données 肺").iterdir()):
            slicer.util.loadVolume(str(path))
        processEvents()
        self.ui.volumeList.item(0).setCheckState(qt.Qt.Unchecked)
        clickButton(self.ui.reviewButton)
        self.waitForJob()
        self.assertEqual([text.split()[0] for text in self.getCaseTexts()], ["case1", "case2", "case3", "case4"])

    def test_unusable_directories_are_refused(self):
        self.ui.outputDirectory.currentPath = str(self.directory / "données 肺" / "case0.nrrd" / "runs")
        clickButton(self.ui.startButton)
        self.assertIn("cannot be written", self.waitForJob())
        (self.directory / "empty").mkdir()
        self.ui.dataDirectory.currentPath = str(self.directory / "empty")
        self.ui.outputDirectory.currentPath = str(self.directory / "runs")
        clickButton(self.ui.startButton)
        self.assertIn("directory is empty", self.waitForJob())
        self.assertEqual(list((self.directory / "runs").iterdir()), [])
