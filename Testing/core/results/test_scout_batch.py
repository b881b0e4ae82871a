"""Scouts with their CTs, in calls and in batches."""

import shutil
import weakref
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import scouts
import wholelung
from dicom_writer import PATIENT, write_datasets, write_series
from volumes import get_small_ct
from wholelung.cases.discovery import discover_cases
from wholelung.cases.input_case import InputCase
from wholelung.errors import InputError
from wholelung.image.masks import UserMask
from wholelung.image.volume import Volume
from wholelung.results.batch import BatchOptions, run_batch
from wholelung.results.case_files import read_case_images, read_case_lungs
from wholelung.results.case_record import build_case_record, rescore_record
from wholelung.results.colours import SCAN_RANGE_RGB, SCANNED_RANGE_RGB
from wholelung.results.directory import read_results
from wholelung.results.review import save_lungs_correction
from wholelung.results.scout_labeller import ScoutLabeller, order_scouts_after_cts
from wholelung.results.table import read_table

CT = scouts.get_coarse_sample_ct()


@pytest.fixture(scope="module")
def scout_image():
    ct = Volume.from_image(CT)
    return scouts.render_scout_image(ct, scouts.build_beam(ct))


@pytest.fixture
def study(tmp_path):
    return tmp_path / PATIENT


@pytest.fixture
def run_study(study, tmp_path):
    """Return a function that runs the batch, and returns its scouts, its CTs, and the kind of each input it read."""

    def run_and_count_reads(**options):
        read_kinds = []

        def count_reads(case):
            return replace(case, read_scan=lambda: read_kinds.append(case.kind) or case.read_scan())

        records = run_batch(map(count_reads, discover_cases([study])), tmp_path / "results", BatchOptions(**options))
        scout_records = [record for record in records if record.modality == "scout"]
        return scout_records, [record for record in records if record.modality != "scout"], sorted(read_kinds)

    return run_and_count_reads


def test_ct_gives_label_and_leaves_prediction_unchanged(scout_image):
    alone = wholelung.segment(scout_image)
    result = wholelung.segment(scout_image, ct=CT)
    np.testing.assert_array_equal(result.prediction.mask, alone.prediction.mask)
    assert alone.dsc is None
    assert result.dsc > 0.94
    record = build_case_record("", result)
    assert record.top_error_mm == pytest.approx(record.lung_top_mm - record.ct_lung_top_mm, abs=0.02)
    assert record.bottom_error_mm == pytest.approx(record.ct_lung_bottom_mm - record.lung_bottom_mm, abs=0.02)
    assert record.ct_bottom_mm < record.ct_lung_bottom_mm < record.ct_lung_top_mm < record.ct_top_mm


def test_invalid_pairs_are_refused(scout_image):
    with pytest.raises(InputError, match="the input is itself a CT"):
        wholelung.segment(CT, ct=CT)
    with pytest.raises(InputError, match="ct must be a CT volume"):
        wholelung.segment(scout_image, ct=scout_image)
    with pytest.raises(InputError, match="Only a CT scout"):
        wholelung.segment(sitk.GetImageFromArray(sitk.GetArrayFromImage(scout_image)[0]), ct=CT)


def test_study_with_several_cts(study, run_study, tmp_path):
    uids = scouts.write_study(CT, study, ("posterior", "left"))
    write_series(CT[:, :, 70:], study / "apex", **uids)
    scout_records, ct_records, read_kinds = run_study()
    assert read_kinds == ["ct", "ct", "scout", "scout-lateral"]
    (whole_ct,) = (record for record in ct_records if not record.lung_cut_at)
    assert [record.tube_side for record in scout_records] == ["posterior", "left"]
    for record in scout_records:
        assert record.reference_case == whole_ct.case
        assert record.dsc > 0.94
        assert record.proposed_top_mm == max(other.scan_top_mm for other in scout_records)
        assert record.proposed_bottom_mm == min(other.scan_bottom_mm for other in scout_records)
        assert record == read_table(tmp_path / "results").records[record.case]
        assert record in read_results(tmp_path / "results")

    case_directory = tmp_path / "results" / scout_records[0].case
    label, scout = (sitk.ReadImage(path) for path in (case_directory / "label.nrrd", study / "scouts" / "IM00000"))
    assert (label.GetSize(), label.GetDirection()) == (scout.GetSize(), scout.GetDirection())
    assert label.GetOrigin() == pytest.approx(scout.GetOrigin(), abs=1e-3)
    with Image.open(case_directory / "overlay.png") as overlay:
        assert {SCAN_RANGE_RGB, SCANNED_RANGE_RGB} <= {tuple(colour) for colour in np.asarray(overlay)[:, 0]}
    assert PATIENT not in (tmp_path / "results" / "results.csv").read_text()


