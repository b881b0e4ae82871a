import qt
import slicer
from driver import PanelTest, applyEffect, clickButton, processEvents, saveScreenshot, typeKeys

import phantom
from open_files import hold_open
from wholelung.results.table import read_table
from wholelung.utils.filesystem import lock_directory
from WholeLungSegmenterLib.scene.review_case import findOpenCase


class Review(PanelTest):
    tabIndex = 2

    def setUp(self):
        super().setUp()
        self.results = self.directory / "results"
        self.logic.processBatch(phantom.write_patients(self.directory / "data", 3), self.results)
        self.ui.filterCombo.currentIndex = 0
        self.ui.outputDirectory.currentPath = str(self.results)
        self.table = self.tab.review.table
        self.names = [record.case for record in self.table.visibleRecords]
        self.ui.resultsTable.selectRow(0)
        slicer.app.setActiveWindow(slicer.util.mainWindow())
        self.ui.resultsTable.setFocus()

    def readRow(self, index):
        return read_table(self.results).records[self.names[index]]

    def readColumn(self, columnIndex):
        model = self.ui.resultsTable.model()
        return [model.data(model.index(row, columnIndex)) for row in range(len(self.table.visibleRecords))]

    def returnToPanel(self):
        slicer.util.selectModule("WholeLungSegmenter")
        processEvents()

    def test_keys_sorting_and_filter(self):
        typeKeys("A", "X", "A", "X", "N", "Return")
        self.assertEqual(self.readColumn(1)[:2], ["Accepted", "Excluded"])
        self.assertEqual((self.readRow(0).review_status, self.readRow(1).review_reason), ("accepted", "axn"))
        self.assertEqual(findOpenCase(slicer.mrmlScene).batchCase, self.names[2])
        typeKeys("P", "P", "U", "N")
        self.assertEqual((self.readRow(0).review_status, self.table.selectedRecord.case), ("", self.names[1]))

        header = self.ui.resultsTable.horizontalHeader()
        for expected in (sorted(self.names), sorted(self.names, reverse=True), self.names):
            header.sectionClicked(0)
            self.assertEqual((self.readColumn(0), self.table.selectedRecord.case), (expected, self.names[1]))
        self.ui.filterCombo.currentText = "Excluded"
        self.assertEqual(self.readColumn(0), [self.names[1]])
        self.logic.acceptCase(self.results, self.names[1])
        self.assertEqual(self.readColumn(1), ["Accepted"])

    def test_undo_never_crosses_cases(self):
        automatic = self.readRow(0)
        clickButton(self.ui.correctLabelButton)
        editor = applyEffect("left", "Logical operators", Operation="CLEAR")
        self.assertEqual(self.readRow(0).dsc_left, 0)
        editor.undo()
        self.assertEqual(self.readRow(0).dsc, automatic.dsc)
        editor.redo()
        self.returnToPanel()
        self.assertEqual(self.readColumn(1)[0], "Corrected")
        self.ui.resultsTable.selectRow(1)
        clickButton(self.ui.correctLabelButton)
        editor.undo()
        self.returnToPanel()
        self.assertEqual(self.readRow(1).corrected, "")
        self.ui.resultsTable.selectRow(0)
        clickButton(self.ui.resetButton)
        self.assertEqual(self.readRow(0), automatic)

    def test_lungs_grow_beyond_their_box(self):
        clickButton(self.ui.correctLungsButton)
        result = findOpenCase(slicer.mrmlScene)
        radiusMm = 15
        applyEffect("right", "Margin", MarginSizeMm=radiusMm)
        expectedMl = phantom.Ellipsoid((0, 0, 0), [mm + radiusMm for mm in phantom.RIGHT_LUNG.radii_mm]).volume_ml
        self.assertAlmostEqual(self.readRow(0).lung_volume_right_ml / expectedMl, 1, delta=0.1)
        self.assertEqual(result.dsc, self.readRow(0).dsc)

    def test_obstacles_give_message_and_lose_nothing(self):
        with lock_directory(self.results):
            clickButton(self.ui.acceptButton)
            self.assertIn("The review is saved", self.ui.statusLabel.text)
            clickButton(self.ui.correctLabelButton)
            applyEffect("left", "Logical operators", Operation="CLEAR")
            self.returnToPanel()
            self.assertIn("not saved. Another run", self.ui.statusLabel.text)
            saveScreenshot("review-not-saved")
        self.tabs.refresh()
        self.assertEqual((self.readRow(0).review_status, self.readRow(1).corrected), ("accepted", "label"))
        self.assertEqual(self.ui.statusLabel.text, "")

        with hold_open(self.results / self.names[1] / "review.json"):
            clickButton(self.ui.acceptButton)
        self.assertIn("review.json cannot be", self.ui.statusLabel.text)
        self.assertEqual(self.table.selectedRecord.case, self.names[1])

        (self.directory / "data").rename(self.directory / "moved")
        clickButton(self.ui.openCtButton)
        self.assertIn("has been moved", self.ui.statusLabel.text)
        clickButton(self.ui.acceptButton)
        self.assertEqual(self.readRow(1).review_status, "accepted")
        toolTip = self.ui.resultsTable.model().data(self.ui.resultsTable.model().index(0, 0), qt.Qt.ToolTipRole)
        self.assertIn(str(self.directory / "data"), toolTip)
