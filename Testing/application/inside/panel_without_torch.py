import sys

from driver import PanelTest, clickButton, findPixelsOfColour, saveScreenshot

from wholelung.results.colours import LABEL_RGB, PREDICTION_RGB

assert "torch" not in sys.modules, "Starting Slicer imported torch"
sys.modules["torch"] = None  # Python's own way to make an import fail.


class WithoutTorch(PanelTest):
    def test_label_and_install_button(self):
        clickButton(self.ui.sampleButton)
        clickButton(self.ui.applyButton)
        saveScreenshot("without-torch")
        self.assertEqual(self.ui.dscLabel.text, "No prediction")
        self.assertTrue(findPixelsOfColour("WholeLung", LABEL_RGB).any())
        self.assertFalse(findPixelsOfColour("WholeLung", PREDICTION_RGB).any())
        self.assertTrue(self.tabs.torchNotice.ui.installButton.visible)

    def test_training_requires_torch(self):
        ui = self.openTab(1).ui
        ui.dataDirectory.currentPath = ui.outputDirectory.currentPath = str(self.directory)
        clickButton(ui.startButton)
        self.assertIn("needs torch", ui.statusLabel.text)
