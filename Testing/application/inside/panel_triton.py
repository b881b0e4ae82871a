import sys
from pathlib import Path

from driver import PanelTest

import phantom


class Triton(PanelTest):
    def test_console_training_does_not_import_triton(self):
        # Only some builds of torch come with Triton, whose import crashes Slicer.
        (self.directory / "triton.py").write_text("raise RuntimeError('Triton was imported')")
        sys.path.insert(0, str(self.directory))
        modelFile = self.logic.train(
            phantom.write_patients(self.directory / "scans", 3), self.directory / "run", epochs=1
        )
        self.assertTrue(Path(modelFile).exists())
        self.assertNotIn("triton", sys.modules)
