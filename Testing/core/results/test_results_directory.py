"""No batch removes a result that it did not recompute, or anything of the user's."""

import json
import shutil

import pytest
import SimpleITK as sitk

import phantom
from wholelung.errors import NewerFormatError
from wholelung.report.writer import write_report
from wholelung.results.batch import BatchOptions, run_batch
from wholelung.results.case_files import read_case_images
from wholelung.results.directory import read_results
from wholelung.utils.csv_files import read_csv


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def write_ct(tmp_path):
    def write_phantom(name, seed=0):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        sitk.WriteImage(phantom.build_chest((5, 5, 5), seed), tmp_path / name)
        return tmp_path / name

    return write_phantom


@pytest.fixture
def segment_files(output_directory):
    return lambda *paths, **options: run_batch(paths, output_directory, BatchOptions(**options))


def read_archived_results(output_directory):
    records = []
    for archive in sorted(output_directory.glob("previous/*")):
        records += read_results(archive)
        assert all(read_case_images(archive, record).prediction.any() for record in read_results(archive))
    return records


def remove_right_lung(path):
    sitk.WriteImage(sitk.ReadImage(path) & 2, path)


def test_same_name_from_other_patient_gets_suffix(write_ct, segment_files, output_directory):
    paths = write_ct("first/ct.nrrd", 0), write_ct("second/CT.nrrd", 1)
    records = [segment_files(path)[0] for path in paths]
    assert records[0].case == "ct"
    assert records[1].case.startswith("CT-")
    assert read_results(output_directory) == records
    assert segment_files(*paths) == records


def test_moved_input_keeps_its_name(write_ct, segment_files, output_directory):
    records = segment_files(write_ct("first/ct.nrrd"))
    assert segment_files(write_ct("second/ct.nrrd")) == records == read_results(output_directory)
    assert not read_archived_results(output_directory)


def test_overwritten_input_archives_its_result(write_ct, segment_files, output_directory):
    first_records = segment_files(write_ct("ct.nrrd", 0))
    second_records = segment_files(write_ct("ct.nrrd", 1))
    assert read_results(output_directory) == second_records != first_records
    assert read_archived_results(output_directory) == first_records


@pytest.mark.parametrize("options", [{"view": "lateral"}, {"label_method": "sobel"}, {"margin_mm": 5}])
def test_other_settings_archive_earlier_results(write_ct, segment_files, output_directory, options):
    first_records = segment_files(write_ct("a.nrrd", 0), write_ct("b.nrrd", 1))
    report = write_report(output_directory).path.read_bytes()
    second_records = segment_files(write_ct("b.nrrd", 1), **options)
    assert read_results(output_directory) == second_records
    assert read_archived_results(output_directory) == first_records
    assert [path.read_bytes() for path in output_directory.rglob("report.html")] == [report]
    assert not (output_directory / "report.html").exists()


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
def test_failing_input_keeps_its_result(write_ct, segment_files, output_directory, damage):
    path = write_ct("ct.nrrd")
    records = segment_files(path)
    damage(path)
    (failure,) = segment_files(path)
    assert not failure.is_ok
    assert "earlier result is kept" in failure.message
    assert read_results(output_directory) == records
    assert read_case_images(output_directory, records[0]).prediction.any()


def test_failing_namesake_gets_own_row_until_it_succeeds(write_ct, segment_files, output_directory):
    segment_files(write_ct("first/ct.nrrd"))
    path = write_ct("second/ct.nrrd")
    path.write_bytes(b"")
    segment_files(path)
    assert [record.status for record in read_results(output_directory)] == ["ok", "failed"]
    segment_files(write_ct("second/ct.nrrd"))
    assert [record.status for record in read_results(output_directory)] == ["ok"]


def test_rows_and_cases_restore_each_other(write_ct, segment_files, output_directory):
    records = segment_files(write_ct("a.nrrd", 0), write_ct("b.nrrd", 1))
    (output_directory / "results.csv").unlink()
    records += segment_files(write_ct("c.nrrd", 2))
    shutil.rmtree(output_directory / "a")
    records += segment_files(write_ct("d.nrrd", 3))
    assert read_results(output_directory) == records
    assert len(write_report(output_directory).cohort.counted) == 4


