"""X-rays, scouts and the lateral view in the scene, and the layers that every result has."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import wholelung
import xrays
from wholelung.evaluation.metrics import compute_dsc
from wholelung.results.directory import read_results
from WholeLungSegmenterLib.scene.display import setLayerVisible
from WholeLungSegmenterLib.scene.layouts import LATERAL_VIEW, RADIOGRAPH_VIEW
from WholeLungSegmenterLib.scene.record import findResult, getResults
from WholeLungSegmenterLib.scene.scans import readScanFromNode
from WholeLungSegmenterLib.scene.scoring import setMargin
from WholeLungSegmenterLib.scene.segments import isEdited, readSideMask
from WholeLungSegmenterLib.scene.volumes import readSlice


@pytest.fixture
def xray(loadVolume):
    return loadVolume(sitk.GetImageFromArray(xrays.simulate_8_bit_xray()[None]))


def getSuperiorBoundsMm(roi):
    bounds = [0.0] * 6
    roi.GetRASBounds(bounds)
    return bounds[4:]


def getCompositeNode(scene, tag):
    return scene.GetSingletonNode(tag, "vtkMRMLSliceCompositeNode")


def test_xray_volume_requires_spacing(logic, xray):
    result = logic.process(xray)
    assert compute_dsc(readSideMask(result.predictionNode, readScanFromNode(xray).slab), xrays.simulate_xray()[1]) > 0.9
    assert (result.dsc, result.segmentationNode, result.thicknessNode) == (None, None, None)
    assert result.getNode("Caption").GetNthControlPointLabel(0).startswith("Confidence 0.9")
    assert not any(value for name, value in result.measures.items() if name.endswith(("_mm", "_ml")))
    xray.SetSpacing(xrays.PIXEL_MM, xrays.PIXEL_MM, 1)
    assert 2000 < logic.process(xray).measures["predicted_volume_ml"] < 6000


def test_xray_dsc_requires_mask(logic, loadVolume, xray):
    result = logic.process(xray, mask=loadVolume(sitk.GetImageFromArray(xrays.simulate_xray()[1][None])))
    assert result.measures["comparable_dsc"] > result.dsc > 0.9
    assert logic.process(xray, mask=result.predictionNode).dsc == 1
    assert (logic.process(xray).dsc, result.segmentationNode, result.getNode("Agreement")) == (None, None, None)


def test_scout_roi_follows_margin(logic, loadVolume):
    result = logic.process(loadVolume(xrays.simulate_scout()), marginMm=10)
    top, bottom = result.measures["lung_top_mm"], result.measures["lung_bottom_mm"]
    assert top == pytest.approx(wholelung.segment(wholelung.SAMPLE_CT).scan_range().lung_top_mm, abs=6)
    assert getSuperiorBoundsMm(result.scanRangeNode) == pytest.approx([bottom - 10, top + 10], abs=0.01)
    setMargin(result, 30)
    assert getSuperiorBoundsMm(result.scanRangeNode) == pytest.approx([bottom - 30, top + 30], abs=0.01)
    assert result.measures["scan_top_mm"] == pytest.approx(top + 30)


def test_lateral_result_is_shown_and_saved(logic, loadVolume, otherScene, tmp_path):
    lateral = logic.process(ct := loadVolume(wholelung.SAMPLE_CT), view="lateral")
    assert lateral.dsc == pytest.approx(wholelung.segment(wholelung.SAMPLE_CT, view="lateral").dsc, abs=1e-4)
    for tag, result in ((RADIOGRAPH_VIEW, findResult(ct)), (LATERAL_VIEW, lateral)):
        assert getCompositeNode(logic.scene, tag).GetBackgroundVolumeID() == result.radiographNode.GetID()
        assert result.predictionNode.GetDisplayVisibility()
    assert logic.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    assert otherScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    reopened = getResults(otherScene)[1]
    setMargin(reopened, 5)
    assert (reopened.view, reopened.dsc) == ("lateral", pytest.approx(lateral.dsc))
    assert not isEdited(reopened.segmentationNode)


def test_hidden_lung_and_thickness_layers(logic, loadVolume):
    result = logic.process(loadVolume(wholelung.SAMPLE_CT))
    _pixels, slab = readSlice(result.radiographNode)
    hidden, label = (
        np.count_nonzero(readSideMask(node, slab)) for node in (result.hiddenNode, result.segmentationNode)
    )
    assert hidden / label == pytest.approx(result.measures["hidden_area_share"], abs=1e-4)
    assert getCompositeNode(logic.scene, RADIOGRAPH_VIEW).GetForegroundVolumeID() is None
    setLayerVisible(result, "Thickness", True)
    assert getCompositeNode(logic.scene, RADIOGRAPH_VIEW).GetForegroundVolumeID() == result.thicknessNode.GetID()


def test_xray_node_batch_round_trip(logic, xray, tmp_path):
    logic.processBatch(xray, tmp_path / "out")
    (row,) = read_results(tmp_path / "out")
    shown = logic.openCase(tmp_path / "out", row.case)
    assert (shown.measures["confidence"], shown.measures["lung_top_mm"]) == (row.confidence, None)
    assert shown.predictionNode and shown.hiddenNode


def test_current_sequence_frame_is_processed(logic, loadVolume):
    ct = sitk.ReadImage(wholelung.SAMPLE_CT)
    sequences = slicer.vtkSlicerSequencesLogic()
    sequences.SetMRMLScene(logic.scene)
    sequence, browser = map(logic.scene.AddNewNodeByClass, ("vtkMRMLSequenceNode", "vtkMRMLSequenceBrowserNode"))
    frames = (ct, ct[:, :, 30:])
    for index, frame in enumerate(frames):
        sequence.SetDataNodeAtValue(loadVolume(frame), str(index))
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    for index, frame in enumerate(frames):
        browser.SetSelectedItemNumber(index)
        sequences.UpdateProxyNodesFromSequences(browser)
        assert logic.process(browser.GetProxyNode(sequence)).dsc == pytest.approx(
            wholelung.segment(frame).dsc, abs=1e-4
        )
