import importlib.util
import shutil
import sys
import zipfile

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import phantom
import xrays
from dicom_writer import write_datasets, write_series
from exports import assert_same_sides, build_tilted_series, compute_pixel_positions_mm, sample_mask, segment_input
from volumes import get_small_ct
from wholelung.cli import main
from wholelung.errors import InputError, OutputError, WholeLungError
from wholelung.export.writer import export_results
from wholelung.image.volume import get_ijk_to_lps
from wholelung.io.nifti import read_nifti
from wholelung.results.review import save_decision, save_label_correction


def export_nifti(tmp_path, **options):
    return export_results(tmp_path / "results", tmp_path / "export", "nifti", **options)


def compute_voxel_positions_mm(shape, ijk_to_lps):
    return np.moveaxis(np.indices(shape)[::-1], 0, -1) @ ijk_to_lps[:3, :3].T + ijk_to_lps[:3, 3]


def test_nifti_has_grid_of_each_ct(tmp_path):
    oblique = sitk.Image(get_small_ct(1))
    oblique.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.1, -0.05, 0.2).GetMatrix())
    images = {"oblique.nii.gz": oblique, "mirrored.mha": sitk.DICOMOrient(get_small_ct(2), "PSR")}
    write_series(get_small_ct(), tmp_path / "in" / "dicom")
    sitk.WriteImage(oblique, tmp_path / "in" / "oblique.nii.gz")
    sitk.WriteImage(images["mirrored.mha"], tmp_path / "mirrored.mha")
    with zipfile.ZipFile(tmp_path / "in" / "scans.zip", "w") as archive:
        archive.write(tmp_path / "mirrored.mha", "mirrored.mha")
    segment_input(tmp_path / "in", tmp_path / "results")
    cases = export_nifti(tmp_path)
    assert len(cases) == 3
    for case in cases:
        image = {name.split(".")[0]: image for name, image in images.items()}.get(case.case, get_small_ct())
        mask = sitk.ReadImage(case.path)
        assert mask.GetSize() == image.GetSize()
        np.testing.assert_allclose(get_ijk_to_lps(mask), get_ijk_to_lps(image), atol=1e-3)
        sides = sitk.GetArrayFromImage(mask)
        positions_mm = compute_voxel_positions_mm(sides.shape, get_ijk_to_lps(image))
        assert_same_sides(sides, sample_mask(tmp_path / "results" / case.case / "lungs.nrrd", positions_mm))
        assert np.median(sitk.GetArrayFromImage(image)[sides > 0]) == pytest.approx(phantom.LUNG_HU, abs=15)


def test_nifti_of_tilted_series_is_sheared(tmp_path):
    datasets = build_tilted_series()
    segment_input(write_datasets(datasets, tmp_path / "in"), tmp_path / "results")
    (case,) = export_nifti(tmp_path)
    mask = read_nifti(case.path)
    positions_mm = np.array(list(map(compute_pixel_positions_mm, datasets)))
    np.testing.assert_allclose(compute_voxel_positions_mm(mask.values.shape, mask.ijk_to_lps), positions_mm, atol=0.01)
    assert_same_sides(mask.values, sample_mask(tmp_path / "results" / case.case / "lungs.nrrd", positions_mm))


def test_nifti_of_xray_has_stored_orientation_and_correction(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(xrays.simulate_8_bit_xray())).save(tmp_path / "film.png", exif=exif)
    segment_input(tmp_path / "film.png", tmp_path / "results")
    label = np.rot90(xrays.simulate_xray()[1])
    (case,) = export_nifti(tmp_path)
    assert_same_sides(read_nifti(case.path).values[0], label, 0.85)
    save_label_correction(tmp_path / "results", "film", label)
    export_nifti(tmp_path, overwrite=True)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(case.path))[0], label)


def test_command_skips_excluded_and_reports_each_failure(patients, tmp_path, capsys):
    segment_input(patients, tmp_path / "results")
    command = ["export", str(tmp_path / "results"), "--format", "nifti", "--out", str(tmp_path / "export")]
    assert main(command) == 0
    first_path = tmp_path / "export" / "case3_seg.nii.gz"
    first_path.write_text("mine")
    assert main(command) == 1
    assert (first_path.read_text(), capsys.readouterr().out.count("exists. Choose another")) == ("mine", 4)

    save_decision(tmp_path / "results", "case0", "excluded", "Truncated")
    (patients / "case1.nrrd").unlink()
    sitk.WriteImage(get_small_ct(), patients / "case2.nrrd")
    assert main([*command, "--overwrite"]) == 1
    lines = capsys.readouterr().out.splitlines()
    expected_texts = (
        "excluded by review. Its earlier export",
        "has been moved",
        "has changed",
        "case3: exported",
        "1 of 3",
    )
    assert [text in line for text, line in zip(expected_texts, lines, strict=True)] == [True] * 5
    assert read_nifti(first_path).values.any()


def test_unusable_requests_are_refused(tmp_path, monkeypatch):
    sitk.WriteImage(get_small_ct(), tmp_path / "ct.nrrd")
    results_directory = tmp_path / "results"
    segment_input(tmp_path / "ct.nrrd", results_directory)
    shutil.copytree(results_directory, tmp_path / "other")
    for directory in (results_directory, tmp_path / "x" / ".." / "results" / "new", tmp_path / "other" / "new"):
        with pytest.raises(OutputError, match="must not go into the results directory"):
            export_results(results_directory, directory, "nifti")
    assert not list(tmp_path.rglob("new"))
    with pytest.raises(OutputError, match="cannot be written"):
        export_results(results_directory, tmp_path / "ct.nrrd", "nifti")
    with pytest.raises(InputError, match="format must be one of dicom-seg, nifti, got 'stl'"):
        export_results(results_directory, tmp_path / "export", "stl")
    if importlib.util.find_spec("highdicom"):
        assert "source is not DICOM" in export_results(results_directory, tmp_path / "export")[0].error
    monkeypatch.setitem(sys.modules, "highdicom", None)
    with pytest.raises(WholeLungError, match="pip install highdicom"):
        export_results(results_directory, tmp_path / "export")
    assert not export_nifti(tmp_path)[0].error
    save_decision(results_directory, "ct", "excluded", "Truncated")
    with pytest.raises(InputError, match="no successful case"):
        export_nifti(tmp_path)
