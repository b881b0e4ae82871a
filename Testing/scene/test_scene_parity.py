"""Every kind of input gives the same row through a node, through a batch of that node, and through its file."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk

import phantom
from input_kinds import CT, INPUT_WRITERS, get_comparable_columns, write_dx, write_image
from wholelung.jobs import export_case
from wholelung.results.batch import BatchOptions, run_batch
from wholelung.results.record_schema import encode_record
from WholeLungSegmenterLib.scene.input_cases import buildNodeCase
from WholeLungSegmenterLib.scene.masks import readMaskFromNode
from WholeLungSegmenterLib.scene.record import getResults

# slicer-core reads no raster file, and has no DICOM database. The application tests cover those.
INPUT_KINDS = [kind for kind in INPUT_WRITERS if not kind.startswith(("PNG", "TIFF", "DICOM CT"))]
IS_LUNG = np.abs(sitk.GetArrayFromImage(CT) - phantom.LUNG_HU) < 30


def assertSameRow(row, expectedRecord):
    assert expectedRecord.is_ok, expectedRecord.message
    assert get_comparable_columns(row) == pytest.approx(get_comparable_columns(encode_record(expectedRecord)), abs=1e-3)


@pytest.mark.parametrize("kind", INPUT_KINDS)
def test_node_matches_file(logic, loadVolume, tmp_path, kind):
    path = INPUT_WRITERS[kind](tmp_path / "input")
    node = loadVolume(path)
    inputs = [path.parent, export_case(buildNodeCase(node), tmp_path / "job")]
    records = run_batch(inputs, tmp_path / "results", BatchOptions())
    assert len(records) == 2
    for record in records:
        assertSameRow(logic.process(node).measures, record)


def test_dicom_geometry_survives_saving_scene(logic, loadVolume, otherScene, tmp_path):
    path = write_dx(
        tmp_path / "input", np.fliplr, PatientOrientation=["R", "F"], EstimatedRadiographicMagnificationFactor=1.25
    )
    expected = logic.process(loadVolume(path)).measures
    assert logic.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    path.unlink()
    assert otherScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    measures = type(logic)(otherScene).process(getResults(otherScene)[0].volumeNode).measures
    for column in ("content_hash", "magnification", "predicted_volume_ml"):
        assert measures[column] == expected[column]


def test_edited_pixels_are_not_replaced_by_file(logic, loadVolume, tmp_path):
    node = loadVolume(write_dx(tmp_path / "input"))
    contentHash = logic.process(node).measures["content_hash"]
    slicer.util.arrayFromVolume(node)[0, :20] = 0
    assert logic.process(node).measures["content_hash"] != contentHash


def importSegmentation(labelmapNode):
    node = labelmapNode.GetScene().AddNewNodeByClass("vtkMRMLSegmentationNode")
    assert slicer.vtkSlicerSegmentationsModuleLogic.ImportLabelmapToSegmentationNode(labelmapNode, node)
    return node


def convertToSurfaces(labelmapNode):
    node = importSegmentation(labelmapNode)
    node.CreateClosedSurfaceRepresentation()
    node.GetSegmentation().SetSourceRepresentationName("Closed surface")
    assert not node.GetSegmentation().ContainsRepresentation("Binary labelmap")
    return node


@pytest.mark.parametrize(
    "convert", [lambda node: node, importSegmentation, convertToSurfaces], ids=["label map", "segmentation", "surfaces"]
)
def test_mask_under_transform_matches_file(logic, loadVolume, tmp_path, convert):
    maskPath = write_image(phantom.replace_voxels(CT, IS_LUNG.astype(np.uint8)), tmp_path / "masks" / "x.nrrd")
    ctPath = write_image(CT, tmp_path / "x.nrrd")
    (expected,) = run_batch([ctPath], tmp_path / "results", BatchOptions(masks=str(maskPath.parent)))
    ctNode = loadVolume(ctPath)
    maskNode = convert(loadVolume(maskPath, className="vtkMRMLLabelMapVolumeNode"))
    transform = vtk.vtkTransform()
    transform.Translate(22, 0, -14)
    transformNode = logic.scene.AddNewNodeByClass("vtkMRMLTransformNode")
    transformNode.SetAndObserveTransformToParent(transform)
    for node in (ctNode, maskNode):
        node.SetAndObserveTransformNodeID(transformNode.GetID())
    measures = logic.process(ctNode, mask=maskNode).measures
    tolerance = 0.02 if convert is convertToSurfaces else 1e-5
    assert measures["label_method"] == "own"
    for column in ("dsc", "lung_volume_ml"):
        assert measures[column] == pytest.approx(getattr(expected, column), rel=tolerance)


def test_segment_names_select_lungs(loadVolume):
    labels = (IS_LUNG + 2 * (sitk.GetArrayFromImage(CT) > 300)).astype(np.uint8)
    node = importSegmentation(loadVolume(phantom.replace_voxels(CT, labels), className="vtkMRMLLabelMapVolumeNode"))
    node.GetSegmentation().GetNthSegment(0).SetName("lungs")
    assert np.count_nonzero(readMaskFromNode(node, loadVolume(CT)).volume.voxels) == IS_LUNG.sum()