@pytest.mark.parametrize("name", ["results.csv", "report.html", "statistics.json", "ct/label.nrrd", "ct/overlay.png"])
def test_foreign_file_is_kept(write_ct, segment_files, output_directory, name):
    (output_directory / "ct").mkdir(parents=True)
    (output_directory / name).write_text("subject,fev1\n1,2.3\n")
    segment_files(write_ct("ct.nrrd"))
    write_report(output_directory)
    assert [path.read_text() for path in output_directory.rglob("kept-*")] == ["subject,fev1\n1,2.3\n"]


def test_added_column_survives_spreadsheet_and_rerun(write_ct, segment_files, output_directory):
    records = segment_files(write_ct("007.nrrd"))
    header, row = (output_directory / "results.csv").read_text().splitlines()
    row = (
        row.replace(",", ";")
        .replace("007;", "7;", 1)
        .replace(str(records[0].dsc), str(records[0].dsc).replace(".", ","))
    )
    (output_directory / "results.csv").write_text(f"{header.replace(',', ';')};Δ\n{row};-1.5\n", encoding="utf-8-sig")
    assert read_results(output_directory)[0].dsc == records[0].dsc
    for seed in (1, 2):
        records += segment_files(write_ct(f"{seed}.nrrd", seed))
    assert read_results(output_directory) == records
    assert (output_directory / "results.csv").read_text(encoding="utf-8").splitlines()[1].endswith(",-1.5")
    assert [row["Δ"] for row in read_csv(output_directory / "results.csv")] == ["-1.5", "", ""]
    assert len(list(output_directory.glob("kept-*"))) == 1


def test_edited_label_is_rescored_and_kept(write_ct, segment_files, output_directory):
    path = write_ct("ct.nrrd")
    (original,) = segment_files(path)
    remove_right_lung(output_directory / "ct" / "label.nrrd")
    edited_label = (output_directory / "ct" / "label.nrrd").read_bytes()
    assert write_report(output_directory).groups["ct"].summaries["dsc"].mean < original.dsc - 0.2
    (rescored,) = segment_files(path)
    assert (rescored.label_method, rescored.dsc_right, rescored.dsc_left) == ("own", 0, original.dsc_left)
    assert "edited label.nrrd" in read_csv(output_directory / "results.csv")[0]["message"]
    segment_files(write_ct("ct.nrrd"))
    assert edited_label in [path.read_bytes() for path in output_directory.rglob("*label.nrrd")]


def test_edited_prediction_has_no_confidence(write_ct, segment_files, output_directory):
    path = write_ct("ct.nrrd")
    segment_files(path)
    remove_right_lung(output_directory / "ct" / "prediction.nrrd")
    (record,) = segment_files(path)
    assert (record.confidence, record.predicted_volume_ml, record.dsc_right) == (None, None, 0)
    assert "edited prediction.nrrd" in record.message


@pytest.mark.parametrize("content", [b"", b"[]", b'{"format_version": 3}', b"\xff" * 2000])
@pytest.mark.parametrize("name", ["ct/case.json", "ct/label.nrrd", "results.csv", ".lock", ".results.sha256"])
def test_damaged_file_does_not_stop_batch(write_ct, segment_files, output_directory, name, content):
    path = write_ct("ct.nrrd")
    records = segment_files(path)
    (output_directory / name).write_bytes(content)
    assert segment_files(path) == records == read_results(output_directory)
    assert read_case_images(output_directory, records[0]).label.any()


def test_newer_results_are_left_untouched(write_ct, segment_files, output_directory):
    path = write_ct("ct.nrrd")
    segment_files(path)
    (output_directory / "ct" / "case.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(NewerFormatError, match="format_version is 99"):
        segment_files(path)
    assert not list(output_directory.rglob("kept-*"))
