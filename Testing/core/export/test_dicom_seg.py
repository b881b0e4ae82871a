import shutil
import subprocess
import zipfile

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import phantom
import xrays
from dicom_writer import PATIENT, build_enhanced_ct, build_series, write_datasets
from exports import (
    STUDY,
    assert_same_sides,
    build_tilted_series,
    compute_pixel_positions_mm,
    sample_mask,
    segment_input,
)
from volumes import get_small_ct
from wholelung.export.writer import export_results
from wholelung.image.masks import UserMask
from wholelung.image.volume import Volume
from wholelung.io.dicom_header import DicomHeader
from wholelung.results.case_files import read_case_lungs
from wholelung.results.review import save_lungs_correction

highdicom = pytest.importorskip("highdicom")
dicom_seg = pytest.importorskip("wholelung.io.dicom_seg")


@pytest.fixture
def export_input(tmp_path):
    """Return a function that segments and exports an input. It returns each case's directory and segmentation."""

    def export(path):
        segment_input(path, tmp_path / "results")
        cases = export_results(tmp_path / "results", tmp_path / "export")
        assert [case.error for case in cases] == [""] * len(cases)
        return [(tmp_path / "results" / case.case, highdicom.seg.segread(case.path)) for case in cases]

    return export


def validate_files(*paths):
    """Fail if dciodvfy finds an error. Each test calls this last, because it skips the test if that is missing."""
    if not shutil.which("dciodvfy"):
        pytest.skip("the file reads back, but dciodvfy (dicom3tools) is not installed to validate it")
    for path in paths:
        lines = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr.splitlines()
        assert "Segmentation" in lines
        assert [line for line in lines if "Error" in line] == []


def read_sides(segmentation, datasets):
    """Return the side mask of each source image, which is found by its instance UID."""
    uids = [dataset.SOPInstanceUID for dataset in datasets]
    segments = segmentation.get_pixels_by_source_instance(uids, assert_missing_frames_are_empty=True)
    return segments[..., 0] + 2 * segments[..., 1]


def sample_lungs(case_directory, datasets):
    return sample_mask(case_directory / "lungs.nrrd", np.array(list(map(compute_pixel_positions_mm, datasets))))


def build_uneven_series():
    return [
        dataset
        for index, dataset in enumerate(build_series(phantom.build_chest((5, 4, 4)), **STUDY))
        if index < 40 or index % 2
    ]


@pytest.mark.parametrize("build_datasets", [build_tilted_series, build_uneven_series])
def test_ct_reads_back_onto_its_slices(export_input, tmp_path, build_datasets):
    datasets = build_datasets()
    ((case_directory, segmentation),) = export_input(write_datasets(datasets[::-1], tmp_path / "in"))
    sides = read_sides(segmentation, datasets)
    assert_same_sides(sides, sample_lungs(case_directory, datasets))
    x, y, z = np.moveaxis(list(map(compute_pixel_positions_mm, datasets)), -1, 0)
    assert_same_sides(sides, phantom.RIGHT_LUNG.contains(x, y, z) + 2 * phantom.LEFT_LUNG.contains(x, y, z), 0.93)
    positions_mm = {dataset.SOPInstanceUID: dataset.ImagePositionPatient for dataset in datasets}
    for group in segmentation.PerFrameFunctionalGroupsSequence:
        source_uid = group.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
        assert group.PlanePositionSequence[0].ImagePositionPatient == positions_mm[source_uid]
    assert (segmentation.PatientID, segmentation.StudyInstanceUID, segmentation.FrameOfReferenceUID) == (
        PATIENT,
        *STUDY.values(),
    )
    assert segmentation.ReferencedSeriesSequence[0].SeriesInstanceUID == datasets[0].SeriesInstanceUID
    assert b"2.25.0" not in next((tmp_path / "export").iterdir()).read_bytes()
    validate_files(*(tmp_path / "export").iterdir())


def test_each_phase_of_enhanced_ct_refers_to_its_own_frames(export_input, tmp_path):
    phases = [build_series(get_small_ct(seed), AcquisitionNumber=seed) for seed in (1, 2)]
    enhanced = build_enhanced_ct([*phases[0], *phases[1]])
    enhanced.update(STUDY)
    phase_indices = set()
    for case_directory, segmentation in export_input(write_datasets([enhanced], tmp_path / "in")):
        segments = segmentation.get_pixels_by_source_frame(
            enhanced.SOPInstanceUID, range(1, 81), assert_missing_frames_are_empty=True
        )
        sides = (segments[..., 0] + 2 * segments[..., 1]).reshape(2, 40, *segments.shape[1:3])
        (phase_index,) = np.flatnonzero(sides.any(axis=(1, 2, 3)))
        assert_same_sides(sides[phase_index], sample_lungs(case_directory, phases[phase_index]))
        phase_indices.add(phase_index)
    assert phase_indices == {0, 1}
    validate_files(*(tmp_path / "export").iterdir())


