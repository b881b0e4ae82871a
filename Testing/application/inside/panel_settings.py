import slicer
from driver import PanelTest, processEvents

import phantom


class SavedSettings(PanelTest):
    def test_settings_return_with_scene(self):
        ui = self.ui
        for path in sorted(phantom.write_patients(self.directory / "scans", 2).iterdir()):
            slicer.util.loadVolume(str(path))
        ui.volumeSelector.setCurrentNode(slicer.util.getNode("case0"))
        ui.maskSelector.setCurrentNode(slicer.util.getNode("case1"))
        ui.lateralBox.checked = True
        ui.deviceCombo.currentIndex = ui.deviceCombo.findData("cpu")
        training = self.openTab(1).ui
        training.presetCombo.currentIndex = training.presetCombo.findData("paper")
        training.epochsSpin.value = 20  # The default preset's value.
        training.shapesDirectory.currentPath = str(self.directory)
        scenePath = str(self.directory / "scene.mrb")
        self.assertTrue(slicer.util.saveScene(scenePath))

        slicer.mrmlScene.Clear()
        self.assertTrue(ui.lateralBox.checked)
        ui.lateralBox.checked = False
        ui.labelCombo.currentIndex = ui.labelCombo.findData("sobel")
        ui.deviceCombo.currentIndex = 0
        training.presetCombo.currentIndex = 0
        training.shapesDirectory.currentPath = ""
        slicer.util.loadScene(scenePath)
        processEvents()
        self.assertEqual(ui.volumeSelector.currentNode().GetName(), "case0")
        self.assertEqual(ui.maskSelector.currentNode().GetName(), "case1")
        self.assertTrue(ui.lateralBox.checked)
        self.assertEqual((ui.deviceCombo.currentData, ui.labelCombo.currentData), ("cpu", "lungs"))
        self.assertEqual((training.presetCombo.currentData, training.epochsSpin.value), ("paper", 20))
        self.assertEqual((training.batchSizeSpin.value, training.shapesDirectory.currentPath), (5, str(self.directory)))
