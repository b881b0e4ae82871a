"""Morphology and connected components, against scipy.ndimage."""

import math

import numpy as np
import pytest
from scipy import ndimage

from wholelung.image.components import Components
from wholelung.image.morphology import (
    close_mask,
    dilate_by_one,
    dilate_mask,
    erode_mask,
    extract_boundary,
    fill_holes,
    grow_region,
    keep_largest_component,
    open_mask,
)


@pytest.fixture(params=[0, 0.05, 0.3, 0.8, 1])
def mask(request):
    """A non-contiguous random mask. The parameter is the fraction of voxels that are set."""
    return (np.random.default_rng(0).random((13, 9, 11)) < request.param).transpose(1, 2, 0)


def build_cross(axes):
    structure = ndimage.generate_binary_structure(3, 1)
    for axis in {0, 1, 2} - set(axes):
        np.moveaxis(structure, axis, 0)[[0, 2]] = False
    return structure


def build_structure(radius_mm, spacing_mm):
    point = np.zeros((31, 31, 31), bool)
    point[15, 15, 15] = True
    dilated = dilate_mask(point, radius_mm, spacing_mm)
    return dilated[ndimage.find_objects(dilated.astype(int))[0]]


@pytest.mark.parametrize("axes", [(0, 1, 2), (0,), (2,), (1, 2)])
def test_dilate_by_one(mask, axes):
    np.testing.assert_array_equal(dilate_by_one(mask, axes), ndimage.binary_dilation(mask, build_cross(axes)))


@pytest.mark.parametrize("spacing_mm", [(2, 2, 2), (3, 2, 1.5)])
def test_structure_close_to_ball(spacing_mm):
    structure = build_structure(18, spacing_mm)
    assert np.multiply(np.subtract(structure.shape, 1), spacing_mm).tolist() == [36, 36, 36]
    distances_mm = np.linalg.norm(np.indices(structure.shape).T * spacing_mm - 18, axis=-1).T
    # A diamond has its faces at 0.58 radii, and a cube has its corners at 1.73.
    assert distances_mm[~structure].min() > 0.85 * 18
    assert distances_mm[structure].max() < 1.35 * 18


def test_infinite_spacing_skips_axis():
    assert build_structure(6, (2, math.inf, math.inf)).shape == (7, 1, 1)


def test_dilation_erosion_closing(mask):
    structure = build_structure(4, (2, 2, 4))
    np.testing.assert_array_equal(dilate_mask(mask, 4, (2, 2, 4)), ndimage.binary_dilation(mask, structure))
    eroded = ndimage.binary_erosion(mask, structure, border_value=1)
    np.testing.assert_array_equal(erode_mask(mask, 4, (2, 2, 4)), eroded)
    np.testing.assert_array_equal(open_mask(mask, 4, (2, 2, 4)), ndimage.binary_dilation(eroded, structure))
    closed = ndimage.binary_closing(np.pad(mask, 5), structure)[5:-5, 5:-5, 5:-5]
    np.testing.assert_array_equal(close_mask(mask, 4, (2, 2, 4)), closed)


def test_fill_holes(mask):
    for values in (mask, mask[0]):
        np.testing.assert_array_equal(fill_holes(values), ndimage.binary_fill_holes(values))


def test_extract_boundary(mask):
    np.testing.assert_array_equal(extract_boundary(mask[0]), mask[0] & ~ndimage.binary_erosion(mask[0]))


def test_keep_largest_component(mask):
    numbers, _ = ndimage.label(mask)
    largest_number = np.bincount(numbers[mask], minlength=1).argmax()
    np.testing.assert_array_equal(keep_largest_component(mask), mask & (numbers == largest_number))


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2)])
def test_components(mask, axes):
    numbers, count = ndimage.label(mask, build_cross(axes))
    all_numbers = np.arange(1, count + 1)
    values = np.random.default_rng(1).integers(-30000, 30000, mask.shape, np.int16)
    components = Components(mask, axes)
    np.testing.assert_array_equal(components.expand_values(all_numbers), numbers[mask])
    np.testing.assert_array_equal(components.select(all_numbers % 2 == 1), numbers % 2 == 1)
    np.testing.assert_allclose(components.compute_means(values), ndimage.mean(values, numbers, all_numbers))
    np.testing.assert_array_equal(components.find_on_border([2]), np.isin(all_numbers, numbers[:, :, [0, -1]]))


@pytest.mark.parametrize("step_count", [1, 4])
def test_grown_region_matches_masked_dilation(step_count):
    values = np.random.default_rng(0).random((9, 8, 7))
    seeds = values > 0.98
    is_allowed = values < 0.5
    expected = ndimage.binary_dilation(seeds, iterations=step_count, mask=is_allowed)
    np.testing.assert_array_equal(grow_region(seeds, is_allowed, step_count), expected)
