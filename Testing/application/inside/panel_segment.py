import numpy as np
import qt
import SampleData
import SegmentStatistics
import SimpleITK as sitk
import slicer
from driver import PanelTest, captureView, clickButton, findPixelsOfColour, processEvents, saveScreenshot

import phantom
from wholelung.results.colours import LABEL_RGB, LABEL_SIDES_RGB, PREDICTION_RGB, PREDICTION_SIDES_RGB
from WholeLungSegmenterLib.scene.record import findResult


class SegmentTab(PanelTest):
    def loadVolume(self, image):
        sitk.WriteImage(image, self.directory / "ct.nrrd")
        node = slicer.util.loadVolume(str(self.directory / "ct.nrrd"))
        processEvents()
        return node

    def applyToSample(self):
        clickButton(self.ui.sampleButton)
        clickButton(self.ui.applyButton)
        return findResult(self.ui.volumeSelector.currentNode())

    def test_apply_shows_outlines_and_dsc(self):
        self.assertFalse(self.ui.applyButton.enabled or self.ui.resultBox.visible)
        result = self.applyToSample()
        saveScreenshot("segment")
        self.assertGreater(result.dsc, 0.966)
        self.assertEqual(self.ui.dscLabel.text, f"DSC {result.dsc:.3f}")
        self.assertIn("torch", self.ui.runLabel.text)
        for sideColours in (LABEL_SIDES_RGB, PREDICTION_SIDES_RGB):
            right, left = (findPixelsOfColour("WholeLung", colour) for colour in sideColours)
            self.assertLess(np.nonzero(right)[1].mean(), np.nonzero(left)[1].mean())
            outline = right | left
            self.assertGreater(np.ptp(np.nonzero(outline)[1]), 0.6 * outline.shape[1])
            self.assertFalse(outline[:, [0, -1]].any())
        axial = slicer.app.layoutManager().sliceWidget("Red").mrmlSliceCompositeNode()
        self.assertEqual(axial.GetBackgroundVolumeID(), result.volumeNode.GetID())
        self.assertEqual(self.ui.volumeSelector.nodeCount(), 1)

        clickButton(self.ui.agreementButton)
        saveScreenshot("agreement")
        red, green, _ = captureView("WholeLung").transpose(2, 0, 1)
        self.assertGreater((green > red + 40).mean(), 0.2)
        count = slicer.mrmlScene.GetNumberOfNodes()
        clickButton(self.ui.applyButton)
        self.assertEqual(slicer.mrmlScene.GetNumberOfNodes(), count)
        clickButton(self.ui.outlinesButton)
        self.assertTrue(findPixelsOfColour("WholeLung", LABEL_RGB).any())

    def test_radiograph_orientation(self):
        self.loadVolume(
            sitk.DICOMOrient(phantom.build_chest(lungs=[phantom.Ellipsoid((-72, 0, 70), (50, 60, 60))]), "RAI")
        )
        clickButton(self.ui.applyButton)
        slicer.app.layoutManager().sliceWidget("WholeLung").fitSliceToBackground()
        outline = findPixelsOfColour("WholeLung", LABEL_RGB)
        self.assertTrue((np.argwhere(outline).mean(axis=0) < np.multiply(outline.shape, 0.45)).all())
        self.assertIn("left lung is missing", self.ui.warningLabel.text)

    def test_dsc_follows_segment_editor_after_reload(self):
        before = self.applyToSample().dsc
        image = findPixelsOfColour("WholeLung", PREDICTION_RGB)
        self.assertTrue(slicer.util.saveScene(str(self.directory / "scene.mrb")))
        slicer.mrmlScene.Clear()
        processEvents()
        self.assertFalse(self.ui.resultBox.visible)
        slicer.util.loadScene(str(self.directory / "scene.mrb"))
        processEvents(0.5)
        saveScreenshot("reopened")
        self.assertEqual(self.ui.dscLabel.text, f"DSC {before:.3f}")
        self.assertAlmostEqual(findPixelsOfColour("WholeLung", PREDICTION_RGB).sum() / image.sum(), 1, delta=0.1)

        clickButton(self.ui.correctButton)
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setCurrentSegmentID("left")
        editor.setActiveEffectByName("Logical operators")
        editor.activeEffect().setParameter("Operation", "CLEAR")
        editor.activeEffect().self().onApply()
        saveScreenshot("correct")
        editor.setActiveEffect(None)
        result = findResult(self.ui.volumeSelector.currentNode())
        self.assertLess(result.dsc, 0.8)
        editor.undo()
        self.assertAlmostEqual(result.dsc, before)
        editor.redo()
        slicer.util.selectModule("WholeLungSegmenter")
        self.assertEqual(self.ui.dscLabel.text, f"DSC {result.dsc:.3f} (corrected label)")

    def test_dsc_follows_paint_and_erase(self):
        result = self.applyToSample()
        clickButton(self.ui.correctButton)
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        view = slicer.app.layoutManager().sliceWidget("WholeLung")
        rows, columns = np.nonzero(findPixelsOfColour("WholeLung", LABEL_RGB)[::-1])
        editor.setCurrentSegmentID("right")
        for effect, row in (("Paint", rows.min() - 25), ("Erase", rows.mean())):
            before = result.dsc
            editor.setActiveEffectByName(effect)
            slicer.util.clickAndDrag(view, start=(int(columns.min()), int(row)), end=(int(columns.mean()), int(row)))
            processEvents()
            self.assertLess(result.dsc, before - 0.002)
        saveScreenshot("brush")
        editor.setActiveEffect(None)

    def test_refusal_shows_cause_and_changes_nothing(self):
        for image, cause in (
            (phantom.build_chest(lungs=()), "No lungs"),
            (phantom.build_chest() + 1024, "not Hounsfield"),
        ):
            self.loadVolume(image)
            before = slicer.mrmlScene.GetNumberOfNodes(), slicer.app.layoutManager().layout
            clickButton(self.ui.applyButton)
            self.assertIn(cause, self.ui.statusLabel.text)
            self.assertEqual((slicer.mrmlScene.GetNumberOfNodes(), slicer.app.layoutManager().layout), before)
        saveScreenshot("refusal")
        self.tab.modelPicker.addModel(self.directory / "ct.nrrd")
        self.assertIn("damaged", self.ui.statusLabel.text)
        self.assertIsNone(self.tab.modelPicker.value)

    def test_panel_survives_ct_removal(self):
        slicer.mrmlScene.RemoveNode(self.applyToSample().volumeNode)
        processEvents()
        self.assertFalse(self.ui.applyButton.enabled or self.ui.resultBox.visible)
        self.assertGreater(self.applyToSample().dsc, 0.966)

    def test_panel_follows_console(self):
        result = self.logic.process(SampleData.SampleDataLogic().downloadSample("WholeLungChestCT"))
        processEvents()
        self.assertTrue(self.ui.resultBox.visible)
        self.assertEqual(self.ui.dscLabel.text, f"DSC {result.dsc:.3f}")

    def test_closing_scene_restores_layout_and_image_list(self):
        layoutManager = slicer.app.layoutManager()
        layoutManager.layout = slicer.vtkMRMLLayoutNode.SlicerLayoutConventionalView
        self.applyToSample()
        slicer.util.selectModule("Data")
        slicer.mrmlScene.Clear()
        self.assertEqual(layoutManager.layout, slicer.vtkMRMLLayoutNode.SlicerLayoutConventionalView)
        for seed in range(4):
            self.loadVolume(phantom.build_chest((8, 8, 8), seed))
        slicer.util.selectModule("WholeLungSegmenter")
        self.assertEqual(self.ui.volumeSelector.nodeCount(), 4)

    def test_second_image_replaces_first_patient_in_views(self):
        first = self.applyToSample()
        self.loadVolume(phantom.build_chest())
        saveScreenshot("second-image")
        self.assertFalse(self.ui.resultBox.visible or first.lungsNode.GetDisplayVisibility())
        self.assertFalse(slicer.app.layoutManager().sliceWidget("WholeLung").visible)
        comboBox = self.ui.volumeSelector.findChild(qt.QComboBox)
        comboBox.currentIndex = 0
        comboBox.activated(0)
        processEvents()
        self.assertTrue(self.ui.resultBox.visible and findPixelsOfColour("WholeLung", LABEL_RGB).any())

    def test_measures_follow_edit_of_3d_lungs(self):
        result = self.applyToSample()
        volumeMl = result.measures["lung_volume_ml"]
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(result.lungsNode)
        editor.setSourceVolumeNode(result.volumeNode)
        editor.setCurrentSegmentID("left")
        editor.setActiveEffectByName("Logical operators")
        editor.activeEffect().setParameter("Operation", "CLEAR")
        editor.activeEffect().self().onApply()
        editor.setActiveEffect(None)
        self.assertLess(result.measures["lung_volume_ml"], 0.6 * volumeMl)
        editor.undo()
        self.assertEqual(result.measures["lung_volume_ml"], volumeMl)
        editor.redo()
        slicer.util.selectModule("WholeLungSegmenter")
        clickButton(self.ui.applyButton)
        saveScreenshot("edited-lungs")
        self.assertRegex(self.ui.dscLabel.text, r"DSC 0\.[67]\d+ \(corrected label\)")

    def test_segment_statistics_reports_no_false_volume(self):
        result = self.applyToSample()
        statistics = SegmentStatistics.SegmentStatisticsLogic()
        statistics.getParameterNode().SetParameter("Segmentation", result.predictionNode.GetID())
        statistics.getParameterNode().SetParameter("ScalarVolume", result.radiographNode.GetID())
        statistics.computeStatistics()
        volumesMl = [value for key, value in statistics.getStatistics().items() if key[1].endswith("volume_cm3")]
        self.assertGreaterEqual(len(volumesMl), 4)
        self.assertLess(max(volumesMl), 40)  # The area of one lung, times 1 mm.
