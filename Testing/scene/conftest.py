import pytest
import SimpleITK as sitk

slicer = pytest.importorskip("slicer", reason="slicer-core is not installed")

import vtk  # noqa: E402

from WholeLungSegmenterLib.scene.logic import Logic  # noqa: E402
from WholeLungSegmenterLib.scene.observers import observeScene  # noqa: E402


def createScene(directory):
    scene = slicer.vtkMRMLScene()
    scene.SetDataIOManager(slicer.vtkDataIOManager())
    scene.GetDataIOManager().SetCacheManager(slicer.vtkCacheManager())
    scene.GetDataIOManager().GetCacheManager().SetRemoteCacheDirectory(str(directory / "cache"))
    scene.AddNode(slicer.vtkMRMLSelectionNode())
    # These register their node classes and converters, as they do in the application.
    scene.logics = [slicer.vtkSlicerSegmentationsModuleLogic(), slicer.vtkSlicerMarkupsLogic()]
    for logic in scene.logics:
        logic.SetMRMLScene(scene)
    observeScene(scene)
    return scene


@pytest.fixture
def scene(tmp_path):
    return createScene(tmp_path)


@pytest.fixture
def otherScene(tmp_path):
    return createScene(tmp_path)


@pytest.fixture
def logic(scene):
    return Logic(scene)


@pytest.fixture
def loadVolume(scene, tmp_path):
    """Loads a file or an image with Slicer's own reader."""

    def loadNode(source, name="CT", className="vtkMRMLScalarVolumeNode"):
        if isinstance(source, sitk.Image):
            sitk.WriteImage(source, source := tmp_path / f"{scene.GetNumberOfNodes()}.nrrd")
        node = scene.AddNewNodeByClass(className, name)
        node.AddDefaultStorageNode(str(source))
        node.GetStorageNode().SetSingleFile(True)
        assert node.GetStorageNode().ReadData(node)
        return node

    return loadNode


@pytest.fixture
def paintSegment():
    """Adds a block to a segment, in the way that Segment Editor does."""

    def paintBlock(node, segmentId="right", extent=(2, 30, 2, 30, 0, 0)):
        brush = slicer.vtkOrientedImageData()
        node.GetBinaryLabelmapRepresentation(segmentId, brush)
        brush.SetExtent(extent)
        brush.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
        brush.GetPointData().GetScalars().Fill(1)
        segmentations = slicer.vtkSlicerSegmentationsModuleLogic
        assert segmentations.SetBinaryLabelmapToSegment(brush, node, segmentId, segmentations.MODE_MERGE_MAX)

    return paintBlock
