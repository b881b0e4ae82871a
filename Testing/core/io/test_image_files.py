"""NRRD, MetaImage, NIfTI and raster files."""

import gzip
import os
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import phantom
from volumes import assert_same_volume, get_small_ct, read_single_scan
from wholelung.cases.discovery import discover_cases
from wholelung.errors import InputError, NoLungsError
from wholelung.image.volume import Volume, check_ct_units, get_ijk_to_lps
from wholelung.io import itk
from wholelung.io.images import read_image_array
from wholelung.utils.filesystem import get_user_directory

CT = get_small_ct()
PIXELS = np.random.default_rng(0).integers(0, 256, (70, 80), np.uint8)
# The struct format and the offset of fields in nifti1.h.
NIFTI_FIELDS = {
    "dim": ("8h", 40),
    "vox_offset": ("f", 108),
    "scaling": ("2f", 112),
    "xyzt_units": ("B", 123),
    "form_codes": ("2h", 252),
    "srow": ("12f", 280),
}


def write_nifti(image, path, **fields):
    sitk.WriteImage(image, path)
    content = bytearray(path.read_bytes())
    for name, values in fields.items():
        field_format, offset = NIFTI_FIELDS[name]
        struct.pack_into(field_format, content, offset, *values)
    path.write_bytes(content)
    return path


def get_sform(image):
    return (np.diag([-1, -1, 1, 1]) @ get_ijk_to_lps(image))[:3]


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd"])
@pytest.mark.parametrize("change_case", [str.lower, str.upper, str.title])
def test_formats(tmp_path, suffix, change_case):
    sitk.WriteImage(sitk.DICOMOrient(CT, "IRA"), tmp_path / f"ct{suffix}")
    path = (tmp_path / f"ct{suffix}").rename(tmp_path / f"é 肺.1{change_case(suffix)}")
    events = []
    (case,) = discover_cases([tmp_path], events.append)
    assert (case.name, events) == ("é 肺.1", [])
    assert_same_volume(read_single_scan(path), CT)


@pytest.mark.skipif(sys.platform != "linux", reason="requires file names that are not UTF-8")
@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".nii", ".mhd"])
def test_latin1_path(tmp_path, suffix):
    (tmp_path / "ascii").mkdir()
    sitk.WriteImage(CT, tmp_path / "ascii" / f"ct{suffix}")
    name = os.fsdecode(b"r\xf6ntgen")
    directory = (tmp_path / "ascii").rename(tmp_path / name)
    (directory / f"ct{suffix}").rename(directory / f"{name}{suffix}")
    (case,) = discover_cases([tmp_path])
    assert case.name == "röntgen"
    assert_same_volume(case.read_scan(), CT)
    itk.write_nrrd(CT, directory / "copy.nrrd")
    assert_same_volume(read_single_scan(directory / "copy.nrrd"), CT)


def test_itk_gets_ascii_paths_without_symlinks(tmp_path, monkeypatch):
    """Windows needs both."""
    paths = []
    read_image = sitk.ReadImage

    def record_path(path, **options):
        paths.append(str(path))
        return read_image(path, **options)

    def refuse_symlink(*_):
        raise PermissionError

    monkeypatch.setattr(sitk, "ReadImage", record_path)
    monkeypatch.setattr(Path, "symlink_to", refuse_symlink)
    itk.write_nrrd(CT, tmp_path / "肺" / "ct.nrrd")
    assert_same_volume(read_single_scan(tmp_path / "肺"), CT)
    assert [path.isascii() for path in paths] == [True, True]
    assert not list(get_user_directory().iterdir())


@pytest.mark.parametrize("suffix", [".nrrd", ".nii", ".nii.gz", ".mha"])
@pytest.mark.parametrize("kept_fraction", [0, 0.0001, 0.95])
def test_truncated_file_is_refused(tmp_path, suffix, kept_fraction):
    path = tmp_path / f"ct{suffix}"
    sitk.WriteImage(CT, path)
    path.write_bytes(path.read_bytes()[: round(path.stat().st_size * kept_fraction)])
    with pytest.raises(InputError, match="truncated"):
        read_single_scan(path)


@pytest.mark.parametrize(("suffix", "data_name"), [(".nhdr", "ct.raw"), (".mhd", "ct.raw"), (".hdr", "ct.img")])
def test_missing_data_file_is_named(tmp_path, suffix, data_name):
    sitk.WriteImage(CT, tmp_path / f"ct{suffix}")
    (tmp_path / data_name).unlink()
    with pytest.raises(InputError, match="is missing"):
        read_single_scan(tmp_path)


@pytest.mark.parametrize("dimension_count", [b"9", b"-"])
def test_metaimage_dimension_count_is_checked(tmp_path, dimension_count):
    path = tmp_path / "ct.mha"
    sitk.WriteImage(CT, path)
    path.write_bytes(path.read_bytes().replace(b"NDims = 3", b"NDims = " + dimension_count))
    with pytest.raises(InputError, match="NDims must be"):
        read_single_scan(path)


def test_nifti_keeps_nan_and_ignores_uncompressed_sibling(tmp_path):
    voxels = sitk.GetArrayFromImage(CT).astype(np.float32)
    voxels[:, :5] = np.nan
    padded = phantom.replace_voxels(CT, voxels)
    sitk.WriteImage(padded, tmp_path / "ct.nii.gz")
    sitk.WriteImage(CT, tmp_path / "ct.nii")
    assert_same_volume(read_single_scan(tmp_path / "ct.nii.gz"), padded)


