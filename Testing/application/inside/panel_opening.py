import sys
import unittest

import slicer
from driver import processEvents, waitUntil

from WholeLungSegmenterLib.scene.warm_up import waitForWarmUp


class Opening(unittest.TestCase):
    def test_slow_libraries_load_after_opening(self):
        processEvents(0.5)
        slicer.util.selectModule("WholeLungSegmenter")
        self.assertTrue(slicer.util.getModuleWidget("WholeLungSegmenter").tabs.builtTabs[0].ui.applyButton.visible)
        self.assertEqual({"torch", "scipy.ndimage", "wholelung.image.radiograph"} & sys.modules.keys(), set())
        waitUntil(lambda: "torch" in sys.modules and waitForWarmUp(0))
        self.assertIn("wholelung.inference.predictor", sys.modules)

    def test_help_links_homepage(self):
        helpText = slicer.modules.wholelungsegmenter.helpText
        self.assertRegex(helpText, r'<a href="https://github.com/\w+/SlicerWholeLungSegmenter#readme">manual</a>')
