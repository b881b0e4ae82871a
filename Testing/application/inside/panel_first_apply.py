import qt
import SimpleITK as sitk
import slicer
from driver import PanelTest, clickButton, findPixelsOfColour

import phantom
from wholelung.results.colours import LABEL_RGB


class FirstApply(PanelTest):
    def test_offset_ct_is_visible_in_new_view(self):
        image = phantom.build_chest()
        image.SetOrigin((900, -700, 1300))
        sitk.WriteImage(image, self.directory / "ct.nrrd")
        slicer.util.loadVolume(str(self.directory / "ct.nrrd"))
        messages = set()
        timer = qt.QTimer()
        timer.connect("timeout()", lambda: messages.add(self.ui.statusLabel.text))
        timer.start(10)
        clickButton(self.ui.applyButton)
        timer.stop()
        self.assertIn("Loading PyTorch and the model. This happens once in a session.", messages)
        self.assertEqual(self.ui.statusLabel.text, "")
        self.assertTrue(findPixelsOfColour("WholeLung", LABEL_RGB).any())
