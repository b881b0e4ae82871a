"""Every input file ends as a case or as a named skip."""

import os
import pickle
import shutil
import sys
import zipfile
from pathlib import Path

import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom.fileset import FileSet

from dicom_writer import PATIENT, write_series
from volumes import assert_same_volume, get_small_ct, read_single_scan
from wholelung.cases.discovery import SKIPPED_FILES_NAME, discover_cases
from wholelung.errors import InputError
from wholelung.io import input_file
from wholelung.utils.csv_files import read_csv
from wholelung.utils.filesystem import get_user_directory

CT = get_small_ct()[:, :, 10:20]


def test_skips_are_counted_and_listed_privately(tmp_path):
    directory = write_series(CT, tmp_path / PATIENT)
    shutil.copytree(directory, tmp_path / "copy")
    write_series(CT, directory)
    write_series(CT, directory, slices=[0], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write_series(CT, directory, slices=[0, 1], Modality="MR")
    write_series(CT, directory, slices=[0, 1, 2])
    (directory / "notes.txt").write_text("No image")
    (directory / "zeros.dcm").write_bytes(bytes(128) + b"DICM" + bytes(100_000))
    events = []
    cases = discover_cases([tmp_path], events.append)
    assert len({case.name for case in cases}) == 2
    assert len({case.patient_pseudonym for case in cases}) == 1
    for count in ("10 duplicate", "1 localizer", "2 MR, not CT", "3 series of under 8", "1 not an image", "1 damaged"):
        assert count in events[0].message
    assert PATIENT not in events[0].message
    rows = read_csv(get_user_directory() / SKIPPED_FILES_NAME)
    assert len(rows) == 18
    assert {"file": str(directory / "notes.txt"), "reason": "not an image"} in rows


def test_dicomdir_disc(tmp_path):
    disc = FileSet()
    required = {"StudyInstanceUID": "1.2.3", "StudyID": "1", "StudyDate": "20200101", "StudyTime": "1200"}
    for path in write_series(CT, tmp_path / "scanner", SeriesNumber=1, **required).iterdir():
        dataset = pydicom.dcmread(path)
        dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
        disc.add(dataset)
    disc.write(tmp_path / "disc")
    write_series(CT, tmp_path / "disc", slices=[0], ImagePositionPatient=None, ImageType=["DERIVED", "SECONDARY"])
    events = []
    (case,) = discover_cases([tmp_path / "disc"], events.append)
    assert "1 DICOM without an image" in events[0].message
    assert "1 dose report" in events[0].message
    assert_same_volume(case.read_scan(), CT)
    assert_same_volume(read_single_scan(tmp_path / "disc" / "DICOMDIR"), CT)


def test_zip_archive_cases_are_picklable_and_leave_no_files(tmp_path):
    write_series(CT, tmp_path / "study" / "series")
    for name in ("a.nii.gz", "b.mhd", "c.hdr"):
        sitk.WriteImage(CT, tmp_path / "study" / name)
    archive_path = shutil.make_archive(tmp_path / "inputs" / "study", "zip", tmp_path / "study")
    with zipfile.ZipFile(archive_path, "a") as archive:
        archive.writestr("__MACOSX/._a.nii.gz", "")
    cases = pickle.loads(pickle.dumps(discover_cases([tmp_path / "inputs"])))
    assert len(cases) == 4
    for case in cases:
        assert_same_volume(case.read_scan(), CT)
    assert [path.name for path in get_user_directory().iterdir()] == [SKIPPED_FILES_NAME]


def test_unusable_archive_is_failed_case(tmp_path, monkeypatch):
    path = Path(shutil.make_archive(tmp_path / PATIENT, "zip", write_series(CT, tmp_path / "series")))
    monkeypatch.setattr(input_file, "MAX_MEMBER_BYTES", 1000)
    with pytest.raises(InputError, match="the limit is 1,000"):
        read_single_scan(path)
    path.write_bytes(path.read_bytes()[:5000])
    series_case, archive_case = discover_cases([tmp_path])
    assert_same_volume(series_case.read_scan(), CT)
    assert PATIENT not in archive_case.name
    with pytest.raises(InputError, match="not a ZIP archive"):
        archive_case.read_scan()


def test_clashing_names_are_independent_of_order(tmp_path):
    paths = [tmp_path / "ct.nrrd", tmp_path / "CT.mha"]
    for path in paths:
        sitk.WriteImage(CT, path)
    names = [case.name for case in discover_cases(paths)]
    assert len({name.lower() for name in names}) == 2
    assert [case.name for case in discover_cases(paths[::-1])] == names[::-1]


def test_preview_does_not_rename_ct(tmp_path):
    sitk.WriteImage(CT, tmp_path / "ct.nrrd")
    Image.new("L", (80, 80)).save(tmp_path / "ct.png")
    ct, preview = discover_cases([tmp_path])
    assert (ct.name, preview.is_incidental) == ("ct", True)
    assert preview.name != "ct"


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent.nrrd", "does not exist"), ("null\0", "does not exist"), ("x" * 300, "file or dir"), ("", "is empty")],
)
def test_unusable_path_names_cause(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        read_single_scan(tmp_path / name)


@pytest.mark.skipif(sys.platform != "linux", reason="requires long paths, links and named pipes")
def test_deep_tree_with_link_cycle_and_pipe(tmp_path):
    directories = [tmp_path.joinpath(*"d" * depth) for depth in range(1, 1101)]
    for directory in directories:
        directory.mkdir()
    (tmp_path / "cycle").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    path = directories[-1] / "ct.nii"
    sitk.WriteImage(CT, tmp_path / path.name)
    (tmp_path / path.name).rename(path)
    try:
        assert_same_volume(read_single_scan(tmp_path), CT)
    finally:  # shutil.rmtree is recursive.
        path.unlink()
        for directory in reversed(directories):
            directory.rmdir()
