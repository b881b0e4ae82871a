from driver import PanelTest, clickButton, waitUntil

import phantom


class Quitting(PanelTest):
    tabIndex = 1

    def test_quit_during_training(self):
        """The caller checks that no worker outlives Slicer."""
        self.ui.dataDirectory.currentPath = str(phantom.write_patients(self.directory / "data", 3))
        self.ui.outputDirectory.currentPath = str(self.directory / "runs")
        clickButton(self.ui.startButton)
        waitUntil(lambda: "Epoch" in self.ui.statusLabel.text)
        self.assertTrue(self.tab.jobView.isRunning)
