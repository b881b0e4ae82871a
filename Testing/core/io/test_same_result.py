"""The sample CT as scanners and converters deliver it gives the clean scan's result."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.uid import RLELossless

import phantom
import wholelung
from dicom_writer import build_enhanced_ct, build_series, write_datasets, write_series
from wholelung.image.masks import RIGHT


@pytest.fixture(scope="module")
def ct():
    return sitk.Clamp(sitk.DICOMOrient(sitk.ReadImage(wholelung.SAMPLE_CT), "LPS"), lowerBound=-1024)


@pytest.fixture(scope="module")
def clean(ct):
    return wholelung.segment(ct)


def compute_right_lung_centre_mm(result):
    grid = result.examination.radiograph.grid
    return grid.origin_mm + np.argwhere(result.prediction.mask & RIGHT).mean(axis=0) * grid.spacing_mm


def assert_same_result(result, clean):
    assert result.dsc == pytest.approx(clean.dsc, abs=0.003)
    assert result.examination.lung_volume_ml == pytest.approx(clean.examination.lung_volume_ml, rel=0.02)
    assert compute_right_lung_centre_mm(result) == pytest.approx(compute_right_lung_centre_mm(clean), abs=2)


def resample_ct(ct, spacing_mm, rotation=(0, 0, 0), margin_mm=0):
    """Return `ct` on another grid with the same centre."""
    direction = np.reshape(sitk.Euler3DTransform((0, 0, 0), *np.radians(rotation)).GetMatrix(), (3, 3))
    size = np.round((np.multiply(ct.GetSize(), ct.GetSpacing()) + 2 * margin_mm) / spacing_mm).astype(int)
    centre = ct.TransformContinuousIndexToPhysicalPoint((np.array(ct.GetSize()) - 1) / 2)
    origin = centre - direction @ ((size - 1) * spacing_mm / 2)
    grid = {"outputOrigin": origin, "outputSpacing": spacing_mm, "outputDirection": direction.ravel()}
    return sitk.Resample(ct, size.tolist(), defaultPixelValue=-1000, **grid)


@pytest.mark.parametrize("spacing_mm", [(0.35, 0.35, 2.5), (0.7, 0.7, 1.0), (1.4, 1.4, 2.5), (0.9, 0.9, 4.0)])
def test_other_matrices_and_slice_thicknesses(ct, clean, spacing_mm):
    assert_same_result(wholelung.segment(resample_ct(ct, spacing_mm)), clean)


def test_oblique_axes(ct, clean):
    assert_same_result(wholelung.segment(resample_ct(ct, (1.2, 1.2, 1.2), rotation=(8, -5, 12), margin_mm=40)), clean)


def test_noise_in_float_voxels(ct, clean):
    voxels = sitk.GetArrayFromImage(ct) + np.random.default_rng(0).normal(0, 40, ct.GetSize()[::-1])
    assert_same_result(wholelung.segment(phantom.replace_voxels(ct, voxels)), clean)


def test_metal(ct, clean):
    voxels = sitk.GetArrayFromImage(ct)
    voxels[voxels > 700] = 30000
    assert_same_result(wholelung.segment(phantom.replace_voxels(ct, voxels)), clean)


def test_prone_feet_first_compressed_dicom(ct, clean, tmp_path):
    directory = write_series(sitk.DICOMOrient(ct, "LAI"), tmp_path / "série 肺", PatientPosition="FFP")
    for file in directory.iterdir():
        dataset = pydicom.dcmread(file)
        dataset.compress(RLELossless)
        dataset.save_as(file)
    assert_same_result(wholelung.segment(directory), clean)


def test_gantry_tilt(ct, clean, tmp_path):
    tilted = resample_ct(ct, (1.4, 1.4, 2.5), margin_mm=40)
    # Each slice is tilted, while the table still moves along the patient's long axis.
    tilt = np.radians(12)
    shear = np.eye(3)
    shear[1:, 1] = np.cos(tilt), np.sin(tilt)
    centre = np.array(tilted.TransformContinuousIndexToPhysicalPoint((np.array(tilted.GetSize()) - 1) / 2))
    to_patient = sitk.AffineTransform(shear.ravel(), (0, 0, 0), centre)
    tilted = sitk.Resample(ct, tilted, to_patient, defaultPixelValue=-1000)
    tilted.SetOrigin(to_patient.TransformPoint(tilted.GetOrigin()))
    tilted.SetDirection(shear.ravel())
    assert_same_result(wholelung.segment(write_series(tilted, tmp_path / "series")), clean)


def test_enhanced_multi_frame_dicom(ct, clean, tmp_path):
    assert_same_result(wholelung.segment(write_datasets([build_enhanced_ct(build_series(ct))], tmp_path)), clean)
