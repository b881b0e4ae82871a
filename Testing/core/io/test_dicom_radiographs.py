"""The geometry and grey levels of DICOM X-rays, localizers and secondary captures."""

import numpy as np
import pytest
from pydicom import uid

from dicom_writer import PATIENT, build_image_dataset, write_datasets
from volumes import read_single_scan
from wholelung.cases.builders import compute_dicom_pseudonyms
from wholelung.cases.discovery import discover_cases, find_single_case
from wholelung.cases.pseudonyms import compute_patient_pseudonym
from wholelung.io.dicom_geometry import build_xray_geometry
from wholelung.io.dicom_header import read_dicom_header
from wholelung.io.dicom_radiograph import read_dicom_radiograph

PIXELS = np.random.default_rng(0).integers(1, 4096, (70, 80), np.uint16)
LOCALIZER = {
    "Modality": "CT",
    "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"],
    "ImagePositionPatient": [-190, 0, 190],
    "ImageOrientationPatient": [1, 0, 0, 0, 0, -1],
    "PixelSpacing": [9, 9],
}


def build_dx(pixels=PIXELS, **attributes):
    defaults = {"SOPClassUID": uid.DigitalXRayImageStorageForPresentation, "Modality": "DX"}
    return build_image_dataset(pixels, **defaults | attributes)


def read_dataset(dataset, directory):
    return read_single_scan(write_datasets([dataset], directory))


def assert_same_contrast(pixels, expected=PIXELS):
    assert np.corrcoef(pixels.ravel(), expected.ravel())[0, 1] > 0.999


@pytest.mark.parametrize(
    ("attributes", "source", "spacing_mm", "magnification"),
    [
        ({}, "", (1, 1), 1.1),
        ({"PixelAspectRatio": [4, 2]}, "", (2, 1), 1.1),
        ({"ImagerPixelSpacing": [0.2, 0.3]}, "ImagerPixelSpacing", (0.2, 0.3), 1.1),
        ({"ImagerPixelSpacing": 0.2, "PixelSpacing": [0, 0]}, "ImagerPixelSpacing", (0.2, 0.2), 1.1),
        ({"ImagerPixelSpacing": 0.2, "PixelSpacing": [1, 1]}, "ImagerPixelSpacing", (0.2, 0.2), 1.1),
        ({"ImagerPixelSpacing": 0.2, "PixelSpacing": 0.18}, "PixelSpacing", (0.18, 0.18), 1),
        ({"ImagerPixelSpacing": 0.139, "PixelSpacing": 0.14}, "PixelSpacing", (0.14, 0.14), 1.1),
        ({"PixelSpacing": 0.2, "PixelSpacingCalibrationType": "FIDUCIAL"}, "PixelSpacing", (0.2, 0.2), 1),
        ({"NominalScannedPixelSpacing": 0.2}, "NominalScannedPixelSpacing", (0.2, 0.2), 1.1),
        ({"NominalScannedPixelSpacing": 0.2, "PixelSpacing": 0.18}, "PixelSpacing", (0.18, 0.18), 1),
        ({"EstimatedRadiographicMagnificationFactor": 1.25}, "", (1, 1), 1.25),
        ({"DistanceSourceToDetector": 1200, "DistanceSourceToPatient": 1000}, "", (1, 1), 1.2),
        ({"DistanceSourceToDetector": 1800, "DistanceSourceToPatient": 170}, "", (1, 1), 1.1),
    ],
)
def test_spacing_and_magnification(tmp_path, attributes, source, spacing_mm, magnification):
    dataset = build_dx(**attributes)
    for xray in (read_dataset(dataset, tmp_path), build_xray_geometry(dataset).build_xray(PIXELS[None])):
        assert (xray.spacing_source, xray.has_scale, xray.modality) == (source, bool(source), "xray")
        assert xray.grid.spacing_mm == pytest.approx(spacing_mm)
        assert xray.magnification == pytest.approx(magnification)


