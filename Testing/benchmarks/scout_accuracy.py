"""The scout models' accuracy: on real scouts against their CTs, and on fan-beam DRRs of the test split."""

import argparse
import functools
from pathlib import Path

import numpy as np

from scouts import POST_PROCESSINGS, build_beam, render_scout_image
from wholelung.cases.discovery import discover_cases
from wholelung.cases.scout_pairing import pair_scouts
from wholelung.errors import NoLungsError
from wholelung.image.grid import RAY_AXES
from wholelung.image.xray import TUBE_SIDES, XRay
from wholelung.inference.model_selection import ModelSelector, load_predictor
from wholelung.io.images import read_volume
from wholelung.options import VIEWS
from wholelung.pipeline import add_scout_reference, build_reference_from_result, label_volume, segment_scan
from wholelung.reference.scout_label import MAX_BREATH_MISMATCH_MM, rank_reference
from wholelung.results.case_record import CaseRecord, build_case_record

from .accuracy import list_test_cases
from .measure import print_header, print_row, time_median

_DRR_PIXEL_MM = 1.0
_SUMMARY_COLUMNS = (
    "Images",
    "Refused",
    "DSC, mean",
    "Lowest DSC",
    "Top, mean absolute error",
    "Bottom, mean absolute error",
    "Breath mismatch, mean absolute",
)


def evaluate_scout(name, scout, ct_results, selectors, patient_pseudonym=""):
    """Return the scout's record against the best of the labelled CTs `ct_results`, which may be empty."""
    try:
        result = segment_scan(scout, selectors[scout.view], patient_pseudonym=patient_pseudonym)
    except NoLungsError:
        return CaseRecord(name, "refused", view=scout.view)
    assert result.seen_in != "train", name
    if references := [build_reference_from_result(scout, ct_result) for ct_result in ct_results]:
        result = add_scout_reference(result, min(references, key=rank_reference))
    return build_case_record(name, result)


def evaluate_real_scouts(pairs, directory, selectors):
    label_ct = functools.lru_cache(maxsize=4)(lambda ct: label_volume(ct.read_ct()))
    for scout, cts in sorted(pairs.items(), key=lambda pair: pair[0].origin):
        name = Path(scout.origin).relative_to(directory).with_suffix("").as_posix()
        yield evaluate_scout(name, scout.read_scan(), map(label_ct, cts), selectors, scout.patient_pseudonym)


def evaluate_drrs(ct_directory, selectors):
    """Yield a record for each CT, view and post-processing, named after the last. The tube's side alternates by CT."""
    for index, name in enumerate(list_test_cases(ct_directory)):
        ct = read_volume(ct_directory / f"{name}.nii.gz")
        ct_result = label_volume(ct)
        for view in VIEWS:
            beam = build_beam(ct, TUBE_SIDES[RAY_AXES[view]][index % 2], _DRR_PIXEL_MM)
            for post_processing in POST_PROCESSINGS:
                record = evaluate_scout(
                    post_processing,
                    XRay.from_image(render_scout_image(ct, beam, post_processing)),
                    [ct_result],
                    selectors,
                )
                assert record.tube_side in (beam.tube_side, ""), name
                yield record


def format_value(value, format_spec, unit=""):
    return "" if value is None else f"{value:{format_spec}}{unit}"


def print_summary(name, records):
    def list_values(field):
        return [abs(getattr(record, field)) for record in records if getattr(record, field) is not None]

    def format_mean(field, *format_arguments):
        return format_value(np.mean(list_values(field)) if list_values(field) else None, *format_arguments)

    cells = [
        str(len(records)),
        str(sum(not record.is_ok for record in records)),
        format_mean("dsc", ".3f"),
        format_value(min(list_values("dsc"), default=None), ".3f"),
        *(format_mean(field, ".1f", " mm") for field in ("top_error_mm", "bottom_error_mm", "breath_mismatch_mm")),
    ]
    print_row(name, cells)


def print_real_scouts(records):
    print_header("Scout", "View", "Tube", "Breath mismatch", "DSC", "Top error", "Bottom error", "Confidence")
    for record in records:
        cells = [
            record.view,
            record.tube_side,
            format_value(record.breath_mismatch_mm, "+.1f", " mm"),
            format_value(record.dsc, ".3f"),
            format_value(record.top_error_mm, "+.1f", " mm"),
            format_value(record.bottom_error_mm, "+.1f", " mm"),
            format_value(record.confidence, ".3f") or record.status,
        ]
        print_row(record.case, cells)
    print_header("Real scouts", *_SUMMARY_COLUMNS)
    print_summary("All, with or without a CT", records)
    for view in VIEWS:
        labelled = [record for record in records if record.view == view and record.dsc is not None]
        measured = [record for record in labelled if record.breath_mismatch_mm is not None]
        matched = [record for record in measured if abs(record.breath_mismatch_mm) <= MAX_BREATH_MISMATCH_MM]
        print_summary(f"{view.capitalize()}, with a CT", labelled)
        print_summary(f"{view.capitalize()}, breaths within {MAX_BREATH_MISMATCH_MM:g} mm", matched)


def print_speed(pairs, selectors):
    """Time the slowest pair, from its loaded images to its result."""
    durations_s = []
    for scout_case, cts in pairs.items():
        if cts:
            scout = scout_case.read_scan()
            segment = functools.partial(segment_scan, scout, selectors[scout.view], ct=cts[0].read_ct())
            durations_s.append(time_median(segment, repeats=3))
    print_header("A scout with its loaded CT", "Median", "Slowest")
    print_row(f"{len(durations_s)} pairs", (f"{np.median(durations_s):.2f} s", f"{max(durations_s):.2f} s"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of CTs with its cases.csv")
    parser.add_argument("scouts", type=Path, help="a DICOM tree of scouts and their CTs")
    parser.add_argument("models", type=Path, nargs="*", help="scout models in place of the bundled ones of their views")
    parser.add_argument("--speed", action="store_true", help="also time each real pair")
    arguments = parser.parse_args()
    model_paths = {load_predictor(path).model.spec.view: path for path in arguments.models}
    selectors = {view: ModelSelector(model_paths.get(view)) for view in VIEWS}
    scout_directory = arguments.scouts.resolve()
    pairs = pair_scouts(discover_cases([scout_directory]))
    print_real_scouts(list(evaluate_real_scouts(pairs, scout_directory, selectors)))
    records = list(evaluate_drrs(arguments.data, selectors))
    print_header("DRRs of the test split", *_SUMMARY_COLUMNS)
    for view in VIEWS:
        for post_processing in POST_PROCESSINGS:
            group = [record for record in records if (record.view, record.case) == (view, post_processing)]
            print_summary(f"{view.capitalize()}, {post_processing}", group)
    if arguments.speed:
        print_speed(pairs, selectors)


if __name__ == "__main__":
    main()
