"""Decisions and corrections are saved at once, outlast later batches, and stay with their image."""

import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import phantom
import scouts
from open_files import hold_open
from wholelung.cases.scout_pairing import pair_scouts
from wholelung.errors import InputError, OutputError
from wholelung.evaluation.metrics import compute_dsc
from wholelung.image.masks import LEFT, RIGHT, UserMask
from wholelung.image.volume import Volume
from wholelung.results.batch import BatchOptions, run_batch
from wholelung.results.case_files import read_case_images, read_case_lungs
from wholelung.results.case_record import CaseRecord
from wholelung.results.directory import read_results
from wholelung.results.review import (
    reset_correction,
    save_decision,
    save_label_correction,
    save_lungs_correction,
    update_results_table,
)
from wholelung.results.sources import collect_reviewed_cases, find_source_case
from wholelung.results.table import apply_group_range, read_table, replace_table_row, write_table
from wholelung.training.config import TrainingConfig
from wholelung.training.data.dataset import prepare_dataset
from wholelung.utils.csv_files import read_csv
from wholelung.utils.filesystem import lock_directory


def write_ct(path, seed=0):
    path.parent.mkdir(exist_ok=True)
    sitk.WriteImage(phantom.build_chest((6, 6, 6), seed), path)
    return path


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def ct_path(tmp_path):
    return write_ct(tmp_path / "data" / "ct.nrrd")


@pytest.fixture
def segment_ct(ct_path, directory):
    return lambda path=ct_path, **options: run_batch([path], directory, BatchOptions(**options))[0]


@pytest.fixture
def automatic(segment_ct):
    return segment_ct()


def remove_right_label(directory, record):
    return save_label_correction(directory, record.case, read_case_images(directory, record).label & LEFT)


