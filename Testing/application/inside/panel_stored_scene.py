from pathlib import Path

import slicer
from driver import PanelTest, captureView, findPixelsOfColour, processEvents

from wholelung.results.colours import LABEL_RGB, PREDICTION_RGB

STORED = Path(__file__).parents[2] / "stored"


class StoredScene(PanelTest):
    def test_each_format_version_opens(self):
        """Their CT lies far from the origin."""
        self.assertTrue(files := sorted(STORED.glob("*/scene.mrb")))
        for file in files:
            slicer.util.loadScene(str(file), {"clear": True})
            processEvents(0.5)
            self.assertRegex(self.ui.dscLabel.text, r"DSC 0\.9")
            self.assertTrue(
                findPixelsOfColour("WholeLung", LABEL_RGB).any()
                and findPixelsOfColour("WholeLung", PREDICTION_RGB).any()
            )
            red, green, _ = captureView("3D").transpose(2, 0, 1)
            self.assertGreater((green > red + 30).mean(), 0.02, "The 3D lungs are not in view")
