import numpy as np
import pytest

from wholelung.errors import InputError
from wholelung.image.grid import Grid
from wholelung.image.volume import Volume
from wholelung.projection.fan_beam import FanBeam, project_maximum, project_water_thickness

DISTANCE_MM = 500
RADIUS_MM = 20
# As [row, depth, column], from the isocentre: behind it, and to the patient's left.
OFFSET_MM = np.array([10, 60, 90])
ISOCENTRE_MM = np.array([200, -150, 5])


@pytest.fixture(scope="module")
def water_sphere():
    grid = Grid.from_centre(ISOCENTRE_MM + OFFSET_MM, np.array([40, 50, 60]), np.array([1.5, 1.2, 1.0]))
    offsets_mm = np.ix_(*(grid.get_positions_mm(axis) - grid.centre_mm[axis] for axis in range(3)))
    return Volume(np.where(sum(offset**2 for offset in offsets_mm) < RADIUS_MM**2, 0, -3024), grid)


def build_beam(tube_side):
    shape = (100, 1, 400) if tube_side in ("anterior", "posterior") else (100, 400, 1)
    return FanBeam(Grid.from_centre(ISOCENTRE_MM, np.array(shape), np.ones(3)), tube_side, DISTANCE_MM)


@pytest.mark.parametrize(
    ("tube_side", "across_mm", "along_mm"),
    [("anterior", 90, 560), ("posterior", 90, 440), ("right", 60, 590), ("left", 60, 410)],
)
def test_sphere_position_and_magnification(water_sphere, tube_side, across_mm, along_mm):
    beam = build_beam(tube_side)
    grid = beam.slab.drop_axis(beam.ray_axis)
    thickness_mm = project_water_thickness(water_sphere, beam, grid)
    centre_mm = [np.average(grid.get_positions_mm(axis), weights=thickness_mm.sum(axis=1 - axis)) for axis in range(2)]
    expected_offset_mm = (OFFSET_MM[0], DISTANCE_MM * np.arctan2(across_mm, along_mm))
    assert centre_mm - grid.centre_mm == pytest.approx(expected_offset_mm, abs=0.3)
    assert thickness_mm.max() == pytest.approx(2 * RADIUS_MM, abs=1.3)
    magnification = DISTANCE_MM / np.hypot(across_mm, along_mm)
    assert thickness_mm.sum() == pytest.approx(4 / 3 * np.pi * RADIUS_MM**3 * magnification, rel=0.01)


def test_maximum_is_parallel_along_table(water_sphere):
    maximum, plane = project_maximum(Volume(water_sphere.voxels == 0, water_sphere.grid), build_beam("posterior"))
    assert maximum.max() == pytest.approx(1)
    assert np.count_nonzero(maximum.max(axis=1) > 0.5) * plane.spacing_mm[0] == pytest.approx(2 * RADIUS_MM, abs=1.5)


def test_tube_side_must_suit_view():
    with pytest.raises(InputError, match="tube_side must be one of anterior, posterior, got 'left'"):
        FanBeam(build_beam("anterior").slab, "left")
