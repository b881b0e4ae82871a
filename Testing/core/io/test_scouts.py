"""A scout's header attributes, and its independence of the stored orientation and the file format."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk

import scouts
from dicom_writer import write_datasets
from volumes import get_small_ct, read_single_scan
from wholelung.image.volume import Volume
from wholelung.image.xray import XRay


def render_image(tube_side):
    ct = Volume.from_image(get_small_ct())
    return scouts.render_scout_image(ct, scouts.build_beam(ct, tube_side))


def assert_same_scout(scout, expected):
    assert scout.kind == expected.kind
    np.testing.assert_array_equal(scout.pixels, expected.pixels)
    assert scout.slab.origin_mm == pytest.approx(expected.slab.origin_mm, abs=1e-3)
    assert scout.grid.spacing_mm == pytest.approx(expected.grid.spacing_mm)


@pytest.mark.parametrize(
    ("position", "angle_deg", "view_side", "expected_side"),
    [
        ("HFS", 0, "anterior", "anterior"),
        ("FFS", 180, "anterior", "posterior"),
        ("HFP", 0, "anterior", "posterior"),
        ("HFS", 90, "left", "left"),
        ("FFS", 90, "left", "right"),
        ("HFP", 270, "left", "left"),
        ("HFDR", 0, "left", "left"),
        ("HFS", 90, "anterior", ""),
        (None, 0, "anterior", ""),
        ("HFS", None, "anterior", ""),
    ],
)
def test_tube_angle(tmp_path, position, angle_deg, view_side, expected_side):
    scouts.write_scout(get_small_ct(), tmp_path, view_side, PatientPosition=position, TubeAngle=angle_deg)
    assert read_single_scan(tmp_path).tube_side == expected_side


@pytest.mark.parametrize(("distance_mm", "expected_mm"), [(541, 541), (0, None), (1085.6, None), (None, None)])
def test_source_distance(tmp_path, distance_mm, expected_mm):
    scouts.write_scout(get_small_ct(), tmp_path, DistanceSourceToPatient=distance_mm)
    assert read_single_scan(tmp_path).source_distance_mm == expected_mm


@pytest.mark.parametrize(
    ("tube_side", "orientation", "kind"),
    [
        ("anterior", "RSP", "scout"),
        ("anterior", "ILA", "scout"),
        ("left", "AIL", "scout-lateral"),
        ("left", "IPR", "scout-lateral"),
    ],
)
def test_any_stored_orientation(tmp_path, tube_side, orientation, kind):
    image = render_image(tube_side)
    scout = read_single_scan(
        write_datasets([scouts.build_scout_dataset(sitk.DICOMOrient(image, orientation))], tmp_path)
    )
    assert scout.kind == kind
    assert_same_scout(scout, XRay.from_image(image))


@pytest.mark.parametrize(
    "name",
    ["A951074/19001016/scout-lateral", "TCGA-50-5072/20000128/scout-lateral", "TCGA-17-Z058/19860422/scout-frontal"],
)
def test_real_scout_in_any_format(data_directory, tmp_path, name):
    path = data_directory / "scout-studies" / f"{name}.dcm"
    expected = read_single_scan(path)
    image = sitk.ReadImage(path)
    assert_same_scout(XRay.from_image(image), expected)
    for file_name, orientation in (("a.nrrd", "LPS"), ("b.nii.gz", "RAS"), ("c.mha", "SAL")):
        sitk.WriteImage(sitk.DICOMOrient(image, orientation), tmp_path / file_name)
        assert_same_scout(read_single_scan(tmp_path / file_name), expected)
    archive_path = shutil.make_archive(tmp_path / "scout", "zip", path.parent, path.name)
    assert_same_scout(read_single_scan(tmp_path / archive_path), expected)


def test_display_range_ignores_padding_and_metal():
    scout = XRay.from_image(render_image("anterior"))
    pixels = np.pad(scout.pixels, 60, constant_values=-2048)
    pixels[100, 60:-60] = 30_000
    black, white = XRay.from_image(sitk.GetImageFromArray(pixels)).display_range
    assert black == pytest.approx(scout.display_range[0], abs=5)
    assert white < black + 1.5 * np.ptp(scout.display_range)
