import pytest
from pydicom.uid import generate_uid

from dicom_writer import build_series, write_datasets, write_series
from scouts import build_study_uids, write_scout, write_study
from volumes import get_small_ct
from wholelung.cases.discovery import discover_cases, find_single_case
from wholelung.cases.scout_pairing import compute_scout_group, pair_scouts

CT = get_small_ct()[:, :, 10:28]


def find_pairs(root):
    """Return the directories of each scout's CTs, by the scout's directory."""

    def get_name(case):
        return case.directory.relative_to(root).as_posix()

    return {get_name(scout): list(map(get_name, cts)) for scout, cts in pair_scouts(discover_cases([root])).items()}


def test_both_views_are_cases_of_one_group(tmp_path):
    write_study(CT, tmp_path / "a", ("anterior", "left"))
    write_study(CT, tmp_path / "b")
    cases = discover_cases([tmp_path])
    assert sorted(case.kind for case in cases) == ["ct", "ct", "scout", "scout", "scout-lateral"]
    assert len({compute_scout_group(case) for case in cases if case.is_scout}) == 2
    assert find_pairs(tmp_path) == {"a/scouts": ["a/ct"], "b/scouts": ["b/ct"]}
    assert find_single_case(tmp_path / "a").kind == "ct"
    assert find_single_case(tmp_path / "a" / "scouts").kind == "scout"


def test_longest_series_first_and_no_slab_projection(tmp_path):
    uids = write_study(CT, tmp_path)
    write_series(CT[:, :, :8], tmp_path / "apex", **uids)
    write_series(get_small_ct(), tmp_path / "minip", ImageType=["DERIVED", "SECONDARY", "MINIP"], **uids)
    assert find_pairs(tmp_path) == {"scouts": ["ct", "apex"]}


@pytest.mark.parametrize(
    ("scout_attributes", "is_paired"),
    [
        ({"FrameOfReferenceUID": "1.2.3"}, False),
        ({"PatientID": "Panza"}, False),
        ({"StudyInstanceUID": "1.2.3"}, True),
        ({"FrameOfReferenceUID": None}, True),
        ({"FrameOfReferenceUID": None, "StudyInstanceUID": "1.2.3"}, False),
        ({"FrameOfReferenceUID": None, "StudyInstanceUID": None}, True),
    ],
)
def test_differing_or_blank_identifiers(tmp_path, scout_attributes, is_paired):
    uids = write_study(CT, tmp_path, tube_sides=())
    write_scout(CT, tmp_path / "scouts", **uids | scout_attributes)
    assert find_pairs(tmp_path) == {"scouts": ["ct"] * is_paired}


@pytest.mark.parametrize("uid", ["1.2.3", None])
def test_directories_separate_anonymised_studies(tmp_path, uid):
    for seed, name in enumerate("ab"):
        attributes = {"PatientID": "anonymous", "StudyInstanceUID": uid, "FrameOfReferenceUID": uid}
        write_study(get_small_ct(seed)[:, :, 10:28], tmp_path / name, **attributes)
    assert {scout: cts[0] for scout, cts in find_pairs(tmp_path).items()} == {"a/scouts": "a/ct", "b/scouts": "b/ct"}
    assert len(set(map(compute_scout_group, pair_scouts(discover_cases([tmp_path]))))) == 2


def test_new_uids_in_every_file(tmp_path):
    datasets = build_series(CT)
    for dataset in datasets:
        dataset.update(build_study_uids() | {"SeriesInstanceUID": generate_uid()})
    write_datasets(datasets, tmp_path / "study" / "ct")
    write_scout(CT, tmp_path / "study", **build_study_uids())
    assert find_pairs(tmp_path) == {"study": ["study/ct"]}


@pytest.mark.parametrize(
    "attributes",
    [{"ImageOrientationPatient": [0.707107, 0.707107, 0, 0, 0, -1]}, {"ImageType": ["DERIVED", "SECONDARY", "MPR"]}],
)
def test_oblique_localizer_and_reformat_are_no_scouts(tmp_path, attributes):
    write_scout(CT, tmp_path / "scouts", **write_study(CT, tmp_path, tube_sides=()) | attributes)
    assert [case.kind for case in discover_cases([tmp_path])] == ["ct"]
