import csv
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

import phantom
from dicom_writer import PATIENT, write_series
from wholelung.cases.input_case import InputCase
from wholelung.cases.registry import get_input_registry_path, read_input_registry
from wholelung.cli import main
from wholelung.errors import InputError, OutputError
from wholelung.evaluation.metrics import compute_dsc
from wholelung.results.batch import BatchOptions, CaseEvent, run_batch
from wholelung.results.directory import read_results
from wholelung.utils.filesystem import lock_directory


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "results"


def get_modification_times(output_directory):
    return {path.parent.name: path.stat().st_mtime_ns for path in output_directory.glob("*/prediction.nrrd")}


def find_recomputed_cases(inputs, output_directory):
    previous_times = get_modification_times(output_directory)
    run_batch(inputs, output_directory, BatchOptions())
    return {case for case, time in get_modification_times(output_directory).items() if time != previous_times.get(case)}


def test_demo_images_match_row(output_directory):
    assert main(["demo", "--out", str(output_directory)]) == 0
    (record,) = read_results(output_directory)
    case_directory = output_directory / record.case
    images = [sitk.ReadImage(case_directory / f"{name}.nrrd") for name in ("radiograph", "label", "prediction")]
    geometries = {(image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection()) for image in images}
    assert len(geometries) == 1
    label, prediction = (sitk.GetArrayFromImage(image)[0] for image in images[1:])
    assert record.modality == "ct"
    assert record.dsc == pytest.approx(compute_dsc(label, prediction), abs=1e-6)
    assert record.dsc_left == pytest.approx(compute_dsc(label & 2, prediction & 2), abs=1e-6)
    end_rows = np.flatnonzero(prediction.any(axis=1))[[0, -1]].tolist()
    superior_mm = [images[2].TransformIndexToPhysicalPoint((0, row, 0))[2] for row in end_rows]
    assert [record.lung_top_mm, record.lung_bottom_mm] == pytest.approx(superior_mm, abs=0.01)
    assert (case_directory / "overlay.png").exists()


def test_failed_case_does_not_stop_batch(patients, output_directory, capsys):
    (patients / "case1.nrrd").write_bytes(b"NRRD0004 and no more")
    sitk.WriteImage(phantom.build_chest((4, 4, 4), lungs=()), patients / "case2.nrrd")
    assert main(["segment", str(patients), "--out", str(output_directory)]) == 1
    records = read_results(output_directory)
    assert [record.status for record in records] == ["ok", "failed", "failed", "ok"]
    assert "damaged" in records[1].message
    assert "No lungs" in records[2].message
    assert "2 of 4 cases succeeded" in capsys.readouterr().out


def test_unexpected_exception_is_logged_with_traceback(output_directory, caplog):
    def raise_key_error():
        raise KeyError(PATIENT)

    (record,) = run_batch([InputCase("ct", "", "", raise_key_error)], output_directory, BatchOptions())
    assert "Unexpected KeyError" in record.message
    assert PATIENT not in record.message
    assert "raise_key_error" in caplog.text


def test_interrupted_batch_resumes(patients, output_directory):
    def interrupt_after_case(event):
        if isinstance(event, CaseEvent):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_batch([patients], output_directory, BatchOptions(), interrupt_after_case)
    assert 1 <= len(read_results(output_directory)) < 4
    assert "case0" not in find_recomputed_cases([patients], output_directory)
    assert [record.case for record in read_results(output_directory)] == ["case0", "case1", "case2", "case3"]


def test_long_table_lags_by_one_percent(tmp_path, output_directory):
    lags = []

    def record_lag(event):
        if isinstance(event, CaseEvent):
            lags.append(event.done - len(read_results(output_directory)))

    inputs = [tmp_path / f"absent{index}.nrrd" for index in range(110)]
    run_batch(inputs, output_directory, BatchOptions(), record_lag)
    assert max(lags) <= 1
    assert len(read_results(output_directory)) == 110


def test_only_changed_input_is_recomputed(patients, output_directory):
    run_batch([patients], output_directory, BatchOptions())
    sitk.WriteImage(phantom.build_chest((4, 4, 4), seed=9), patients / "case2.nrrd")
    assert find_recomputed_cases([patients], output_directory) == {"case2"}


