import numpy as np
import pytest

from wholelung.evaluation.metrics import compute_dsc, compute_hd95_mm
from wholelung.image.grid import Grid


def test_metrics_of_shifted_squares():
    square = np.zeros((60, 60), bool)
    square[10:40, 10:40] = True
    grid = Grid(square.shape, (2.0, 0.5), (0, 0))
    assert compute_dsc(square, np.roll(square, 3, axis=0)) == pytest.approx(0.9)
    assert compute_hd95_mm(square, np.roll(square, 3, axis=0), grid) == pytest.approx(6)
    assert compute_hd95_mm(square, np.roll(square, 4, axis=1), grid) == pytest.approx(2)
    assert compute_hd95_mm(square, np.zeros_like(square), grid) is None
