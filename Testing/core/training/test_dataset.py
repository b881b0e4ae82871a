"""Discovery, splitting and caching of training data."""

import os
import shutil
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import phantom
import wholelung
from dicom_writer import write_series
from wholelung.cli import main
from wholelung.errors import InputError
from wholelung.training.config import TrainingConfig
from wholelung.training.data import cache
from wholelung.training.data.dataset import prepare_dataset
from wholelung.training.data.slabs import CHANNELS
from wholelung.training.data.split import sample_splits
from wholelung.utils.filesystem import get_user_directory
from xrays import write_xray_directory


def prepare_splits(data, **settings):
    return {entry.case.name: entry.split for entry in prepare_dataset(data, TrainingConfig(**settings))}


def prepare_cases(data, **settings):
    return {entry.case.name: entry.case for entry in prepare_dataset(data, TrainingConfig(**settings))}


@pytest.fixture
def xray_directory(tmp_path):
    return write_xray_directory(tmp_path / "xrays", 3)


def test_split_proportions_and_seed():
    patients = [[f"case{index}"] for index in range(140)]
    splits = sample_splits(patients, seed=0)
    assert [list(splits.values()).count(split) for split in ("train", "validation", "test")] == [100, 20, 20]
    assert splits == sample_splits(patients[::-1], seed=0) != sample_splits(patients, seed=1)


def test_split_keeps_patient_together(patients):
    for seed in (7, 8):
        write_series(phantom.build_chest((4, 4, 4), seed), patients / "dicom" / str(seed))
    shutil.copy(patients / "case0.nrrd", patients / "copy.nrrd")
    (patients / "cases.csv").write_text("case,patient\ncase1,X\ncase2,X\n")
    for seed in range(6):
        splits = prepare_splits(patients, seed=seed)
        assert splits["case0"] == splits["copy"]
        assert splits["case1"] == splits["case2"]
        assert len({split for name, split in splits.items() if name.startswith("dicom-")}) == 1


def test_case_name_does_not_merge_patients(patients):
    (patients / "cases.csv").write_text("case,split,patient\ncase0,train,\ncase1,validation,case0\n")
    assert prepare_splits(patients) == {"case0": "train", "case1": "validation"}


def test_manifest_gives_split(patients):
    (patients / "cases.csv").write_text("Case;Split\ncase0;Train\ncase1.nrrd;val\ncase2;test\ncase3;train\n")
    assert prepare_splits(patients, exclude=("case3",)) == {"case0": "train", "case1": "validation", "case2": "test"}


def test_identical_xrays_in_two_splits_are_refused(patients, xray_directory):
    shutil.copy(xray_directory / "images" / "xray0.png", xray_directory / "images" / "xray2.png")
    shutil.copy(xray_directory / "masks" / "xray0.png", xray_directory / "masks" / "xray2.png")
    (xray_directory / "cases.csv").write_text("case,split\nxray0,train\nxray1,validation\nxray2,test\n")
    with pytest.raises(InputError, match="xray0 in train and xrays/xray2 in test"):
        prepare_splits(patients, preset="xray", xrays=str(xray_directory))


def test_xray_follows_its_patients_ct(patients, xray_directory):
    (patients / "cases.csv").write_text("case,split,patient\ncase0,train,A\ncase1,validation,B\ncase2,test,C\n")
    (xray_directory / "cases.csv").write_text("case,patient\nxray0,C\nxray1,A\nxray2,B\n")
    splits = prepare_splits(patients, preset="xray", xrays=str(xray_directory))
    assert [splits[f"xrays/xray{index}"] for index in range(3)] == ["test", "train", "validation"]


def test_xray_mask_encodings_agree(patients, xray_directory):
    settings = {"preset": "xray", "xrays": str(xray_directory)}
    _, expected_label = prepare_cases(patients, **settings)["xrays/xray0"].load_arrays()
    assert set(np.unique(expected_label)) == {0, 1, 2}
    mask_path = xray_directory / "masks" / "xray0.png"
    Image.fromarray((np.asarray(Image.open(mask_path)) > 0) * np.uint8(255)).save(mask_path)
    _, label = prepare_cases(patients, **settings)["xrays/xray0"].load_arrays()
    assert np.array_equal(label, expected_label)


def test_xray_without_mask_is_reported(patients, tmp_path):
    directory = write_xray_directory(tmp_path / "xrays", 4)
    (directory / "masks" / "xray3.png").unlink()
    events = []
    prepare_dataset(patients, TrainingConfig("xray", xrays=str(directory)), events.append)
    assert "xrays/xray3 is left out. It has no mask." in [event.message for event in events]


def test_corrected_label_is_used(patients, tmp_path):
    label_path = tmp_path / "masks" / "case0" / "label.nrrd"
    main(["segment", str(patients / "case0.nrrd"), "--out", str(tmp_path / "masks")])
    corrected = sitk.ReadImage(label_path)
    corrected[:, :70] = 0
    sitk.WriteImage(corrected, label_path)
    case = prepare_cases(patients, masks=str(tmp_path / "masks"))["case0"]
    assert np.array_equal(case.load_examination().label, sitk.GetArrayFromImage(corrected)[0])
    assert not case.load_slabs()[0][:, CHANNELS.index("right") :, :40].any()


def test_case_file_round_trip(patients):
    expected = wholelung.segment(patients / "case0.nrrd").examination
    examination = prepare_cases(patients)["case0"].load_examination()
    for name in vars(expected).keys() - {"radiograph", "hidden"}:
        np.testing.assert_equal(getattr(examination, name), getattr(expected, name))
    np.testing.assert_equal(vars(examination.radiograph), vars(expected.radiograph))
    np.testing.assert_equal(vars(examination.hidden), vars(expected.hidden))


def test_cache_rebuilds_changed_and_damaged_cases_only(patients):
    def prepare_file_ids():
        return {name: case.path.stat().st_ino for name, case in prepare_cases(patients).items()}

    file_ids = prepare_file_ids()
    prepare_cases(patients)["case1"].path.write_bytes(b"PK\x03\x04")
    shutil.copy(wholelung.SAMPLE_CT, patients / "case0.nrrd")
    assert dict(prepare_file_ids().items() - file_ids.items()).keys() == {"case0", "case1"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
def test_cache_is_private(patients):
    get_user_directory().chmod(0o755)
    path = prepare_cases(patients)["case0"].path
    assert [directory.stat().st_mode & 0o077 for directory in (path.parent, get_user_directory())] == [0, 0]


def test_cache_evicts_least_recently_used(patients, monkeypatch):
    paths = {case.path for case in prepare_cases(patients).values()}
    unused_paths = [cache.open_cache_directory() / f"{name}.npz" for name in ("old", "recent")]
    for time_s, path in enumerate(unused_paths):
        path.write_bytes(bytes(1000))
        os.utime(path, (time_s, time_s))
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", sum(path.stat().st_size for path in paths) + 1500)
    prepare_cases(patients)
    assert set(cache.open_cache_directory().iterdir()) == paths | {unused_paths[1]}

    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 0)
    prepare_cases(patients)
    assert set(cache.open_cache_directory().iterdir()) == paths