@pytest.mark.parametrize(
    ("attributes", "modality", "has_scale"),
    [
        ({}, "scout", True),
        ({"ImageType": None}, "scout", True),
        ({"ImageOrientationPatient": [1, 0, 0.003, 0.003, 0, -1]}, "scout", True),
        ({"PixelSpacing": None}, "scout", False),
        ({"ImagePositionPatient": None}, "xray", True),
        ({"ImageOrientationPatient": None}, "xray", True),
    ],
)
def test_incomplete_localizer(tmp_path, attributes, modality, has_scale):
    xray = read_dataset(build_image_dataset(PIXELS, **LOCALIZER | attributes), tmp_path)
    np.testing.assert_array_equal(xray.pixels, PIXELS)
    assert (xray.modality, xray.has_scale, xray.magnification) == (modality, has_scale, 1)


@pytest.mark.parametrize("modality", ["OT", "RG", "CT", None])
def test_secondary_capture(tmp_path, modality):
    dataset = build_dx(SOPClassUID=uid.SecondaryCaptureImageStorage, Modality=modality)
    np.testing.assert_array_equal(read_dataset(dataset, tmp_path).pixels, PIXELS)


@pytest.mark.parametrize("is_planar", [False, True])
def test_rgb_capture(tmp_path, is_planar):
    grey = (PIXELS // 16).astype(np.uint8)
    colour = {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PlanarConfiguration": int(is_planar)}
    dataset = build_dx(grey, PixelData=np.stack([grey] * 3, 0 if is_planar else -1).tobytes(), **colour)
    assert_same_contrast(read_dataset(dataset, tmp_path).pixels)


def test_signed_monochrome1(tmp_path):
    dataset = build_dx(2047 - PIXELS.astype(np.int16), PhotometricInterpretation="MONOCHROME1", BitsStored=12)
    assert_same_contrast(read_dataset(dataset, tmp_path).pixels)


@pytest.mark.parametrize("bits_stored", [12, 16])
def test_padding_gets_lowest_level(tmp_path, bits_stored):
    dataset = build_dx(np.pad(PIXELS, 9, constant_values=65535), BitsStored=bits_stored)
    dataset.add_new("PixelPaddingValue", "US", 65535)
    expected = np.pad(PIXELS, 9, constant_values=PIXELS.min())
    np.testing.assert_array_equal(read_dataset(dataset, tmp_path).pixels, expected)


@pytest.mark.parametrize("sign", [1, -1, None])
def test_linear_intensity_is_converted(tmp_path, sign):
    intensities = (60000 * np.exp(PIXELS / -1000)).astype(np.uint16)
    stored = 65535 - intensities if sign == -1 else intensities
    dataset = build_dx(stored, PixelIntensityRelationship="LIN", PixelIntensityRelationshipSign=sign)
    assert_same_contrast(read_dataset(dataset, tmp_path).pixels)


def test_processed_image_marked_linear_is_unchanged(tmp_path):
    dataset = build_dx(PixelIntensityRelationship="LIN", PixelIntensityRelationshipSign=-1)
    np.testing.assert_array_equal(read_dataset(dataset, tmp_path).pixels, PIXELS)


@pytest.mark.parametrize(("instance_uid", "case_count"), [("1.2", 2), ("", 3)])
def test_shared_instance_uid(tmp_path, instance_uid, case_count):
    write_datasets([build_dx(pixels, SOPInstanceUID=instance_uid) for pixels in (PIXELS, PIXELS, PIXELS.T)], tmp_path)
    assert len({case.name for case in discover_cases([tmp_path])}) == case_count


def test_header_gives_same_pseudonyms_as_case(tmp_path):
    (path,) = write_datasets([build_dx(StudyInstanceUID="1.2", PatientOrientation=["R", "F"])], tmp_path).iterdir()
    case = find_single_case(path)
    assert case.patient_pseudonym == compute_patient_pseudonym(PATIENT)
    expected = (case.patient_pseudonym, case.study_pseudonym, case.frame_pseudonym)
    assert compute_dicom_pseudonyms(read_dicom_header(path)) == expected
    np.testing.assert_array_equal(read_dicom_radiograph(path).pixels, PIXELS[:, ::-1])
