import os
import unittest
from pathlib import Path

import slicer
from DICOMLib import DICOMUtils
from driver import PanelTest, clickButton, findPixelsOfColour, getLoggedErrors, processEvents, saveScreenshot

from input_kinds import get_comparable_columns
from wholelung.results.colours import SCAN_RANGE_RGB, SCANNED_RANGE_RGB
from wholelung.results.directory import read_results
from wholelung.results.record_schema import encode_record
from WholeLungSegmenterLib.scene.nodes import getInputVolumes, isSingleSlice
from WholeLungSegmenterLib.scene.record import findResult
from WholeLungSegmenterLib.scene.review_case import loadCase

STUDIES = Path(os.environ.get("WHOLELUNG_DATA", ""), "scout-studies")


@unittest.skipUnless(STUDIES.is_dir(), "WHOLELUNG_DATA has no scout-studies")
class Scouts(PanelTest):
    def assertBothRangesAreDrawn(self):
        for colour in (SCAN_RANGE_RGB, SCANNED_RANGE_RGB):
            self.assertGreater(findPixelsOfColour("WholeLung", colour).sum(), 300)

    def applyToScout(self, node):
        self.ui.volumeSelector.setCurrentNode(node)
        processEvents()
        self.assertTrue(self.ui.ctSelector.visible)
        clickButton(self.ui.applyButton)
        self.assertEqual(self.ui.statusLabel.text, "")
        return findResult(node)

    def checkStudy(self, study, name):
        with DICOMUtils.TemporaryDICOMDatabase(str(self.directory / "database")) as database:
            DICOMUtils.importDicom(str(study), database)
            processEvents()
            slicer.app.errorLogModel().clear()
            DICOMUtils.loadPatientByUID(database.patients()[0])
            for path in study.glob("scout-lateral.dcm"):  # By default, Slicer loads one image of a scout series.
                DICOMUtils.loadLoadables(DICOMUtils.getLoadablesFromFileLists([[str(path)]])[0])
            self.assertEqual(getLoggedErrors(), [])
            results = []
            for node in filter(isSingleSlice, getInputVolumes(slicer.mrmlScene)):
                results.append(self.applyToScout(node))
                saveScreenshot(f"scout-{name}-{results[-1].measures['view']}")
                self.assertBothRangesAreDrawn()
                self.assertIs(results[-1].predictionNode.GetNodeReference("referenceImageGeometryRef"), node)
        self.logic.processBatch(study, self.directory / "results")
        records = {record.content_hash: record for record in read_results(self.directory / "results")}
        self.assertEqual(len(results), sum(record.modality == "scout" for record in records.values()))
        for measures in (result.measures for result in results):
            record = records[measures["content_hash"]]
            self.assertIsNotNone(record.dsc)
            for column, expected in get_comparable_columns(encode_record(record)).items():
                if column != "reference_case":  # The scene names the CT after its node.
                    self.assertAlmostEqual(measures[column], expected, delta=1e-3, msg=column)
        loadCase(slicer.mrmlScene, self.directory / "results", record.case)
        processEvents()
        saveScreenshot(f"scout-{name}-batch")
        self.assertBothRangesAreDrawn()

    def test_frontal_and_lateral_scouts_match_batch(self):
        self.checkStudy(STUDIES / "TCGA-50-5072" / "20000211", "ge")

    def test_edge_enhanced_scout_matches_batch(self):
        self.checkStudy(STUDIES / "TCGA-17-Z058" / "19860422", "siemens")
