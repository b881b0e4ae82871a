import os

import slicer
from driver import PanelTest

import manual
import phantom


class Console(PanelTest):
    def test_documented_console_example(self):
        os.chdir(self.directory)
        phantom.write_patients(self.directory / "scans", 3)
        names = {"slicer": slicer}
        exec(manual.get_snippet("scripting.md", "Slicer's Python console"), names)
        self.assertEqual(names["table"].GetNumberOfRows(), 4)
        self.assertTrue(names["result"].measures["model"].startswith("model-"))
        self.assertTrue((self.directory / "results" / "report.html").exists())
