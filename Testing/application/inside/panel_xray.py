import numpy as np
import slicer
from driver import (
    PanelTest,
    captureView,
    clickButton,
    findPixelsOfColour,
    getLoggedErrors,
    processEvents,
    saveScreenshot,
)
from PIL import Image

import xrays
from wholelung.results.colours import PREDICTION_RGB, SCAN_RANGE_RGB
from WholeLungSegmenterLib.scene.record import findResult


def measureRangeHeightPx(viewName):
    return np.ptp(np.nonzero(findPixelsOfColour(viewName, SCAN_RANGE_RGB))[0])


class XRaysAndLayers(PanelTest):
    def loadImage(self, image, name):
        image.save(self.directory / name, dpi=(96, 96))
        node = slicer.util.loadVolume(str(self.directory / name), {"singleFile": True})
        processEvents()
        return node

    def test_colour_png_with_and_without_mask(self):
        mask = self.loadImage(Image.fromarray(xrays.simulate_xray()[1]), "mask.png")
        self.loadImage(Image.fromarray(xrays.simulate_8_bit_xray()).convert("RGB"), "xray.png")
        self.assertTrue(self.ui.maskSelector.visible and not self.ui.lateralBox.visible)
        clickButton(self.ui.applyButton)
        saveScreenshot("xray")
        self.assertRegex(self.ui.dscLabel.text, r"^Confidence 0\.9")
        self.assertFalse(self.ui.thicknessBox.enabled or self.ui.marginSpin.enabled or self.ui.correctButton.visible)
        # Upright: the lungs are wider at the bottom.
        rows, columns = np.nonzero(findPixelsOfColour("WholeLung", PREDICTION_RGB))
        top, bottom = np.percentile(rows, (10, 80))
        self.assertGreater(np.ptp(columns[rows > bottom]), 1.2 * np.ptp(columns[rows < top]))
        self.ui.maskSelector.setCurrentNode(mask)
        clickButton(self.ui.applyButton)
        self.assertRegex(self.ui.dscLabel.text, r"^DSC 0\.9")

    def test_dpi_is_ignored_and_user_spacing_is_used(self):
        node = self.loadImage(Image.fromarray(xrays.simulate_8_bit_xray()), "xray.tif")
        self.assertNotEqual(node.GetSpacing()[0], 1)
        self.assertIsNone(self.logic.process(node).measures["predicted_volume_ml"])
        node.SetSpacing(xrays.PIXEL_MM, xrays.PIXEL_MM, 1)
        self.assertGreater(self.logic.process(node).measures["predicted_volume_ml"], 2000)

    def test_noise_image_is_refused(self):
        self.loadImage(Image.effect_noise((200, 200), 40), "noise.png")
        clickButton(self.ui.applyButton)
        self.assertIn("radiograph or a scout of a chest", self.ui.statusLabel.text)
        self.assertFalse(self.ui.resultBox.visible)

    def test_lateral_view_thickness_and_margin(self):
        processEvents()
        slicer.app.errorLogModel().clear()
        clickButton(self.ui.sampleButton)
        clickButton(self.ui.lateralBox)
        clickButton(self.ui.applyButton)
        saveScreenshot("lateral")
        lateral = findResult(self.ui.volumeSelector.currentNode(), "lateral")
        self.assertIn(f"Lateral: DSC {lateral.dsc:.3f}", self.ui.dscLabel.text)
        for view in ("WholeLung", "WholeLungLateral"):
            self.assertGreater(findPixelsOfColour(view, PREDICTION_RGB).sum(), 500)
        before = measureRangeHeightPx("WholeLung")
        self.ui.marginSpin.value = 0
        processEvents()
        self.assertLess(measureRangeHeightPx("WholeLung"), before - 20)

        clickButton(self.ui.hiddenBox)
        self.assertLess((np.ptp(captureView("WholeLung"), axis=2) > 30).mean(), 0.06)
        clickButton(self.ui.thicknessBox)
        self.ui.marginSpin.value = 20
        saveScreenshot("thickness")
        self.assertGreater((np.ptp(captureView("WholeLung"), axis=2) > 30).mean(), 0.2)
        clickButton(self.ui.lateralBox)
        clickButton(self.ui.applyButton)
        self.assertNotIn("Lateral", self.ui.dscLabel.text)
        self.assertFalse(slicer.app.layoutManager().sliceWidget("WholeLungLateral").visible)
        slicer.mrmlScene.Clear()
        self.assertEqual(getLoggedErrors(), [])
