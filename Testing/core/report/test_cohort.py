import json
from dataclasses import replace

import pytest

import phantom
from dicom_writer import write_series
from report_rows import RECORDS, build_radiographs
from wholelung.errors import InputError
from wholelung.report.case_sections import REMOVAL_STAGES, count_flow
from wholelung.report.cohort import build_cohort
from wholelung.report.writer import write_report
from wholelung.results.batch import BatchOptions, run_batch
from wholelung.results.case_record import CaseRecord


def test_flow_puts_each_case_in_one_stage():
    records = [
        *RECORDS,
        CaseRecord("damaged", "failed"),
        replace(RECORDS[0], case="seen minip", content_hash="a", seen_in="train", derived="yes"),
        replace(RECORDS[0], case="minip", content_hash="b", derived="yes"),
        replace(RECORDS[0], case="copy"),
        *build_radiographs("xray"),
    ]
    flow = count_flow(build_cohort(records))
    assert [flow[stage]["all"] for stage in REMOVAL_STAGES] == [1, 0, 1, 1, 1]
    assert flow["found"] == {"all": 14, "ct": 9, "xray": 4}
    assert flow["counted"] == {"all": 10, "ct": 6, "xray": 4}


def test_patient_counts_once():
    first = replace(RECORDS[0], dicom_study="a", patient="p")
    repeats = [
        replace(first, case="exhaled", content_hash="x", patient="", lung_volume_ml=2000, dsc=0.999),
        replace(first, case="follow-up", content_hash="w", dicom_study="c", lung_volume_ml=3000),
        replace(RECORDS[1], case="copy"),
        replace(RECORDS[2], case="trained", content_hash="y", dicom_study="b", seen_in="train"),
        replace(RECORDS[2], case="thin", content_hash="z", dicom_study="b", lung_volume_ml=7000),
    ]
    cohort = build_cohort([*repeats, first, *RECORDS[1:]])
    assert cohort.repeats == {"exhaled": "c0", "follow-up": "c0", "copy": "c1", "thin": "trained"}
    assert cohort.counted == [first, *RECORDS[1:]]


def test_patient_counts_once_in_each_group():
    records = [*build_radiographs("xray"), *build_radiographs("scout"), *build_radiographs("scout", "lateral")]
    cohort = build_cohort([*records, replace(records[0], case="z", content_hash="z")])
    assert cohort.counted == records
    assert cohort.groups == ["scout_frontal", "scout_lateral", "xray"]


def test_best_matched_breath_represents_scouts():
    (scout,) = build_radiographs("scout", count=1)
    columns = {"a": (None, None), "b": (0.99, -12), "c": (0.9, 3), "d": (0.95, None)}
    records = [
        replace(scout, case=name, dsc=dsc, breath_mismatch_mm=mismatch_mm)
        for name, (dsc, mismatch_mm) in columns.items()
    ]
    assert [record.case for record in build_cohort(records).counted] == ["c"]


def test_slab_projection_never_represents_study():
    original = replace(RECORDS[0], dicom_study="a")
    minip = replace(original, case="minip", content_hash="x", lung_volume_ml=6000, derived="yes")
    assert build_cohort([minip, original]).counted == [original]
    assert build_cohort([minip]).counted == []


@pytest.mark.parametrize("column", ["model", "view", "label_method", "label_version"])
def test_mixed_settings_are_refused(column):
    with pytest.raises(InputError, match=f"mix settings: {column}"):
        build_cohort([replace(RECORDS[0], **{column: "other"}), *RECORDS[1:]])


def test_dicom_patient_counts_once(tmp_path):
    owners = [("A", "1.2.3"), ("A", "1.2.4"), ("B", "1.2.3"), ("Anonymous", "1.2.5"), ("Anonymous", "1.2.6")]
    for seed, (patient_id, study_uid) in enumerate(owners):
        write_series(
            phantom.build_chest((6, 6, 6), seed), tmp_path / "in", PatientID=patient_id, StudyInstanceUID=study_uid
        )
    run_batch([tmp_path / "in"], tmp_path / "results", BatchOptions())
    page = write_report(tmp_path / "results").path.read_text(encoding="utf-8")
    assert page.count("Not counted: the same patient as dicom-") == 1
    content = json.loads((tmp_path / "results" / "statistics.json").read_text())
    assert (content["cases"], content["cases_repeated"]) == (4, 1)


def test_excluded_case_does_not_represent_its_patient():
    truncated = replace(RECORDS[0], patient="p", review_status="excluded", review_reason="Truncated")
    smaller = replace(RECORDS[1], patient="p", review_status="accepted", corrected="lungs")
    cohort = build_cohort([truncated, smaller])
    flow = count_flow(cohort)
    assert cohort.counted == [smaller]
    assert [flow[stage]["all"] for stage in ("excluded", "repeated", "corrected")] == [1, 0, 1]
    assert "Truncated" in cohort.get_remarks()["c0"]
    assert build_cohort([replace(truncated, seen_in="train"), smaller]).counted == []


def test_scout_of_excluded_ct_is_not_counted():
    (scout,) = build_radiographs("scout", count=1, reference_case="c0", dsc=0.9)
    cohort = build_cohort([replace(RECORDS[0], review_status="excluded"), scout])
    assert cohort.counted == []
    assert "its CT is excluded" in cohort.get_remarks()[scout.case]
