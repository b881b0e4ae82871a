import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import xrays
from report_rows import RECORDS, build_radiographs, report_rows
from wholelung.cases.discovery import discover_cases
from wholelung.errors import InputError, OutputError
from wholelung.report.writer import write_report
from wholelung.results.batch import BatchOptions, run_batch
from wholelung.results.case_record import CaseRecord
from wholelung.utils.csv_files import read_csv
from wholelung.utils.filesystem import compute_file_digest


def read_page_text(report):
    """Return the page without its embedded images, after checking that it is self-contained and has no NaN."""
    text = re.sub(r'src="data:[^"]*"|href="#\w+"', "", report.path.read_text(encoding="utf-8"))
    assert not re.search(r"\bnan\b|\bNone\b|src=|href=", text)
    return text


def list_figures(directory):
    return {path.name for path in (directory / "figures").glob("[!.]*")}


@pytest.mark.parametrize("case_count", range(5))
def test_page_of_few_cases(tmp_path, case_count):
    records = [replace(record, seen_in="train" * (index >= case_count)) for index, record in enumerate(RECORDS)]
    report, content = report_rows(tmp_path, records, compare_with=tmp_path)
    text = read_page_text(report)
    assert text.count("<img") == bool(case_count)
    assert text.count("<circle") == 5 * case_count
    assert text.count("Not counted") == 6 - case_count
    assert content["cases"] == content["comparison"]["count"] == case_count
    assert (content["spearman"]["lung_volume"]["r"] is None) == (case_count < 3)


@pytest.mark.parametrize("records", [[], [CaseRecord("damaged", "failed", "It is truncated.")]])
def test_report_without_results_has_only_flow(tmp_path, records):
    report, content = report_rows(tmp_path, records)
    read_page_text(report)
    assert (content["groups"], content["flow"]["failed"]) == ({}, {"all": len(records)})


@pytest.mark.parametrize("has_masks", [True, False])
def test_xrays_get_their_own_report(tmp_path, has_masks):
    inputs = xrays.write_xray_directory(tmp_path / "in", 2)
    directory = tmp_path / "results"
    records = run_batch(
        [inputs / "images"], directory, BatchOptions(masks=str(inputs / "masks") if has_masks else None)
    )
    report = write_report(directory)
    lines = dict(report.format_lines())
    assert (lines["Cases"], "Comparable DSC" in lines) == ("2", has_masks)
    text = read_page_text(report)
    assert "no cases" not in text
    assert f"the weights {records[0].model}" in (directory / "figures" / "methods.txt").read_text(encoding="utf-8")
    assert [len(plot.xs) for section in report.sections for plot in section.plots] == [2, 2]
    with Image.open(directory / "figures" / "xray_examples.png") as figure:
        assert figure.info["dpi"] == pytest.approx((300, 300), abs=0.01)
        assert np.std(np.asarray(figure)[150:450, 100:400]) > 30
    # The examples would pass for X-rays.
    assert len(discover_cases([tmp_path], excluded_directory=inputs / "masks")) == 2


def test_each_table_and_figure_is_a_file(tmp_path):
    records = [replace(RECORDS[0], case="=<b>&"), *RECORDS[1:], *build_radiographs("xray")]
    report, _ = report_rows(tmp_path, records, compare_with=tmp_path)
    text = read_page_text(report)
    assert "=<b>" not in text
    paths = {suffix: list((tmp_path / "figures").glob(f"*.{suffix}")) for suffix in ("svg", "png", "csv")}
    assert [len(files) for files in paths.values()] == [text.count(tag) for tag in ("<svg", "<img", "<table")]
    for path in paths["svg"]:
        svg = ElementTree.parse(path).getroot()
        assert svg.get("width") == "85mm"
        assert "c1" not in "".join(svg.itertext())
    assert "'=<b>&" in (tmp_path / "figures" / "cases.csv").read_text(encoding="utf-8")
    assert [row["case"] for row in read_csv(tmp_path / "figures" / "cases.csv")] == [record.case for record in records]


def test_stale_figures_are_removed_and_user_files_kept(tmp_path):
    figures = tmp_path / "figures"
    figures.mkdir()
    for name in ("flow.svg", "mine.svg"):
        (figures / name).write_text(name)
    report_rows(tmp_path, RECORDS)
    edited_names = ("figures/ct_examples.png", "figures/methods.txt", "report.html")
    for name in edited_names:
        (tmp_path / name).write_text(f"<title>Whole-lung segmentation report {name}")
    report_rows(tmp_path, build_radiographs("xray"))
    assert not any(name.startswith("ct_") for name in list_figures(tmp_path))
    assert (figures / "mine.svg").read_text() == "mine.svg"
    assert {path.read_text().split()[-1] for path in tmp_path.rglob("kept-*")} == {"flow.svg", *edited_names}


def test_interrupted_report_leaves_no_backups(tmp_path):
    report_rows(tmp_path, RECORDS)
    (tmp_path / "report.html").unlink()
    (tmp_path / "report.html").mkdir()
    with pytest.raises(OutputError, match=r"report\.html cannot be written"):
        report_rows(tmp_path, build_radiographs("xray"))
    (tmp_path / "report.html").rmdir()
    report_rows(tmp_path, RECORDS[:3])
    assert not any(name.startswith(("xray_", "kept-")) for name in list_figures(tmp_path))


def test_manifest_cannot_name_other_files(tmp_path):
    report_rows(tmp_path, RECORDS)
    manifest = {
        "format_version": 3,
        "files": {"figures/../results.csv": [compute_file_digest(tmp_path / "results.csv")]},
    }
    (tmp_path / "figures" / ".wholelung-report.json").write_text(json.dumps(manifest))
    write_report(tmp_path)
    assert (tmp_path / "results.csv").exists()


def test_figures_are_archived_with_report(patients, tmp_path):
    directory = tmp_path / "results"
    run_batch([min(patients.iterdir())], directory, BatchOptions())
    write_report(directory)
    names = list_figures(directory)
    (directory / "figures" / "mine.svg").write_text("")
    run_batch([min(patients.iterdir())], directory, BatchOptions(margin_mm=5))
    assert (list_figures(directory), list_figures(directory / "previous" / "1")) == ({"mine.svg"}, names)
    write_report(directory / "previous" / "1")
    assert not list(directory.rglob("kept-*"))


def test_directory_without_results_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no results\.csv"):
        write_report(tmp_path)