def test_user_masks_replace_label(patients, output_directory, tmp_path):
    right_lung = sitk.BinaryThreshold(sitk.ReadImage(patients / "case0.nrrd"), -850, -790)
    right_lung[50:] = 0
    mask_directory = tmp_path / "masks"
    mask_directory.mkdir()
    sitk.WriteImage(right_lung, mask_directory / "case0.nii.gz")
    right_lung.SetOrigin((500, 0, 0))
    sitk.WriteImage(right_lung, mask_directory / "case1.seg.nrrd")
    supplied, misplaced, automatic, _ = run_batch([patients], output_directory, BatchOptions(masks=str(mask_directory)))
    assert supplied.lung_volume_ml == pytest.approx(phantom.RIGHT_LUNG.volume_ml, rel=0.03)
    assert set(np.unique(sitk.GetArrayFromImage(sitk.ReadImage(output_directory / "case0" / "label.nrrd")))) == {0, 1}
    assert (supplied.label_method, automatic.label_method) == ("own", "lungs")
    assert "does not lie on this CT" in misplaced.message


def test_manifest_gives_patients(patients, output_directory):
    (patients / "cases.csv").write_text("case,patient\ncase0,P17\ncase1,P17\ncase2,P18\n")
    pseudonyms = [record.patient for record in run_batch([patients], output_directory, BatchOptions())]
    assert pseudonyms[0] == pseudonyms[1] != pseudonyms[2] != pseudonyms[3] == ""
    assert "P17" not in (output_directory / "results.csv").read_text()


def test_results_contain_no_dicom_identity(tmp_path, output_directory, capsys):
    series_directory = write_series(phantom.build_chest((4, 4, 4)), tmp_path / "inputs" / PATIENT)
    empty_directory = tmp_path / f"{PATIENT} empty"
    empty_directory.mkdir()
    main(["segment", str(series_directory), str(empty_directory), "--out", str(output_directory)])
    main(["report", str(output_directory)])
    files = [path for path in output_directory.rglob("*") if path.is_file()]
    assert len(files) > 6
    assert not [path for path in files if PATIENT.encode() in bytes(path) + path.read_bytes()]
    assert PATIENT not in capsys.readouterr().out
    assert all(PATIENT in read_input_registry()[record.case] for record in read_results(output_directory))


@pytest.mark.parametrize(
    "content",
    [
        b"case;input\r\nold;r\xf6ntgen\r\n",
        "case\tinput\nold\tx\n".encode("utf-16"),
        b"\0\xff\xfe",
        b"case,input\nold,x",
    ],
    ids=["semicolons", "UTF-16", "binary", "no final newline"],
)
def test_resaved_registry_keeps_working(patients, output_directory, content):
    get_input_registry_path().write_bytes(content)
    run_batch([patients / "case0.nrrd"], output_directory, BatchOptions())
    origins = read_input_registry()
    assert origins["case0"] == str(patients / "case0.nrrd")
    assert ("old" in origins) == (len(content) > 3)


def test_case_name_is_escaped(patients, output_directory):
    name = "=1+1 &amp;"
    run_batch([shutil.copy(patients / "case0.nrrd", patients / f"{name}.nrrd")], output_directory, BatchOptions())
    with (output_directory / "results.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["case"] == f"'{name}"
    assert read_results(output_directory)[0].case == name
    main(["report", str(output_directory)])
    assert "=1+1 &amp;amp;" in (output_directory / "report.html").read_text(encoding="utf-8")


def test_unusable_directories_are_refused(patients, output_directory):
    with lock_directory(output_directory), pytest.raises(OutputError, match="Another run"):
        run_batch([patients], output_directory, BatchOptions())
    with pytest.raises(OutputError, match="cannot be written"):
        run_batch([patients], patients / "case0.nrrd" / "results", BatchOptions())
    with pytest.raises(InputError, match="mask directory"):
        run_batch([patients], output_directory, BatchOptions(masks=str(output_directory / "absent")))
    run_batch([patients / "case0.nrrd"], output_directory, BatchOptions())
    with pytest.raises(OutputError, match="where results are written"):
        run_batch([patients], output_directory, BatchOptions(masks=str(output_directory)))


def test_command_prints_cause_without_traceback(patients, output_directory, capsys):
    assert (
        main(["segment", str(patients), "--out", str(output_directory), "--model", str(patients / "case0.nrrd")]) == 1
    )
    assert capsys.readouterr().err.strip().endswith("is not a WholeLungSegmenter model file.")
    assert not output_directory.exists()