def test_nifti_scaling(tmp_path):
    stored = sitk.Cast((CT + 1024) * 2, sitk.sitkUInt16)
    assert_same_volume(read_single_scan(write_nifti(stored, tmp_path / "ct.nii", scaling=(0.5, -1024))), CT)


@pytest.mark.parametrize(
    "fields",
    [
        {"form_codes": (1, 0)},
        {"form_codes": (0, 2)},
        {"form_codes": (1, 1), "srow": [0] * 12},
        {"form_codes": (1, 4), "srow": (get_sform(CT) * 1.2).ravel()},
        {"xyzt_units": [1], "srow": (get_sform(CT) / 1000).ravel()},
        {"dim": (6, *CT.GetSize(), 1, 1, 1, 0)},
    ],
    ids=["qform", "sform", "empty sform", "template sform", "metres", "singleton dimensions"],
)
def test_nifti_geometry(tmp_path, fields):
    assert_same_volume(read_single_scan(write_nifti(CT, tmp_path / "ct.nii", **fields)), CT)


@pytest.mark.parametrize("orientation", ["RAS", "LPI", "IRA", "PSL"])
def test_nifti_qform_orientations(tmp_path, orientation):
    path = write_nifti(sitk.DICOMOrient(CT, orientation), tmp_path / "ct.nii", form_codes=(1, 0))
    assert_same_volume(read_single_scan(path), CT)


@pytest.mark.parametrize("form_codes", [(0, 2), (1, 1), (1, 2)])
def test_nifti_shear(tmp_path, form_codes):
    sform = get_sform(CT)
    sform[1, 2] = 0.2
    path = write_nifti(CT, tmp_path / "ct.nii", form_codes=form_codes, srow=sform.ravel())
    assert read_image_array(path)[1][1, 2] == pytest.approx(-0.2)


@pytest.mark.parametrize("byte_order", ["<", ">"])
def test_nifti2(tmp_path, byte_order):
    header = bytearray(544)
    struct.pack_into(f"{byte_order}i8s2h8q", header, 0, 540, b"n+2\0\r\n\x1a\n", 4, 16, 3, *CT.GetSize(), 1, 1, 1, 1)
    struct.pack_into(f"{byte_order}q", header, 168, len(header))
    struct.pack_into(f"{byte_order}i", header, 348, 1)
    struct.pack_into(f"{byte_order}12d", header, 400, *get_sform(CT).ravel())
    content = header + sitk.GetArrayFromImage(CT).astype(f"{byte_order}i2").tobytes()
    (tmp_path / "ct.nii").write_bytes(gzip.compress(content, 1))
    assert_same_volume(read_single_scan(tmp_path), CT)


@pytest.mark.parametrize("name", ["ct.hdr", "ct.img.gz"])
def test_nifti_pair(tmp_path, name):
    sitk.WriteImage(CT, tmp_path / name)
    for path in (tmp_path, *tmp_path.iterdir()):
        (case,) = discover_cases([path])
        assert case.name == "ct"
        assert_same_volume(case.read_scan(), CT)


def test_dcm2niix_radiograph(tmp_path):
    image = sitk.GetImageFromArray(PIXELS[None, ::-1])
    image.SetSpacing((0.5, 0.25, 1))
    xray = read_single_scan(write_nifti(image, tmp_path / "xray.nii", form_codes=(0, 0)))
    np.testing.assert_array_equal(xray.pixels, PIXELS)
    assert (xray.grid.spacing_mm, xray.spacing_source) == ((0.25, 0.5), "header")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"form_codes": (0, 0)}, "orientation is unknown"),
        ({"dim": (3, 9000, 9000, 9000, 1, 1, 1, 1)}, "the limit is"),
        ({"dim": (4, 88, 70, 20, 2, 1, 1, 1)}, "4 dimensions"),
        ({"vox_offset": [np.inf]}, "vox_offset is inf"),
        ({"form_codes": (1, 2), "srow": (get_sform(CT) * [-1, 1, 1, 1]).ravel()}, "mirror images"),
    ],
)
def test_nifti_header_is_refused_with_cause(tmp_path, fields, cause):
    with pytest.raises(InputError, match=cause):
        read_single_scan(write_nifti(CT, tmp_path / "ct.nii", **fields))


@pytest.mark.parametrize("suffix", [".bmp", ".gif", ".jp2", ".pgm"])
def test_raster_formats(tmp_path, suffix):
    Image.fromarray(PIXELS).save(tmp_path / f"xray{suffix}")
    np.testing.assert_array_equal(read_single_scan(tmp_path).pixels, PIXELS)


def test_tiff_thumbnail_is_ignored(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "xray.tif", save_all=True, append_images=[Image.new("L", (8, 8))])
    np.testing.assert_array_equal(read_single_scan(tmp_path).pixels, PIXELS)


def test_icon_raises_no_lungs_error(tmp_path):
    Image.new("L", (32, 32)).save(tmp_path / "icon.png")
    with pytest.raises(NoLungsError, match="at least 64"):
        read_single_scan(tmp_path)


@pytest.mark.parametrize(("offset_hu", "cause"), [(1024, r"HU \+ 1024"), (32768, r"HU \+ 32768"), (-1024, "HU - 1024")])
def test_storage_offset_is_named(offset_hu, cause):
    with pytest.raises(InputError, match=cause):
        check_ct_units(Volume.from_image(sitk.Cast(CT, sitk.sitkInt32) + offset_hu))


@pytest.mark.parametrize("factor", [0.001, 0.1, 1000])
def test_spacing_unit_is_named(factor):
    image = sitk.Image(CT)
    image.SetSpacing(np.multiply(CT.GetSpacing(), factor))
    with pytest.raises(InputError, match="another unit"):
        check_ct_units(Volume.from_image(image))
