import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk

import phantom
import wholelung
from dicom_writer import PATIENT, write_series
from wholelung.model.serialisation import load_model
from wholelung.results.directory import read_results
from WholeLungSegmenterLib.scene.display import findShownResult, setAgreementVisible
from WholeLungSegmenterLib.scene.layouts import RADIOGRAPH_VIEW
from WholeLungSegmenterLib.scene.models import getRecentModels
from WholeLungSegmenterLib.scene.record import getResults
from WholeLungSegmenterLib.scene.segments import isEdited


@pytest.fixture
def ct(loadVolume):
    return loadVolume(phantom.build_chest((3, 3, 3)))


def getSegmentCentre(node, segmentId):
    bounds = [0.0] * 6
    image = slicer.vtkOrientedImageData()
    node.GetBinaryLabelmapRepresentation(segmentId, image)
    extent = [0] * 6
    slicer.vtkOrientedImageDataResample.CalculateEffectiveExtent(image, extent)
    cropped = slicer.vtkOrientedImageData()
    slicer.vtkOrientedImageDataResample.CopyImage(image, cropped, extent)
    cropped.GetBounds(bounds)
    return np.reshape(bounds, (3, 2)).mean(axis=1)


def getTableCells(node):
    return [[node.GetCellText(row, column) for column in range(2)] for row in range(node.GetNumberOfRows())]


def test_scene_matches_core_and_shows_result(logic, loadVolume):
    result = logic.process(loadVolume(wholelung.SAMPLE_CT))
    assert result.dsc == pytest.approx(wholelung.segment(wholelung.SAMPLE_CT).dsc, abs=1e-4)
    assert ["DSC", f"{result.dsc:.4f}"] in getTableCells(result.tableNode)
    assert result.getNode("Caption").GetNthControlPointLabel(0) == f"DSC {result.dsc:.3f}"
    assert findShownResult(logic.scene) == result
    for node in (result.segmentationNode, result.predictionNode, result.lungsNode):
        terminology = vtk.reference("")
        node.GetSegmentation().GetSegment("left").GetTag("TerminologyEntry", terminology)
        assert "SCT^39607008^Lung~SCT^7771000^Left" in str(terminology)


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "SAL", "RIP"])
def test_segment_position_and_view_orientation(logic, loadVolume, orientation):
    result = logic.process(loadVolume(sitk.DICOMOrient(phantom.build_chest((3, 3, 3)), orientation)))
    assert getSegmentCentre(result.segmentationNode, "right")[::2] == pytest.approx((72, 10), abs=2)
    assert getSegmentCentre(result.lungsNode, "left") == pytest.approx((-72, 0, 20), abs=2)
    toRas = logic.scene.GetSingletonNode(RADIOGRAPH_VIEW, "vtkMRMLSliceNode").GetXYToRAS()
    assert toRas.GetElement(0, 0) < 0 < toRas.GetElement(2, 1)


@pytest.mark.parametrize("isLinear", [True, False])
def test_parent_transform_is_applied(logic, ct, isLinear):
    transform = vtk.vtkTransform()
    transform.Translate(30, 0, -12)
    if not isLinear:
        corners = [np.array(corner) * 600 - 300.0 for corner in np.ndindex(2, 2, 2)]
        source, target = vtk.vtkPoints(), vtk.vtkPoints()
        for corner in corners:
            source.InsertNextPoint(corner)
            target.InsertNextPoint(transform.TransformPoint(corner))
        transform = vtk.vtkThinPlateSplineTransform()
        transform.SetBasisToR()
        transform.SetSourceLandmarks(source)
        transform.SetTargetLandmarks(target)
    node = logic.scene.AddNewNodeByClass("vtkMRMLTransformNode")
    node.SetAndObserveTransformToParent(transform)
    ct.SetAndObserveTransformNodeID(node.GetID())
    assert getSegmentCentre(logic.process(ct).segmentationNode, "right")[::2] == pytest.approx((102, -2), abs=2)


def test_nodes_are_filed_in_study_and_reused(logic, ct):
    hierarchy = slicer.vtkMRMLSubjectHierarchyNode.GetSubjectHierarchyNode(logic.scene)
    study = hierarchy.CreateStudyItem(hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "Patient"), "Study")
    hierarchy.CreateItem(study, ct)
    first, count = logic.process(ct), logic.scene.GetNumberOfNodes()
    assert logic.process(ct, labelMethod="sobel") == first
    assert logic.scene.GetNumberOfNodes() == count
    nodes = (first.radiographNode, first.segmentationNode, first.predictionNode, first.tableNode)
    (folder,) = {hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node)) for node in nodes}
    assert (hierarchy.GetItemName(folder), hierarchy.GetItemParent(folder)) == (f"{ct.GetName()} results", study)
    assert (hierarchy.GetNumberOfItemChildren(folder), hierarchy.GetNumberOfItemChildren(study)) == (10, 2)
    assert first.lungsNode.GetNodeReference("referenceImageGeometryRef") is ct
    assert first.predictionNode.GetNodeReference("referenceImageGeometryRef") is first.radiographNode
    for node in (first.lungsNode, first.segmentationNode, first.predictionNode):
        segmentation = node.GetSegmentation()
        assert segmentation.GetSegment("right").GetColor() != segmentation.GetSegment("left").GetColor()


