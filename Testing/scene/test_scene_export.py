import SimpleITK as sitk

from volumes import get_small_ct


def test_loaded_volume_is_exported_while_its_file_is_loaded(logic, loadVolume, tmp_path):
    shifted = sitk.Image(get_small_ct())
    shifted.SetOrigin((0, 0, 0))
    loadVolume(shifted)
    node = loadVolume(get_small_ct())
    logic.processBatch(node, tmp_path / "results")
    (case,) = logic.export(tmp_path / "results", tmp_path / "export", format="nifti")
    mask = sitk.ReadImage(case.path)
    assert (mask.GetSize(), mask.GetOrigin()) == (get_small_ct().GetSize(), get_small_ct().GetOrigin())
    assert sitk.GetArrayFromImage(mask).max() == 2
    logic.scene.RemoveNode(node)
    (case,) = logic.export(tmp_path / "results", tmp_path / "export", format="nifti", overwrite=True)
    assert "is the loaded volume" in case.error
