"""A coarse phantom for the readers' tests, and comparison with it."""

import functools

import numpy as np
import pytest

import phantom
from wholelung.cases.discovery import find_single_case
from wholelung.image.volume import Volume


@functools.cache
def get_small_ct(seed=0):
    """Return a CT of 40 slices, 8 mm apart. Callers must not change it."""
    return phantom.build_chest((5, 4, 8), seed)


def read_single_scan(path):
    return find_single_case(path).read_scan()


def assert_same_volume(volume, image, tolerance_mm=1e-3):
    expected = Volume.from_image(image)
    np.testing.assert_array_equal(volume.voxels, expected.voxels)
    assert volume.grid.origin_mm == pytest.approx(expected.grid.origin_mm, abs=tolerance_mm)
    assert volume.grid.extent_mm == pytest.approx(expected.grid.extent_mm, abs=tolerance_mm)
