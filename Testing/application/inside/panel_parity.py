import slicer
from DICOMLib import DICOMUtils
from driver import PanelTest, clickButton, processEvents, saveScreenshot

import wholelung
from input_kinds import INPUT_WRITERS, get_comparable_columns
from wholelung.results.directory import read_results
from wholelung.results.record_schema import encode_record
from WholeLungSegmenterLib.scene.record import findResult


class Parity(PanelTest):
    def loadInput(self, path):
        """DICOM goes through the database, as it does for users."""
        if path.suffix not in ("", ".dcm"):
            return slicer.util.loadVolume(str(path), {"singleFile": True})
        DICOMUtils.importDicom(str(path.parent), slicer.dicomDatabase)
        (nodeId,) = DICOMUtils.loadSeriesByUID([slicer.dicomDatabase.fileValue(str(path), "0020,000e")])
        return slicer.mrmlScene.GetNodeByID(nodeId)

    def test_apply_matches_batch_for_every_input_kind(self):
        with DICOMUtils.TemporaryDICOMDatabase(str(self.directory / "database")):
            for kind, writeInput in INPUT_WRITERS.items():
                with self.subTest(kind):
                    path = writeInput(self.directory / kind)
                    node = self.loadInput(path)
                    processEvents()
                    self.ui.ctSelector.setCurrentNode(None)  # The batch has no other input of the study.
                    clickButton(self.ui.applyButton)
                    self.logic.processBatch(path.parent, self.directory / f"{kind} results")
                    (record,) = read_results(self.directory / f"{kind} results")
                    self.assertIs(self.ui.volumeSelector.currentNode(), node)
                    self.assertIsNotNone(findResult(node), self.ui.statusLabel.text)
                    measures = findResult(node).measures
                    for column, expected in get_comparable_columns(encode_record(record)).items():
                        self.assertAlmostEqual(measures[column], expected, delta=1e-3, msg=column)

    def test_scout_keeps_prediction_if_its_ct_does_not_fit(self):
        with DICOMUtils.TemporaryDICOMDatabase(str(self.directory / "database")):
            ctNode = slicer.util.loadVolume(str(wholelung.SAMPLE_CT))
            ctNode.SetOrigin(0, 0, 5000)
            scoutNode = self.loadInput(INPUT_WRITERS["localizer"](self.directory / "localizer"))
            processEvents()
            self.ui.ctSelector.setCurrentNode(ctNode)
            clickButton(self.ui.applyButton)
        saveScreenshot("scout-without-label")
        self.assertIsNotNone(findResult(scoutNode).predictionNode)
        self.assertIn("The scout has no label from its CT.", self.ui.warningLabel.text)
