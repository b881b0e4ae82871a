import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from report_rows import DSCS, RECORDS, build_radiographs, report_rows
from wholelung.report.cohort import build_cohort
from wholelung.report.comparison import compare_cohorts
from wholelung.report.examples import select_examples
from wholelung.report.group_statistics import compute_group_statistics
from wholelung.report.rank_tests import compute_spearman, compute_wilcoxon_p
from wholelung.report.statistics import compute_correlation
from wholelung.results.case_record import CaseRecord
from wholelung.utils.csv_files import read_csv


def compare_records(records, other_records, group="ct"):
    return compare_cohorts(build_cohort(records), build_cohort(other_records), group)


def test_statistics_of_counted_cts(tmp_path):
    seen = replace(RECORDS[0], case="seen", content_hash="seen", dsc=0.1, seen_in="train")
    report, content = report_rows(tmp_path, [*RECORDS, seen, CaseRecord("damaged", "failed")])
    assert (content["cases"], content["cases_seen_by_model"], content["cases_failed"]) == (6, 1, 1)
    assert (content["dsc_mean"], content["dsc_sd"]) == pytest.approx((np.mean(DSCS), np.std(DSCS, ddof=1)))
    assert content["dsc_ci95"] == pytest.approx(list(stats.ttest_1samp(DSCS, 0).confidence_interval()))
    assert content["spearman"]["effective_diameter"]["r"] == pytest.approx(-33 / 35)
    assert content["spearman"]["effective_diameter"]["p"] == pytest.approx(12 / 720)
    assert [record.case for _, record in select_examples(report.groups["ct"])] == ["c2", "c5", "c3", "c2", "c5"]
    row = next(row for row in read_csv(tmp_path / "figures" / "ct_measures.csv") if row["measure"] == "hd95_mm")
    assert [float(row[key]) for key in ("count", "min", "q1", "median", "q3", "max")] == [6, 5, 6.25, 7.5, 8.75, 10]


def test_volume_agreement(tmp_path):
    report, content = report_rows(tmp_path, RECORDS)
    expected_limits_ml = [250 - 1.96 * 187.083, 250 + 1.96 * 187.083]
    assert content["groups"]["ct"]["volume_error_ml"]["limits_of_agreement"] == pytest.approx(
        expected_limits_ml, abs=0.01
    )
    plot = next(plot for section in report.sections for plot in section.plots if plot.name == "ct_volume_bland_altman")
    assert (plot.xs[1], plot.ys[1]) == (3050, 100)
    assert [line.ys[0] for line in plot.lines] == pytest.approx([250, *expected_limits_ml], abs=0.01)


def test_cut_diameter_is_not_correlated():
    cut = replace(RECORDS[0], case="cut", content_hash="x", effective_diameter_mm=100, dsc=0.5, body_cut="yes")
    correlations = compute_group_statistics("ct", [*RECORDS, cut]).correlations
    assert correlations["effective_diameter_mm"].r == pytest.approx(-33 / 35)
    assert correlations["lung_volume_ml"].count == 7


def test_groups_are_not_pooled(tmp_path):
    frontal = build_radiographs("scout", dsc=0.9)
    _, content = report_rows(tmp_path, [*RECORDS, *frontal, *build_radiographs("scout", "lateral", dsc=0.5)])
    means = {group: values["measures"]["dsc"]["mean"] for group, values in content["groups"].items()}
    assert means == pytest.approx({"ct": np.mean(DSCS), "scout_frontal": 0.9, "scout_lateral": 0.5})
    assert (content["cases"], content["radiographs"], content["radiograph_dsc_mean"]) == (6, 4, 0.9)


@pytest.mark.parametrize("size", [3, 5, 7])
@pytest.mark.parametrize("seed", range(4))
def test_rank_tests_match_full_enumeration(size, seed):
    random = np.random.default_rng(seed)
    x = random.permutation([0, 1, *random.integers(0, 5, size - 2)])
    y = random.permutation([1, 2, *random.integers(1, 9, size - 2)]) * random.choice([-1, 1], size)
    x_ranks = stats.rankdata(x) - (size + 1) / 2
    expected = stats.permutation_test(
        [stats.rankdata(y)], lambda ranks: abs(ranks @ x_ranks), permutation_type="pairings", alternative="greater"
    )
    assert compute_spearman(x, y)[1] == pytest.approx(expected.pvalue)
    assert compute_wilcoxon_p(y) == pytest.approx(stats.wilcoxon(y, method=stats.PermutationMethod()).pvalue)


def test_large_samples_match_scipy():
    x, y = np.random.default_rng(0).integers(-9, 12, (2, 150))
    assert compute_spearman(x, y) == pytest.approx(tuple(stats.spearmanr(x, y)))
    assert compute_spearman(x, 2 * x) == pytest.approx((1, 0))
    assert compute_wilcoxon_p(y) == pytest.approx(stats.wilcoxon(y, correction=False).pvalue)
    correlation = compute_correlation(x, y)
    assert (correlation.slope, correlation.intercept) == pytest.approx(stats.linregress(x, y)[:2])


def test_comparison_pairs_cases_by_content():
    others = [
        replace(record, case=f"renamed{index}", model="old", dsc=record.dsc - 0.01 * (index + 1))
        for index, record in enumerate(RECORDS)
    ][::-1]
    comparison = compare_records(RECORDS, others)
    assert (comparison.difference.mean, comparison.p) == pytest.approx((0.035, 2 / 2**6))
    assert "Too few cases" in compare_records(RECORDS, others[:1]).statement
    assert "is the same" in compare_records(RECORDS, RECORDS).statement


def test_comparison_names_leader_from_either_side():
    old = [replace(record, model="old") for record in RECORDS]
    new = [replace(record, model="new", dsc=record.dsc + 0.001 * (index + 1)) for index, record in enumerate(RECORDS)]
    for comparison, ahead, mean in (
        (compare_records(new, old), "this", 0.0035),
        (compare_records(old, new), "other", -0.0035),
    ):
        assert (comparison.ahead, comparison.difference.mean) == (ahead, pytest.approx(mean))
        assert re.search(r"new \(.*\) is ahead of old .* by 0.0035 .* 0.0015 to 0.0055", comparison.statement)
        assert "do not establish" not in comparison.statement
    new[0] = replace(new[0], dsc=old[0].dsc - 0.015)
    assert "do not establish a lead" in compare_records(new, old).statement


def test_xrays_are_compared_by_comparable_dsc_where_labelled():
    records = build_radiographs("xray", dsc=0.8, comparable_dsc=0.98)
    others = [*build_radiographs("xray", dsc=0.9, comparable_dsc=0.97)[:3], build_radiographs("xray")[3]]
    comparison = compare_records(records, others, "xray")
    assert (comparison.ahead, comparison.difference.count) == ("this", 3)
