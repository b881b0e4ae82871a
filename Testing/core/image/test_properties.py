"""Properties of geometry and metrics, on seeded random inputs."""

import itertools

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import distance

from wholelung.evaluation.metrics import compute_dsc, compute_hd95_mm
from wholelung.image.grid import AXES_LPS, Grid, resample_array
from wholelung.image.morphology import extract_boundary
from wholelung.image.volume import Volume, build_itk_image
from wholelung.image.xray import XRay

pytestmark = pytest.mark.parametrize("seed", range(20))


@pytest.fixture
def random(seed):
    return np.random.default_rng(seed)


def build_random_image(voxels, random):
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3, :3] = np.eye(3)[random.permutation(3)] * random.choice([-1, 1], 3) * random.uniform(0.4, 5, 3)
    ijk_to_lps[:3, 3] = random.uniform(-500, 500, 3)
    return build_itk_image(voxels, ijk_to_lps)


def make_random_mask(random):
    return ndimage.gaussian_filter(random.standard_normal((40, 50)), 3) > 0


def test_volume_round_trip(random):
    image = build_random_image(random.integers(-1000, 1000, random.integers(8, 14, 3), np.int16), random)
    volume = Volume.from_image(image)
    for index in itertools.product(*((0, size - 1) for size in volume.grid.shape)):
        point = AXES_LPS @ (volume.grid.origin_mm + np.multiply(index, volume.grid.spacing_mm))
        for stored in (image, volume.to_image()):
            assert stored[stored.TransformPhysicalPointToIndex(point)] == volume.voxels[index]


def test_radiograph_round_trip(random):
    image = build_random_image(random.integers(0, 255, random.permutation([1, 64, 70]), np.uint8), random)
    xray = XRay.from_image(image)
    restored = xray.image_of(xray.pixels)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(restored), sitk.GetArrayFromImage(image))
    for geometry in (sitk.Image.GetOrigin, sitk.Image.GetSpacing, sitk.Image.GetDirection):
        assert geometry(restored) == pytest.approx(geometry(image))


def test_resampling_preserves_ramp(random):
    source = Grid((60, 70), tuple(random.uniform(1, 3, 2)), tuple(random.uniform(-99, 99, 2)))
    target = Grid.from_centre(source.centre_mm + random.uniform(-3, 3, 2), np.array([7, 9]), random.uniform(0.3, 4, 2))
    ramp, expected = (
        np.add.outer(grid.get_positions_mm(0), -2 * grid.get_positions_mm(1)) for grid in (source, target)
    )
    np.testing.assert_allclose(resample_array(ramp, source, target), expected, atol=0.5)


def test_dsc_equals_itk(random):
    first = make_random_mask(random)
    second = make_random_mask(random)
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(*(sitk.GetImageFromArray(mask.astype(np.uint8)) for mask in (first, second)))
    assert compute_dsc(first, second) == compute_dsc(second, first) == pytest.approx(overlap.GetDiceCoefficient())


def test_hd95_equals_brute_force(random):
    masks = (make_random_mask(random), make_random_mask(random))
    spacing_mm = random.uniform(0.5, 3, 2)
    assert np.array_equal(extract_boundary(masks[0]), masks[0] & ~ndimage.binary_erosion(masks[0]))
    pairs_mm = distance.cdist(*(np.argwhere(extract_boundary(mask)) * spacing_mm for mask in masks))
    expected_mm = max(np.percentile(pairs_mm.min(axis=axis), 95) for axis in (0, 1))
    assert compute_hd95_mm(*masks, Grid(masks[0].shape, tuple(spacing_mm), (0, 0))) == pytest.approx(expected_mm)