def remove_lung_bases(directory, record):
    lungs = read_case_lungs(directory, record)
    voxels = lungs.voxels.copy()
    voxels[len(voxels) * 2 // 3 :] = 0
    return save_lungs_correction(directory, record.case, UserMask(Volume(voxels, lungs.grid), has_sides=True))


def test_lungs_file_matches_volumes(automatic, directory):
    lungs = read_case_lungs(directory, automatic)
    volumes_ml = [np.count_nonzero(lungs.voxels == side) * lungs.grid.cell_size / 1000 for side in (RIGHT, LEFT)]
    assert volumes_ml == pytest.approx([automatic.lung_volume_right_ml, automatic.lung_volume_left_ml], abs=0.1)


def test_decision_reaches_table_and_clears(automatic, directory):
    record = save_decision(directory, "ct", "excluded", "=cut off,\nat the base")
    assert (record.review_status, record.review_reason) == ("excluded", "=cut off, at the base")
    assert read_results(directory) == [record]
    update_results_table(directory, record)
    assert read_table(directory).records == {"ct": record}
    assert save_decision(directory, "ct", "") == automatic == read_results(directory)[0]
    assert not list(directory.rglob("kept-*"))


def test_invalid_review_changes_nothing(automatic, directory):
    label = read_case_images(directory, automatic).label
    lungs = read_case_lungs(directory, automatic)
    other_ct = Volume.from_image(phantom.build_chest((6, 6, 6), 1))
    for function, arguments, message in [
        (save_decision, ("ct", "excluded", " "), "reason must"),
        (save_decision, ("ct", "rejected"), "status must"),
        (save_decision, ("../results/ct", "accepted"), "no successful case"),
        (save_label_correction, ("ct", label[1:]), "shape"),
        (save_label_correction, ("ct", 0 * label), "must mark a lung"),
        (save_lungs_correction, ("ct", UserMask(Volume(0 * lungs.voxels, lungs.grid))), "does not lie on"),
        (save_lungs_correction, ("ct", UserMask(lungs), other_ct), "ct must be the image"),
    ]:
        with pytest.raises(InputError, match=message):
            function(directory, *arguments)
    assert read_results(directory) == [automatic]


def test_corrections_are_rescored_and_reset(automatic, directory):
    files = {path: path.read_bytes() for path in directory.glob("ct/*.[np]*")}
    record = remove_lung_bases(directory, automatic)
    assert (record.corrected, record.label_method) == ("lungs", "own")
    assert record.lung_volume_ml < 0.9 * automatic.lung_volume_ml
    images = read_case_images(directory, record)
    assert automatic.dsc != record.dsc == pytest.approx(compute_dsc(images.label, images.prediction), abs=1e-6)
    both = remove_right_label(directory, record)
    assert (both.corrected, both.dsc_right, both.dsc_left) == ("lungs label", 0, record.dsc_left)
    assert both.lung_volume_ml == record.lung_volume_ml
    update_results_table(directory)
    assert read_table(directory).records == {"ct": both}
    assert reset_correction(directory, "ct") == automatic == read_results(directory)[0]
    assert {path: path.read_bytes() for path in files} == files
    assert sorted(path.name[14:] for path in directory.rglob("kept-*")) == ["label.nrrd", "lungs.nrrd"]


@pytest.mark.parametrize("correct", [remove_right_label, remove_lung_bases])
def test_review_survives_later_batches(automatic, directory, segment_ct, ct_path, tmp_path, correct):
    correct(directory, automatic)
    reviewed = save_decision(directory, "ct", "accepted")
    assert segment_ct() == reviewed
    assert segment_ct(ct_path.rename(tmp_path / "ct.nrrd")) == reviewed
    lateral = segment_ct(tmp_path / "ct.nrrd", view="lateral")
    assert (lateral.review_status, lateral.lung_volume_ml) == ("accepted", reviewed.lung_volume_ml)
    assert lateral.corrected == reviewed.corrected.replace("label", "")
    assert read_results(directory / "previous" / "1") == [reviewed]
    assert segment_ct(tmp_path / "ct.nrrd") == reviewed == read_table(directory).records["ct"]
    assert not list(directory.rglob("kept-*"))
    assert reset_correction(directory, "ct").dsc == automatic.dsc


def test_cleared_review_stays_cleared(automatic, directory, segment_ct):
    remove_right_label(directory, automatic)
    save_decision(directory, "ct", "excluded", "motion")
    segment_ct(margin_mm=5)
    reset_correction(directory, "ct")
    save_decision(directory, "ct", "")
    assert segment_ct() == automatic


def test_other_label_method_keeps_decision_only(automatic, directory, segment_ct):
    remove_right_label(directory, automatic)
    save_decision(directory, "ct", "excluded", "motion")
    record = segment_ct(label_method="sobel")
    assert (record.label_method, record.corrected, record.review_reason) == ("sobel", "", "motion")


def test_review_never_attaches_to_other_image(automatic, directory, segment_ct, ct_path):
    remove_right_label(directory, automatic)
    reviewed = save_decision(directory, "ct", "excluded", "motion")
    record = segment_ct(write_ct(ct_path, seed=1))
    assert (record.case, record.review_status, record.corrected) == ("ct", "", "")
    shutil.copy(directory / "previous" / "1" / "ct" / "review.json", directory / "ct")
    assert read_results(directory) == [record]
    assert segment_ct(write_ct(ct_path, seed=0)) == reviewed


def test_correction_does_not_follow_moved_image(automatic, directory, segment_ct, ct_path):
    remove_right_label(directory, automatic)
    image = sitk.ReadImage(ct_path)
    image.SetOrigin(np.add(image.GetOrigin(), 30))
    sitk.WriteImage(image, ct_path)
    assert segment_ct().corrected == ""
    assert len(list(directory.glob("ct/kept-*-label.nrrd"))) == 1


def test_lungs_edited_in_place_are_measured_by_next_batch(automatic, directory, segment_ct):
    path = directory / "ct" / "lungs.nrrd"
    image = sitk.ReadImage(path)
    image[:, image.GetHeight() * 2 // 3 :, :] = 0
    sitk.WriteImage(image, path)
    assert "not measured yet" in read_results(directory)[0].message
    with pytest.raises(InputError, match="edited in another program"):
        reset_correction(directory, "ct")
    assert segment_ct().lung_volume_ml < 0.9 * automatic.lung_volume_ml
    sitk.WriteImage(image * 0, path)
    assert segment_ct() == automatic


def test_unchanged_lungs_give_same_label(automatic, directory):
    lungs = UserMask(read_case_lungs(directory, automatic), has_sides=True)
    assert save_lungs_correction(directory, "ct", lungs).dsc == automatic.dsc


def test_corrected_sides_are_kept(automatic, directory):
    lungs = read_case_lungs(directory, automatic)
    swapped = Volume(np.array([0, LEFT, RIGHT], np.uint8)[lungs.voxels], lungs.grid)
    record = save_lungs_correction(directory, "ct", UserMask(swapped, has_sides=True))
    assert record.lung_volume_left_ml == automatic.lung_volume_right_ml


def test_excluded_scout_leaves_group_range(directory):
    frontal = CaseRecord("frontal", "ok", scout_group="study", scan_top_mm=10, scan_bottom_mm=-200)
    lateral = replace(frontal, case="lateral", scan_bottom_mm=-250)
    write_table(directory, [frontal, lateral], {})
    for status, expected_mm in (("excluded", -200), ("", -250)):
        update_results_table(directory, replace(lateral, review_status=status))
        assert [record.proposed_bottom_mm for record in read_table(directory).records.values()] == [expected_mm] * 2
        assert apply_group_range(directory, frontal).proposed_bottom_mm == expected_mm


def test_damaged_decision_counts_as_exclusion(automatic, directory):
    (directory / "ct" / "review.json").write_text("{")
    assert read_results(directory)[0].review_status == "excluded"


def test_directory_in_use_loses_no_decision(automatic, directory):
    with lock_directory(directory):
        record = save_decision(directory, "ct", "accepted")
        with pytest.raises(OutputError, match=r"review is saved.*Another run"):
            update_results_table(directory)
        with pytest.raises(OutputError, match="Another run"):
            remove_right_label(directory, automatic)
    assert read_results(directory) == [record]
    update_results_table(directory, automatic)
    assert read_table(directory).records == {"ct": record}


def test_decision_during_batch_reaches_table(patients, directory):
    def accept_first_case(event):
        if event.done == 1:
            save_decision(directory, "case0", "accepted")

    run_batch([patients / "case0.nrrd", patients / "case1.nrrd"], directory, BatchOptions(), accept_first_case)
    assert read_table(directory).records["case0"].review_status == "accepted"


def test_open_table_loses_no_decision_or_column(automatic, directory):
    path = directory / "results.csv"
    header, row = path.read_text().splitlines()
    path.write_text(f"{header},fev1\n{row},2.3\n")
    record = save_decision(directory, "ct", "accepted")
    with hold_open(path), pytest.raises(OutputError, match=r"review is saved.*open in another program"):
        update_results_table(directory)
    path.write_text(f"{header},fev1\n{row},2.4\n")
    assert read_results(directory) == [record]
    update_results_table(directory)
    assert [(row["review_status"], row["fev1"]) for row in read_csv(path)] == [("accepted", "2.4")]


def test_row_update_equals_rewrite(directory):
    records = [CaseRecord(name, "ok", 'a,\n"b"', dsc=0.5) for name in ("=first", "second")]
    user_cells = {"=first": {"+note": "-x"}}
    write_table(directory, records, user_cells)
    records[0] = replace(records[0], review_status="excluded", review_reason="@home")
    assert replace_table_row(directory, records[0])
    content = (directory / "results.csv").read_bytes()
    assert write_table(directory, records, user_cells) is None
    assert (directory / "results.csv").read_bytes() == content
    with hold_open(directory / "results.csv"):
        assert not replace_table_row(directory, records[1])


def test_unwritable_decision_keeps_earlier_one(automatic, directory):
    record = save_decision(directory, "ct", "accepted")
    with hold_open(directory / "ct" / "review.json"), pytest.raises(OutputError, match=r"review\.json cannot be"):
        save_decision(directory, "ct", "")
    assert read_results(directory) == [record]


def test_source_must_be_unchanged(automatic, directory, segment_ct, ct_path, tmp_path, monkeypatch):
    assert find_source_case(directory, automatic).origin == str(ct_path)
    assert find_source_case(directory, automatic).name == "ct"
    write_ct(ct_path, seed=1)
    with pytest.raises(InputError, match="has changed since the batch"):
        find_source_case(directory, automatic)
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.write(write_ct(ct_path), "scans/ct.nrrd")
    assert find_source_case(directory, automatic).origin == str(ct_path)
    ct_path.unlink()
    with pytest.raises(InputError, match="has been moved or deleted"):
        find_source_case(directory, automatic)
    assert find_source_case(directory, segment_ct(tmp_path / "data.zip")).read_ct().voxels.any()
    monkeypatch.setenv("WHOLELUNG_HOME", str(tmp_path / "other computer"))
    with pytest.raises(InputError, match="not in this computer's input registry"):
        find_source_case(directory, automatic)


def test_training_uses_reviewed_cohort(patients, directory):
    records = run_batch([patients], directory, BatchOptions())
    save_decision(directory, "case0", "excluded", "motion")
    remove_right_label(directory, records[1])
    remove_lung_bases(directory, records[2])
    assert [case.name for case in collect_reviewed_cases(directory, "lateral") if case.read_mask()] == ["case2"]
    cases = {entry.case.name: entry.case for entry in prepare_dataset(directory, TrainingConfig())}
    assert sorted(cases) == ["case1", "case2", "case3"]
    for record in records[1:]:
        assert np.array_equal(cases[record.case].load_images().label > 0, read_case_images(directory, record).label > 0)


def test_cohort_has_scouts_that_are_not_excluded(directory, tmp_path):
    scouts.write_study(scouts.get_coarse_sample_ct(), tmp_path / "study")
    records = run_batch([tmp_path / "study"], directory, BatchOptions())
    (record,) = (record for record in records if record.reference_case)
    ((scout, (ct,)),) = pair_scouts(collect_reviewed_cases(directory, with_scouts=True)).items()
    assert (scout.name, ct.name) == (record.case, record.reference_case)
    save_decision(directory, record.case, "excluded", "motion")
    assert [case.name for case in collect_reviewed_cases(directory, with_scouts=True)] == [ct.name]
