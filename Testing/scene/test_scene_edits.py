"""No figure is stale after an edit, and no view shows another patient."""

from pathlib import Path

import pytest
import SimpleITK as sitk
import slicer

import phantom
import xrays
from wholelung import SAMPLE_CT
from wholelung.results.directory import read_results
from WholeLungSegmenterLib.scene import layouts
from WholeLungSegmenterLib.scene.display import findShownResult
from WholeLungSegmenterLib.scene.nodes import getNodesByClass
from WholeLungSegmenterLib.scene.record import getResults
from WholeLungSegmenterLib.scene.scoring import setMargin
from WholeLungSegmenterLib.scene.segments import isEdited

STORED_SCENES = sorted((Path(__file__).parents[1] / "stored").glob("*/scene.mrb"))


@pytest.fixture
def ct(loadVolume):
    return loadVolume(phantom.build_chest((4, 4, 4)))


def detachSegment(node, segmentId):
    segment = node.GetSegmentation().GetSegment(segmentId)
    node.GetSegmentation().RemoveSegment(segmentId)
    return segment


def test_lung_edit_updates_both_views_and_survives_apply(logic, ct, tmp_path):
    frontal = logic.process(ct)
    lateral = logic.process(ct, view="lateral")
    original = frontal.measures
    segment = detachSegment(frontal.lungsNode, "left")
    edited = frontal.measures
    assert edited["lung_volume_ml"] == pytest.approx(phantom.RIGHT_LUNG.volume_ml, rel=0.03)
    assert (edited["dsc_left"], edited["corrected"]) == (0, True)
    assert "left lung is missing" in edited["message"]
    assert lateral.measures["lung_volume_ml"] == edited["lung_volume_ml"]
    assert logic.process(ct).measures == edited
    logic.processBatch(ct, tmp_path / "results")
    assert read_results(tmp_path / "results")[0].dsc == edited["dsc"]
    frontal.lungsNode.GetSegmentation().AddSegment(segment, "left")
    assert frontal.measures == original


def test_empty_lungs_leave_no_stale_measure(logic, ct):
    result = logic.process(ct)
    for segmentId in ("left", "right"):
        detachSegment(result.lungsNode, segmentId)
    assert (result.dsc, result.measures["lung_volume_ml"], result.measures["hidden_area_share"]) == (None, None, None)
    assert "cannot be measured" in result.measures["message"]
    assert logic.process(ct).dsc > 0.9


def test_lung_edit_keeps_edited_label_in_scene(logic, ct, paintSegment):
    result = logic.process(ct)
    labelNode = result.segmentationNode
    paintSegment(labelNode)
    detachSegment(result.lungsNode, "left")
    assert result.segmentationNode is not labelNode
    assert labelNode.GetName().endswith("(edited)")
    assert result.segmentationNode.GetDisplayVisibility()


def test_edits_are_not_applied_to_changed_ct(logic, ct, tmp_path):
    result = logic.process(ct)
    detachSegment(result.lungsNode, "left")
    ct.SetOrigin(0, 0, 0)
    logic.processBatch(ct, tmp_path / "results")
    assert read_results(tmp_path / "results")[0].label_method == logic.process(ct).measures["label_method"] == "lungs"


def test_prediction_edit_is_marked_and_reversible(logic, loadVolume):
    # The sample's right lung reaches clearly lower than its left, unlike the phantom's.
    result = logic.process(loadVolume(sitk.ReadImage(SAMPLE_CT)))
    original = result.measures
    segment = detachSegment(result.predictionNode, "right")
    edited = result.measures
    assert "(edited prediction)" in result.getNode("Caption").GetNthControlPointLabel(0)
    assert (edited["confidence"], edited["predicted_volume_ml"]) == (None, None)
    assert edited["hidden_covered_share"] < original["hidden_covered_share"]
    assert edited["lung_bottom_mm"] > original["lung_bottom_mm"]
    result.predictionNode.GetSegmentation().AddSegment(segment, "right")
    assert result.measures == original


def test_2d_segments_are_1_mm_thick(logic, ct):
    result = logic.process(ct)
    image = slicer.vtkOrientedImageData()
    result.predictionNode.GetBinaryLabelmapRepresentation("right", image)
    assert image.GetSpacing()[2] == result.radiographNode.GetSpacing()[2] == 1
    setMargin(result, 5)
    assert result.scanRangeNode.GetSize()[1] == pytest.approx(phantom.EXTENT_MM[1])


def test_activating_other_image_clears_views(logic, ct, loadVolume):
    scene = logic.scene
    result = logic.process(ct)
    scene.GetSingletonNode("Singleton", "vtkMRMLSelectionNode").SetActiveVolumeID(
        loadVolume(phantom.build_chest((8, 8, 8))).GetID()
    )
    assert findShownResult(scene) is None
    assert not any(result.getNode(role).GetDisplayVisibility() for role in ("Label", "Lungs", "Caption"))
    assert not any(view.GetTableNode() for view in getNodesByClass(scene, "vtkMRMLTableViewNode"))
    assert layouts.registerLayouts(scene).GetViewArrangement() != layouts.SEGMENT_LAYOUT


def test_second_result_hides_first_mask_and_lateral_view(logic, ct, loadVolume):
    maskNode = logic.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    maskNode.GetSegmentation().DeepCopy(logic.process(ct).lungsNode.GetSegmentation())
    maskNode.CreateDefaultDisplayNodes()
    logic.process(ct, view="lateral", mask=maskNode)
    logic.process(loadVolume(sitk.GetImageFromArray(xrays.simulate_8_bit_xray()[None])))
    assert not maskNode.GetDisplayVisibility()
    assert not logic.scene.GetSingletonNode(layouts.LATERAL_VIEW, "vtkMRMLSliceCompositeNode").GetBackgroundVolumeID()


@pytest.mark.parametrize("path", STORED_SCENES, ids=lambda path: path.parent.name)
def test_stored_scene_can_be_edited_and_recomputed(logic, path):
    assert logic.scene.ReadFromMRB(str(path))
    result = getResults(logic.scene)[0]
    original = result.measures
    assert (original["modality"], original["dsc"] > 0.9, isEdited(result.segmentationNode)) == ("ct", True, False)
    detachSegment(result.segmentationNode, "left")
    assert result.dsc < 0.8
    assert result.measures["lung_volume_ml"] == original["lung_volume_ml"]
    assert logic.process(result.volumeNode).dsc < 0.8
