import importlib.util
import unittest

import pydicom
import slicer
from DICOMLib import DICOMUtils
from driver import PanelTest, captureView, processEvents, saveScreenshot

import phantom
import xrays
from dicom_writer import write_series
from exports import STUDY


class ReportViews(PanelTest):
    def showReport(self, inputs, screenshotName):
        """Add `inputs` to the results, show their report, and return the names of the visible charts."""
        self.logic.processBatch(inputs, self.directory / "results")
        self.logic.report(self.directory / "results")
        processEvents()
        saveScreenshot(screenshotName)
        self.assertGreater(captureView("WholeLungExamples").std(), 50)
        layoutManager = slicer.app.layoutManager()
        widgets = map(layoutManager.plotWidget, range(layoutManager.plotViewCount))
        return [widget.mrmlPlotViewNode().GetPlotChartNode().GetName() for widget in widgets if widget.visible]

    def test_views_follow_the_cohort(self):
        names = self.showReport(xrays.write_xray_directory(self.directory / "xrays", 3) / "images", "report-xrays")
        self.assertEqual([name.split(":")[0] for name in names], ["X-rays"] * 2)
        names = self.showReport(phantom.write_patients(self.directory / "cts", 3), "report-mixed")
        self.assertEqual(sorted(name.split(":")[0] for name in names), ["CTs", "CTs", "X-rays"])
        cases = self.logic.export(self.directory / "results", self.directory / "export", format="nifti")
        self.assertEqual([case.error for case in cases], [""] * 6)
        self.assertEqual(slicer.util.arrayFromVolume(slicer.util.loadLabelVolume(str(cases[-1].path))).max(), 2)

    @unittest.skipUnless(importlib.util.find_spec("highdicom"), "this Slicer has no highdicom")
    def test_volumes_of_dicom_database_are_exported(self):
        directory = write_series(phantom.build_chest((5, 4, 8)), self.directory / "dicom", **STUDY)
        xrays.write_dx(xrays.simulate_xray()[0], directory, **STUDY)
        seriesUids = {pydicom.dcmread(path).SeriesInstanceUID for path in directory.iterdir()}
        with DICOMUtils.TemporaryDICOMDatabase(str(self.directory / "database")) as database:
            DICOMUtils.importDicom(str(directory), database)
            nodes = map(slicer.mrmlScene.GetNodeByID, DICOMUtils.loadSeriesByUID(list(seriesUids)))
            self.logic.processBatch(list(nodes), self.directory / "results")
            cases = self.logic.export(self.directory / "results", self.directory / "export")
        self.assertEqual([case.error for case in cases], ["", ""])
        references = (pydicom.dcmread(case.path).ReferencedSeriesSequence[0] for case in cases)
        self.assertEqual({reference.SeriesInstanceUID for reference in references}, seriesUids)
