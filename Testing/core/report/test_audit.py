from dataclasses import replace

import pytest

from report_rows import report_rows
from wholelung.report.audit import collect_audit_studies, compute_coverage
from wholelung.report.cohort import build_cohort
from wholelung.results.case_record import CaseRecord
from wholelung.utils.csv_files import read_csv


def build_scout(index, top_error_mm=0.0, bottom_error_mm=0.0, **columns):
    """Return the frontal scout of a CT from 50 to -400 mm, whose lungs reach from 0 to -300 mm. The margin is 20 mm."""
    defaults = {
        "modality": "scout",
        "patient": f"patient{index}",
        "scout_group": f"group{index}",
        "reference_case": f"ct{index}",
        "margin_mm": 20,
        "scan_top_mm": 20 + top_error_mm,
        "scan_bottom_mm": -320 - bottom_error_mm,
        "top_error_mm": top_error_mm,
        "bottom_error_mm": bottom_error_mm,
        "ct_top_mm": 50,
        "ct_bottom_mm": -400,
        "ct_lung_top_mm": 0,
        "ct_lung_bottom_mm": -300,
        "breath_mismatch_mm": bottom_error_mm,
        "dsc": 0.95,
    }
    return CaseRecord(**{"case": f"scout{index}", "status": "ok"} | defaults | columns)


def collect_studies(records):
    return collect_audit_studies(build_cohort(records))


def test_views_combine_into_one_study():
    frontal = build_scout(0, 2, -25)
    lateral = build_scout(0, -4, -5, case="lateral", view="lateral")
    (study,) = collect_studies([frontal, lateral])
    assert (study.proposed_top_mm, study.proposed_bottom_mm) == (22, -315)
    assert (study.top_error_mm, study.bottom_error_mm, study.breath_mismatch_mm) == (2, -5, -25)
    assert (study.saved_length_mm, study.remark) == (450 - 337, "")
    (study,) = collect_studies([frontal, replace(lateral, review_status="excluded")])
    assert (study.bottom_error_mm, study.remark) == (-25, "The proposal cuts the lung at the bottom.")


def test_cut_end_has_no_error():
    cut = replace(build_scout(0, 1, -50), ct_lung_bottom_mm=None, bottom_error_mm=None)
    short = replace(build_scout(1, -50, 1), top_error_mm=None)
    studies = collect_studies([cut, short])
    assert [(study.top_error_mm, study.bottom_error_mm) for study in studies] == [(1, None), (None, 1)]
    coverages = [compute_coverage(studies, ends) for ends in (("top",), ("bottom",), ("top", "bottom"))]
    assert [(coverage.study_count, coverage.cut_study_count) for coverage in coverages] == [(1, 0), (1, 0), (0, 0)]


def test_seen_patient_and_excluded_ct_are_not_audited():
    records = [
        build_scout(0, seen_in="train"),
        build_scout(1, patient="patient0"),
        build_scout(2),
        CaseRecord("ct2", "ok", modality="ct", review_status="excluded"),
        build_scout(3),
    ]
    assert [(study.patient_number, study.scouts) for study in collect_studies(records)] == [(1, "scout3")]


@pytest.mark.parametrize(("patient_count", "expected_mm"), [(18, None), (19, 19), (38, 38), (39, 38), (100, 96)])
def test_margin_is_order_statistic_of_patients(patient_count, expected_mm):
    records = [build_scout(index, 0, -index) for index in range(1, patient_count + 1)]
    records += [build_scout(-index, 0, 0, patient=f"patient{index}") for index in range(1, 10)]
    coverage = compute_coverage(collect_studies(records), ("top", "bottom"))
    assert (coverage.patient_count, coverage.study_count) == (patient_count, patient_count + 9)
    assert (coverage.margin_95_mm, coverage.largest_margin_mm) == (expected_mm, patient_count)
    assert coverage.cut_patient_count == coverage.cut_study_count == max(patient_count - 20, 0)


def test_audit_in_report(tmp_path):
    no_ct = CaseRecord("alone", "ok", modality="scout", scout_group="g", margin_mm=20, scan_top_mm=0, scan_bottom_mm=-9)
    report, content = report_rows(
        tmp_path, [build_scout(0, 1, -30), build_scout(1, -3, 4), build_scout(2, 2, 8), no_ct]
    )
    measures = content["audit"]["all"]["measures"]
    assert [measures[key]["mean"] for key in ("bottom_error_mm", "absolute_bottom_error_mm")] == [-6, 14]
    assert measures["saved_length_mm"]["mean"] == 116
    assert content["audit"]["matched"]["measures"]["bottom_error_mm"]["mean"] == 6
    lines = dict(report.format_lines())
    assert "at the top in 0 of 3 and at the bottom in 1 of 3" in lines["Cut lung"]
    assert lines["Margin for 95% of patients"].startswith("Too few patients")
    plot = next(
        plot for section in report.sections for plot in section.plots if plot.name == "audit_bottom_bland_altman"
    )
    assert (plot.xs, plot.ys) == ([-115, -98, -96], [-30, 4, 8])
    rows = read_csv(tmp_path / "figures" / "audit_studies.csv")
    assert [row["ct_lung_bottom_mm"] for row in rows] == ["", "-300.0", "-300.0", "-300.0"]
    # The top-level keys describe radiographs without a CT.
    assert (content["radiographs"], content["radiograph_dsc_mean"]) == (1, None)
    assert report_rows(tmp_path, [no_ct])[1]["audit"]["all"]["studies"] == 0