def test_agreement_replaces_outlines(logic, ct):
    result = logic.process(ct)
    for isVisible in (True, False):
        setAgreementVisible(result, isVisible)
        assert bool(result.getNode("Agreement").GetDisplayVisibility()) == isVisible
        assert bool(result.predictionNode.GetDisplayVisibility()) != isVisible


def test_label_edit_is_scored_and_kept(logic, ct, paintSegment):
    result = logic.process(ct)
    before, label = result.dsc, result.segmentationNode
    paintSegment(label)
    assert (corrected := result.dsc) < before - 0.01
    assert "corrected" in result.getNode("Caption").GetNthControlPointLabel(0)
    assert logic.process(ct).dsc == corrected
    logic.process(ct, labelMethod="sobel")
    assert result.segmentationNode is not label
    assert logic.scene.IsNodePresent(label)
    assert isEdited(label)


def test_scene_round_trip(logic, ct, otherScene, paintSegment, tmp_path):
    saved = logic.process(ct)
    assert logic.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    assert otherScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    (result,) = getResults(otherScene)
    assert findShownResult(otherScene) == result
    assert getTableCells(result.tableNode) == getTableCells(saved.tableNode)
    assert not any(isEdited(result.getNode(role)) for role in ("Label", "Prediction", "Agreement", "Lungs"))
    for edited in (saved, result):
        edited.segmentationNode.GetSegmentation().RemoveSegment("left")
    assert result.dsc == pytest.approx(saved.dsc)
    assert result.dsc < 0.8


def test_refusal_leaves_scene_unchanged(logic, loadVolume, ct, tmp_path):
    for node, options, cause in (
        (loadVolume(phantom.build_chest((4, 4, 4), lungs=())), {}, "No lungs"),
        (loadVolume(phantom.build_chest((4, 4, 4)) + 1024), {}, "not Hounsfield"),
        (logic.scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode"), {}, "label map"),
        (logic.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"), {}, "no voxels"),
        (ct, {"model": tmp_path / "absent.pt"}, "does not exist"),
    ):
        count = logic.scene.GetNumberOfNodes()
        with pytest.raises(wholelung.WholeLungError, match=cause):
            logic.process(node, **options)
        assert logic.scene.GetNumberOfNodes() == count


def test_label_without_torch(logic, ct, monkeypatch):
    monkeypatch.setattr("WholeLungSegmenterLib.scene.processing.has_torch", lambda: False)
    result = logic.process(ct)
    assert (result.dsc, result.predictionNode) == (None, None)
    assert result.radiographNode and result.segmentationNode
    assert result.measures["lung_volume_ml"] == pytest.approx(2775, rel=0.03)


def test_batch_of_nodes_and_directories_reuses_nodes(logic, ct, patients, paintSegment, tmp_path):
    ct.SetName("Quixote")
    paintSegment((result := logic.process(ct)).segmentationNode)
    table = logic.processBatch([ct, patients], outputDirectory := tmp_path / "out")
    assert table.GetNumberOfRows() == 5
    assert "Quixote" not in (outputDirectory / "results.csv").read_text()
    rows = read_results(outputDirectory)
    assert (rows[0].label_method, rows[0].dsc) == ("own", pytest.approx(result.dsc, abs=1e-4))
    counts = set()
    for row in rows:
        assert logic.openCase(outputDirectory, row.case).dsc == pytest.approx(row.dsc, abs=1e-5)
        counts.add(logic.scene.GetNumberOfNodes())
    assert len(counts) == 1


def test_node_and_file_of_one_patient_count_once(logic, ct, tmp_path):
    hierarchy = slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(logic.scene)
    hierarchy.SetItemUID(hierarchy.CreateItem(hierarchy.GetSceneItemID(), ct), "DICOM", "1.2.3.4")
    slicer.vtkSlicerSubjectHierarchyModuleLogic.InsertDicomSeriesInHierarchy(hierarchy, PATIENT, "1.2.3", "1.2.3.4")
    series = write_series(phantom.build_chest((4, 4, 4), seed=7), tmp_path / "dicom", StudyInstanceUID="1.2.3")
    logic.processBatch([ct, series], tmp_path / "out")
    assert ["Cases", "1"] in getTableCells(logic.report(tmp_path / "out"))


def test_batch_uses_edited_lungs(logic, ct, tmp_path):
    logic.process(ct).lungsNode.GetSegmentation().RemoveSegment("left")
    table = logic.processBatch(ct, tmp_path / "out").GetTable()
    assert table.GetColumnByName("lung_volume_ml").GetValue(0) == pytest.approx(phantom.RIGHT_LUNG.volume_ml, rel=0.03)


@pytest.mark.usefixtures("small_presets")
def test_training_on_nodes_lists_model(logic, loadVolume, tmp_path):
    nodes = [loadVolume(phantom.build_chest((4, 4, 4), seed)) for seed in range(3)]
    model = logic.train(nodes, tmp_path / "run", epochs=1)
    assert getRecentModels() == [tmp_path / "run" / "model.pt"]
    assert logic.process(nodes[0], model=model).measures["model"] == load_model(getRecentModels()[0]).name
