"""A scout with its CT, and what a radiograph's node takes from its file."""

import pytest
import SimpleITK as sitk

import scouts
import wholelung
import xrays
from input_kinds import get_comparable_columns, write_dx, write_image
from wholelung.cases.discovery import find_single_case
from wholelung.errors import InputError
from wholelung.results.case_record import build_case_record
from wholelung.results.record_schema import encode_record
from WholeLungSegmenterLib.scene import source_files
from WholeLungSegmenterLib.scene.record import getResults
from WholeLungSegmenterLib.scene.scoring import setMargin
from WholeLungSegmenterLib.scene.scouts import isScout
from WholeLungSegmenterLib.scene.views import getBounds


@pytest.fixture
def scoutPath(tmp_path):
    scouts.write_scout(sitk.ReadImage(wholelung.SAMPLE_CT), tmp_path / "scout", **scouts.build_study_uids())
    return next((tmp_path / "scout").iterdir())


@pytest.fixture
def ctNode(loadVolume):
    return loadVolume(wholelung.SAMPLE_CT, "Chest")


def test_scout_with_ct_matches_core_and_has_both_ranges(logic, loadVolume, scoutPath, ctNode, paintSegment):
    scoutNode = loadVolume(scoutPath, "Scout")
    assert isScout(scoutNode) and not isScout(ctNode)
    result = logic.process(scoutNode, ctNode=ctNode)
    case = find_single_case(scoutPath)
    expected = build_case_record(
        "",
        wholelung.segment(scoutPath, ct=wholelung.SAMPLE_CT),
        case=case,
        reference_case="Chest",
    )
    expectedColumns = get_comparable_columns(encode_record(expected))
    assert get_comparable_columns(result.measures) == pytest.approx(expectedColumns, abs=1e-3)
    assert getBounds(result.scannedRangeNode)[2] == pytest.approx(getBounds(ctNode)[2], abs=0.01)
    assert result.predictionNode.GetNodeReference("referenceImageGeometryRef") is scoutNode

    setMargin(result, 5)
    expectedRangeMm = (expected.lung_bottom_mm - 5, expected.lung_top_mm + 5)
    assert getBounds(result.scanRangeNode)[2] == pytest.approx(expectedRangeMm, abs=0.01)
    assert result.dsc == pytest.approx(expected.dsc)

    paintSegment(result.segmentationNode)
    correctedDsc = result.dsc
    assert correctedDsc < expected.dsc
    assert logic.process(scoutNode, ctNode=ctNode).dsc == pytest.approx(correctedDsc)
    assert logic.process(scoutNode).dsc is None
    assert result.scannedRangeNode is None


def test_scouts_of_one_study_share_proposed_range(logic, loadVolume, scoutPath):
    first = logic.process(loadVolume(scoutPath), marginMm=0)
    second = logic.process(loadVolume(scoutPath), marginMm=30)
    for marginMm in (30, 10):
        setMargin(second, marginMm)
        expectedRangeMm = (first.record.lung_bottom_mm - marginMm, first.record.lung_top_mm + marginMm)
        for result in (first, second):
            assert getBounds(result.scanRangeNode)[2] == pytest.approx(expectedRangeMm, abs=0.02)


def test_unusable_pair_leaves_scene_unchanged(logic, loadVolume, scoutPath, ctNode):
    scoutNode = loadVolume(scoutPath)
    with pytest.raises(InputError, match="ct must be a CT volume"):
        logic.process(scoutNode, ctNode=scoutNode)
    with pytest.raises(InputError, match="input is itself a CT"):
        logic.process(ctNode, ctNode=ctNode)
    with pytest.raises(InputError, match="ctNode cannot be used"):
        logic.process(scoutNode, ctNode=logic.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"))
    assert getResults(logic.scene) == []


def test_mismatched_ct_gives_warning_unless_required(logic, loadVolume, scoutPath, ctNode):
    scoutNode = loadVolume(scoutPath)
    ctNode.SetOrigin(*ctNode.GetOrigin()[:2], ctNode.GetOrigin()[2] + 2000)
    with pytest.raises(InputError) as raised:
        logic.process(scoutNode, ctNode=ctNode)
    result = logic.process(scoutNode, ctNode=ctNode, requireCt=False)
    assert f"The scout has no label from its CT. {raised.value}" in result.record.message
    assert result.predictionNode
    assert (result.dsc, result.getNode("ReferenceCT"), result.record.reference_case) == (None, None, "")


def test_source_file_is_read_again_only_after_it_changes(loadVolume, tmp_path):
    path = write_image(xrays.simulate_scout(), tmp_path / "scout.mha")
    node = loadVolume(path)
    first, _geometry = source_files.readSourceRadiograph(node)
    assert source_files.readSourceRadiograph(node)[0] is first
    write_image(sitk.ReadImage(path) + 1, path)
    assert (source_files.readSourceRadiograph(node)[0].pixels == first.pixels + 1).all()


def test_prediction_of_flipped_xray_does_not_refer_to_input(logic, loadVolume, tmp_path):
    path = write_dx(tmp_path / "input", lambda pixels: pixels[:, ::-1], PatientOrientation=["R", "F"])
    result = logic.process(loadVolume(path))
    assert result.predictionNode.GetNodeReference("referenceImageGeometryRef") is result.radiographNode