def test_resumes_as_ct_is_added_changed_and_corrected(study, run_study, tmp_path):
    uids = scouts.build_study_uids()
    scouts.write_scout(CT, study / "scouts", **uids)
    (alone,), _, _ = run_study()
    assert (alone.dsc, alone.reference_case) == (None, "")

    write_series(CT[:, :, 70:], study / "ct", SeriesInstanceUID="1.2.3", **uids)
    (truncated,), _, _ = run_study()
    assert truncated.dsc > 0.94
    assert (truncated.lung_cut_at, truncated.bottom_error_mm) == ("bottom", None)
    assert rescore_record(truncated, read_case_images(tmp_path / "results", truncated)).dsc == truncated.dsc

    shutil.rmtree(study / "ct")
    write_series(CT, study / "ct", SeriesInstanceUID="1.2.3", **uids)
    (whole,), (ct_record,), _ = run_study()
    assert whole.bottom_error_mm is not None
    assert whole.confidence == alone.confidence
    assert run_study() == ([whole], [ct_record], [])

    lungs = read_case_lungs(tmp_path / "results", ct_record)
    right_lung = UserMask(Volume(lungs.voxels * (lungs.voxels == 1), lungs.grid), has_sides=True)
    save_lungs_correction(tmp_path / "results", ct_record.case, right_lung)
    (corrected,), _, read_kinds = run_study()
    assert read_kinds == ["ct", "scout"]
    assert (corrected.label_method, corrected.dsc_left) == ("own", 0)


def test_ct_settings_leave_scout_up_to_date(study, run_study):
    scouts.write_study(CT, study)
    (first,), _, _ = run_study(label_method="sobel")
    assert run_study(label_method="sobel")[2] == []
    (second,), (ct_record,), _ = run_study(view="lateral")
    assert (second, ct_record.view) == (first, "lateral")


def test_unusable_ct_leaves_prediction(study, run_study):
    scouts.write_study(CT, study)
    sorted((study / "ct").iterdir())[5].unlink()
    (record,), (ct_record,), _ = run_study()
    assert (record.status, record.dsc, ct_record.status) == ("ok", None, "failed")
    assert f"no label from its CT. The case {ct_record.case} has failed." in record.message


def test_scout_without_lungs_is_skipped_unless_it_spans_them(study, run_study, scout_image):
    uids = scouts.write_study(CT, study, tube_sides=())
    noise = sitk.AdditiveGaussianNoise(scout_image * 0, 20, 500, seed=1)
    head = sitk.Image(noise)
    head.SetOrigin(np.add(noise.GetOrigin(), (0, 0, 300)))
    write_datasets([scouts.build_scout_dataset(image, **uids) for image in (noise, head)], study / "scouts")
    (record,), _, _ = run_study()
    assert record.status == "failed"
    assert "No lungs" in record.message


def test_ct_is_released_after_its_last_scout(tmp_path):
    ct, *scout_cases = (
        InputCase(kind, kind, "", get_small_ct, study_pseudonym="study", kind=kind)
        for kind in ("ct", "scout", "scout-lateral")
    )
    labeller = ScoutLabeller([ct, *scout_cases], {}, tmp_path)
    result = wholelung.segment(get_small_ct())
    labeller.add_ct(ct, build_case_record("ct", result), result)
    get_result = weakref.ref(result)
    del result
    for scout_case in scout_cases:
        assert get_result() is not None
        labeller.release_cts(scout_case)
    assert get_result() is None


def test_interleaved_studies_are_processed_one_by_one():
    names = "scout-b scout-a a1 b1 c1 a2 b2 scout-c"
    cases = {name: InputCase(name, name, "", get_small_ct) for name in names.split()}
    pairs = {cases[f"scout-{study}"]: [case for name, case in cases.items() if name[0] == study] for study in "abc"}
    ordered = order_scouts_after_cts(list(cases.values()), pairs, delay=1)
    assert " ".join(case.name for case in ordered) == "a1 a2 b1 scout-a b2 c1 scout-b scout-c"


def test_real_siemens_topogram_with_black_padding(data_directory):
    directory = data_directory / "scout-studies" / "TCGA-17-Z058" / "19860422"
    result = wholelung.segment(directory / "scout-frontal.dcm", ct=directory)
    assert result.dsc > 0.9
    assert result.radiograph.display_range[0] > -200
