import slicer
from driver import PanelTest, clickButton, findPixelsOfColour, saveScreenshot, waitUntil

import phantom
from wholelung import SAMPLE_CT
from wholelung.results.colours import LABEL_RGB, PREDICTION_RGB
from wholelung.results.table import read_table


class BatchTab(PanelTest):
    tabIndex = 2

    def setUp(self):
        super().setUp()
        self.ui.inputList.selectAll()
        self.ui.removeButton.click()
        self.ui.outputDirectory.currentPath = str(self.directory / "results")

    def test_batch_cases_and_report(self):
        ui = self.ui
        table = self.tab.review.table
        self.assertFalse(ui.startButton.enabled or ui.reportButton.visible)
        data = phantom.write_patients(self.directory / "data", 4)
        (data / "case1.nrrd").write_bytes((data / "case1.nrrd").read_bytes()[:9999])
        self.tab.addInput(str(data))
        slicer.util.loadVolume(str(SAMPLE_CT))
        waitUntil(lambda: ui.addVolumesButton.enabled)
        clickButton(ui.addVolumesButton)
        clickButton(ui.startButton)
        self.assertEqual(self.waitForJob(), "4 of 5 cases succeeded.")
        ui.resultsTable.selectRow(0)
        self.assertRegex(ui.remarkLabel.text, "Failed.*truncated")

        counts = set()
        for row in (1, 2, 4):
            ui.resultsTable.selectRow(row)
            counts.add(slicer.mrmlScene.GetNumberOfNodes())
        saveScreenshot("batch")
        self.assertEqual(len(counts), 1)
        self.assertTrue(findPixelsOfColour("WholeLung", LABEL_RGB).any())
        record = table.visibleRecords[4]
        caption = slicer.util.getNode(f"{record.case} DSC").GetNthControlPointLabel(0)
        self.assertEqual(caption, f"{record.case}\nDSC {record.dsc:.3f}")

        ui.compareDirectory.currentPath = ui.outputDirectory.currentPath
        clickButton(ui.reportButton)
        saveScreenshot("report")
        self.assertIn("is the same in all 4", (self.directory / "results" / "report.html").read_text(encoding="utf-8"))
        self.assertEqual(slicer.app.layoutManager().plotWidget(0).visible, True)

    def test_cancelled_batch_resumes(self):
        self.tab.addInput(str(phantom.write_patients(self.directory / "data", 40)))
        clickButton(self.ui.startButton)
        waitUntil(lambda: self.tab.review.table.visibleRecords)
        self.assertGreater(min(map(self.ui.resultsTable.columnWidth, range(5))), 35)
        self.ui.resultsTable.selectRow(0)
        accepted = self.tab.review.table.selectedRecord.case
        clickButton(self.ui.acceptButton)
        self.assertFalse(self.ui.correctLabelButton.enabled)
        clickButton(self.ui.cancelButton)
        self.assertEqual(self.waitForJob(), "Cancelled.")
        self.assertLess(len(self.tab.review.table.records), 40)
        clickButton(self.ui.startButton)
        slicer.mrmlScene.Clear()
        self.assertEqual(self.waitForJob(), "40 of 40 cases succeeded.")
        self.assertIn("up to date", self.ui.logView.plainText)
        self.assertEqual(read_table(self.directory / "results").records[accepted].review_status, "accepted")

    def test_batch_survives_node_removal_and_module_switch(self):
        node = slicer.util.loadVolume(str(SAMPLE_CT))
        self.tab.addInput(node.GetID(), node.GetName())
        self.ui.viewCombo.currentIndex = 1
        clickButton(self.ui.startButton)
        self.ui.startButton.click()
        slicer.mrmlScene.RemoveNode(node)
        slicer.util.selectModule("Data")
        self.assertEqual(self.waitForJob(), "1 of 1 cases succeeded.")
        slicer.util.selectModule("WholeLungSegmenter")
        self.ui.viewCombo.currentIndex = 0
        self.assertEqual(self.ui.inputList.count, 0)
        self.ui.resultsTable.selectRow(0)
        self.assertEqual(
            slicer.app.layoutManager()
            .sliceWidget("WholeLung")
            .sliceLogic()
            .GetSliceNode()
            .GetSliceToRAS()
            .GetElement(1, 0),
            -1,
        )
        self.assertTrue(findPixelsOfColour("WholeLung", PREDICTION_RGB).any())

    def test_console_batch(self):
        table = self.logic.processBatch([slicer.util.loadVolume(str(SAMPLE_CT)), SAMPLE_CT], self.directory / "console")
        dscs = [float(table.GetCellText(row, table.GetColumnIndex("dsc"))) for row in range(2)]
        self.assertAlmostEqual(*dscs, places=4)
