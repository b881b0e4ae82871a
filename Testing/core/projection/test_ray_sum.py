import numpy as np
import pytest
import SimpleITK as sitk

import phantom
from wholelung.image.grid import COLUMN
from wholelung.image.volume import Volume
from wholelung.projection.paper import build_paper_radiograph, compute_coronal_slabs
from wholelung.projection.ray_sum import project_ct


def test_frontal_is_windowed_mean():
    image = phantom.build_chest((3, 3, 1.25))
    expected = (sitk.GetArrayFromImage(image).clip(-1400, 200).mean(axis=1) + 1400) / 1600 * 255
    radiograph, _ = project_ct(Volume.from_image(image))
    np.testing.assert_allclose(radiograph.pixels, expected[::-1], atol=1e-3)
    written = radiograph.image_of(radiograph.pixels)
    assert written.GetOrigin()[::2] == pytest.approx(image.TransformIndexToPhysicalPoint((0, 0, 255))[::2])
    assert written.GetDirection() == (1, 0, 0, 0, 0, 1, 0, -1, 0)


@pytest.mark.parametrize("orientation", ["LPS", "SRA"])
def test_lateral_water_thickness(chest, orientation):
    radiograph, _ = project_ct(Volume.from_image(sitk.DICOMOrient(chest, orientation)), COLUMN)
    middle_index = np.abs(radiograph.grid.get_positions_mm(1)).argmin()
    # Below the lungs and the stomach, the middle ray crosses the trunk and the arm at 30 HU.
    assert radiograph.water_mm[-1, middle_index] == pytest.approx(1.03 * (300 + 62), rel=0.02)


@pytest.mark.parametrize("spacing_mm", [1.1, 0.55])
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_coarse_ct_is_block_mean(spacing_mm, dtype):
    block_size = round(2.2 / spacing_mm)
    voxels = np.random.default_rng(0).integers(-3000, 1000, (3 * block_size + 9,) * 3).astype(dtype)
    ct = Volume.from_array(voxels, np.diag([spacing_mm] * 3 + [1]))
    padded = np.pad(ct.voxels.clip(-1024, 200), (0, -len(voxels) % block_size), mode="edge")
    expected = padded.reshape([len(padded) // block_size, block_size] * 3).mean(axis=(1, 3, 5))
    np.testing.assert_allclose(project_ct(ct)[1].voxels, expected, atol=1)


def test_paper_projection_matches_ray_sum(chest):
    ct = Volume.from_image(chest)
    paper_radiograph = build_paper_radiograph(compute_coronal_slabs(ct))
    assert np.abs(paper_radiograph.pixels - project_ct(ct)[0].pixels).max() < 2
