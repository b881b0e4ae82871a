"""Reviewing a batch from the console, and edits to an open case."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from PIL import Image

import manual
import phantom
import xrays
from wholelung.errors import InputError
from wholelung.evaluation.metrics import compute_dsc
from wholelung.results.case_files import read_case_images
from wholelung.results.case_record import CaseRecord
from wholelung.results.table import read_table
from wholelung.utils.filesystem import lock_directory
from WholeLungSegmenterLib.scene.nodes import getNodesByClass
from WholeLungSegmenterLib.scene.review import retryUnsavedEdit
from WholeLungSegmenterLib.scene.review_case import createLabelFromPrediction
from WholeLungSegmenterLib.scene.review_table import filterRecords, selectColumns, sortRecords

RECORDS = [
    CaseRecord("good", "ok", modality="ct", dsc=0.98, hd95_mm=3, confidence=0.99, review_status="accepted"),
    CaseRecord("poor", "ok", modality="ct", dsc=0.9, hd95_mm=12, review_status="excluded", review_reason="Motion"),
    CaseRecord("flagged", "ok", "The scan cuts the lung.", modality="ct", dsc=0.99, hd95_mm=2),
    CaseRecord("xray", "ok", modality="xray", confidence=0.95),
    CaseRecord("damaged", "failed", "The file is truncated."),
]


@pytest.fixture
def directory(logic, tmp_path):
    logic.processBatch(phantom.write_patients(tmp_path / "data", 2), tmp_path / "results")
    return tmp_path / "results"


def readRow(directory, case="case0"):
    return read_table(directory).records[case]


def getNames(records):
    return [record.case for record in records]


def getCaption(result):
    return result.getNode("Caption").GetNthControlPointLabel(0)


def test_table_order_filters_and_columns():
    assert getNames(sortRecords(RECORDS)) == ["damaged", "flagged", "poor", "xray", "good"]
    columns = {column.title: column for column in selectColumns(RECORDS)}
    assert list(columns) == ["Case", "Status", "Type", "DSC", "Conf.", "HD95", "Remark"]
    assert getNames(sortRecords(RECORDS, columns["HD95"], isDescending=True))[:3] == ["poor", "good", "flagged"]
    assert [column.title for column in selectColumns(RECORDS[3:])] == ["Case", "Status", "Conf.", "Remark"]
    assert getNames(filterRecords(RECORDS, "Not reviewed")) == ["flagged", "xray"]
    assert getNames(filterRecords(RECORDS, "All cases", "motion")) == ["poor"]


def test_edits_are_saved_rescored_and_reset(logic, directory, paintSegment):
    automatic = readRow(directory)
    result = logic.openCase(directory, "case0", withCt=True)
    paintSegment(result.lungsNode, extent=(0, 12, 0, 12, 0, 12))
    lungsRow = readRow(directory)
    assert (lungsRow.corrected, lungsRow.dsc) == ("lungs", result.dsc)
    assert lungsRow.lung_volume_right_ml > automatic.lung_volume_right_ml
    assert lungsRow.lung_volume_left_ml == automatic.lung_volume_left_ml
    paintSegment(result.segmentationNode)
    assert (readRow(directory).corrected, readRow(directory).dsc) == ("lungs label", result.dsc)
    assert getCaption(result) == f"case0\nDSC {result.dsc:.3f} (corrected label)"

    correctedDsc = result.dsc
    assert logic.openCase(directory, "case1").radiographNode.GetName() == "case1 radiograph"
    assert (result.volumeNode, result.lungsNode) == (None, None)
    assert not [node for node in getNodesByClass(logic.scene, "vtkMRMLNode") if "case0" in (node.GetName() or "")]
    assert logic.openCase(directory, "case0").dsc == correctedDsc < lungsRow.dsc
    assert logic.resetCorrection(directory, "case0") == automatic == readRow(directory)
    assert result.dsc == automatic.dsc


def test_console_decisions_and_masks(logic, directory, loadVolume):
    assert logic.excludeCase(directory, "case0", "motion") == readRow(directory)
    assert logic.acceptCase(directory, "case1").review_status == readRow(directory, "case1").review_status == "accepted"
    assert logic.clearDecision(directory, "case1").review_status == readRow(directory, "case1").review_status == ""
    for name, correct in (("lungs", logic.correctLungs), ("label", logic.correctLabel)):
        image = sitk.ReadImage(directory / "case0" / f"{name}.nrrd")
        dsc = readRow(directory).dsc
        image[:, image.GetHeight() * 3 // (4 if name == "lungs" else 6) :, :] = 0
        record = correct(directory, "case0", loadVolume(image, className="vtkMRMLLabelMapVolumeNode"))
        assert record == readRow(directory)
        images = read_case_images(directory, record)
        assert dsc != record.dsc == pytest.approx(compute_dsc(images.label, images.prediction), abs=1e-6)
    assert (record.corrected, record.review_reason) == ("lungs label", "motion")


def test_documented_calls(logic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    phantom.write_patients(tmp_path / "scans", 3)
    # The first line looks up the application's logic.
    exec(manual.get_snippet("review.md", "From the console").partition("\n")[2], {"logic": logic})
    records = read_table(tmp_path / "results").records.values()
    assert [(record.review_status, record.corrected) for record in records] == [
        ("accepted", ""),
        ("excluded", ""),
        ("", ""),
    ]
    assert list(tmp_path.glob("results/case2/kept-*-lungs.nrrd"))


def test_unsaved_edit_is_retried_or_kept(logic, directory, paintSegment):
    result = logic.openCase(directory, "case0")
    with lock_directory(directory):
        paintSegment(result.segmentationNode)
        assert getCaption(result) == "case0\nNOT SAVED"
        assert "Another run" in retryUnsavedEdit(logic.scene)
    logic.openCase(directory, "case1")
    assert readRow(directory).corrected == "label"
    with lock_directory(directory):
        paintSegment(result.segmentationNode)
        logic.openCase(directory, "case0")
    record = logic.correctLabel(directory, "case1", logic.scene.GetFirstNodeByName("case1 label (edited)"))
    assert record.corrected == "label"


def test_edit_never_reaches_replaced_case(logic, directory, paintSegment, tmp_path):
    result = logic.openCase(directory, "case0")
    sitk.WriteImage(phantom.build_chest((4, 4, 4), seed=9), tmp_path / "data" / "case0.nrrd")
    logic.processBatch(tmp_path / "data", directory)
    paintSegment(result.segmentationNode)
    assert "changed on disk" in result.measures["message"]
    assert readRow(directory).corrected == ""


def test_loaded_volume_replaces_moved_source(logic, directory, loadVolume, tmp_path):
    path = (tmp_path / "data" / "case0.nrrd").rename(tmp_path / "moved.nrrd")
    loadVolume(tmp_path / "data" / "case1.nrrd")
    with pytest.raises(InputError, match="has been moved"):
        logic.openCase(directory, "case0", withCt=True)
    expected = np.sort(slicer.util.arrayFromVolume(loadVolume(path)), axis=None)
    ctNode = logic.openCase(directory, "case0", withCt=True).volumeNode
    assert np.array_equal(np.sort(slicer.util.arrayFromVolume(ctNode), axis=None), expected)


def test_xray_gets_label_that_survives_recomputation(logic, paintSegment, tmp_path):
    path = tmp_path / "xray.png"
    Image.fromarray(xrays.simulate_8_bit_xray()).save(path)
    logic.processBatch(path, directory := tmp_path / "results")
    result = logic.openCase(directory, "xray")
    createLabelFromPrediction(result)
    assert readRow(directory, "xray").dsc is None
    paintSegment(result.segmentationNode)
    record = readRow(directory, "xray")
    assert 0.9 < record.dsc == result.dsc < 1
    label, radiograph = (sitk.ReadImage(directory / "xray" / f"{name}.nrrd") for name in ("label", "radiograph"))
    assert label.IsSameImageGeometryAs(radiograph)
    path.touch()
    logic.processBatch(path, directory)
    assert readRow(directory, "xray") == record
    assert logic.resetCorrection(directory, "xray").dsc is None