def test_real_series_read_back(export_input, data_directory, tmp_path):
    directory = min((data_directory / "dicom").rglob("*.dcm")).parent
    ((case_directory, segmentation),) = export_input(directory)
    datasets = [pydicom.dcmread(path, stop_before_pixels=True) for path in directory.glob("*.dcm")]
    assert_same_sides(read_sides(segmentation, datasets), sample_lungs(case_directory, datasets))
    validate_files(*(tmp_path / "export").iterdir())


def test_scout_and_xray_keep_their_stored_orientation(export_input, tmp_path):
    pixels, label, _ = xrays.simulate_xray()
    (scout,) = build_series(xrays.simulate_scout(), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **STUDY)
    write_datasets([scout], tmp_path / "in")
    dx = pydicom.dcmread(
        xrays.write_dx(pixels.T.copy(), tmp_path / "in" / "dx", PatientOrientation=["F", "L"], **STUDY)
    )
    sources = {scout.SeriesInstanceUID: (scout, label[::-1]), dx.SeriesInstanceUID: (dx, label.T)}
    for case_directory, segmentation in export_input(tmp_path / "in"):
        source, true_sides = sources.pop(segmentation.ReferencedSeriesSequence[0].SeriesInstanceUID)
        (sides,) = read_sides(segmentation, [source])
        np.testing.assert_array_equal(
            sides, sitk.GetArrayFromImage(sitk.ReadImage(case_directory / "prediction.nrrd"))[0]
        )
        assert_same_sides(sides, true_sides, 0.85)
        assert ("FrameOfReferenceUID" in segmentation) == (source is scout)
    assert not sources
    validate_files(*(tmp_path / "export").iterdir())


def test_overlapping_lungs_and_untidy_header(tmp_path):
    (dataset,) = build_series(
        sitk.Image(7, 5, 1, sitk.sitkInt16), SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Jörg", **STUDY
    )
    for keyword, representation, value in (("StudyDate", "DA", "2007.04.25"), ("PatientSex", "CS", "U")):
        dataset.add(pydicom.DataElement(keyword, representation, value, validation_mode=pydicom.config.IGNORE))
    header = DicomHeader(pydicom.dcmread(next(write_datasets([dataset], tmp_path / "in").iterdir())))
    sides = np.random.default_rng(0).integers(0, 4, (1, 5, 7), np.uint8)
    dicom_seg.write_dicom_seg(
        tmp_path / "seg.dcm", sides, [dicom_seg.SourceFrame(header)], dicom_seg.SegmentationSource("Lungs", "1", True)
    )
    segmentation = highdicom.seg.segread(tmp_path / "seg.dcm")
    np.testing.assert_array_equal(read_sides(segmentation, [dataset]), sides)
    assert (segmentation.PatientName, segmentation.StudyDate, segmentation.PatientSex) == ("Müller^Jörg", "", "")
    types = [segment.SegmentedPropertyTypeCodeSequence[0] for segment in segmentation.SegmentSequence]
    assert [code.SegmentedPropertyTypeModifierCodeSequence[0].CodeMeaning for code in types] == ["Right", "Left"]
    validate_files(tmp_path / "seg.dcm")


def test_correction_of_archived_series_is_exported(tmp_path):
    datasets = build_series(get_small_ct(), **STUDY)
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for path in write_datasets(datasets, tmp_path / "in").iterdir():
            archive.write(path, path.name)
    (record,) = segment_input(tmp_path / "in.zip", tmp_path / "results")
    lungs = read_case_lungs(tmp_path / "results", record)
    automatic_sides = sample_lungs(tmp_path / "results" / record.case, datasets)
    voxels = lungs.voxels.copy()
    voxels[: len(voxels) // 3] = 0
    save_lungs_correction(tmp_path / "results", record.case, UserMask(Volume(voxels, lungs.grid)))
    (case,) = export_results(tmp_path / "results", tmp_path / "export")
    segmentation = highdicom.seg.segread(case.path)
    sides = read_sides(segmentation, datasets)
    assert_same_sides(sides, sample_lungs(tmp_path / "results" / record.case, datasets))
    assert np.count_nonzero(sides) < 0.9 * np.count_nonzero(automatic_sides)
    assert segmentation.SegmentSequence[0].SegmentAlgorithmType == "SEMIAUTOMATIC"
    validate_files(case.path)


def test_source_without_identifier_is_refused(tmp_path):
    segment_input(
        write_datasets(build_series(get_small_ct(), StudyInstanceUID="1.2"), tmp_path / "in"), tmp_path / "results"
    )
    (case,) = export_results(tmp_path / "results", tmp_path / "export")
    assert "no FrameOfReferenceUID" in case.error
    assert not any((tmp_path / "export").iterdir())
