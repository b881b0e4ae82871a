import sys
import unittest
from pathlib import Path

import slicer

sys.path += [str(Path(__file__).parent), str(Path(__file__).parents[2])]
outcome = unittest.TextTestRunner(sys.__stderr__, verbosity=2).run(
    unittest.defaultTestLoader.loadTestsFromName(sys.argv[-1])
)
slicer.util.exit(0 if outcome.wasSuccessful() else 1)
