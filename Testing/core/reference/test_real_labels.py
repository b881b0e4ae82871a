"""The label of real scans."""

import numpy as np
import pytest

from benchmarks.altered_cts import sharpen_ct
from benchmarks.label_accuracy import compute_contour_dscs, list_ct_paths
from wholelung.cases.discovery import discover_cases
from wholelung.evaluation.metrics import compute_dsc
from wholelung.image.hashing import compute_content_hash
from wholelung.image.volume import Volume
from wholelung.io.images import read_volume
from wholelung.io.masks import read_mask
from wholelung.reference.examination import examine_ct
from wholelung.reference.network import WEIGHTS_PATH, read_network


def compute_sides(ct):
    return examine_ct(ct)[1].lungs.to_volume().resample_nearest(ct.grid)


def test_projected_label_matches_contours(data_directory):
    dscs = compute_contour_dscs(data_directory, list_ct_paths(data_directory, "train", "validation", "test"))
    assert len(dscs) == 16
    assert np.mean(dscs) >= 0.975
    assert min(dscs) >= 0.96


def test_3d_lungs_match_contours(data_directory):
    dscs = []
    for path in sorted((data_directory / "lung-contours").glob("*.nii.gz"))[::3]:
        ct = read_volume(data_directory / "ct" / path.name)
        dscs.append(compute_dsc(compute_sides(ct), read_mask(path).volume.resample_nearest(ct.grid)))
    assert np.mean(dscs) >= 0.965


def test_sharpening_keeps_label_or_is_flagged(data_directory):
    for path in list_ct_paths(data_directory, "train", "validation")[::3]:
        ct = read_volume(path)
        examination, _ = examine_ct(ct)
        sharp_examination, _ = examine_ct(sharpen_ct(ct))
        # Tissue that is in doubt can change its class.
        is_in_doubt = any("in doubt" in warning for warning in sharp_examination.doubts)
        min_dsc = 0.95 if is_in_doubt else 0.98
        assert compute_dsc(examination.label, sharp_examination.label) > min_dsc, path.name


def test_label_of_neck_and_abdomen_scans(data_directory):
    for path in list_ct_paths(data_directory, "train", "validation")[::4]:
        ct = read_volume(path)
        sides = compute_sides(ct)
        top, bottom = np.flatnonzero(sides.any(axis=(1, 2)))[[0, -1]]
        for rows in (slice(0, (2 * top + bottom) // 3), slice((2 * top + 3 * bottom) // 5, None)):
            box = np.s_[rows, :, :]
            cropped_sides = compute_sides(Volume(ct.voxels[box], ct.grid.crop_to(box)))
            assert compute_dsc(cropped_sides.any(axis=1), sides[box].any(axis=1)) > 0.99, path.name


def test_reference_network_saw_train_split_only(data_directory):
    _, content_hashes = read_network(WEIGHTS_PATH)
    train_hashes = {compute_content_hash(read_volume(path).voxels) for path in list_ct_paths(data_directory, "train")}
    assert content_hashes
    assert set(content_hashes) <= train_hashes


def test_dicom_study_matches_reduced_copy(data_directory):
    first, second = discover_cases([data_directory / "dicom"])
    assert first.patient_pseudonym == second.patient_pseudonym
    assert first.study_pseudonym == second.study_pseudonym != ""
    expected_ml = examine_ct(read_volume(data_directory / "ct" / "Lung_Dx-A0002.nii.gz"))[0].lung_volume_ml
    for case in (first, second):
        assert examine_ct(case.read_ct())[0].lung_volume_ml == pytest.approx(expected_ml, rel=0.05)
